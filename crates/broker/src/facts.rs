//! The guard's view of the files, which is the sandbox's and not quite hobble's own.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use hobble_guard::{Action, Facts, Policy, Verdict, decide};
use hobble_workspace::Workspace;

use crate::plans::{ARTIFACTS, HOBBLE_FOLDER};
use crate::{BrokerError, Machine, Reach};

pub(crate) struct Files<'a> {
    pub(crate) policy: &'a Policy,
    /// Where the sandbox's `/tmp` really is. Without a sandbox it is empty.
    pub(crate) tmp: Option<&'a Path>,
    pub(crate) hidden: &'a [PathBuf],
    pub(crate) not_held: &'a [PathBuf],
}

impl Files<'_> {
    fn is_shared(&self, path: &Path) -> bool {
        let Policy { workspace, readable, writable, .. } = self.policy;
        readable.iter().chain(writable).chain([workspace]).any(|root| path.starts_with(root))
    }

    /// Whether the agent's own sandbox shows this path.
    pub(crate) fn is_visible_to_file_tools(&self, path: &Path) -> bool {
        self.is_shared(path) || path.starts_with("/tmp")
    }

    fn on_host(&self, path: &Path) -> Option<PathBuf> {
        match path.strip_prefix("/tmp") {
            Ok(rest) if !self.is_shared(path) && !path.starts_with(&self.policy.home) => {
                Some(self.tmp?.join(rest))
            }
            // These would describe hobble's process instead of the command's.
            _ if path.starts_with("/proc") || path.starts_with("/dev") => None,
            _ => Some(path.to_owned()),
        }
    }
}

impl Facts for Files<'_> {
    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        fs::read_link(self.on_host(path)?).ok()
    }

    fn is_dir(&self, path: &Path) -> bool {
        self.on_host(path).is_some_and(|path| path.is_dir())
    }

    fn list(&self, dir: &Path) -> Vec<OsString> {
        // A verdict names paths, and must not tell the agent what lies where it cannot look.
        let is_visible =
            self.is_shared(dir) || (dir.starts_with("/tmp") && !dir.starts_with(&self.policy.home));
        let entries = self.on_host(dir).filter(|_| is_visible).and_then(|dir| fs::read_dir(dir).ok());
        entries.into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
    }

    fn hidden_secrets(&self) -> &[PathBuf] {
        self.hidden
    }

    fn not_held(&self) -> &[PathBuf] {
        self.not_held
    }
}

/// For a workspace that may be written with every tool.
pub(crate) fn policy(machine: &Machine, workspace: &Path, reach: &Reach) -> Policy {
    let own = machine.private.iter().cloned();
    Policy {
        private: own.chain([HOBBLE_FOLDER.into()]).collect(),
        readable: reach.read.iter().cloned().chain([ARTIFACTS.into()]).collect(),
        writable: reach.write.clone(),
        ..Policy::new(workspace.to_owned(), machine.places.home.clone())
    }
}

/// The verdict that a command would get in `directory`. Nothing is run or recorded.
pub fn check(machine: &Machine, directory: &Path, text: &str) -> Result<Verdict, BrokerError> {
    let workspace = Workspace::find(directory, &machine.places)?;
    let policy = policy(machine, workspace.root(), &Reach::default().checked(machine, workspace.root())?);
    let files = Files { policy: &policy, tmp: None, hidden: &workspace.secrets()?.hidden, not_held: &[] };
    Ok(decide(&policy, &Action::Shell { text, cwd: directory }, &files))
}
