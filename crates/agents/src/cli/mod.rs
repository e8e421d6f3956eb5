//! What driving any vendor's CLI takes: finding it, sharing its login, and having it prove itself.

pub(crate) mod arguments;
pub(crate) mod aws;
pub(crate) mod conversation;
pub(crate) mod helper;
pub(crate) mod instructions;
pub(crate) mod locate;
pub(crate) mod login;
pub(crate) mod managed;
pub(crate) mod named_files;
pub(crate) mod own;
pub(crate) mod plugins;
pub(crate) mod poll;
pub(crate) mod project_notes;
pub(crate) mod proof;
pub(crate) mod remote_servers;
pub(crate) mod server_policy;
pub(crate) mod silence;
pub(crate) mod task;
pub(crate) mod turns;
pub(crate) mod visible;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::fs;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use hobble_broker::{AgentNeeds, BrokerError, Machine, Session, Stop};
use hobble_policy::{BaseUrl, Billing, Hinted, HostRule, RuntimeSettings, Settings, printable_line};
use hobble_sandbox::{Content, Mount, Use};
use hobble_workspace::Workspace;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{AgentError, NoReplyCause};

/// Room for the longest reply once it is escaped.
const MAX_LINE_BYTES: u64 = 4 * hobble_broker::MAX_REPLY_BYTES as u64;

#[derive(Debug)]
pub struct Cli {
    /// Its command, and its table in the settings.
    pub(crate) name: &'static str,
    pub(crate) product: &'static str,
    /// The oldest that was seen to pass the version proof.
    pub(crate) oldest_version: &'static str,
    pub(crate) log_in: &'static str,
    pub(crate) login_file: &'static str,
    /// The folders in its own that hold transcripts, tokens or the user's variables.
    pub(crate) records: &'static str,
    pub(crate) settings: fn(&Settings) -> &RuntimeSettings,
    pub(crate) greeting: locate::Greeting,
}

impl Cli {
    pub(crate) fn failed(&self, why: impl Into<Hinted>) -> AgentError {
        AgentError::Failed(why.into().within(format_args!("{self} failed")))
    }

    pub(crate) fn how_to_log_in(&self) -> String {
        format!("run `{}`", self.log_in)
    }

    /// What `--version` prints. That takes no login and no host.
    pub(crate) fn version(
        &'static self,
        machine: &Machine,
        workspaces: &[Workspace],
        stop: &Stop,
    ) -> Result<String, AgentError> {
        let program = locate::native_program(self, machine, workspaces)?;
        let needs = AgentNeeds { program, mounts: Vec::new(), hosts: Vec::new(), variables: BTreeMap::new() };
        match login::ask(machine, needs, &["--version"], stop)? {
            (version, complaint) if version.trim().is_empty() => Err(self.failed(complaint)),
            (version, _) => Ok(printable_line(version.trim())),
        }
    }

    /// `key` is the variable from which it could have an API key.
    pub(crate) fn logged_out(&'static self, machine: &Machine, key: &str, has_key: bool) -> AgentError {
        let billing = (self.settings)(&machine.settings).billing;
        let hint = self.ways_to_pay(billing, &machine.places.config_file(), key, has_key);
        AgentError::LoggedOut { cli: self, hint }
    }

    fn ways_to_pay(&self, billing: Billing, config: &Path, key: &str, has_key: bool) -> String {
        let setting = format!("`billing = \"api\"` under [runtimes.{self}] in {}", config.display());
        let log_in = self.how_to_log_in();
        match (billing, has_key) {
            (Billing::Api, _) => format!("set {key}, or {log_in}"),
            (_, true) => {
                format!(
                    "{key} is set, but hobble does not spend on it unasked. To pay with it, set {setting}. Or {log_in}"
                )
            }
            (_, false) => format!("{log_in}. To pay by API key instead, set {key}, and {setting}"),
        }
    }

