//! The consoles of PHP's frameworks, and the wrappers that run them in containers.

use crate::effect::Deed::{Containers, Database, Deploy, Install, Migrate};
use crate::programs::Role::*;
use crate::programs::{Row, does, unseen};

// A console takes the start of each part of a name for the whole, so `d:f:l` is `doctrine:fixtures:load`.
#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    does(Migrate, "artisan|art migrate"),
    unseen("artisan|art db:show|db:table|db:monitor"),
    does(Database, "artisan|art mi*:f*|mi*:r*|m:fr*|m:ref*|m:res*|m:ro*|db|db:*|d:w*"),
    does(Migrate, "console d*:m*:m*").bare(),
    does(Database, "console d*:d*:*|d*:s*:d*|d*:s*:u*|d*:m*:m*|d*:m*:e*|d*:f*:l*|h*:f*:l*|d*:q*:*|dbal:run-sql"),
    does(Database, "magento setup:install|setup:uninstall|setup:rollback|setup:upgrade"),
    does(Database, "phinx|yii|spark|craft migrate|migrate/*|migrate:*|rollback|seed:run|db:*|db/*"),
    does(Database, "cake migrations migrate|rollback|seed"),

    unseen("wp|wp-cli|wp-cli.phar db tables|size|prefix|columns|check"),
    unseen("wp|wp-cli|wp-cli.phar search-replace").when("--dry-run"),
    does(Database, "wp|wp-cli|wp-cli.phar db|search-replace"),
    does(Database, "wp|wp-cli|wp-cli.phar site|post|user|comment|term|option empty|delete"),
    does(Database, "wp|wp-cli|wp-cli.phar core install|multisite-install|update-db"),
    does(Install, "wp|wp-cli|wp-cli.phar core|plugin|theme|package download|install|update|uninstall"),
    does(Database, "drush|drush.php sql:*|sql-*|sqlq|sqlc|sqlsan|site:install|site-install|si|sin|updatedb|updb|entity:delete|edel|pm:uninstall|pm-uninstall|pmu|un|config:import|config-import|cim|deploy"),

    unseen("symfony|sail|ddev|lando|fin|herd|valet").operands(&[Tool, Mention]),
    does(Containers, "sail exec"),
    unseen("sail shell|bash|root-shell|root-bash").options(&[("-c", Helper)]),
    // Both stand for `sail artisan`.
    unseen("sail a|debug db:show|db:table|db:monitor"),
    does(Database, "sail a|debug migrate|mi*:f*|mi*:r*|m:fr*|m:ref*|m:res*|m:ro*|db|db:*|d:w*"),
    does(Install, "composer|composer.phar r|req*|u|upd*|upg*|rem*|ins*"),
    unseen("symfony|sail|ddev|fin run|exec|bin|.").operands(&[Words]).options(&[("-s -d --service --dir", Text)]),
    unseen("lando|ddev ssh").options(&[("-c --command", Helper), ("-s -u --service --user", Text)]),
    does(Deploy, "symfony deploy|push|redeploy|cloud:*|env*:delete|env*:push|env*:redeploy"),
    does(Containers, "sail|ddev|lando|fin|wp-env up|down|start|stop|restart|rebuild|build|rm|kill|poweroff|destroy|delete|clean|share"),
    does(Database, "ddev|lando|fin import-db|db-import|db|pull|push"),
    does(Database, "ddev snapshot restore"),
];
