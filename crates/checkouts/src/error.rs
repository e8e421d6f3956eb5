//! What can go wrong in making, collecting, merging or removing a checkout.

use std::io;
use std::path::{Path, PathBuf};

use hobble_broker::{BrokerError, name_some};
use hobble_history::HistoryError;
use hobble_journal::JournalError;
use hobble_policy::printable_line;
use hobble_workspace::{StoreError, WorkspaceError};

pub(crate) type Result<T, E = CheckoutError> = std::result::Result<T, E>;

/// Whatever an agent could have chosen in these texts has been made printable.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum CheckoutError {
    #[error("`{0}` is not a worktree of this run")]
    Unknown(String),
    #[error("the repository {0} is outside the project")]
    #[diagnostic(help("only you choose one, so begin `repo` with an input"))]
    NotChosen(String),
    #[error("the worktree `{0}` is of another repository")]
    #[diagnostic(help("give the merging worktree the same `repo`"))]
    OtherRepository(String),
    #[error("this run made the worktree `{0}` from another repository")]
    #[diagnostic(help("give it a new name, or start a new run"))]
    RepositoryChanged(String),
    #[error("a worktree needs a git repository, and {0} is none")]
    #[diagnostic(help("run `git init` and commit there first"))]
    NoRepository(String),
    #[error("`{0}` names no commit to start the worktree from")]
    #[diagnostic(help("commit something first, or correct `from`"))]
    NoCommit(String),
    #[error("the repository has no commit `{0}` to merge")]
    NoCommitToMerge(String),
    #[error("the setup command of worktree `{name}` exited with {exit}{output}")]
    Setup { name: String, exit: i32, output: String },
    #[error("cannot copy {path} into the worktree: {cause}")]
    #[diagnostic(help("narrow `copy` or .worktreeinclude"))]
    Copy { path: String, cause: io::Error },
    #[error("cannot copy {paths} into the worktree: {cause}")]
    #[diagnostic(help("free some space, or give the worktree `copy: []` and a `setup` command"))]
    Dependencies { paths: String, cause: io::Error },
    #[error("the checkout of worktree `{0}` was deleted meanwhile")]
    #[diagnostic(help("`hobble resume --retry-failed` makes it again"))]
    Deleted(String),
    #[error(
        "the work sets the submodule {path} to the commit {commit:.12}, which is neither there nor in your checkout"
    )]
    #[diagnostic(help("fetch it in your checkout, then `hobble resume --retry-failed`"))]
    UnknownSubmoduleCommit { path: String, commit: String },
    #[error("merging `{from}` conflicts in {files}")]
    #[diagnostic(help("give the node a `prompt`, and an agent resolves it"))]
    Conflict { from: String, files: String },
    #[error("the conflict with `{from}` was not resolved in {files}")]
    Unresolved { from: String, files: String },
    #[error("the merge of `{0}` was given up instead of resolved")]
    GivenUp(String),
    #[error("it changes {files}, which {why}")]
    #[diagnostic(help("merge it yourself, with `git merge {commits}`"))]
    NeedsUsersGit { files: String, why: &'static str, commits: String },
    #[error("the branch `{0}`, which the work started from, is gone")]
    #[diagnostic(help("make it again, then `hobble resume`"))]
    TargetGone(String),
    #[error("the branch {0} was deleted, and git has since removed its commits")]
    #[diagnostic(help("`hobble show` names the files that it changed"))]
    WorkGone(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Some of `paths`, fit for a message.
pub fn named(paths: &[PathBuf]) -> String {
    printable_line(&name_some(paths, Path::new("")))
}
