//! The user's `config.toml`, a project's `hobble.toml`, what the user has answered, and the [`Terms`] that
//! they add up to. Loading them runs no code.

mod dashboard_url;
mod file;
mod models;
mod project;
mod remembered;
mod runtimes;
mod terms;
#[cfg(test)]
mod tests;
mod tools;
mod user;

use serde::Deserialize;

pub use dashboard_url::DashboardUrl;
pub use file::SettingsError;
pub use models::{Api, Dollars, ProviderSettings};
pub use project::{ProjectFile, WorktreeSettings};
pub use remembered::Remembered;
pub use runtimes::{DefinedRuntime, RuntimeKind};
pub use terms::{Given, GraphTerms, RunOptions, Terms};
pub use tools::ToolSettings;
pub use user::{BaseUrl, Billing, RuntimeSettings, Settings};

/// The user's own rules for programs.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProgramRules {
    pub allow: Vec<CommandPattern>,
    pub ask: Vec<CommandPattern>,
    pub deny: Vec<CommandPattern>,
}

/// The start of a command, such as `git commit`, in which `*` is any text. Words are one space apart.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct CommandPattern(String);

impl CommandPattern {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for CommandPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if words.is_empty() || words.starts_with('*') {
            return Err("a rule starts with the name of a program, such as `git commit`");
        }
        Ok(Self(words.strip_suffix(" *").unwrap_or(&words).to_owned()))
    }
}
