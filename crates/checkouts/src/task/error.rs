//! What can go wrong in finding or changing a task.

use hobble_broker::BrokerError;
use hobble_history::HistoryError;
use hobble_journal::{JournalError, RunId};

use super::TaskState;
use crate::CheckoutError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum TaskError {
    #[error("this project has no task `{0}`")]
    #[diagnostic(help("`hobble status` lists them, and with `--all` the closed ones too"))]
    Unknown(String),
    #[error("`{name}` could be any of these tasks: {candidates}")]
    #[diagnostic(help("give more of the name"))]
    Ambiguous { name: String, candidates: String },
    #[error("`{0}` cannot be a task's name")]
    #[diagnostic(help("use up to 40 letters, digits and dashes, starting with a letter, and not `last`"))]
    BadName(String),
    #[error("this project has an open task `{0}` already")]
    #[diagnostic(help("choose another name, or go on with it: hobble revise {0} COMMENT"))]
    NameTaken(String),
    #[error("`{name}` cannot be picked: {why}")]
    #[diagnostic(help("`hobble pick {task}` lists its tries"))]
    NotPickable { task: String, name: String, why: String },
    #[error("the task `{0}` is {1} already")]
    Closed(String, TaskState),
    #[error("the task `{0}` is discarded")]
    #[diagnostic(help("`hobble discard --undo {0}` takes that back"))]
    Discarded(String),
    #[error("the task `{0}` is {1}, not discarded")]
    NotDiscarded(String, TaskState),
    #[error("another task has the name `{0}` now")]
    #[diagnostic(help("integrate or discard that one first"))]
    NameGivenAgain(String),
    #[error("the task `{0}` was discarded too long ago, and has been removed")]
    #[diagnostic(help("`hobble show {0}` still has its goal and its replies"))]
    Removed(String),
    #[error("nothing was undone, since the task `{task}` cannot be opened again while its run is at work")]
    #[diagnostic(help("`hobble watch {run}` follows that to its end, and `hobble cancel {run}` stops it"))]
    RunAtWork { task: String, run: RunId },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Checkout(#[from] CheckoutError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Broker(#[from] BrokerError),
}
