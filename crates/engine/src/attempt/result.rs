//! How an attempt went.

use std::io;

use hobble_agents::{AgentError, NoReplyCause};
use hobble_broker::{BrokerError, Finished, StopReason};
use hobble_journal::{Basis, Checked, Fault, Tokens};
use hobble_policy::Masker;
use jiff::Timestamp;

use crate::EngineError;

const MAX_CHECK_CHARS: usize = 4000;

/// Nothing in it is masked yet.
pub(crate) struct Attempted {
    /// Also that of a failed attempt. With `output`, a pass gives the bare JSON.
    pub(crate) reply: Option<String>,
    /// Of this attempt alone. `None` if a model may have been used and did not say.
    pub(crate) cost_usd: Option<f64>,
    pub(crate) tokens: Option<Tokens>,
    /// What the verify command printed, or a `run` command that exited with an error.
    pub(crate) check: Option<CheckOutput>,
    pub(crate) result: Result<Basis, Failure>,
}

pub(crate) struct CheckOutput {
    pub(crate) command: String,
    pub(crate) output: String,
}

pub(crate) struct Failure {
    pub(crate) cause: Cause,
    /// In the user's words.
    pub(crate) detail: String,
    /// The reply does not fit the node's `output`.
    pub(crate) is_malformed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    NonzeroExit,
    ResultMismatch,
    VerifyFailed,
    /// The verify command gave no verdict. It is retried as `verify_failed`, and fires no loop.
    VerifyError,
    Timeout,
    OutputError,
    RunError,
    BudgetExceeded,
    Cancelled,
    UsageLimit {
        resets: Option<Timestamp>,
    },
    Outage,
}

impl Attempted {
    /// Until something says otherwise, nothing was spent.
    pub(crate) fn failed(failure: Failure) -> Self {
        Self { reply: None, cost_usd: Some(0.0), tokens: None, check: None, result: Err(failure) }
    }
}

impl CheckOutput {
    pub(super) fn new(command: String, finished: &Finished, output: String) -> Self {
        let withheld = "(What it printed is withheld, since it was given a secret or a login.)";
        Self { command, output: if finished.had_grant { withheld.into() } else { output } }
    }

    pub(crate) fn for_the_record(&self, masker: &Masker) -> Checked {
        // Masked before it is cut, or the cut could leave half a secret.
        let whole = masker.mask(self.output.trim());
        let start = whole.char_indices().rev().nth(MAX_CHECK_CHARS - 1).map_or(0, |(start, _)| start);
        Checked {
            command: masker.mask(&self.command),
            output: masker.mask(whole.get(start..).unwrap_or_default()),
        }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::NonzeroExit => Self::NonzeroExit,
            Cause::ResultMismatch => Self::ResultMismatch,
            Cause::VerifyFailed => Self::VerifyFailed,
            Cause::VerifyError => Self::VerifyError,
            Cause::Timeout => Self::Timeout,
            Cause::OutputError => Self::OutputError,
            Cause::RunError => Self::RunError,
            Cause::BudgetExceeded => Self::BudgetExceeded,
            Cause::Cancelled => Self::Cancelled,
            Cause::Outage => Self::Outage,
            Cause::UsageLimit { .. } => Self::UsageLimit,
        }
    }
}

impl Failure {
    pub(crate) fn new(cause: Cause, detail: impl ToString) -> Self {
        Self { cause, detail: detail.to_string(), is_malformed: false }
    }
}

impl From<BrokerError> for Failure {
    fn from(error: BrokerError) -> Self {
        let cause = match error {
            BrokerError::Stopped(StopReason::TimedOut(_)) => Cause::Timeout,
            BrokerError::Stopped(StopReason::Cancelled) => Cause::Cancelled,
            _ => Cause::RunError,
        };
        Self::new(cause, error)
    }
}

impl From<AgentError> for Failure {
    fn from(error: AgentError) -> Self {
        let cause = match error {
            AgentError::Broker(error) => return error.into(),
            AgentError::NoReply(NoReplyCause::UsageLimit { resets }, _) => Cause::UsageLimit { resets },
            AgentError::NoReply(NoReplyCause::Outage, _) => Cause::Outage,
            AgentError::NoReply(NoReplyCause::OverBudget, _) => Cause::BudgetExceeded,
            AgentError::NoReply(NoReplyCause::NoResult, _) => Cause::OutputError,
            AgentError::Failed(_) => Cause::NonzeroExit,
            _ => Cause::RunError,
        };
        Self::new(cause, error)
    }
}

impl From<EngineError> for Failure {
    fn from(error: EngineError) -> Self {
        Self::new(Cause::RunError, error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(Cause::RunError, error)
    }
}
