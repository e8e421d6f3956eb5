//! Reads runs back from their journals, and says who changed what. It starts no process.

#![forbid(unsafe_code)]

mod audit;
mod catalog;
mod changes;
mod error;
mod history;
mod overview;
mod retention;
mod review;
mod run;
mod shown;
mod steps;
mod timeline;
mod undo;
mod watch;

pub use audit::{CallFilter, Verification};
pub use catalog::Catalog;
pub use changes::{FileRole, RunChange, changes_of, has_changed_something};
pub use error::HistoryError;
pub use history::{Entry, Happening, History};
pub use overview::{Overview, Tail};
pub use retention::retention;
pub use review::RunStep;
pub use run::{
    ASSESSOR, Attempt, Call, CallState, Commit, NodeRun, NodeRuns, Notice, Point, Question, Questions, Run,
    Status, goal, split_name,
};
pub use shown::ShownChange;
pub use steps::{Author, Step};
pub use timeline::{Part, Target, Timeline};
pub use undo::{Diff, Subject, Undo};
pub use watch::Watch;
