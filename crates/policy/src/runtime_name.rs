//! The names of runtimes, as graphs, settings and the record spell them.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::{Explain, printable_line};

const MAX_BYTES: usize = 40;
/// Names that no runtime may take, since they have a meaning of their own, in a graph or in the record.
const RESERVED: [&str; 2] = ["replay", "shell"];

/// Who does an agent node's work.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum RuntimeName {
    #[default]
    Claude,
    Codex,
    Builtin,
    /// One that the user's settings may define.
    Defined(PlainName),
}

/// A name that is safe as the name of a folder, and as a word in a graph or on a terminal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PlainName(String);

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("`{}` cannot name a runtime", printable_line(.0))]
#[diagnostic(help("a name, such as `claude` or `my-agent`, has lower-case letters, digits and `-`, and is none of {}", RESERVED.join(", ")))]
pub struct InvalidRuntime(String);

impl fmt::Display for RuntimeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl RuntimeName {
    /// The runtimes that need no definition.
    pub const OWN: [Self; 3] = [Self::Claude, Self::Codex, Self::Builtin];

    pub fn as_str(&self) -> &str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Builtin => "builtin",
            Self::Defined(PlainName(name)) => name,
        }
    }
}

impl FromStr for RuntimeName {
    type Err = InvalidRuntime;

    fn from_str(name: &str) -> Result<Self, InvalidRuntime> {
        let is_plain = name.len() <= MAX_BYTES
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        match Self::OWN.into_iter().find(|own| own.as_str() == name) {
            Some(own) => Ok(own),
            None if is_plain && !RESERVED.contains(&name) => Ok(Self::Defined(PlainName(name.to_owned()))),
            None => Err(InvalidRuntime(name.to_owned())),
        }
    }
}

impl TryFrom<String> for RuntimeName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::from_str(&name).map_err(|error| error.explain())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_plain_and_not_reserved() {
        for name in ["claude", "codex", "my-agent2", &"a".repeat(MAX_BYTES)] {
            assert_eq!(name.parse::<RuntimeName>().unwrap().as_str(), name);
        }
        for name in ["", "Claude", "../a", "a, b: c", "-a", "shell", "replay", &"a".repeat(MAX_BYTES + 1)] {
            assert!(name.parse::<RuntimeName>().is_err(), "{name}");
        }
    }
}
