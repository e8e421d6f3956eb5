//! What can go wrong in reading runs back.

use std::path::PathBuf;

use hobble_journal::{JournalError, RunId};
use hobble_workspace::{StoreError, WorkspaceError};

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error(
        "no {what} matches `{name}`\nhint: `hobble history` lists this project's runs and restore points; a file's path goes after `--`"
    )]
    NoMatch { what: &'static str, name: String },
    #[error("there has been no run yet\nhint: `hobble run FILE` starts one")]
    NoRuns,
    #[error("no run matches `{0}`\nhint: `hobble runs` lists the runs")]
    NoSuchRun(String),
    #[error("`{0}` matches more than one\nhint: give more of the id")]
    Ambiguous(String),
    #[error("no run has changed anything in {}", .0.display())]
    NothingChanged(PathBuf),
    #[error(
        "all that runs changed in {} has been taken back\nhint: `hobble history` lists the points to return to",
        .0.display()
    )]
    AllUndone(PathBuf),
    #[error(
        "no run has a change to those paths that still stands\nhint: `hobble history` lists what changed"
    )]
    NothingAtPaths,
    #[error(
        "a later run's record cannot be read, so {0} may not be the last one\n\
         hint: if you mean that one all the same, give its id; `hobble history` lists the points to return to"
    )]
    LastIsUnknown(RunId),
    #[error("{} is outside this project", .0.display())]
    NotInWorkspace(PathBuf),
    #[error("run {run} has no {part} that changed something\nhint: `hobble history` lists those that did")]
    NoSuchPart { run: RunId, part: String },
    #[error("a restore point has no {0}\nhint: name a run instead, or nothing for the last one")]
    PartOfPoint(String),
    #[error("no restore point could be saved at its end; `hobble diff` shows what it changed")]
    NoLastPoint,
    #[error("run {0} is still working here\nhint: wait for it to end, or stop it with Ctrl-C")]
    StillWorking(RunId),
    #[error(transparent)]
    View(#[from] hobble_workspace::ViewError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
}
