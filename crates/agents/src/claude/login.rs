//! The user's login. hobble never opens it: it only shows the CLI the folder that holds it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use hobble_broker::{AGENT_HOME, AgentNeeds, AgentSandbox, Machine, Scratch, Stop};
use hobble_policy::Billing;
use hobble_sandbox::{Content, Mount, Use};
use serde::Deserialize;

use super::conversation::first_words;
use crate::AgentError;

pub(super) const LOGIN_FILE: &str = ".credentials.json";
const STATUS_TIMEOUT: Duration = Duration::from_secs(60);

/// The real folder is shared, and never a copy or the file alone: the CLI replaces the file when it
/// refreshes its token, under a lock beside it, and a refresh that is lost can log the user out.
pub(super) struct Login(PathBuf);

impl Login {
    pub(super) fn find(machine: &Machine) -> Result<Option<Self>, AgentError> {
        let named = ["CLAUDE_SECURESTORAGE_CONFIG_DIR", "CLAUDE_CONFIG_DIR"];
        let named = named.iter().find_map(|name| machine.environment.absolute_path(name));
        Self::in_folder(&named.unwrap_or_else(|| machine.places.home.join(".claude")))
    }

    pub(super) fn in_folder(folder: &Path) -> Result<Option<Self>, AgentError> {
        let file = folder.join(LOGIN_FILE);
        match file.canonicalize() {
            Ok(real) if real.ends_with(LOGIN_FILE) => Ok(real.parent().map(|folder| Self(folder.to_owned()))),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(AgentError::Unreadable { file, cause }),
            Ok(_) => {
                let cause =
                    io::Error::other(format!("it is a link, which works only to a file named {LOGIN_FILE}"));
                Err(AgentError::Unreadable { file, cause })
            }
        }
    }

    /// All else in the folder is hidden, so that nothing but the login can be read or changed.
    pub(super) fn mounts(&self, at: &Path) -> io::Result<Vec<Mount>> {
        let mut mounts = vec![Mount::new(
            at,
            Content::Host { source: self.0.clone(), writable: true, usage: Use::DataOnly },
        )];
        for entry in fs::read_dir(&self.0)? {
            let name = entry?.file_name();
            let text = name.to_string_lossy();
            if !(text.starts_with(LOGIN_FILE) || text.starts_with('.') && text.contains(".lock")) {
                mounts.push(Mount::new(at.join(name), Content::HiddenIfPresent));
            }
        }
        Ok(mounts)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    logged_in: bool,
    auth_method: String,
}

/// Asks the CLI, in the surroundings that a node will give it, what it would pay with.
pub(super) fn require(machine: &Machine, needs: AgentNeeds, stop: &Stop) -> Result<(), AgentError> {
    let scratch = Scratch::new(&machine.places)?;
    let sandbox = AgentSandbox::alone(machine, needs, &scratch, stop)?;
    let (_process, _, output, errors) =
        sandbox.spawn(["auth", "status"].map(str::to_owned).to_vec(), AGENT_HOME.as_ref())?;
    let (status, complaint) = thread::scope(|scope| {
        let complaint = scope.spawn(|| first_words(errors));
        let status = stop.within(STATUS_TIMEOUT, || {
            serde_json::from_reader::<_, Status>(io::BufReader::new(output.take(1 << 20)))
        });
        sandbox.end();
        (status, complaint.join().unwrap_or_default())
    });
    let status = status.map_err(|_| {
        AgentError::Failed(format!("`claude auth status` gave no answer. {}", complaint.trim()))
    })?;
    let config = machine.places.config_file();
    if !status.logged_in {
        return Err(AgentError::LoggedOut(config));
    }
    if status.auth_method != "claude.ai" && machine.settings.claude().billing != Billing::Api {
        return Err(AgentError::Metered { method: status.auth_method, config });
    }
    Ok(())
}
