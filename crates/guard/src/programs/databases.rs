//! What statements do to a database, and where a client connects.

use super::{Reading, Role};
use crate::shell::Value;
use crate::wildcard::{has_word, matches_any};

const LOOKS: &str = "select with explain pragma show describe desc values table use .tables .schema .indexes .dump \
    .headers .mode .timeout .timer .width .databases .backup \\d* \\l* \\x \\timing \\conninfo";
const CHANGES: &str = "insert update delete drop alter attach writefile load_extension";
const ORDINARY: &str =
    "insert replace update delete create alter begin start commit rollback end set comment analyze vacuum";
/// Wherever one of these stands, data may be lost wholesale, or the server reaches beyond its data.
const DRASTIC: &str =
    "drop truncate outfile dumpfile dblink* lo_export lo_import pg_read_* pg_file_* pg_terminate_* load_file";
/// What is made or set with one of these runs later, or holds for the whole server.
const BEYOND_DATA: &str = "or rule system function procedure event extension role user global database";
/// Where `update` or `delete` starts no statement of its own.
const CLAUSES: [[&str; 2]; 5] =
    [["on", "delete"], ["on", "update"], ["do", "update"], ["key", "update"], ["for", "update"]];
/// A condition that starts with one of these may hold for every row.
const NO_COLUMNS: &str = "true false null select exists case";
/// The long options that bring no statements. Any other may, since clients take the start of a name for the whole.
const PLAIN_OPTIONS: &str = "--batch --csv --echo-all --echo-errors --expanded --html --json --list --no-align \
    --no-auth-warning --no-password --no-psqlrc --no-raw --norc --password --protocol --quiet --raw --scan --silent \
    --single-transaction --skip-column-names --skip-ssl --ssl-mode --table --tls --tuples-only --verbose --vertical \
    --default-character-set --connect-timeout --clean --create --data-only --if-exists --inserts --column-inserts \
    --no-acl --no-owner --no-privileges --schema-only";

const REDIS: &str = "append dbsize decr* del exists expire* get* hdel hexists hget* hincr* hkeys hlen hmget hmset \
    hscan hset* hvals incr* info keys lindex llen lpop lpush lrange mget mset persist ping pttl publish rpop rpush \
    sadd scan scard set setex setnx sismember smembers srem strlen ttl type xadd xinfo xlen xrange zadd zcard \
    zrange* zrem zrevrange* zscore";
const MONGO: &str = "aggregate count* createindex distinct estimateddocumentcount find findone getcollection* \
    getindexes getsiblingdb insertmany insertone isodate limit objectid pretty print printjson skip sort stats \
    stringify toarray updateone deleteone version";

/// From the least drastic to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Impact {
    Looks,
    /// Adds tables or rows, or changes the rows that a condition picks.
    Changes,
    /// Or is not understood.
    MayWipe,
}

pub(crate) fn of_sql(sql: &str) -> Impact {
    // MySQL's other way to end a statement.
    let mut sql = format!("{sql}\n").replace("\\G\n", ";\n").replace("\\G;", ";").to_ascii_lowercase();
    // Strings are left out only where nothing else can hold a quote.
    if !sql.contains(['\\', '$', '"', '`', '#', '[']) && !sql.contains("--") && !sql.contains("/*") {
        sql = Vec::from_iter(sql.split('\'').step_by(2)).join("''");
    }
    let own_commands = sql.lines().filter(|line| line.trim_start().starts_with(['.', '\\']));
    sql.split(';').chain(own_commands).map(of_statement).max().unwrap_or(Impact::Looks)
}

/// Whether it builds something, so that what it drops is a step of a migration.
pub(crate) fn changes_schema(sql: &str) -> bool {
    let mut firsts = sql.split([';', '\n']).filter_map(|statement| statement.split_whitespace().next());
    firsts.any(|first| has_word("create alter", &first.to_ascii_lowercase()))
}

/// Whether it opens another database, which may be a server's.
pub(crate) fn attaches(sql: &str) -> bool {
    words_in(&sql.to_ascii_lowercase()).any(|word| matches_any("attach postgres_* mysql_*", word))
}

fn words_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn of_statement(statement: &str) -> Impact {
    let lines = Vec::from_iter(statement.lines().filter(|line| !line.trim_start().starts_with("--")));
    let Some(first) = lines.iter().flat_map(|line| line.split_whitespace()).next() else {
        return Impact::Looks;
    };
    let words = Vec::from_iter(lines.iter().flat_map(|line| words_in(line)));
    let has = |list: &str| words.iter().any(|word| matches_any(list, word));
    let has_own_command =
        lines.iter().any(|line| line.trim_start().get(1..).is_some_and(|rest| rest.contains('\\')));
    let is_beyond_data = match words.as_slice() {
        ["create", "or", "replace", "view", ..] => false,
        ["create" | "alter" | "set", second, ..] => has_word(BEYOND_DATA, second),
        _ => false,
    };
    let has_nested_change = words
        .windows(2)
        .any(|pair| matches!(pair, [_, "update" | "delete"]) && !CLAUSES.iter().any(|clause| clause == pair));
    if has_own_command || has(DRASTIC) || is_beyond_data || has_nested_change {
        Impact::MayWipe
    } else if matches_any(LOOKS, first) && !has(CHANGES) {
        Impact::Looks
    } else if has_word("update delete", first) && !picks_rows(statement) || !has_word(ORDINARY, first) {
        Impact::MayWipe
    } else {
        Impact::Changes
    }
}

