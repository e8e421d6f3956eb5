//! Which work on a database is a question. A file that restore points hold is none, and a server on this machine is
//! one that `connect PORT` answers. Wiping is always a question.

use std::path::Path;

use hobble_policy::Grant;

use crate::effect::{Deed, Effect, Touch};
use crate::programs::databases::{Impact, changes_schema, of_sql};
use crate::programs::{Reading, Role};
use crate::shell::Walker;
use crate::shell::budget::Bounded;
use crate::shell::state::State;
use crate::shell::value::Value;
use crate::wildcard::matches_any;

/// Where frameworks keep a SQLite file, or say that they use one, below the folder that they are run in.
const USUAL_FOLDERS: [&str; 9] =
    ["", "config", "data", "database", "db", "instance", "prisma", "storage", "var"];
const SQLITE_FILES: &str = "*.sqlite *.sqlite3 *.db";
const SETTINGS_FILES: &str =
    ".env.example alembic.ini database.yml drizzle.config.* knexfile.* schema.prisma settings.py";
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
        let Some(port) = port.filter(|_| self.policy.sandboxed) else {
            self.deed(Deed::Database, &reading.target(Deed::Database));
            return Ok(());
        };
        let deed = if impact == Impact::MayWipe { Deed::Database } else { Deed::Query(port) };
        self.emit(Effect::Port(port));
        self.deed(deed, &format!("the database at localhost:{port} (through `{}`)", reading.name));
        Ok(())
    }

    fn is_open(&self, port: u16) -> bool {
        self.policy.terms.grants().any(|grant| *grant == Grant::Connect(port))
    }

    /// SQLite or DuckDB. Statements from a file are a migration, and as unseen as any script.
    pub(super) fn data_file(&mut self, file: &Value, reading: &Reading, state: &State) -> Bounded<()> {
        self.budget.spend(state.input.text.len())?;
        self.touch(Touch::Mention, file, state)?;
        let mut given = reading.values(Role::Sql).peekable();
        let input = given.peek().is_none().then_some(&state.input);
        let impact = |sql: &Value| match sql.known() {
            Some(sql)
                if !sql.starts_with(".read ") && !sql.starts_with(".import ") && !changes_schema(sql) =>
            {
                of_sql(sql)
            }
            _ => Impact::Changes,
        };
        match given.chain(input).map(impact).max() {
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
            Grant::Connect(_) => true,
            Grant::Host(rule) => rule.may_be_private(),
            _ => false,
        };
        let variables = Vec::from_iter(state.names().map(|name| state.get(name)));
        let words = || arguments.iter().chain(&variables).map(|word| &*word.text);
        let is_sqlite = |word: &str| word.contains("sqlite") || word.starts_with("file:");
        let Some(folder) = state.folder().filter(|folder| folder.starts_with(&self.policy.workspace)) else {
            return false;
        };
        self.policy.sandboxed
            && !self.policy.terms.grants().any(leads_to_server)
            && !words().any(|word| {
                word.contains("prod") && !word.starts_with('/') || word.contains("://") && !is_sqlite(word)
            })
            && (words().any(|word| is_sqlite(word) && word.contains(':')) || self.shows_sqlite(folder))
    }

    fn shows_sqlite(&self, folder: &Path) -> bool {
        // Django keeps its settings in a folder with the project's name.
        let with_settings =
            self.facts.list(folder).into_iter().map(|name| folder.join(name).join("settings.py"));
        let usual = USUAL_FOLDERS.map(|name| folder.join(name)).into_iter();
        let usual =
            usual.flat_map(|folder| self.facts.list(&folder).into_iter().map(move |name| folder.join(name)));
        let is_named =
            |file: &Path, names| matches_any(names, &file.file_name().unwrap_or_default().to_string_lossy());
        let names_sqlite = |file: &Path| {
            let text = self.resolve(file).and_then(|real| self.facts.settings(&real)).unwrap_or_default();
            text.lines()
                .any(|line| line.contains("sqlite") && !line.trim_start().starts_with(['#', '/', ';']))
        };
        let files = Vec::from_iter(usual.chain(with_settings));
        let is_held = |file: &Path| !self.facts.not_held().iter().any(|large| file.starts_with(large));
        let mut databases = files.iter().filter(|file| is_named(file, SQLITE_FILES)).peekable();
        if databases.peek().is_some() {
            return databases.all(|file| is_held(file));
        }
        files.iter().any(|file| is_named(file, SETTINGS_FILES) && names_sqlite(file))
    }
}
