//! What a run stores of its tasks. A task is one piece of work in a private checkout. It belongs to the run that
//! began it, and all later work on it is a further invocation of that run.

use hobble_policy::Masked;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskSpec {
    pub name: String,
    pub goal: Masked,
    /// The worktrees whose branches are its result.
    pub worktrees: Vec<String>,
    /// They are attempts at the same work, and only one is taken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub are_tries: bool,
    /// The earlier run whose task of this name it takes over, with all its work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
}

/// What the user has done with a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum TaskChange {
    /// This try is its result.
    Picked {
        worktree: String,
    },
    Discarded,
    /// A discard was taken back.
    Restored,
    /// The run `by` has merged it.
    Integrated {
        by: String,
    },
}
