//! How far each node has come. One function changes that, and keeps the ready nodes in step.

use std::collections::{BTreeSet, VecDeque};

use super::Unit;
use crate::graph::reach;
use crate::{Graph, NodeId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Pending,
    Open,
    Asking,
    /// It passed, or was skipped.
    Passed,
    Failed,
    Rejected,
}

#[derive(Default)]
struct Standing {
    phase: Phase,
    children: Vec<NodeId>,
    parents_left: usize,
    /// It has been opened or has a result, in this invocation or an earlier one.
    is_reached: bool,
    rounds: u32,
    /// A loop may yet mend a failed instance of this node.
    has_loop: bool,
    items: Vec<Phase>,
    items_left: usize,
}

#[derive(Default)]
pub(super) struct Standings {
    nodes: Vec<Standing>,
    /// May hold nodes that are no longer ready.
    ready: VecDeque<NodeId>,
    /// The nodes with no instance left to run.
    complete: BTreeSet<NodeId>,
    failed: BTreeSet<Unit>,
    asking: usize,
}

impl Standings {
    pub(super) fn new(graph: &Graph) -> Self {
        let mut all = Self { nodes: graph.ids().map(|_| Standing::default()).collect(), ..Self::default() };
        for id in graph.ids() {
            let node = graph.node(id);
            all.nodes[id.0].parents_left = node.depends_on.len();
            all.nodes[id.0].has_loop = node.feedback.is_some();
            node.depends_on.iter().for_each(|parent| all.nodes[parent.0].children.push(id));
        }
        all.begin_invocation();
        all
    }

    pub(super) fn begin_invocation(&mut self) {
        for node in (0..self.nodes.len()).map(NodeId) {
            if matches!(self.phase(node), Phase::Open | Phase::Asking) {
                self.set(node, Phase::Pending);
            }
        }
        self.complete.clear();
        self.ready = (0..self.nodes.len()).map(NodeId).collect();
    }

    fn set(&mut self, node: NodeId, phase: Phase) {
        let was = std::mem::replace(&mut self.nodes[node.0].phase, phase);
        self.nodes[node.0].is_reached |= phase != Phase::Pending;
        self.asking = self.asking + usize::from(phase == Phase::Asking) - usize::from(was == Phase::Asking);
        self.complete.remove(&node);
        match phase {
            Phase::Failed => self.failed.insert(node.into()),
            _ => self.failed.remove(&node.into()),
        };
        if phase == Phase::Pending {
            self.ready.push_back(node);
        }
        let (gained, lost) = (usize::from(phase == Phase::Passed), usize::from(was == Phase::Passed));
        for index in (0..self.nodes[node.0].children.len()).filter(|_| gained != lost) {
            let child = self.nodes[node.0].children[index];
            let left = &mut self.nodes[child.0].parents_left;
            *left = *left + lost - gained;
            if *left == 0 {
                self.ready.push_back(child);
            }
        }
    }

    pub(super) fn settle(&mut self, unit: Unit, phase: Phase) {
        let node = &mut self.nodes[unit.node.0];
        let Some(index) = unit.item else { return self.set(unit.node, phase) };
        let Some(item) = node.items.get_mut(index).filter(|item| **item == Phase::Pending) else { return };
        *item = phase;
        node.items_left = node.items_left.saturating_sub(1);
        if node.items_left == 0 {
            self.complete.insert(unit.node);
        }
        if phase == Phase::Failed && !node.has_loop {
            self.failed.insert(unit);
        }
    }

    /// Gives the instances that have yet to run.
    pub(super) fn expand(&mut self, node: NodeId, count: usize) -> Vec<Unit> {
        self.set(node, Phase::Open);
        self.nodes[node.0].items.resize(count, Phase::Pending);
        let left = self.items(node, Phase::Pending);
        self.nodes[node.0].items_left = left.len();
        self.complete.extend(left.is_empty().then_some(node));
        left
    }

    fn items(&self, node: NodeId, wanted: Phase) -> Vec<Unit> {
        let items = self.nodes[node.0].items.iter().enumerate().filter(|(_, phase)| **phase == wanted);
        items.map(|(index, _)| Unit { node, item: Some(index) }).collect()
    }

    pub(super) fn forget(&mut self, node: NodeId) {
        self.set(node, Phase::Pending);
        self.failed.extract_if(Unit::all_of(node), |_| true).for_each(drop);
        let node = &mut self.nodes[node.0];
        (node.is_reached, node.rounds, node.items, node.items_left) = (false, 0, Vec::new(), 0);
    }

    pub(super) fn retry(&mut self, unit: Unit) {
        self.failed.remove(&unit);
        match unit.item {
            Some(index) if let Some(item) = self.nodes[unit.node.0].items.get_mut(index) => {
                *item = Phase::Pending
            }
            Some(_) => {}
            None => self.set(unit.node, Phase::Pending),
        }
    }

    pub(super) fn is_ready(&self, node: NodeId) -> bool {
        self.phase(node) == Phase::Pending && self.nodes[node.0].parents_left == 0
    }

    pub(super) fn take_ready(&mut self, only: Option<&BTreeSet<NodeId>>) -> Option<NodeId> {
        loop {
            let node = self.ready.pop_front()?;
            let is_wanted = only.is_none_or(|only| only.contains(&node));
            if is_wanted && self.is_ready(node) {
                self.set(node, Phase::Open);
                return Some(node);
            }
        }
    }

    /// A `for_each` node whose verdict is due, and whether it passed. In a halted run, that is one with a failure.
    pub(super) fn take_complete(&mut self, is_halted: bool) -> Option<(NodeId, bool)> {
        let mut with_failure = self.failed.iter().filter(|_| is_halted).map(|unit| unit.node);
        let node = match is_halted {
            true => with_failure.find(|node| self.phase(*node) != Phase::Failed)?,
            false => self.complete.pop_first()?,
        };
        Some((node, self.items(node, Phase::Failed).is_empty()))
    }

    /// `roots`, and their descendants that have been reached.
    pub(super) fn reached_from(&self, roots: impl IntoIterator<Item = NodeId>) -> Vec<NodeId> {
        let is_reached = |child: &&NodeId| self.nodes[child.0].is_reached;
        Vec::from_iter(reach(roots, |node| self.children(node).iter().filter(is_reached)))
    }

    pub(super) fn children(&self, node: NodeId) -> &[NodeId] {
        &self.nodes[node.0].children
    }

    pub(super) fn failed(&self, node: NodeId) -> Vec<Unit> {
        let whole = (self.phase(node) == Phase::Failed).then_some(node.into());
        whole.into_iter().chain(self.items(node, Phase::Failed)).collect()
    }

    pub(super) fn phase(&self, node: NodeId) -> Phase {
        self.nodes[node.0].phase
    }

    pub(super) fn rounds(&self, node: NodeId) -> u32 {
        self.nodes[node.0].rounds
    }

    pub(super) fn set_rounds(&mut self, node: NodeId, rounds: u32) {
        self.nodes[node.0].rounds = rounds;
    }

    pub(super) fn has_failure(&self) -> bool {
        !self.failed.is_empty()
    }

    pub(super) fn is_asking(&self) -> bool {
        self.asking > 0
    }

    pub(super) fn have_all_passed(&self) -> bool {
        self.nodes.iter().all(|node| node.phase == Phase::Passed)
    }
}
