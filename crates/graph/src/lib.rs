//! From a file to a checked graph, and the scheduler.
//!
//! Nothing here starts a process, reads a file or reads the clock.

#![forbid(unsafe_code)]

mod check;
mod command;
mod diagnostics;
mod duration;
mod go_regex;
mod graph;
mod load;
mod quoting;
mod scheduler;
mod template;
#[cfg(test)]
mod tests;
mod yaml;

pub use check::{Mismatch, SuccessCheck, Verify};
pub use command::CommandTemplate;
pub use diagnostics::Diagnostics;
pub use graph::{Cli, Graph, Node, NodeId, OnFail, PermissionMode, Runtime, Work};
pub use load::{Loaded, MAX_FILE_BYTES, load};
pub use scheduler::{Effect, Event, Scheduler};
pub use template::{RenderError, Template, Values};
