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
#[derive(Debug, thiserror::Error)]
pub enum FlowError {
    #[error("this project has no conversation `{0}`\nhint: `hobble chat` begins one")]
    NoChat(String),
    #[error(
        "the plan's batches cannot be told apart\nhint: give it at most {most} headings like `## Batch 1`, with rising numbers"
    )]
    Batches { most: usize },
    #[error("the project is read-only\nhint: `/plan` lets the agent change it")]
    ReadOnly,
    #[error("the budget is spent\nhint: `/cost USD` raises the ceiling")]
    BudgetSpent,
    #[error("this conversation has left no work in a worktree")]
    NoWork,
    #[error(
        "the last builder or goal has left no work in a worktree\nhint: `hobble integrate RUN` takes an earlier run's"
    )]
    OnlyEarlierWork,
    #[error("no plan is named `{0}`\nhint: `hobble plan REQUEST` makes one, and `hobble runs` lists them")]
    NoSuchPlan(String),
    #[error("run {0} made no plan\nhint: `hobble plan REQUEST` makes one, and `hobble runs` lists them")]
    NotAPlan(RunId),
    #[error("run {0} has no plan yet\nhint: `hobble show {0}` says why")]
    NoPlanYet(RunId),
    #[error(
        "the plan of run {0} has not been approved\n\
         hint: `hobble answer {0} --approve`, or save it with `hobble plan --show {0}` and build that file"
    )]
    NotApproved(RunId),
    #[error("run {run} planned for another project\nhint: start hobble in {}", directory.display())]
    OtherProject { run: RunId, directory: PathBuf },
    #[error(
        "{0} is a bridge, which can only read, so it cannot write the code\nhint: `--second {0}` has it review"
    )]
    CannotWrite(RuntimeName),
    #[error("cannot write out the built-in graph: {0}")]
    Template(#[from] minijinja::Error),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Checkout(#[from] CheckoutError),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
}
