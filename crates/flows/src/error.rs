use hobble_agents::AgentError;
use hobble_broker::BrokerError;
use hobble_checkouts::CheckoutError;
use hobble_engine::EngineError;
use hobble_history::HistoryError;
use hobble_workspace::WorkspaceError;

/// Of `chat`, `plan` and `build`. `auto` has [`crate::AutoError`].
#[derive(Debug, thiserror::Error)]
pub enum FlowError {
    #[error("this project has no conversation `{0}`\nhint: `hobble chat` begins one")]
    NoChat(String),
    #[error(
        "the plan's batches cannot be told apart\nhint: give it at most {most} headings like `## Batch 1`, with rising numbers"
    )]
    Batches { most: usize },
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
