use std::io;
use std::path::PathBuf;

use hobble_broker::BrokerError;

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error(
        "claude was not found {place}\nhint: install Claude Code, or set `command` under [runtimes.claude] in {}",
        config.display()
    )]
    Missing { place: String, config: PathBuf },
    #[error(
        "claude at {} lies in the workspace, where an agent could change it\n\
         hint: install it outside the project",
        .0.display()
    )]
    InWorkspace(PathBuf),
    #[error(
        "claude is not logged in\nhint: run `claude auth login`. To pay by API key instead, set \
         `billing = \"api\"` under [runtimes.claude] in {}",
        .0.display()
    )]
    LoggedOut(PathBuf),
    #[error(
        "claude would use `{method}` instead of your subscription\n\
         hint: to allow that, set `billing = \"api\"` under [runtimes.claude] in {}",
        config.display()
    )]
    Metered { method: String, config: PathBuf },
    #[error(
        "claude at {} failed its version proof, so hobble cannot contain it: {problem}\n\
         hint: update Claude Code; version {} is known to pass",
        program.display(),
        crate::claude::TESTED_VERSION
    )]
    Unproved { program: PathBuf, problem: String },
    #[error("claude failed: {0}")]
    Failed(String),
    #[error("{}:{line}: {problem}", file.display())]
    Script { file: PathBuf, line: usize, problem: String },
    #[error("cannot read {}: {cause}", file.display())]
    Unreadable { file: PathBuf, cause: io::Error },
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
