//! Decides what runs next, and what follows from each result. The same events always give the same steps.
//!
//! [`Scheduler::decide`] says what follows from a result, the engine records that, and
//! [`Scheduler::apply`] takes it in. Resuming is applying the recorded events again, then [`Event::Invocation`].

#![expect(clippy::indexing_slicing, reason = "each table has an entry for every node of the graph")]

mod budget;
mod decide;
mod holds;
mod standing;
mod vocabulary;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::graph::reach;
use crate::{Graph, NodeId, OnFail, Runtime};
use budget::Share;
use holds::{Holds, Pool};
use standing::{Phase, Standings};
pub use vocabulary::{End, Ending, Event, Rules, Step, Time, Transition, Unit};

pub struct Scheduler<'g> {
    graph: &'g Graph,
    pub rules: Rules,
    nodes: Standings,
    /// The retries used, for the units that have used some.
    retries: BTreeMap<Unit, u32>,
    invocation: Invocation,
    /// If set, no other node is opened.
    only: Option<BTreeSet<NodeId>>,
}

/// What does not outlast the process.
#[derive(Default)]
struct Invocation {
    /// Waiting for a slot.
    queue: VecDeque<Unit>,
    delayed: BTreeSet<(Time, Unit)>,
    holds: Holds,
    running: BTreeSet<Unit>,
    /// Of the running agents.
    shares: BTreeMap<Unit, Share>,
    /// Running, and told to stop.
    stopped: BTreeSet<Unit>,
    /// Running, on work that has since been sent back.
    outdated: BTreeSet<Unit>,
    gates_to_ask: VecDeque<NodeId>,
    is_cancelled: bool,
    is_over_budget: bool,
}

impl<'g> Scheduler<'g> {
    pub fn new(graph: &'g Graph, rules: Rules) -> Self {
        let nodes = Standings::new(graph);
        Self { graph, rules, nodes, retries: BTreeMap::new(), invocation: Invocation::default(), only: None }
    }

    /// Leaves all other nodes as they are. One of them that has failed stops nothing.
    pub fn confine_to(&mut self, nodes: BTreeSet<NodeId>) {
        self.rules.on_fail = OnFail::Continue;
        self.only = Some(nodes);
    }

    /// Takes recorded events whatever graph they were decided under, so long as an `Invocation` follows them.
    pub fn apply(&mut self, event: Event, now: Time) {
        match event {
            Event::Invocation { afresh, retried } => {
                self.invocation = Invocation::default();
                afresh.into_iter().for_each(|node| self.forget(node));
                for unit in retried {
                    self.retries.remove(&unit);
                    self.nodes.retry(unit);
                }
                self.nodes.begin_invocation();
            }
            Event::Admitted(node) if self.graph.node(node).is_gate() => {
                self.invocation.gates_to_ask.push_back(node);
            }
            Event::Admitted(node) => self.invocation.queue.push_back(node.into()),
            Event::Expanded { node, count } => self.invocation.queue.extend(self.nodes.expand(node, count)),
            Event::Finished(unit, transition) => self.finish(unit, transition, now),
            Event::Answered(node) => self.nodes.retry(node.into()),
            Event::Cancel => self.invocation.is_cancelled = true,
        }
    }

    fn finish(&mut self, unit: Unit, transition: Transition, now: Time) {
        self.invocation.running.remove(&unit);
        self.invocation.shares.remove(&unit);
        self.invocation.stopped.remove(&unit);
        self.invocation.outdated.remove(&unit);
        match (self.pool(unit), &transition) {
            (Some(pool), Transition::Wait { until }) => self.invocation.holds.hold(&pool, unit, *until, now),
            (Some(pool), _) => self.invocation.holds.note_service(&pool),
            (None, _) => {}
        }
        match transition {
            Transition::Passed | Transition::Skipped => self.nodes.settle(unit, Phase::Passed),
            Transition::Failed => self.nodes.settle(unit, Phase::Failed),
            Transition::Rejected => self.nodes.settle(unit, Phase::Rejected),
            Transition::Asked => self.nodes.settle(unit, Phase::Asking),
            Transition::Stopped | Transition::Wait { .. } => {}
            Transition::Retry { at } => {
                *self.retries.entry(unit).or_default() += 1;
                self.invocation.delayed.insert((at, unit));
            }
            Transition::Round { again, .. } => {
                let (rounds, again) = (self.nodes.rounds(unit.node), BTreeSet::from_iter(again));
                again.iter().for_each(|node| self.forget(*node));
                self.nodes.set_rounds(unit.node, rounds + 1);
                let is_kept = |unit: &Unit| !again.contains(&unit.node);
                self.invocation.queue.retain(is_kept);
                self.invocation.delayed.retain(|(_, unit)| is_kept(unit));
                self.invocation.holds.retain(is_kept);
                self.invocation.gates_to_ask.retain(|gate| !again.contains(gate));
                self.invocation.outdated.extend(self.invocation.running.iter().filter(|unit| !is_kept(unit)));
            }
        }
    }

