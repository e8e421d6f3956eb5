//! How an attempt went. Every error on its way becomes a failure with one of the journal's faults, which
//! decides retries and loops.

use std::io;

use hobble_agents::{AgentError, AgentQuestion, NoReplyCause};
use hobble_broker::{BrokerError, Finished, StopReason};
use hobble_graph::telling_line;
use hobble_journal::{Basis, Checked, Fault, Tokens};
use hobble_policy::{Ends, Explain, Masker};
use jiff::Timestamp;

use crate::EngineError;

/// How much of a check's output the record keeps, and so a retry is told.
const PASSED_CHECK_BYTES: usize = 4 << 10;
const FAILED_CHECK_BYTES: usize = 16 << 10;
const MAX_SUMMARY_BYTES: usize = 400;

/// What an attempt gave. Nothing in it is masked yet.
pub(crate) struct Attempted {
    /// The reply, also of a failed attempt. With `output`, a pass gives the bare JSON.
    pub(crate) reply: Option<String>,
    /// The cost of this attempt alone. `None` if a model may have been used and did not say.
    pub(crate) cost_usd: Option<f64>,
    pub(crate) tokens: Option<Tokens>,
    /// What the verify command printed, or a `run` command that exited with an error.
    pub(crate) check: Option<CheckOutput>,
    /// Its agent took no turn, and only its checks ran.
    pub(crate) is_recheck: bool,
    pub(crate) question: Option<AgentQuestion>,
    /// The user made it, and no agent is to try again unasked.
    pub(crate) is_attended: bool,
}

pub(crate) struct CheckOutput {
    pub(crate) command: String,
    pub(crate) output: String,
    /// The next step, if the command has failed by a known slip in the graph.
    pub(super) hint: Option<String>,
}

/// What a pass rests on, or why there is none.
pub(crate) type Verdict = Result<Basis, AttemptFailure>;

pub(crate) struct AttemptFailure {
    pub(crate) fault: Fault,
    /// What went wrong, in words for the user.
    pub(crate) detail: String,
    /// The reply does not fit the node's `output`.
    pub(crate) is_malformed: bool,
    /// When a usage limit ends, if the provider said.
    pub(crate) resets: Option<Timestamp>,
}

impl CheckOutput {
    pub(crate) fn new(command: String, finished: &Finished, output: String, hint: Option<String>) -> Self {
        let withheld = "(What it printed is withheld, since it was given a secret or a login.)";
        Self { command, output: if finished.had_grant { withheld.into() } else { output }, hint }
    }

    pub(crate) fn for_the_record(&self, masker: &Masker, has_passed: bool) -> Checked {
        let max_bytes = if has_passed { PASSED_CHECK_BYTES } else { FAILED_CHECK_BYTES };
        let mut output = Ends::of(self.output.trim()).excerpt(masker, max_bytes);
        let whole = masker.mask(self.output.trim());
        // Some runners print their summary between the list of tests and the failures.
        if !has_passed
            && let Some(line) = telling_line(&whole)
            && line.len() <= MAX_SUMMARY_BYTES
            && telling_line(&output) != Some(line)
        {
            output = masker.mask(&format!("{line}\n[…]\n{output}"));
        }
        Checked { command: masker.mask(&self.command), output }
    }
}

impl AttemptFailure {
    pub(crate) fn new(fault: Fault, detail: impl ToString) -> Self {
        Self { fault, detail: detail.to_string(), is_malformed: false, resets: None }
    }

    pub(super) fn hinting(mut self, hint: Option<String>) -> Self {
        self.detail.extend(hint.map(|hint| format!("\nhint: {hint}")));
        self
    }
}

impl From<BrokerError> for AttemptFailure {
    fn from(error: BrokerError) -> Self {
        let fault = match error {
            BrokerError::Stopped(StopReason::TimedOut(_)) => Fault::Timeout,
            BrokerError::Stopped(StopReason::Cancelled) => Fault::Cancelled,
            _ => Fault::RunError,
        };
        Self::new(fault, error.explain())
    }
}

impl From<AgentError> for AttemptFailure {
    fn from(error: AgentError) -> Self {
        let fault = match error {
            AgentError::Broker(error) => return error.into(),
            AgentError::NoReply(NoReplyCause::UsageLimit { resets }, _) => {
                return Self { resets, ..Self::new(Fault::UsageLimit, error.explain()) };
            }
            AgentError::NoReply(NoReplyCause::Outage, _) => Fault::Outage,
            AgentError::NoReply(NoReplyCause::OverBudget, _) => Fault::BudgetExceeded,
            AgentError::NoReply(NoReplyCause::NoResult, _) => Fault::OutputError,
            AgentError::Failed(_) => Fault::NonzeroExit,
            _ => Fault::RunError,
        };
        Self::new(fault, error.explain())
    }
}

impl From<EngineError> for AttemptFailure {
    fn from(error: EngineError) -> Self {
        Self::new(Fault::RunError, error.explain())
    }
}

impl From<io::Error> for AttemptFailure {
    fn from(error: io::Error) -> Self {
        Self::new(Fault::RunError, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_checks_summary_is_kept_once_wherever_it_stands() {
        let (filler, masker) = ("filler\n".repeat(5000), Masker::new(["made-up-value-5678".to_owned()]));
        for (before, after) in [("", ""), ("", &*filler), (&*filler, &*filler), (&*filler, "")] {
            let output = format!("{before}  35 failing made-up-value-5678\n{after}");
            let check = CheckOutput { command: "mocha".to_owned(), output, hint: None };
            let kept = check.for_the_record(&masker, false).output;
            assert_eq!(telling_line(&kept), Some("35 failing [masked]"));
            assert_eq!(kept.matches("35 failing").count(), 1);
        }
    }
}
