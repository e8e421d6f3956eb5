//! From a file to a checked graph, and the scheduler.
//!
//! Nothing here starts a process, reads a file or reads the clock.

#![forbid(unsafe_code)]

mod check;
mod citation;
mod command;
mod diagnostics;
mod duration;
mod flow;
mod go_regex;
mod graph;
mod load;
mod node;
mod output;
pub mod pins;
mod planned;
mod quoting;
mod scheduler;
mod task;
mod telling_line;
mod template;
#[cfg(test)]
mod tests;
mod writing;

pub use check::{Mismatch, SuccessCheck, Verify};
pub use citation::Citation;
pub use command::CommandTemplate;
pub use diagnostics::Diagnostics;
pub use flow::{Condition, ForEach};
pub use graph::{Graph, Input, NodeId, OnFail, Start, Worktree};
pub use load::inputs::read_inputs;
pub use load::{CommandKey, Commands, Fragments, Linted, Loaded, MAX_FILE_BYTES, lint, load, load_with};
pub use node::{Cause, Feedback, Node, PermissionMode, Retry, Runtime, TARGET, Work};
pub use output::OutputSchema;
pub use planned::{Offer, Plan, PlannedNode, Reusable};
pub use scheduler::{End, Ending, Event, Rules, Scheduler, Step, Time, Transition, Unit};
pub use telling_line::telling_line;
pub use template::{Template, Values, as_text};
pub use writing::{as_yaml, replace_value};

/// The JSON Schema of a graph file, for editors.
pub const SCHEMA: &str = include_str!("../graph.schema.json");
