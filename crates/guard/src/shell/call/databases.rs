//! Which work on a database is a question. A file that restore points hold is none, and a server on this machine is
//! one that `connect PORT` answers. Wiping is always a question.

use std::path::Path;

use hobble_policy::Grant;

use crate::effect::{Deed, Effect, Touch};
use crate::programs::databases::{Impact, attaches, changes_schema, of_sql};
use crate::programs::{Reading, Role};
use crate::shell::Walker;
use crate::shell::budget::Bounded;
use crate::shell::state::State;
use crate::shell::value::Value;
use crate::wildcard::{has_word, matches_any};

/// Where frameworks keep a SQLite file, or say that they use one, below the folder that they are run in.
const USUAL_FOLDERS: [&str; 9] =
    ["", "config", "data", "database", "db", "instance", "prisma", "storage", "var"];
const SQLITE_FILES: &str = "*.sqlite *.sqlite3 *.db";
const SETTINGS_FILES: &str =
    ".env.example alembic.ini database.yml drizzle.config.* knexfile.* schema.prisma settings.py base.py";
/// How settings name a server.
const SERVERS: [&str; 9] =
    ["postgres", "pgsql", "mysql", "mariadb", "mssql", "sqlserver", "oracle", "cockroach", "mongodb"];
/// Those of RabbitMQ, Redis, Elasticsearch and memcached, which no migration of tables reaches.
const OTHER_SERVICES: [u16; 4] = [5672, 6379, 9200, 11211];
/// These run a command in a container, or point it at one, with settings of their own.
const CONTAINER_WRAPPERS: &str = "ddev fin lando sail symfony";
/// With one of these, a migration may go backwards.
const BACKWARDS: &str = "VERSION down downgrade drop fresh redo reset revert rollback zero";
/// Those that point a client at a server.
const SERVER_VARIABLES: &str = "PGHOST PGPORT PGSERVICE MYSQL_HOST MYSQL_TCP_PORT";

