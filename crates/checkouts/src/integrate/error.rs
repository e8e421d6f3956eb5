//! Why `integrate` leaves a task out or merges nothing, each time with the way to go on.

use std::path::PathBuf;

use hobble_broker::BrokerError;
use hobble_history::HistoryError;
use hobble_journal::RunId;
use hobble_policy::{Explain, Masked};

use super::{CATCH_UP, LeftOut, Step};
use crate::{CheckoutError, TaskError, named};

/// Whatever an agent could have chosen in these texts has been made printable.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum IntegrateError {
    #[error("no run of this project has left work in a worktree")]
    NoRun,
    #[error("the last run, {last} ({last_goal}), left no work in a worktree")]
    #[diagnostic(help("if you mean the earlier run for `{goal}`, name it: hobble integrate {earlier}"))]
    OnlyEarlierWork { last: RunId, last_goal: String, earlier: RunId, goal: String },
    #[error("run {0} left no work in {1}")]
    #[diagnostic(help("`hobble show {0}` says what it did"))]
    NoWork(RunId, String),
    #[error("the last command {why}, so say which task you mean. {ready}")]
    #[diagnostic(help(
        "`hobble integrate TASK` takes one, and `hobble integrate --ready` all that are ready"
    ))]
    NameOne { why: &'static str, ready: String },
    #[error("{worktree} is not the chosen try of the task {task}")]
    #[diagnostic(help("choose it first: hobble pick {task} {worktree}"))]
    NotChosen { task: String, worktree: String },
    #[error("its work is at {0}, and not at the commit that was expected")]
    #[diagnostic(help("review it again"))]
    OtherCommit(String),
    #[error("it was discarded")]
    Discarded,
    #[error("it has a pull request: {url}")]
    #[diagnostic(help("to merge it here all the same, name it: hobble integrate {task}"))]
    HasPullRequest { task: String, url: String },
    #[error("it is integrated already")]
    #[diagnostic(help("to take it once more: git merge {0}"))]
    Integrated(String),
    #[error("its run is still at work")]
    #[diagnostic(help("`hobble watch {0}` follows it to its end"))]
    AtWork(String),
    #[error("it holds the work of the task {task}, which was discarded")]
    #[diagnostic(help("to take both all the same: git merge {reference}"))]
    HoldsDiscarded { task: String, reference: String },
    #[error("{}", Vec::from_iter(.0.iter().map(|one| one.why().explain())).join("\n"))]
    Withheld(Vec<LeftOut>),
    #[error("no branch is checked out, and the work started from none")]
    #[diagnostic(help("name one with `--into BRANCH`"))]
    NoTarget,
    #[error("there is no branch `{0}`")]
    #[diagnostic(help("name another with `--into BRANCH`"))]
    NoBranch(String),
    #[error("`{0}` is checked out elsewhere, or a rebase is under way")]
    #[diagnostic(help("finish that first, or name another branch with `--into BRANCH`"))]
    BranchInUse(String),
    #[error("you have uncommitted changes: {0}")]
    #[diagnostic(help(
        "commit them first, or set them aside with `git stash -u`, which takes untracked files too"
    ))]
    Uncommitted(String),
    #[error("`{0}` has moved and would need a merge")]
    #[diagnostic(help("leave out `--ff-only`"))]
    Moved(String),
    #[error("`{branch}` has moved and no check has seen it with this work")]
    #[diagnostic(help(
        "`hobble resume {run} --again {CATCH_UP}` merges the branch that it started from, verifies and \
         reviews. `git merge hobble/{run}/work` takes the work as it is"
    ))]
    BuildOutdated { branch: String, run: RunId },
    #[error("the work rests on commits that `{into}` does not have:{commits}")]
    #[diagnostic(help(
        "to take the work without them, run `git rebase --onto {into} {base:.12} {branch} && git switch {into}` \
         and integrate again; `git merge {branch}` takes them too"
    ))]
    DroppedCommits { into: String, commits: String, base: String, branch: String },
    #[error("that would give the very files of worktree {worktree}, which has not passed")]
    #[diagnostic(help("`hobble show {run}` says why; `--unfinished` takes it as it is"))]
    SameAsUnfinished { worktree: String, run: RunId },
    #[error("nothing was merged, since a {0} is under way in your checkout")]
    #[diagnostic(help("finish or abort it first"))]
    UnderWay(&'static str),
    #[error("git's index is locked")]
    #[diagnostic(help(
        "wait for the other git to end. If none is running, delete `index.lock` in git's folder"
    ))]
    IndexLocked,
    #[error("nothing was merged, since hobble was interrupted")]
    Stopped,
    #[error("nothing was merged, since `{0}` has moved meanwhile")]
    #[diagnostic(help("integrate again"))]
    MovedMeanwhile(String),
    #[error("nothing was merged, since the task {0} has been changed or discarded meanwhile")]
    #[diagnostic(help("`hobble status` shows how it stands; then integrate again"))]
    TaskChanged(String),
    #[error("the work conflicts in {}", named(&Vec::from_iter(files.iter().map(|file| PathBuf::from(&**file)))))]
    #[diagnostic(help("to resolve it yourself, run `git merge {}`", reference))]
    Conflict { files: Vec<Masked>, reference: String, step: Box<Step> },
    #[error("it changes files that other tools act on unasked: {files}")]
    #[diagnostic(help("read them with `git diff {range}`, then add `--yes`"))]
    ProtectedFiles { files: String, range: String },
    #[error(
        "the work names the commit {commit:.12} in {path}, and you have no submodule \
         there that holds it"
    )]
    #[diagnostic(help(
        "fetch that submodule; if the agent made a repository there, `git show {commit:.12}` has its work"
    ))]
    LacksSubmodule { path: String, commit: String },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Checkout(#[from] CheckoutError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Task(#[from] TaskError),
}
