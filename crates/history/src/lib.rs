//! Reads runs back from their journals, and says who changed what. It starts no process and changes no file of
//! the user's.
//!
//! | Question | Module |
//! |---|---|
//! | How does a run stand? | `run` |
//! | Which runs are there? | `catalog` |
//! | Who changed this file? | `attribution` |
//! | What changed? | `diff`, which `changes` sums up for one run |
//! | What is there to review? | `review` |
//! | What would an undo do? | `undo` |
//! | Which runs have been undone? | `undone` |
//!
//! Order always comes from the record. Times are shown, and are compared only with an age that the user gives.

#![forbid(unsafe_code)]

mod attribution;
mod audit;
mod catalog;
mod changes;
mod detached_log;
mod diff;
mod error;
mod file_role;
mod gate;
mod history;
mod listing;
mod needed;
mod overview;
mod retention;
mod review;
mod run;
mod since;
mod taken_back;
mod timeline;
mod timelines;
mod undo;
mod undone;
mod undone_paths;
mod watch;

pub use attribution::{Author, Doubt, Fate, Part};
pub use audit::Verification;
pub use catalog::{Catalog, Idle};
pub use changes::{
    RunChange, RunStep, ShownChange, changes_during, changes_of, may_have_changed, work_in_workspaces,
};
pub use detached_log::DetachedLog;
pub use diff::{Diff, Subject};
pub use error::HistoryError;
use error::Result;
pub use file_role::FileRole;
pub use history::{Entry, EntryKind, History};
pub use hobble_journal::Tail;
pub use listing::Listed;
pub use needed::needed_in;
pub use overview::Overview;
pub use retention::retention;
pub use review::Review;
pub use run::{
    ASSESSOR, Attempt, Call, CallResult, CallState, Closed, Commit, Exchange, NodeRun, NodeRuns, Notice,
    Point, Pushed, Question, Questions, Run, Status, TaskRecord, goal, is_part_of, split_name,
};
pub use taken_back::{TakenBack, Undos};
pub use timeline::{Target, Timeline};
pub use timelines::Timelines;
pub use undo::{Dispute, Undo};
pub use undone::{Undone, UndoneRuns};
pub use watch::Watch;
