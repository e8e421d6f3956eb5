//! Why `do`, `auto`, `design`, `chat`, `plan` or `build` could not go on.

use std::io;
use std::path::PathBuf;

use hobble_agents::AgentError;
use hobble_broker::BrokerError;
use hobble_checkouts::{CheckoutError, IntegrateError};
use hobble_engine::EngineError;
use hobble_history::{HistoryError, Run, Status};
use hobble_journal::{JournalError, RunId};
use hobble_policy::RuntimeName;
use hobble_workspace::WorkspaceError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum FlowError {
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
    #[error("hobble would refuse the verify command. {why}")]
    #[diagnostic(help("{hint}"))]
    RefusedCommand { why: String, hint: String },
    #[error("the list has no open item")]
    #[diagnostic(help("write each goal as `- [ ] GOAL`, or on a line of its own"))]
    EmptyList,
    #[error("the list has {count} open items, and one command takes at most {most}")]
    #[diagnostic(help("split it; `--dry-run` on a part shows what is taken for an item"))]
    LongList { count: usize, most: usize },
    #[error("a task cannot have {count} tries")]
    #[diagnostic(help("give from {least} to {most}, so that each runtime has one"))]
    Tries { count: usize, least: usize, most: usize },
    #[error("a script of the verify command cannot be read: {0}")]
    #[diagnostic(help("a worktree has only what is committed; commit it, or use `hobble auto --in-place`"))]
    NoScript(String),
    #[error("the verify command or the conventions hold a secret, and would be stored with the plan")]
    #[diagnostic(help("take it out; `hobble allow --help` shows how a command gets a variable"))]
    Secret,
    #[error("{} is no git repository, so it cannot have a worktree", .0.display())]
    #[diagnostic(help(
        "`git init` and a commit make it one; `hobble auto --in-place` works in the folder itself"
    ))]
    NoRepository(PathBuf),
    /// It holds a command's output, so it is not yet fit for a terminal.
    #[error("{0}")]
    #[diagnostic(help("mend that first or, if the goal is to make it pass, add --no-baseline"))]
    Baseline(String),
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
    #[error("this project has no conversation `{0}`")]
    #[diagnostic(help("`hobble chat` begins one"))]
    NoChat(String),
    #[error("the plan's batches cannot be told apart")]
    #[diagnostic(help("give it at most {most} headings like `## Batch 1`, with rising numbers"))]
    Batches { most: usize },
    #[error("the project is read-only")]
    #[diagnostic(help("`/plan` lets the agent change it"))]
    ReadOnly,
    #[error("the budget is spent")]
    #[diagnostic(help("`/cost USD` raises the ceiling"))]
    BudgetSpent,
    #[error("this conversation has left no work in a worktree")]
    NoWork,
    #[error("the last builder or goal has left no work in a worktree")]
    #[diagnostic(help("`hobble integrate RUN` takes an earlier run's"))]
    OnlyEarlierWork,
    #[error("no plan is named `{0}`")]
    #[diagnostic(help("`hobble plan REQUEST` makes one, and `hobble runs` lists them"))]
    NoSuchPlan(String),
    #[error("run {0} made no plan")]
    #[diagnostic(help("`hobble plan REQUEST` makes one, and `hobble runs` lists them"))]
    NotAPlan(RunId),
    #[error("run {0} has no plan yet")]
    #[diagnostic(help("`hobble show {0}` says why"))]
    NoPlanYet(RunId),
    #[error("the plan of run {0} has not been approved")]
    #[diagnostic(help(
        "`hobble answer {0} --approve`, or save it with `hobble plan --show {0}` and build that file"
    ))]
    NotApproved(RunId),
    #[error("run {run} planned for another project")]
    #[diagnostic(help("start hobble in {}", directory.display()))]
    OtherProject { run: RunId, directory: PathBuf },
    #[error("{0} is a bridge, which can only read, so it cannot write the code")]
    #[diagnostic(help("`--second {0}` has it review"))]
    CannotWrite(RuntimeName),
    #[error("the task `{task}` is at work")]
    #[diagnostic(help(
        "leave it in the terminal where it is open; or `hobble watch {run}` follows it to its end, and `hobble cancel {run}` stops it"
    ))]
    TaskAtWork { task: String, run: String },
    #[error("the task `{0}` keeps the check that it began with, or stays without one")]
    #[diagnostic(help("leave out `--verify-cmd`"))]
    OtherCheck(String),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Task(#[from] hobble_checkouts::TaskError),
    #[error("cannot write out the built-in graph: {0}")]
    Template(#[from] minijinja::Error),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Checkout(#[from] CheckoutError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Integrate(#[from] IntegrateError),
}

impl FlowError {
    pub(crate) fn unfinished(run: &Run) -> Self {
        let attempted = run.nodes.with_instances().filter(|node| node.instances.is_empty());
        let failed = attempted.map(|node| &node.detail).find(|detail| !detail.is_empty());
        let why = run.pause.as_ref().or(failed).map_or_else(|| "it was stopped".into(), ToString::to_string);
        Self::Unfinished { run: run.id.clone(), why, is_paused: run.status == Status::Paused }
    }

    pub(crate) fn at(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}
