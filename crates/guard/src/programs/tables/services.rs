//! Databases, containers and deployment.

use crate::effect::Deed::{Containers, Database, Deploy};
use crate::programs::{Row, row};

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("psql|mysql|mariadb|mongo|mongosh|redis-cli|createdb|dropdb|pg_dump|pg_restore|mysqldump").does(Database),
    row("prisma db|migrate").does(Database),
    row("alembic upgrade|downgrade|stamp").does(Database),
    row("rails|rake db:create|db:drop|db:migrate|db:reset|db:rollback|db:seed|db:setup|db:schema:load").does(Database),

    row("docker|docker-compose|podman|nerdctl").does(Containers),

    row("kubectl|aws|gcloud|az|flyctl|fly|heroku|vercel|netlify|ansible-playbook").does(Deploy),
    row("terraform|tofu|pulumi apply|destroy|import|up").does(Deploy),
    row("helm install|upgrade|uninstall|rollback|push").does(Deploy),
    row("wrangler|firebase|serverless|cdk|sam deploy|publish|destroy").does(Deploy),
];