/// Whether it has a condition of its own, outside any brackets, in which each alternative starts with a column.
fn picks_rows(statement: &str) -> bool {
    let Some(tokens) = tokens(statement) else { return false };
    let mut depth = 0;
    let mut from_where = tokens.into_iter().skip_while(|token| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        depth != 0 || *token != "where"
    });
    let has_condition = from_where.next().is_some();
    let condition = Vec::from_iter(from_where.filter(|token| !has_word("( ) not", token)));
    has_condition
        && condition.split(|token| *token == "or").all(|alternative| match alternative {
            [left, "=", right] if left == right => false,
            [first, ..] => {
                first.starts_with(|c: char| c.is_alphabetic() || "_\"`".contains(c))
                    && !has_word(NO_COLUMNS, first)
            }
            [] => false,
        })
}

/// Words, quoted texts and single signs. `None` where servers differ on what is a string or a comment.
fn tokens(statement: &str) -> Option<Vec<&str>> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut tokens, mut rest) = (Vec::new(), statement.trim_start());
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\'' | '"' | '`' => rest.get(1..)?.find(first)? + 2,
            _ if rest.starts_with("-- ") => rest.find('\n').unwrap_or(rest.len()),
            _ if ["--", "/*", "#", "$"].iter().any(|start| rest.starts_with(start)) => return None,
            _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at_checked(length)?;
        tokens.extend(Some(token).filter(|token| !token.starts_with("--")));
        rest = after.trim_start();
    }
    Some(tokens)
}

/// psql's `NAME=VALUE`. The value is pasted into statements, so only plain words leave them as they were judged.
fn of_variable(setting: &str) -> Impact {
    let value = setting.split_once('=').map_or("", |(_, value)| value).to_ascii_lowercase();
    let is_keyword = |word| word == "or" || [CHANGES, DRASTIC].iter().any(|list| matches_any(list, word));
    let is_plain = value.chars().all(|c| c.is_alphanumeric() || " _.@-".contains(c)) && !value.contains("--");
    if is_plain && !words_in(&value).any(is_keyword) { Impact::Looks } else { Impact::MayWipe }
}

fn of_redis(commands: &str) -> Impact {
    let is_ordinary = |line: &str| match Vec::from_iter(line.split_whitespace()).as_slice() {
        [] | ["config", "get", ..] => true,
        [name, ..] => matches_any(REDIS, name),
    };
    if commands.to_ascii_lowercase().lines().all(is_ordinary) { Impact::Changes } else { Impact::MayWipe }
}

/// Goes by the name before each opening bracket. A backtick calls a function without one.
fn of_mongo(code: &str) -> Impact {
    let code = code.to_ascii_lowercase().replace("foreach(print", "print(print");
    let mut called =
        code.rsplit('(').skip(1).filter_map(|before| before.rsplit(|c: char| !c.is_alphanumeric()).next());
    let is_ordinary = called.all(|name| matches_any(MONGO, name))
        && !["$out", "$merge", "`"].iter().any(|sign| code.contains(sign))
        && !words_in(&code).any(|word| has_word("drop dropdatabase deletemany updatemany remove", word));
    if is_ordinary { Impact::Changes } else { Impact::MayWipe }
}

impl Reading {
    /// Of what a server's client is told to do, by its arguments and by its `input`.
    pub(crate) fn impact(&self, input: &Value) -> Impact {
        if self.flags.iter().any(|flag| flag.starts_with("--") && !has_word(PLAIN_OPTIONS, flag)) {
            return Impact::MayWipe;
        }
        let given = Vec::from_iter(self.values(Role::Sql).cloned());
        let of: fn(&str) -> Impact = match &*self.name {
            "redis-cli" | "valkey-cli" if !given.is_empty() => {
                // Keys that are not spelled out could be all of them.
                let is_spelled = given.iter().all(|word| word.known().is_some());
                return if is_spelled { of_redis(&Value::spaced(&given).text) } else { Impact::MayWipe };
            }
            "redis-cli" | "valkey-cli" => of_redis,
            "mongo" | "mongosh" => of_mongo,
            _ => of_sql,
        };
        let judge = |text: &Value, of: fn(&str) -> Impact| text.known().map_or(Impact::MayWipe, of);
        let variables = self.values(Role::SqlVariable).map(|setting| judge(setting, of_variable));
        given.iter().map(|text| judge(text, of)).chain(variables).fold(judge(input, of), Impact::max)
    }

    /// The port of this machine that a client connects to. `None` for another host, or one that is not known.
    pub(crate) fn local_port(&self, usual: u16) -> Option<u16> {
        let mut port = usual;
        for (role, value) in &self.uses {
            let (host, given) = match role {
                Role::Host => (value.known()?, None),
                Role::Port => ("", Some(value.known()?)),
                Role::Connection => host_and_port(value.known()?)?,
                _ => continue,
            };
            has_word(" localhost 127.0.0.1 ::1", host).then_some(())?;
            port = given.map_or(Some(port), |given| given.parse().ok())?;
        }
        Some(port)
    }
}

/// Of an address, of PostgreSQL's `host=… port=…`, or of a database's plain name, which has neither.
fn host_and_port(connection: &str) -> Option<(&str, Option<&str>)> {
    if connection.contains("hostaddr=") || connection.contains("service=") {
        return None;
    }
    let setting = |name: &str| connection.rsplit([' ', '?', '&']).find_map(|it| it.strip_prefix(name));
    let authority = match connection.split_once("://") {
        Some((_, rest)) => rest.split(['/', '?']).next()?.rsplit('@').next()?,
        // `mongosh host:port/name`.
        None if connection.contains(['/', ':']) => connection.split('/').next()?,
        None => "",
    };
    let (host, port) = authority.split_once(':').map_or((authority, None), |(host, port)| (host, Some(port)));
    Some((setting("host=").unwrap_or(host), setting("port=").or(port)))
}
