//! The programs whose login a yes can carry, as the user's settings list them.

use std::path::PathBuf;

use serde::Deserialize;

use super::user::UserPath;
use crate::{HostRule, Places};

/// The name of a program, with no folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ToolName(pub(super) String);

impl TryFrom<String> for ToolName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name == "git" {
            return Err("git needs no entry: it gets the login that your own git would use".into());
        }
        let is_plain = name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if is_plain { Ok(Self(name)) } else { Err(format!("`{name}` is not the bare name of a program")) }
    }
}

/// A program's login, which only that program gets, and only after a yes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSettings {
    files: Vec<UserPath>,
    pub variables: Vec<String>,
    pub hosts: Vec<HostRule>,
    /// The first arguments of the calls that only read, which `login NAME` allows.
    reads: Vec<String>,
}

impl ToolSettings {
    pub fn files(&self, places: &Places) -> impl Iterator<Item = PathBuf> {
        self.files.iter().map(|file| file.absolute(places))
    }

    pub fn file_names(&self) -> impl Iterator<Item = String> {
        self.files.iter().map(|file| file.0.display().to_string())
    }

    pub fn only_reads(&self, arguments: &[String]) -> bool {
        self.reads.iter().any(|start| {
            let words: Vec<&str> = start.split_whitespace().collect();
            !words.is_empty() && arguments.iter().take(words.len()).eq(&words)
        })
    }
}
