//! What follows from a result: a retry, a wait, another round, or a verdict.

use std::collections::BTreeSet;

use super::{Ending, Scheduler, Time, Transition, Unit};
use crate::{Cause, NodeId, Work};

impl Scheduler<'_> {
    #[must_use]
    pub fn decide(&self, unit: Unit, ending: Ending, now: Time) -> Transition {
        let (holds, max_wait) = (&self.invocation.holds, self.rules.max_wait);
        let wait = |until: Option<Option<Time>>| {
            until.map_or(Transition::Failed, |until| Transition::Wait { until })
        };
        match ending {
            _ if self.invocation.outdated.contains(&unit) => Transition::Stopped,
            Ending::Passed => Transition::Passed,
            Ending::Failed { is_judgement: false, .. } | Ending::UsageLimit { .. } | Ending::Outage
                if self.invocation.stopped.contains(&unit) =>
            {
                Transition::Stopped
            }
            Ending::Failed { cause, is_judgement } => self
                .retry(unit, cause, now)
                .or_else(|| self.round(unit).filter(|_| is_judgement))
                .unwrap_or(Transition::Failed),
            Ending::UsageLimit { resets } => {
                wait(self.pool(unit).map(|pool| holds.after_limit(&pool, resets, now, max_wait)))
            }
            Ending::Outage => wait(self.pool(unit).map(|pool| holds.after_outage(&pool, now, max_wait))),
            Ending::Rejected { has_comment: false } => Transition::Rejected,
            Ending::Rejected { has_comment: true } => match self.graph.node(unit.node).feedback {
                Some(_) => self.round(unit),
                None => self.rework(unit.node),
            }
            .unwrap_or(Transition::Rejected),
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
        let parents = |node: NodeId| self.graph.node(node).depends_on.iter().copied();
        let is_work = |node: &NodeId| !self.graph.node(*node).is_gate();
        let direct: Vec<NodeId> = parents(gate).filter(is_work).collect();
        let (mut told, mut seen, mut next) = (Vec::new(), BTreeSet::new(), direct.clone());
        while let Some(node) = next.pop() {
            match self.graph.node(node).work {
                _ if !seen.insert(node) => {}
                Work::Agent { .. } => told.push(node),
                _ => next.extend(parents(node).filter(is_work)),
            }
        }
        let again = self.nodes.reached_from(direct.into_iter().chain(told.iter().copied()));
        (!again.is_empty()).then_some(Transition::Round { again, told })
    }
}
