//! What a run with reviews has shown, and by what means.

use std::collections::BTreeSet;

use hobble_history::{Attempt, Catalog, NodeRun, Run, Status};
use hobble_journal::{Basis, Fault, NoticeKind, Purpose};
use serde::Serialize;

use crate::EngineError;
use crate::findings::{FindingStatus::Deferred, Findings};

/// What a run's checks and reviews have shown. Its texts are agents' words.
#[derive(Default, Serialize)]
pub struct Evidence {
    pub runtimes: BTreeSet<String>,
    /// The commit that the last review saw.
    pub commit: Option<String>,
    /// Commands that passed when they last ran.
    pub verified: Vec<String>,
    /// Criteria that were met when a reviewer last ruled on them.
    pub only_reviewed: Vec<String>,
    pub deferred: Vec<String>,
    pub blocking: Vec<String>,
    #[serde(rename = "setbacks")]
    pub failures: FailureCounts,
}

#[derive(Default, Serialize)]
pub struct FailureCounts {
    pub infrastructure: usize,
    pub malformed: usize,
    pub bad_work: usize,
}

impl Evidence {
    /// Gathers a run's evidence. `None` unless the run's graph has a `review` node.
    pub fn of(catalog: &Catalog, run: &Run) -> Result<Option<Self>, EngineError> {
        let Purpose::Graph(source) = &run.purpose else { return Ok(None) };
        let reviews =
            BTreeSet::from_iter(source.nodes.iter().filter(|node| node.is_review).map(|node| &node.id));
        if reviews.is_empty() {
            return Ok(None);
        }
        let mut all = Self::default();
        all.failures.malformed =
            run.notices.iter().filter(|notice| notice.kind == Some(NoticeKind::ReplySentBack)).count();
        for node in run.nodes.with_instances() {
            for attempt in &node.attempts {
                all.failures.count(attempt);
            }
            all.runtimes.extend(node.runtime.clone().filter(|runtime| runtime != "shell"));
            all.add_command(node);
            if reviews.contains(&node.id)
                && let Some(findings) = catalog.text(run, node.last_verdict())?
            {
                all.add_review(&node.id, Findings::stored(&findings)?);
            }
        }
        Ok(Some(all))
    }

    fn add_command(&mut self, node: &NodeRun) {
        let Some(check) = node.attempts.last().and_then(|last| last.check.as_ref()) else { return };
        let has_passed = node.status == Status::Passed && node.basis == Some(Basis::Verified);
        settle(&mut self.verified, &check.command, has_passed);
    }

    fn add_review(&mut self, node: &str, findings: Findings) {
        findings.rulings().for_each(|(criterion, is_met)| settle(&mut self.only_reviewed, criterion, is_met));
        self.deferred.extend(findings.described(Deferred).map(|finding| format!("{node}: {finding}")));
        self.blocking.extend(findings.blockers().map(|finding| format!("{node}: {finding}")));
        self.commit = Some(findings.commit);
    }
}

/// The later word on `claim` replaces the earlier.
fn settle(claims: &mut Vec<String>, claim: &str, holds: bool) {
    claims.retain(|earlier| earlier != claim);
    claims.extend(holds.then(|| claim.to_owned()));
}

impl FailureCounts {
    fn count(&mut self, attempt: &Attempt) {
        *match attempt.fault {
            None | Some(Fault::Cancelled | Fault::BudgetExceeded | Fault::Asked) => return,
            Some(Fault::OutputError) => &mut self.malformed,
            Some(Fault::ResultMismatch) if attempt.is_malformed => &mut self.malformed,
            // An agent's CLI that exits with an error has broken down. A command that does has judged.
            Some(Fault::NonzeroExit) if attempt.conversation.is_some() => &mut self.infrastructure,
            Some(Fault::NonzeroExit | Fault::ResultMismatch | Fault::VerifyFailed) => &mut self.bad_work,
            Some(
                Fault::VerifyError | Fault::Timeout | Fault::RunError | Fault::Outage | Fault::UsageLimit,
            ) => &mut self.infrastructure,
        } += 1;
    }
}
