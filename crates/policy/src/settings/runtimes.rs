//! The `[runtimes]` table: how to start Claude Code and Codex, and the runtimes that the user defines.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::de::{DeserializeSeed, Error, IntoDeserializer, MapAccess, Visitor, value};
use serde::{Deserialize, Deserializer};

use super::user::{RuntimeSettings, UserPath};
use crate::{Explain, Hinted, HostRule, RuntimeName};

#[derive(Clone, Default)]
pub(super) struct Runtimes {
    pub(super) claude: RuntimeSettings,
    pub(super) codex: RuntimeSettings,
    pub(super) defined: BTreeMap<RuntimeName, DefinedRuntime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RuntimeKind {
    /// Speaks the Agent Client Protocol.
    Acp,
    /// Takes a prompt, and ends with a reply.
    Command,
    Opencode,
    /// Speaks Grounded Build's bridge protocol.
    Bridge,
    Dsh,
}

#[derive(Clone)]
pub struct DefinedRuntime {
    pub kind: RuntimeKind,
    pub args: Vec<String>,
    /// The hosts of its model.
    pub hosts: Vec<HostRule>,
    /// What it needs besides its program.
    pub read: Vec<UserPath>,
    /// The paths of its login, which are shown to this runtime, and hidden from every other sandbox.
    pub login: Vec<UserPath>,
    pub variables: BTreeMap<String, String>,
    /// With no gateway and no billing, which are the program's own to settle.
    pub common: RuntimeSettings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    kind: Option<RuntimeKind>,
    command: Option<UserPath>,
    args: Vec<String>,
    hosts: Vec<HostRule>,
    read: Vec<UserPath>,
    login: Vec<UserPath>,
    variables: BTreeMap<String, String>,
    fallback: Option<RuntimeName>,
    limit_phrases: Vec<String>,
    outage_phrases: Vec<String>,
    #[serde(with = "jiff::fmt::serde::unsigned_duration::friendly::compact::optional")]
    silence: Option<Duration>,
}

/// Reads the table of this name, so that an error points at it.
struct Definition<'a>(&'a RuntimeName);

impl<'de> DeserializeSeed<'de> for Definition<'_> {
    type Value = DefinedRuntime;

    fn deserialize<D: Deserializer<'de>>(self, table: D) -> Result<DefinedRuntime, D::Error> {
        let table = Table::deserialize(table)?;
        let name = self.0;
        let by_name: Result<_, value::Error> = RuntimeKind::deserialize(name.as_str().into_deserializer());
        let Some(kind) = table.kind.or(by_name.ok()) else {
            let problem = format!("[runtimes.{name}] is neither claude nor codex, so it needs a `kind`");
            let hint = "add `kind = \"acp\"`, or \"command\", \"opencode\", \"bridge\" or \"dsh\"";
            return Err(D::Error::custom(Hinted::new(problem, hint).explain()));
        };
        let Table { command, fallback, limit_phrases, outage_phrases, silence, .. } = table;
        let common = RuntimeSettings {
            command,
            fallback,
            limit_phrases,
            outage_phrases,
            silence,
            ..Default::default()
        };
        let Table { args, hosts, read, login, variables, .. } = table;
        Ok(DefinedRuntime { kind, args, hosts, read, login, variables, common })
    }
}

impl<'de> Deserialize<'de> for Runtimes {
    fn deserialize<D: Deserializer<'de>>(tables: D) -> Result<Self, D::Error> {
        tables.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Runtimes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table for each runtime")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut tables: M) -> Result<Self, M::Error> {
        while let Some(name) = tables.next_key()? {
            match name {
                RuntimeName::Claude => self.claude = tables.next_value()?,
                RuntimeName::Codex => self.codex = tables.next_value()?,
                RuntimeName::Builtin => {
                    return Err(M::Error::custom("the built-in agent is set under [chat] and [providers]"));
                }
                RuntimeName::Defined(_) => {
                    let definition = tables.next_value_seed(Definition(&name))?;
                    self.defined.insert(name, definition);
                }
            }
        }
        Ok(self)
    }
}
