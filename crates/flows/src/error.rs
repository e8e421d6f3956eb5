//! Why `chat`, `plan` or `build` could not go on.

use std::path::PathBuf;

use hobble_agents::AgentError;
use hobble_broker::BrokerError;
use hobble_checkouts::CheckoutError;
use hobble_engine::EngineError;
use hobble_history::HistoryError;
use hobble_journal::RunId;
use hobble_policy::RuntimeName;
use hobble_workspace::WorkspaceError;

/// The errors of `chat`, `plan` and `build`. `auto` has [`crate::AutoError`].
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum FlowError {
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
    Workspace(#[from] WorkspaceError),
}
