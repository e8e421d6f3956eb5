//! What can go wrong in finding or changing a task.

use hobble_broker::BrokerError;
use hobble_history::HistoryError;
use hobble_journal::JournalError;

use crate::CheckoutError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum TaskError {
    #[error("this project has no task `{0}`")]
    #[diagnostic(help("`hobble status` lists them"))]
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
