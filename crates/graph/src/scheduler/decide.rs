//! What follows from a result: a retry, a wait, another round, or a verdict.

use super::{Ending, Scheduler, Time, Transition, Unit};
use crate::graph::reach;
use crate::{Cause, NodeId, Work};

impl Scheduler<'_> {
    #[must_use]
    pub fn decide(&self, unit: Unit, ending: Ending, now: Time) -> Transition {
        let max_wait = self.rules.max_wait;
        let hold = self.pool(unit).map(|pool| self.invocation.holds.of(&pool));
        match ending {
            _ if self.invocation.outdated.contains(&unit) => Transition::Stopped,
            Ending::Passed => Transition::Passed,
            Ending::Asked => Transition::Asked,
            Ending::Failed { is_judgement: false, .. } | Ending::UsageLimit { .. } | Ending::Outage
                if self.invocation.stopped.contains(&unit) =>
            {
                Transition::Stopped
            }
            Ending::Failed { cause: Cause::BudgetExceeded, .. }
                if self.invocation.shares.get(&unit).is_some_and(|share| share.is_partial) =>
            {
                Transition::Wait { until: Some(now) }
            }
            Ending::Failed { cause, is_judgement } => self
                .retry(unit, cause, now)
                .or_else(|| self.round(unit).filter(|_| is_judgement))
                .unwrap_or(Transition::Failed),
            Ending::UsageLimit { resets } if let Some(hold) = hold => {
                Transition::Wait { until: hold.after_limit(resets, now, max_wait) }
            }
            Ending::Outage if let Some(hold) = hold => {
                Transition::Wait { until: hold.after_outage(now, max_wait) }
            }
            Ending::UsageLimit { .. } | Ending::Outage | Ending::RecheckFailed => Transition::Failed,
            Ending::Rejected { has_comment: false } => Transition::Rejected,
            Ending::Rejected { has_comment: true } => {
                self.send_back(unit.node).unwrap_or(Transition::Rejected)
            }
        }
    }

    /// What a comment at `gate` sets going. `None` if no work comes just before it, or its loop has no round left.
    #[must_use]
    pub fn send_back(&self, gate: NodeId) -> Option<Transition> {
        match self.graph.node(gate).feedback {
            Some(_) => self.round(gate.into()),
            None => self.rework(gate),
        }
    }

    fn retry(&self, unit: Unit, cause: Cause, now: Time) -> Option<Transition> {
        let retry = &self.graph.node(unit.node).retry;
        let has_one_left = self.retries.get(&unit).copied().unwrap_or(0) < retry.max;
        (self.invocation.running.contains(&unit) && has_one_left && retry.on.contains(&cause))
            .then(|| Transition::Retry { at: now.saturating_add(retry.delay) })
    }

    fn round(&self, unit: Unit) -> Option<Transition> {
        let feedback = self.graph.node(unit.node).feedback.as_ref()?;
        (unit.item.is_none() && self.nodes.rounds(unit.node) < feedback.max)
            .then(|| Transition::Round { again: self.nodes.reached_from([feedback.rerun]), told: Vec::new() })
    }

    /// A command cannot read a comment, so it goes back through commands to the nearest agents. All that
    /// rests on their work runs again, so that no stale check is shown beside new work.
    fn rework(&self, gate: NodeId) -> Option<Transition> {
        let parents =
            |node| self.graph.node(node).depends_on.iter().filter(|id| !self.graph.node(**id).is_gate());
        let is_agent = |node: &NodeId| matches!(self.graph.node(*node).work, Work::Agent { .. });
        let passed_back =
            reach([gate], |node| if is_agent(&node) { Vec::new() } else { parents(node).collect() });
        let told = Vec::from_iter(passed_back.into_iter().filter(is_agent));
        let again = self.nodes.reached_from(parents(gate).chain(&told).copied());
        (!again.is_empty()).then_some(Transition::Round { again, told })
    }
}
