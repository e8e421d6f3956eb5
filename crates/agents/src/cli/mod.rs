//! What driving any vendor's CLI takes: finding it, sharing its login, and having it prove itself.

pub(crate) mod instructions;
pub(crate) mod locate;
pub(crate) mod login;
pub(crate) mod managed;
pub(crate) mod own;
pub(crate) mod proof;

use std::fmt::{self, Display};
use std::io::{self, BufRead, Read};

use hobble_policy::{BaseUrl, HostRule, RuntimeSettings, Settings};
use hobble_sandbox::Process;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;

use crate::AgentError;

/// For a CLI to finish saving a refreshed login after its result.
const GRACE: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };
const MAX_STDERR_BYTES: u64 = 4000;
/// Room for the longest reply once it is escaped.
const MAX_LINE_BYTES: u64 = 4 * hobble_broker::MAX_REPLY_BYTES as u64;

#[derive(Debug)]
pub struct Cli {
    /// Its command, and its table in the settings.
    pub(crate) name: &'static str,
    pub(crate) product: &'static str,
    pub(crate) tested_version: &'static str,
    pub(crate) log_in: &'static str,
    pub(crate) login_file: &'static str,
    pub(crate) settings: fn(&Settings) -> &RuntimeSettings,
}

impl Cli {
    pub(crate) fn failed(&self, why: impl Display) -> AgentError {
        AgentError::Failed(format!("{self} failed: {why}"))
    }

    /// For a failure that the model's side reported.
    pub(crate) fn explain(&self, text: &str, is_unauthorized: bool, refused_hosts: &[String]) -> AgentError {
        self.failed(match refused_hosts {
            [] if is_unauthorized => format!("{text}\nhint: run `{}`", self.log_in),
            [] => text.to_owned(),
            hosts => format!(
                "{text}\nhint: its sandbox refused {}. If that is your gateway, set `base_url` under [runtimes.{self}]",
                hosts.join(", ")
            ),
        })
    }
}

impl Display for Cli {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

pub(crate) fn hosts(vendor: &[&str], gateway: Option<&BaseUrl>) -> Vec<HostRule> {
    vendor.iter().filter_map(|host| host.parse().ok()).chain(gateway.map(|base| base.host.clone())).collect()
}

pub(crate) fn first_words(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    let _ = stream.by_ref().take(MAX_STDERR_BYTES).read_to_end(&mut bytes);
    let _ = io::copy(&mut stream, &mut io::sink());
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) fn wait_briefly(process: &Process) {
    let _ = poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&GRACE));
}

/// One line of JSON. `None` once the CLI has closed its output.
pub(crate) fn read_message<T: DeserializeOwned>(output: &mut impl BufRead) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    if output.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    serde_json::from_slice(&line)
        .map(Some)
        .map_err(|error| io::Error::other(format!("unreadable output: {error}")))
}
