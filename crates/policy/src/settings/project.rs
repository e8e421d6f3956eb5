//! A project's `hobble.toml`. It arrives with the repository, so it is not trusted until the user says so.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::file::Source;
use super::user::{UserPath, grants};
use super::{ProgramRules, SettingsError};
use crate::{Grant, Hinted, HostRule, Level, Limits, Requested};

pub struct ProjectFile {
    pub path: PathBuf,
    /// The very text that was parsed.
    text: String,
    pub(super) content: Content,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Content {
    pub(super) level: Level,
    pub(super) offline: bool,
    pub(super) rules: ProgramRules,
    pub(super) limits: Limits,
    hosts: Vec<HostRule>,
    read: Vec<UserPath>,
    allow: Vec<Requested>,
    pub(super) worktree: WorktreeSettings,
}

/// How a private checkout is made ready to build. Neither loosens anything: the command is judged and
/// sandboxed, and a secret file is as hidden in the copy as it is here.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorktreeSettings {
    pub setup: Option<String>,
    pub copy: Vec<String>,
}

impl ProjectFile {
    /// Loads the project's file. A missing one sets nothing.
    pub fn load(workspace: &Path) -> Result<Self, SettingsError> {
        let path = workspace.join("hobble.toml");
        if path.is_symlink() {
            return Err(SettingsError::new(&path, Hinted::new("it is a link", "put the file itself there")));
        }
        let source = Source::read(path)?;
        let no_variables = |name: &str| Err(format!("a project's settings cannot read `${{{name}}}`").into());
        let content = source.parse(Some(&no_variables))?;
        Ok(Self { text: source.text, content, path: source.path })
    }

    pub(super) fn digest(&self) -> String {
        hex::encode(Sha256::digest(&self.text))
    }

    pub(super) fn grants(&self) -> impl Iterator<Item = Grant> {
        grants(&self.content.hosts, &self.content.read)
            .chain(self.content.allow.iter().map(|grant| grant.0.clone()))
    }

    /// All in it that waits for `hobble trust`, in the words of `hobble allow`.
    pub fn loosenings(&self) -> Vec<String> {
        let rules = self.content.rules.allow.iter().map(|pattern| format!("command {}", pattern.as_str()));
        self.grants().map(|grant| grant.to_string()).chain(rules).collect()
    }
}
