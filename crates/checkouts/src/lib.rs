//! A run's private checkouts, which graphs call worktrees. `docs/worktrees.md` describes them.
//!
//! The user's repository gains only objects and refs that are named after the run, until `integrate`.

#![forbid(unsafe_code)]

mod branch;
mod check;
mod collect;
mod dependencies;
mod diff;
mod dropped;
mod error;
pub mod exit;
mod filters;
mod follow;
mod git;
mod git_settings;
mod integrate;
mod kept;
mod look;
mod make;
mod merge;
mod message;
mod notes;
mod removal;
mod review;
mod setup;
mod snapshot;
mod spec;
mod status;
mod strays;
mod submodules;
mod task;
mod tree;
mod worktrees;

pub use diff::{RunDiff, WorktreeDiff, diff_of_task, diff_with_worktrees};
use error::Result;
pub use error::{CheckoutError, named};
pub use git::are_all_ignored;
pub use integrate::{
    Added, IntegrateError, Integrated, Integration, Integrator, LeftOut, Merges, Step, Wanted, Work,
    release_killed_merge,
};
pub use kept::{KeptCheckouts, remove_kept_checkouts};
pub use look::look_at;
pub use merge::Conflict;
pub use removal::Leftovers;
pub use review::{review_of_run, review_of_task};
pub use spec::{Source, WorktreeKind, WorktreeSpec};
pub use status::{WorkStatus, WorkStatuses, with_sources};
pub use task::{ChangedFile, Outgoing};
pub use task::{CheckState, GRACE_DAYS, TaskSummary, Tidied, Tidying, asked_in_words, delete_hidden_refs};
pub use task::{
    NewTask, Task, TaskError, TaskName, TaskState, Tasks, Try, open_task, reopen_tasks, result_worktrees,
    task_news,
};
pub use worktrees::Checkouts;
