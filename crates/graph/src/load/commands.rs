//! The commands of a graph with their places in its files, for the checks that need more than the files.

use hobble_policy::Hinted;

use crate::diagnostics::{Report, Sources, Span};
use crate::{CommandTemplate, Diagnostics, NodeId};

/// The key that holds a command.
#[derive(Debug)]
pub enum CommandKey {
    Run(NodeId),
    Verify(NodeId),
    /// Of the worktree with this name.
    Setup(String),
}

#[derive(Debug)]
pub struct Commands {
    pub(super) sources: Sources,
    pub(super) written: Vec<(CommandKey, CommandTemplate, Span)>,
}

impl Commands {
    /// What `doubts` has against each command, as warnings at its place. Its line is not quoted, since a secret in it
    /// may be the very cause.
    pub fn warnings(
        &self,
        mut doubts: impl FnMut(&CommandKey, &CommandTemplate) -> Vec<Hinted>,
    ) -> Diagnostics {
        let mut report = Report::without_lines();
        for (key, command, span) in &self.written {
            for Hinted { message, hint } in doubts(key, command) {
                report.warning(*span, message, hint.unwrap_or_default());
            }
        }
        report.render(&self.sources)
    }
}
