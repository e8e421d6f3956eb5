//! Why `auto` or `design` stopped before its work was done.

use std::io;
use std::path::PathBuf;

use hobble_engine::EngineError;
use hobble_history::{HistoryError, Run, Status};
use hobble_journal::RunId;

use super::baseline::BaselineFailure;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum AutoError {
    #[error("the goal is blank")]
    #[diagnostic(help("say in a sentence what should be done"))]
    BlankGoal,
    #[error("the input `{0}` has a name that hobble keeps for itself")]
    #[diagnostic(help("leave out `auto.`"))]
    ReservedInput(String),
    #[error("--accept-loaded-user-config is only for Claude Code")]
    UserConfig,
    #[error("a plan has no gates")]
    #[diagnostic(help("leave out --auto-approve"))]
    NoGates,
    #[error("Codex reports no cost, so no budget can hold it")]
    NoCost,
    #[error("{marker} shows that this project can be built, and nothing would check that it still can")]
    #[diagnostic(help("add --verify-cmd '{command}' or your own, or else --accept-no-build-evidence"))]
    NoBuildEvidence { marker: String, command: &'static str },
    #[error("the verify command is blank")]
    #[diagnostic(help("give the command that builds and tests the project"))]
    BlankCommand,
    #[error("the verify command starts `{0}`, which cannot be found")]
    #[diagnostic(help("check its spelling, and your PATH"))]
    NoProgram(String),
    #[error("a script of the verify command cannot be read: {0}")]
    #[diagnostic(help("a worktree has only what is committed; commit it, or use --in-place"))]
    NoScript(String),
    #[error("the verify command or the conventions hold a secret, and would be stored with the plan")]
    #[diagnostic(help("take it out; `hobble allow --help` shows how a command gets a variable"))]
    Secret,
    #[error("{} is no git repository, so it cannot have a worktree", .0.display())]
    #[diagnostic(help("--in-place works in the folder itself"))]
    NoRepository(PathBuf),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Baseline(#[from] Box<BaselineFailure>),
    #[error("run {run} did not get to its end: {why}")]
    #[diagnostic(help("`hobble show {run}` has more; then start again"))]
    Unfinished { run: RunId, why: String, is_paused: bool },
    #[error("the planner gave no plan. It said: {said}")]
    #[diagnostic(help("`hobble show {run}` has its whole reply"))]
    NoPlan { run: RunId, said: String },
    #[error("the planner's second plan was refused too:\n{reasons}")]
    #[diagnostic(help("it is in {}; reword the goal, or write a graph (`hobble init`)", file.display()))]
    Refused { reasons: String, file: PathBuf },
    #[error("the assessor found the goal unmet, but not what remains")]
    #[diagnostic(help("`hobble show {0}` has its reply"))]
    NoRemainder(RunId),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Workspace(#[from] hobble_workspace::WorkspaceError),
}

impl AutoError {
    pub(super) fn unfinished(run: &Run) -> Self {
        let attempted = run.nodes.with_instances().filter(|node| node.instances.is_empty());
        let failed = attempted.map(|node| &node.detail).find(|detail| !detail.is_empty());
        let why = run.pause.as_ref().or(failed).map_or_else(|| "it was stopped".into(), ToString::to_string);
        Self::Unfinished { run: run.id.clone(), why, is_paused: run.status == Status::Paused }
    }

    pub(super) fn at(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}