    fn forget(&mut self, node: NodeId) {
        self.retries.extract_if(Unit::all_of(node), |_, _| true).for_each(drop);
        self.nodes.forget(node);
    }

    /// `spent_usd` is what the run's attempts have reported so far.
    #[must_use]
    pub fn next(&mut self, now: Time, spent_usd: f64) -> Step {
        let is_halted =
            self.invocation.is_cancelled || self.rules.on_fail == OnFail::Halt && self.nodes.has_failure();
        let unwanted = if is_halted { &self.invocation.running } else { &self.invocation.outdated };
        if let Some(unit) = unwanted.difference(&self.invocation.stopped).next().copied() {
            self.invocation.stopped.insert(unit);
            return Step::Stop(unit);
        }
        if !unwanted.is_empty() {
            return Step::Idle { until: None };
        }
        if let Some((node, passed)) = self.nodes.take_complete(is_halted) {
            return Step::Gather { node, passed };
        }
        if is_halted {
            return Step::End(self.end(true));
        }
        if let Some(gate) = self.invocation.gates_to_ask.pop_front() {
            self.nodes.settle(gate.into(), Phase::Asking);
            return Step::Ask(gate);
        }
        if let Some(node) = self.nodes.take_ready(self.only.as_ref()) {
            return Step::Open(node);
        }
        if let Some(unit) = self.take_startable(now, spent_usd) {
            self.invocation.running.insert(unit);
            return Step::Start(unit);
        }
        let next_retry = self.invocation.delayed.first().map(|(at, _)| *at);
        let until = next_retry.into_iter().chain(self.invocation.holds.next_end()).min();
        let stays = self.rules.waits_at_gates && self.nodes.is_asking();
        match self.invocation.running.is_empty() && until.is_none() && !stays {
            true => Step::End(self.end(false)),
            false => Step::Idle { until },
        }
    }

    fn take_startable(&mut self, now: Time, spent_usd: f64) -> Option<Unit> {
        let last = Unit { node: NodeId(usize::MAX), item: None };
        let due = self.invocation.delayed.extract_if(..=(now, last), |_| true).map(|(_, unit)| unit);
        for unit in due.chain(self.invocation.holds.release(now)).collect::<Vec<_>>().into_iter().rev() {
            self.invocation.queue.push_front(unit);
        }
        let (mut startable, mut without_share) = (None, Vec::new());
        while startable.is_none()
            && self.invocation.running.len() < self.rules.concurrency.get()
            && let Some(unit) = self.invocation.queue.pop_front()
        {
            match self.pool(unit) {
                Some(_) if self.rules.budget_usd.is_some_and(|budget| spent_usd >= budget) => {
                    self.invocation.is_over_budget = true;
                }
                Some(pool) if self.invocation.holds.keeps(&pool, unit) => {}
                _ if self.take_share(unit, spent_usd) => startable = Some(unit),
                _ => without_share.push(unit),
            }
        }
        for unit in without_share.into_iter().rev() {
            self.invocation.queue.push_front(unit);
        }
        startable
    }

    fn end(&self, is_halted: bool) -> End {
        match (self.nodes.is_asking(), self.invocation.holds.keeps_any()) {
            _ if self.nodes.have_all_passed() => End::Passed,
            _ if self.invocation.is_cancelled => End::Cancelled,
            _ if is_halted => End::Failed,
            (false, false) if self.invocation.is_over_budget => End::OverBudget,
            (false, false) => End::Failed,
            (_, is_limited) => End::Paused { is_limited },
        }
    }

    /// The runtime whose limits hold for a unit. `None` if it uses no model.
    fn pool(&self, unit: Unit) -> Option<Pool> {
        match self.graph.node(unit.node).work.agent()?.1 {
            Runtime::Cli(named) => Some(Pool::Cli(named.as_ref().unwrap_or(&self.rules.cli).clone())),
            Runtime::Replay { .. } => Some(Pool::Replay),
        }
    }

    /// What an edit of `changed` makes stale: those nodes, and all that depends on them.
    pub fn with_dependents(&self, changed: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        Vec::from_iter(reach(changed, |node| self.nodes.children(node)))
    }

    /// The nodes that would be opened now.
    pub fn ready(&self) -> Vec<NodeId> {
        self.graph.ids().filter(|node| self.nodes.is_ready(*node)).collect()
    }

    /// The units that have failed. A rejected gate is not among them.
    pub fn failed(&self) -> Vec<Unit> {
        self.graph.ids().flat_map(|node| self.nodes.failed(node)).collect()
    }

    /// The gates that were rejected for good.
    pub fn rejected(&self) -> Vec<NodeId> {
        self.graph.ids().filter(|node| self.nodes.phase(*node) == Phase::Rejected).collect()
    }

    /// How often the loop that `node` declares has fired.
    pub fn rounds(&self, node: NodeId) -> u32 {
        self.nodes.rounds(node)
    }

    pub fn is_asking(&self, gate: NodeId) -> bool {
        self.nodes.phase(gate) == Phase::Asking
    }
}
