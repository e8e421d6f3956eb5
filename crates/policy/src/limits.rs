//! How much one sandbox, and one command in it, may use.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::human_size as size;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Limit {
    Memory,
    Processes,
    Tmp,
    Output,
    Time,
}

/// A set of limits. What is not set has its default.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    memory: Option<ByteSize>,
    processes: Option<u64>,
    tmp: Option<ByteSize>,
    output: Option<ByteSize>,
    #[serde(with = "jiff::fmt::serde::unsigned_duration::friendly::compact::optional")]
    time: Option<Duration>,
}

impl Limits {
    pub fn memory(&self) -> u64 {
        self.memory.unwrap_or(ByteSize::gib(16)).0
    }

    /// The most processes, in which threads count too.
    pub fn processes(&self) -> u64 {
        self.processes.unwrap_or(8192)
    }

    pub fn tmp(&self) -> u64 {
        self.tmp.unwrap_or(ByteSize::gib(16)).0
    }

    pub fn output(&self) -> u64 {
        self.output.unwrap_or(ByteSize::gib(4)).0
    }

    pub fn time(&self) -> Duration {
        self.time.unwrap_or(Duration::from_hours(24))
    }

    pub fn with_time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// These limits, and those of `other` where these say nothing.
    pub fn or(self, other: Self) -> Self {
        Self {
            memory: self.memory.or(other.memory),
            processes: self.processes.or(other.processes),
            tmp: self.tmp.or(other.tmp),
            output: self.output.or(other.output),
            time: self.time.or(other.time),
        }
    }

    /// These limits, each replaced by that of `other` if it is lower.
    pub fn tightened(self, other: Self) -> Self {
        let lower = Self {
            memory: other.memory.filter(|size| size.0 < self.memory()),
            processes: other.processes.filter(|count| *count < self.processes()),
            tmp: other.tmp.filter(|size| size.0 < self.tmp()),
            output: other.output.filter(|size| size.0 < self.output()),
            time: other.time.filter(|time| *time < self.time()),
        };
        lower.or(self)
    }

    pub fn report(&self, limit: Limit) -> String {
        let amount = match limit {
            Limit::Memory => format!("{} of memory", size(self.memory())),
            Limit::Processes => format!("{} processes and threads", self.processes()),
            Limit::Tmp => format!("{} of temporary files", size(self.tmp())),
            Limit::Output => format!("{} of output", size(self.output())),
            Limit::Time => format!("{:?} for one command", self.time()),
        };
        format!(
            "stopped at the limit of {amount}. The user can raise `{limit}` under [limits] in config.toml."
        )
    }
}

/// One limit, as `memory=2G`.
impl FromStr for Limits {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE, such as memory=2G")?;
        let value = value.parse::<i64>().map_or_else(|_| toml::Value::from(value), toml::Value::from);
        Self::deserialize(toml::Table::from_iter([(name.to_owned(), value)]))
            .map_err(|error| error.message().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_can_only_lower_a_limit() {
        let [user, project]: [Limits; 2] =
            ["memory = '2GiB'\ntime = '1h30m'", "memory = '4GiB'\ntime = '90s'\nprocesses = 99999"]
                .map(|text| toml::from_str(text).unwrap());
        let limits = user.tightened(project);
        assert_eq!((limits.memory(), limits.time().as_secs(), limits.processes()), (2 << 30, 90, 8192));
        assert!("memroy=1G".parse::<Limits>().is_err() && "time=soon".parse::<Limits>().is_err());
    }
}
