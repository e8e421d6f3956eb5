//! Database clients and migration tools.

use crate::effect::Deed::Database;
use crate::programs::Role::*;
use crate::programs::{Row, does, row, unseen};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    does(Database, "psql|pgcli|createdb|dropdb|createuser|dropuser|pg_dump|pg_dumpall|pg_restore|pgbench|pg_resetwal"),
    does(Database, "mysql|mariadb|mycli|mysqladmin|mysqldump|mysqlimport|sqlcmd|sqlplus|cockroach|clickhouse|clickhouse-client"),
    does(Database, "mongo|mongosh|mongodump|mongorestore|mongoimport|mongoexport|redis-cli|valkey-cli|cqlsh|cypher-shell|influx|etcdctl"),
    does(Database, "bq|snowsql|turso|pscale|neonctl|kafka-topics|kafka-topics.sh|rabbitmqctl"),
    unseen("sqlite|duckdb").naming(":memory:"),
    unseen("sqlite|duckdb").single_dash().operands(&[Mention, Sql]).options(&[("-cmd -c", Sql), ("-separator -nullvalue", Text)]),

    does(Database, "prisma db|migrate"),
    unseen("prisma migrate diff"),
    does(Database, "drizzle-kit push|push:*|migrate|drop"),
    does(Database, "knex migrate:latest|migrate:up|migrate:down|migrate:rollback|seed:run"),
    does(Database, "sequelize|sequelize-cli db:*"),
    does(Database, "typeorm|mikro-orm migration:run|migration:revert|migration:up|migration:down|migration:fresh|schema:*|query"),
    does(Database, "alembic upgrade|downgrade|stamp"),
    does(Database, "flask db upgrade|downgrade|stamp"),
    unseen("manage.py|django-admin|django migrate").when("--plan --check"),
    does(Database, "manage.py|django-admin|django migrate|flush|loaddata|dbshell|reset_db"),
    does(Database, "rails|rake").naming("db:create* db:drop* db:migrate db:migrate:re* db:migrate:up db:migrate:down db:reset db:rollback db:seed* db:setup db:prepare db:purge* db:truncate_all db:schema:load dbconsole"),
    does(Database, "artisan migrate|migrate:fresh|migrate:refresh|migrate:reset|migrate:rollback|db:*"),
    does(Database, "console doctrine:database:*|doctrine:schema:drop|doctrine:schema:update|doctrine:migrations:migrate|doctrine:fixtures:load"),
    does(Database, "mix ecto.create|ecto.drop|ecto.migrate|ecto.reset|ecto.rollback|ecto.setup"),
    does(Database, "dotnet ef database"),
    does(Database, "diesel|sqlx database|db|setup"),
    does(Database, "diesel|sqlx migration|migrate run|revert|redo"),
    does(Database, "cargo sqlx database|migrate"),
    row("flyway|liquibase|goose|dbmate|migrate|atlas|sqitch").naming("up down drop force reset redo migrate clean repair undo update rollback* dropAll drop-all apply deploy revert").does(Database),
    does(Database, "dbt run|build|seed|snapshot|run-operation"),
    does(Database, "supabase db|migration push|reset|up|repair"),
];
