//! How a build runs its commands.

use std::time::Duration;

use serde_json::json;

use super::fill;

pub struct Checks {
    /// The user's, which run beside the contract's.
    pub commands: Vec<String>,
    /// Folders that no command may change.
    pub unchanged: Vec<String>,
    /// For each command.
    pub timeout: Duration,
}

impl Checks {
    /// A graph that runs the user's commands on the untouched tree. `None` if there are none.
    pub fn baseline(&self) -> Option<String> {
        let graph =
            fill(include_str!("baseline.yaml"), &[("check", &self.node(&[])), ("checks", &self.list())]);
        (!self.commands.is_empty()).then_some(graph)
    }

    /// The keys of a node that runs each of its items.
    pub(super) fn node(&self, unchanged: &[String]) -> String {
        let timeout = format!("{:?}", self.timeout);
        fill(
            include_str!("build-check.yaml"),
            &[("timeout", &timeout), ("unchanged", &json!(unchanged).to_string())],
        )
    }

    /// The user's commands, as the text of an input.
    pub(super) fn list(&self) -> String {
        json!(json!(self.commands).to_string()).to_string()
    }
}
