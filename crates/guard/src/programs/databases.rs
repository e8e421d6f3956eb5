//! What statements do to a database, and where a client connects.

use super::{Reading, Role};
use crate::shell::Value;
use crate::wildcard::{has_word, matches_any};

const LOOKS: &str = "select with explain pragma show describe desc values table use .tables .schema .indexes .dump \
    .headers .mode \\d* \\l* \\x \\timing \\conninfo";
const CHANGES: &str = "insert update delete drop alter attach writefile load_extension";
const ORDINARY: &str =
    "insert update delete create alter begin start commit rollback end set comment analyze vacuum";
/// Wherever one of these stands, data may be lost wholesale, or the server reaches beyond its data.
const DRASTIC: &str =
    "drop truncate outfile dumpfile dblink* lo_export lo_import pg_read_* pg_file_* pg_terminate_* load_file";
/// What is made or set with one of these runs later, or holds for the whole server.
const BEYOND_DATA: &str = "or system function procedure event extension role user global database";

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
    let mut sql = sql.to_ascii_lowercase();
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

fn of_statement(statement: &str) -> Impact {
    let lines = Vec::from_iter(statement.lines().filter(|line| !line.trim_start().starts_with("--")));
    let Some(first) = lines.iter().flat_map(|line| line.split_whitespace()).next() else {
        return Impact::Looks;
    };
    let words = || lines.iter().flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let has = |list: &str| words().any(|word| matches_any(list, word));
    let has_own_command =
        lines.iter().any(|line| line.trim_start().get(1..).is_some_and(|rest| rest.contains('\\')));
    let second = words().filter(|word| !word.is_empty()).nth(1).unwrap_or_default();
    if has_own_command || has(DRASTIC) || has_word("create alter set", first) && has_word(BEYOND_DATA, second)
    {
        Impact::MayWipe
    } else if matches_any(LOOKS, first) && !has(CHANGES) {
        Impact::Looks
    } else if has_word("update delete", first) && !picks_rows(statement) || !has_word(ORDINARY, first) {
        Impact::MayWipe
    } else {
        Impact::Changes
    }
}

/// Whether it has a condition that starts with a column, and not one such as `1 = 1`.
fn picks_rows(statement: &str) -> bool {
    let mut words =
        statement.split_whitespace().take_while(|word| !word.contains("--") && !word.contains("/*"));
    let column = words.find(|word| *word == "where").and(words.next());
    column.is_some_and(|it| {
        it != "true" && it.trim_start_matches(['(', '"', '`']).starts_with(char::is_alphabetic)
    })
}

fn of_redis(commands: &str) -> Impact {
    let mut names = commands.lines().filter_map(|line| line.split_whitespace().next());
    if names.all(|name| matches_any(REDIS, &name.to_ascii_lowercase())) {
        Impact::Changes
    } else {
        Impact::MayWipe
    }
}

/// Goes by the name before each opening bracket.
fn of_mongo(code: &str) -> Impact {
    let code = code.to_ascii_lowercase();
    let mut called =
        code.rsplit('(').skip(1).filter_map(|before| before.rsplit(|c: char| !c.is_alphanumeric()).next());
    let is_ordinary =
        called.all(|name| matches_any(MONGO, name)) && !code.contains("$out") && !code.contains("$merge");
    if is_ordinary { Impact::Changes } else { Impact::MayWipe }
}

impl Reading {
    /// Of what a server's client is told to do, by its arguments or else by its `input`.
    pub(crate) fn impact(&self, input: &Value) -> Impact {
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
        let texts = if given.is_empty() { std::slice::from_ref(input) } else { &given };
        texts.iter().map(|text| text.known().map_or(Impact::MayWipe, of)).max().unwrap_or(Impact::Looks)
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
