//! Decides what runs next. The same events always give the same effects.

#![expect(clippy::indexing_slicing, reason = "each table has an entry for every node of the graph")]

use std::collections::{BTreeSet, VecDeque};
use std::num::NonZeroUsize;

use crate::{Graph, NodeId, OnFail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Begin,
    Passed(NodeId),
    Failed(NodeId),
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Start(NodeId),
    /// The node still reports back, with `Passed` or `Failed`.
    Stop(NodeId),
    /// Given once, when nothing runs and nothing more will.
    Finish {
        passed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    New,
    Running,
    Stopping,
    Finished,
}

#[derive(Debug)]
pub struct Scheduler<'g> {
    graph: &'g Graph,
    concurrency: NonZeroUsize,
    on_fail: OnFail,
    phase: Phase,
    frontier: Frontier,
    running: BTreeSet<NodeId>,
    passed: usize,
}

impl<'g> Scheduler<'g> {
    pub fn new(graph: &'g Graph, concurrency: NonZeroUsize, on_fail: OnFail) -> Self {
        let frontier = Frontier::new(graph.nodes().iter().map(|node| node.depends_on.as_slice()));
        Self { graph, concurrency, on_fail, phase: Phase::New, frontier, running: BTreeSet::new(), passed: 0 }
    }

    /// An event that does not fit, such as the result of a node that is not running, changes nothing.
    #[must_use]
    pub fn apply(&mut self, event: Event) -> Vec<Effect> {
        let mut effects = Vec::new();
        match event {
            Event::Begin if self.phase == Phase::New => self.phase = Phase::Running,
            Event::Begin => {}
            Event::Passed(node) => {
                if self.running.remove(&node) {
                    self.passed += 1;
                    self.frontier.pass(node);
                }
            }
            Event::Failed(node) => {
                if self.running.remove(&node) && self.on_fail == OnFail::Halt {
                    self.stop(&mut effects);
                }
            }
            Event::Cancel => self.stop(&mut effects),
        }
        while self.phase == Phase::Running
            && self.running.len() < self.concurrency.get()
            && let Some(node) = self.frontier.take_ready()
        {
            self.running.insert(node);
            effects.push(Effect::Start(node));
        }
        if matches!(self.phase, Phase::Running | Phase::Stopping) && self.running.is_empty() {
            self.phase = Phase::Finished;
            effects.push(Effect::Finish { passed: self.passed == self.graph.nodes().len() });
        }
        effects
    }

    fn stop(&mut self, effects: &mut Vec<Effect>) {
        if matches!(self.phase, Phase::New | Phase::Running) {
            self.phase = Phase::Stopping;
            effects.extend(self.running.iter().copied().map(Effect::Stop));
        }
    }
}

/// Hands out each node once all its parents have passed.
#[derive(Debug)]
pub(crate) struct Frontier {
    children: Vec<Vec<NodeId>>,
    parents_left: Vec<usize>,
    ready: VecDeque<NodeId>,
}

impl Frontier {
    pub(crate) fn new<'a>(parents: impl ExactSizeIterator<Item = &'a [NodeId]>) -> Self {
        let children = vec![Vec::new(); parents.len()];
        let mut frontier = Self { children, parents_left: Vec::new(), ready: VecDeque::new() };
        for (index, parents) in parents.enumerate() {
            frontier.parents_left.push(parents.len());
            if parents.is_empty() {
                frontier.ready.push_back(NodeId(index));
            }
            for parent in parents {
                frontier.children[parent.0].push(NodeId(index));
            }
        }
        frontier
    }

    pub(crate) fn take_ready(&mut self) -> Option<NodeId> {
        self.ready.pop_front()
    }

    pub(crate) fn pass(&mut self, node: NodeId) {
        for &child in &self.children[node.0] {
            self.parents_left[child.0] -= 1;
            if self.parents_left[child.0] == 0 {
                self.ready.push_back(child);
            }
        }
    }
}