    pub(crate) fn no_reply(&self, cause: NoReplyCause, why: impl Into<Hinted>) -> AgentError {
        AgentError::NoReply(cause, why.into().within(format_args!("{self} failed")))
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

/// Records what is left out, and prints it unless `is_quiet`. Gives the words to show inside the CLI, whose screen may
/// cover hobble's own.
pub(crate) fn greeting(
    session: &Session,
    left_out: &[String],
    is_quiet: bool,
) -> Result<String, BrokerError> {
    let (greeting, names) = ("hobble judges, sandboxes and records every call.", left_out.join(", "));
    if left_out.is_empty() {
        return Ok(greeting.to_owned());
    }
    let note = format!("left out under hobble: {names}");
    if is_quiet {
        session.quiet_notice(&note)?
    } else {
        session.notice(&note)?
    }
    Ok(format!("{greeting} Left out: {}", printable_line(&names)))
}

pub(crate) fn text_file(at: impl Into<PathBuf>, text: impl ToString) -> Mount {
    Mount::new(at, Content::File(text.to_string()))
}

/// Shows a file or folder of the host's, to be written but not run.
pub(crate) fn writable(at: impl Into<PathBuf>, source: PathBuf) -> Mount {
    Mount::new(at, Content::Host { source, writable: true, usage: Use::DataOnly })
}

pub(crate) fn read_only(at: impl Into<PathBuf>, source: &Path, usage: Use) -> Mount {
    Mount::new(at, Content::Host { source: source.to_owned(), writable: false, usage })
}

/// The text at a JSON pointer, or else none.
pub(crate) fn text_at<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub(crate) fn entries(value: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    value.and_then(Value::as_object).into_iter().flatten()
}

pub(crate) fn items(value: Option<&Value>) -> impl Iterator<Item = &Value> {
    value.and_then(Value::as_array).into_iter().flatten()
}

/// Lays `over` on `base`. Tables are merged, and lists grow.
pub(crate) fn overlay(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value))
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over),
        (base, over) => *base = over,
    }
}

pub(crate) fn lists(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == name)
}

/// `cwd`, and each folder above it in the workspace.
pub(crate) fn folders_up<'a>(cwd: &'a Path, workspace: &Path) -> impl Iterator<Item = &'a Path> {
    cwd.ancestors().take_while(move |folder| folder.starts_with(workspace))
}

/// The same, from the workspace down.
pub(crate) fn folders_down<'a>(cwd: &'a Path, workspace: &Path) -> Vec<&'a Path> {
    let mut folders = Vec::from_iter(folders_up(cwd, workspace));
    folders.reverse();
    folders
}

/// Reads one line of JSON. `None` once the CLI has closed its output.
pub(crate) fn read_message<T: DeserializeOwned>(output: &mut impl BufRead) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    if output.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    serde_json::from_slice(&line)
        .map(Some)
        .map_err(|error| io::Error::other(format!("unreadable output: {error}")))
}

/// The plain files at any depth, relative to `folder` and sorted. No link is followed.
pub(crate) fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    walk(folder, Err)
}

/// The same, without what is in a folder that is missing or cannot be read.
pub(crate) fn readable_files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    walk(folder, |_| Ok(()))
}

fn walk(folder: &Path, on_unreadable: fn(io::Error) -> io::Result<()>) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(inner) = pending.pop() {
        let entries = match fs::read_dir(folder.join(&inner)) {
            Ok(entries) => entries,
            Err(error) => {
                on_unreadable(error)?;
                continue;
            }
        };
        for entry in entries {
            let entry = entry?;
            match entry.file_type()? {
                kind if kind.is_dir() => pending.push(inner.join(entry.file_name())),
                kind if kind.is_file() => files.push(inner.join(entry.file_name())),
                _ => {}
            }
        }
    }
    files.sort();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::claude::CLAUDE;

    #[test]
    fn the_hint_for_no_login_leads_with_what_is_missing() {
        for (billing, has_key, start, names_billing) in [
            (Billing::Unset, false, "run `claude auth login`", true),
            (Billing::Unset, true, "KEY is set", true),
            (Billing::Api, false, "set KEY", false),
        ] {
            let hint = CLAUDE.ways_to_pay(billing, "config.toml".as_ref(), "KEY", has_key);
            assert!(hint.starts_with(start) && hint.contains("billing") == names_billing, "{hint}");
        }
    }
}