impl Walker<'_> {
    /// A client of a server, whose port is `usual` unless it is given another.
    pub(super) fn query(&mut self, usual: u16, reading: &Reading, state: &State) -> Bounded<()> {
        let mut impact = reading.impact(&state.input);
        self.budget.spend(state.input.text.len())?;
        for file in reading.values(Role::SqlFile) {
            impact = impact.max(self.content(file, state).known().map_or(Impact::MayWipe, of_sql));
        }
        let port = reading.local_port(usual).filter(|_| !self.has_set(SERVER_VARIABLES, state));
        // With `psql "$DATABASE_URL"` only the sandbox knows where it leads, which is enough for a look.
        let is_unknown = reading.values(Role::Connection).any(|connection| connection.known().is_none());
        let port = port.or((is_unknown && impact == Impact::Looks && self.is_open(usual)).then_some(usual));
        let Some(port) = port.filter(|_| self.policy.sandboxed && !self.is_in_container()) else {
            self.deed(Deed::Database, &reading.target(Deed::Database));
            return Ok(());
        };
        if impact != Impact::MayWipe && !self.is_open(port) && !self.facts.may_listen(port) {
            // Only a server that was started in the sandbox can answer.
            self.deed(Deed::Unseen, &reading.name);
            return Ok(());
        }
        let deed = if impact == Impact::MayWipe { Deed::Database } else { Deed::Query(port) };
        self.emit(Effect::Port(port));
        self.deed(deed, &format!("the database at localhost:{port} (through `{}`)", reading.name));
        Ok(())
    }

    fn is_open(&self, port: u16) -> bool {
        self.policy.terms.grants().any(|grant| *grant == Grant::Connect(port))
    }

    fn is_in_container(&self) -> bool {
        let mut calls = std::iter::successors(self.call.as_deref(), |call| call.parent.as_deref());
        calls.any(|call| {
            let program = call.line.split(' ').next().unwrap_or_default();
            has_word(CONTAINER_WRAPPERS, program.rsplit('/').next().unwrap_or_default())
        })
    }

    /// SQLite or DuckDB, with or without a file, may be told to work on another database.
    pub(super) fn attached_database(&mut self, reading: &Reading, arguments: &[Value], state: &State) {
        let mut statements =
            arguments.iter().filter(|word| word.text.contains([' ', '('])).chain([&state.input]);
        if matches_any("sqlite* duckdb", &reading.name) && statements.any(|sql| attaches(&sql.text)) {
            self.deed(Deed::Database, &reading.target(Deed::Database));
        }
    }

    /// SQLite or DuckDB. Statements from a file are a migration, and as unseen as any script.
    pub(super) fn data_file(&mut self, file: &Value, reading: &Reading, state: &State) -> Bounded<()> {
        self.budget.spend(state.input.text.len())?;
        self.touch(Touch::Mention, file, state)?;
        let impact = |sql: &Value| match sql.known() {
            Some(sql)
                if !sql.starts_with(".read ") && !sql.starts_with(".import ") && !changes_schema(sql) =>
            {
                of_sql(sql)
            }
            _ => Impact::Changes,
        };
        match reading.values(Role::Sql).chain([&state.input]).map(impact).max() {
            None | Some(Impact::Looks) => {}
            Some(Impact::Changes) if file.known().is_some_and(|path| !path.contains(':')) => {
                self.touch(Touch::Write, file, state)?;
                self.touch(Touch::Discard, file, state)?;
            }
            Some(_) => self.deed(Deed::Database, &reading.target(Deed::Database)),
        }
        Ok(())
    }

    /// Whether the project uses SQLite, and no server could be migrated without a question from the sandbox.
    pub(super) fn migrates_only_a_file(&self, arguments: &[Value], state: &State) -> bool {
        let leads_to_server = |grant: &Grant| match grant {
            Grant::Connect(port) => !OTHER_SERVICES.contains(port),
            Grant::Host(rule) => rule.may_be_private(),
            _ => false,
        };
        let variables = Vec::from_iter(state.names().map(|name| state.get(name)));
        let words = || arguments.iter().chain(&variables).map(|word| &*word.text);
        let is_sqlite = |word: &str| word.contains("sqlite") || word.starts_with("file:");
        let Some(folder) = state.folder().filter(|folder| folder.starts_with(&self.policy.workspace)) else {
            return false;
        };
        let goes_back = |word: &str| word.split([' ', '=', ':']).any(|part| has_word(BACKWARDS, part));
        let is_told_sqlite = words().any(|word| is_sqlite(word) && word.contains(':'));
        self.policy.sandboxed
            && !self.is_in_container()
            && !state.is_set("VERSION")
            && !words().any(|word| goes_back(word) || SERVERS.contains(&word))
            && !self.policy.terms.grants().any(leads_to_server)
            && !words().any(|word| {
                word.contains("prod") && !word.starts_with('/') || word.contains("://") && !is_sqlite(word)
            })
            && self.uses_only_sqlite(folder, is_told_sqlite)
    }

    /// Settings that name a server outweigh any sign of SQLite.
    fn uses_only_sqlite(&self, folder: &Path, is_told_sqlite: bool) -> bool {
        // Django keeps its settings in a folder with the project's name.
        let with_settings =
            self.facts.list(folder).into_iter().flat_map(|name| {
                ["settings.py", "settings/base.py"].map(|file| folder.join(&name).join(file))
            });
        let usual = USUAL_FOLDERS.map(|name| folder.join(name)).into_iter();
        let usual =
            usual.flat_map(|folder| self.facts.list(&folder).into_iter().map(move |name| folder.join(name)));
        let is_named =
            |file: &Path, names| matches_any(names, &file.file_name().unwrap_or_default().to_string_lossy());
        let files = Vec::from_iter(usual.chain(with_settings));
        let settings = files.iter().filter(|file| is_named(file, SETTINGS_FILES));
        let settings = Vec::from_iter(settings.filter_map(|file| self.facts.settings(&self.resolve(file)?)));
        let names = |engine: &str| {
            let mut lines = settings.iter().flat_map(|text| text.lines());
            lines.any(|line| line.contains(engine) && !line.trim_start().starts_with(['#', '/', ';']))
        };
        let is_held = |file: &Path| !self.facts.not_held().iter().any(|large| file.starts_with(large));
        let mut databases = files.iter().filter(|file| is_named(file, SQLITE_FILES)).peekable();
        !SERVERS.into_iter().any(names)
            && (is_told_sqlite || databases.peek().is_some() || names("sqlite"))
            && databases.all(|file| is_held(file))
    }
}
