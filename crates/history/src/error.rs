//! What can go wrong in reading runs back.

use std::path::PathBuf;

use hobble_journal::{JournalError, RunId};
use hobble_workspace::{StoreError, WorkspaceError};

use crate::Part;

pub(crate) type Result<T, E = HistoryError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum HistoryError {
    #[error("no {what} matches `{name}`")]
    #[diagnostic(help(
        "`hobble history` lists this project's runs and restore points, and `hobble status` its tasks; a file's path goes after `--`"
    ))]
    NoMatch { what: &'static str, name: String },
    #[error("there has been no run yet")]
    #[diagnostic(help("`hobble run FILE` starts one"))]
    NoRuns,
    #[error("no run matches `{0}`")]
    #[diagnostic(help("`hobble runs` lists the runs, and `hobble status` the tasks"))]
    NoSuchRun(String),
    #[error("`{0}` matches more than one")]
    #[diagnostic(help("give more of the id"))]
    Ambiguous(String),
    #[error("no run has changed anything in {}", .0.display())]
    NothingChanged(PathBuf),
    #[error("all that runs changed in {} has been taken back", .0.display())]
    #[diagnostic(help("`hobble history` lists the points to return to"))]
    AllUndone(PathBuf),
    #[error("all that is left of what runs changed in {} was kept by an earlier undo", .0.display())]
    #[diagnostic(help(
        "`hobble history` lists it, and `hobble undo RUN --overwrite-conflicts` takes it back"
    ))]
    RestWasKept(PathBuf),
    #[error("no run has a change to those paths that still stands")]
    #[diagnostic(help("`hobble history` lists what changed"))]
    NothingAtPaths,
    #[error("a later run's record cannot be read, so {0} may not be the last one")]
    #[diagnostic(help(
        "if you mean that one all the same, give its id; `hobble history` lists the points to return to"
    ))]
    LastIsUnknown(RunId),
    #[error("{} is outside this project", .0.display())]
    NotInWorkspace(PathBuf),
    #[error("run {run} has no {part} that changed something")]
    #[diagnostic(help("`hobble history` lists those that did"))]
    NoSuchPart { run: RunId, part: Part },
    #[error("a restore point has no {0}")]
    #[diagnostic(help("name a run instead, or nothing for the last one"))]
    PartOfPoint(Part),
    #[error("no restore point could be saved at its end; `hobble diff` shows what it changed")]
    NoLastPoint,
    #[error("run {0} is still working here")]
    #[diagnostic(help(
        "wait for it to end, or stop it with Ctrl-C; for an undo, a conversation need only end its turn"
    ))]
    StillWorking(RunId),
    #[error(transparent)]
    #[diagnostic(transparent)]
    View(#[from] hobble_workspace::ViewError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Workspace(#[from] WorkspaceError),
}
