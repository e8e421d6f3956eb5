//! Database clients and migration tools.

use crate::effect::Deed::{Database, Migrate, Query};
use crate::programs::Role::*;
use crate::programs::{Options, Row, does, row, unseen};

const PSQL: Options = &[
    ("-c --command", Sql),
    ("-f --file", SqlFile),
    ("-h --host", Host),
    ("-p --port", Port),
    ("-d --dbname", Connection),
    ("-o -L --output --log-file", Alter),
    ("-v --set --variable", SqlVariable),
    ("-U -F -P -R --username --pset --field-separator", Text),
];
const PG_DUMP: Options = &[
    ("-f --file", Alter),
    ("-h --host", Host),
    ("-p --port", Port),
    ("-d --dbname", Connection),
    (
        "-U -F -t -T -n -N -j -Z -E --username --format --table --exclude-table --schema --jobs --compress",
        Text,
    ),
];
const MYSQL: Options = &[
    ("-e --execute --init-command", Sql),
    ("-h -S --host --socket", Host),
    ("-P --port", Port),
    ("-p --password", AttachedText),
    ("-u -D --user --database", Text),
];
const REDIS: Options =
    &[("-h -s", Host), ("-p", Port), ("-u", Connection), ("-a -n --user --pass --pattern", Text)];
const MONGO: Options = &[
    ("--eval", Sql),
    ("-f --file", Mention),
    ("--host", Host),
    ("--port", Port),
    ("-u -p --username --password --authenticationDatabase", Text),
];

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    does(Query(5432), "psql").operands(&[Connection, Text]).options(PSQL),
    does(Query(5432), "pg_dump").operands(&[Connection]).options(PG_DUMP),
    does(Query(3306), "mysql|mariadb").options(MYSQL),
    does(Database, "redis-cli|valkey-cli").when("--eval --pipe --cluster --rdb -x -X").options(REDIS),
    does(Query(6379), "redis-cli|valkey-cli").operands(&[Sql]),
    does(Database, "mongo|mongosh").when("-f --file").options(MONGO),
    does(Database, "mongo|mongosh").naming("*.js"),
    does(Query(27017), "mongo|mongosh").at_most(1).operands(&[Connection]),
    does(Database, "pgcli|createdb|dropdb|createuser|dropuser|pg_dumpall|pg_restore|pgbench|pg_resetwal"),
    does(Database, "mycli|mysqladmin|mysqldump|mysqlimport|sqlcmd|sqlplus|cockroach|clickhouse|clickhouse-client"),
    does(Database, "mongo|mongosh|mongodump|mongorestore|mongoimport|mongoexport|cqlsh|cypher-shell|influx|etcdctl"),
    does(Database, "bq|snowsql|turso|pscale|neonctl|kafka-topics|kafka-topics.sh|rabbitmqctl"),
    unseen("sqlite|duckdb").naming(":memory:"),
    unseen("sqlite|duckdb").single_dash().operands(&[DataFile, Sql]).options(&[("-cmd -c", Sql), ("-init", Read), ("-separator -nullvalue", Text)]),

    does(Database, "prisma db|migrate"),
    unseen("prisma migrate diff"),
    does(Migrate, "prisma migrate dev|deploy|status"),
    does(Migrate, "prisma db push").only("--skip-generate --schema"),
    does(Migrate, "drizzle-kit push|migrate").only("--config"),
    does(Database, "drizzle-kit push|push:*|migrate|drop"),
    does(Migrate, "knex migrate:latest|migrate:up"),
    does(Database, "knex migrate:down|migrate:rollback|seed:run"),
    does(Migrate, "sequelize|sequelize-cli db:migrate"),
    does(Database, "sequelize|sequelize-cli db:*"),
    does(Migrate, "typeorm|mikro-orm|ace migration:run|migration:up"),
    does(Database, "typeorm|mikro-orm|ace migration:revert|migration:down|migration:fresh|migration:re*|migration:rollback|schema:*|query|db:*"),
    does(Migrate, "alembic upgrade"),
    does(Database, "alembic downgrade|stamp"),
    does(Migrate, "flask db upgrade"),
    does(Database, "flask db downgrade|stamp"),
    unseen("manage.py|django-admin|django migrate").when("--plan --check"),
    does(Database, "manage.py|django-admin|django migrate").naming("zero"),
    does(Migrate, "manage.py|django-admin|django migrate"),
    does(Database, "manage.py|django-admin|django flush|loaddata|dbshell|reset_db"),
    does(Database, "rails|rake").naming("db:drop* db:migrate:re* db:migrate:down db:reset db:rollback db:seed* db:setup db:purge* db:truncate_all db:schema:load dbconsole"),
    does(Migrate, "rails|rake").naming("db:create* db:migrate db:migrate:up db:prepare"),
    does(Database, "mix ecto.drop|ecto.reset|ecto.rollback|ecto.setup"),
    does(Migrate, "mix ecto.create|ecto.migrate"),
    does(Database, "dotnet ef database"),
    does(Migrate, "dotnet ef database update").bare(),
    does(Database, "diesel|sqlx database|db|setup"),
    does(Migrate, "diesel|sqlx migration|migrate run"),
    does(Database, "diesel|sqlx migration|migrate revert|redo"),
    does(Database, "cargo sqlx database|migrate"),
    does(Migrate, "cargo sqlx migrate run"),
    row("flyway|liquibase|goose|dbmate|migrate|atlas|sqitch").naming("down drop force reset redo clean repair undo rollback* dropAll drop-all revert").does(Database),
    row("flyway|liquibase|goose|dbmate|migrate|atlas|sqitch").naming("up migrate update apply deploy").does(Migrate),
    does(Database, "dbt run|build|seed|snapshot|run-operation"),
    does(Database, "supabase db|migration push|reset|up|repair"),
];
