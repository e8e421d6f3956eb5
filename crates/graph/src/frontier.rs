//! Walking a graph from its roots, so that a node comes up only after all its parents.

#![expect(clippy::indexing_slicing, reason = "each table has an entry for every node of the graph")]

use std::collections::VecDeque;

use crate::NodeId;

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
