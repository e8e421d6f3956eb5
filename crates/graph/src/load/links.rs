//! Checks that need the whole graph: cycles, and artifacts that may not exist in time.

#![expect(clippy::indexing_slicing, reason = "each table has an entry for every node of the file")]

use std::collections::{BTreeMap, HashSet};

use crate::NodeId;
use crate::diagnostics::{Report, Span};

#[derive(Default)]
pub(super) struct Links {
    /// Each node's parents, sorted.
    parents: Vec<Vec<NodeId>>,
    /// Where each of those parents is named.
    spans: Vec<Vec<Span>>,
    /// Whose artifact is used by whom, and where.
    pub(super) artifact_uses: Vec<(NodeId, NodeId, Span)>,
}

impl Links {
    /// Called once for each node, in order. Gives back its parents, each once.
    pub(super) fn add_node(&mut self, parents: BTreeMap<NodeId, Span>) -> Vec<NodeId> {
        let (parents, spans): (Vec<_>, _) = parents.into_iter().unzip();
        self.parents.push(parents.clone());
        self.spans.push(spans);
        parents
    }

    pub(super) fn check(&self, names: &[&str], report: &mut Report) {
        let Some(order) = self.order() else { return self.report_cycles(&self.startable(), names, report) };
        let unordered =
            self.unordered(&order, self.artifact_uses.iter().map(|&(maker, user, _)| (maker, user)));
        let early = self.artifact_uses.iter().filter(|(maker, user, _)| unordered.contains(&(*maker, *user)));
        for (maker, user, span) in early {
            let (user, maker) = (names[user.0], names[maker.0]);
            let message = format!("`{user}` does not depend on `{maker}`, so this may not exist in time");
            report.warning(*span, message, format!("add `{maker}` to `depends_on`"));
        }
    }

    /// Every node after its parents, unless there is a cycle.
    pub(super) fn order(&self) -> Option<Vec<NodeId>> {
        Some(self.startable()).filter(|order| order.len() == self.parents.len())
    }

    pub(super) fn children(&self) -> Vec<Vec<NodeId>> {
        let mut children = vec![Vec::new(); self.parents.len()];
        for (child, parents) in self.parents.iter().enumerate() {
            parents.iter().for_each(|parent| children[parent.0].push(NodeId(child)));
        }
        children
    }

    /// The nodes that no cycle holds up, each after its parents.
    fn startable(&self) -> Vec<NodeId> {
        let children = self.children();
        let mut parents_left = Vec::from_iter(self.parents.iter().map(Vec::len));
        let mut order = Vec::from_iter((0..children.len()).filter(|at| parents_left[*at] == 0).map(NodeId));
        let mut done = 0;
        while let Some(&node) = order.get(done) {
            for &child in &children[node.0] {
                parents_left[child.0] -= 1;
                if parents_left[child.0] == 0 {
                    order.push(child);
                }
            }
            done += 1;
        }
        order
    }

    /// A node that can never start has a parent that cannot either, so following such parents ends in a cycle.
    fn report_cycles(&self, can_start: &[NodeId], names: &[&str], report: &mut Report) {
        let mut stuck = vec![true; names.len()];
        can_start.iter().for_each(|node| stuck[node.0] = false);
        let mut visited = vec![false; names.len()];
        for mut node in 0..names.len() {
            let mut path = Vec::new();
            while !visited[node]
                && let Some(edge) = self.parents[node].iter().position(|parent| stuck[parent.0])
            {
                visited[node] = true;
                path.push((node, self.spans[node][edge]));
                node = self.parents[node][edge].0;
            }
            if let Some(start) = path.iter().position(|&(step, _)| step == node) {
                let cycle: Vec<_> = path[start..].iter().map(|&(step, _)| names[step]).collect();
                let message = format!("`{}` depends on itself: {} -> {0}", names[node], abridge(&cycle));
                report.error(path[start].1, message, "remove one of these dependencies");
            }
        }
    }

    /// The pairs whose first node is no ancestor of the second. It follows 128 first nodes at a time, a bit for each,
    /// through only the stretch of `order` that they span.
    pub(super) fn unordered(
        &self,
        order: &[NodeId],
        pairs: impl Iterator<Item = (NodeId, NodeId)>,
    ) -> HashSet<(NodeId, NodeId)> {
        let mut place = vec![0; order.len()];
        order.iter().enumerate().for_each(|(at, node)| place[node.0] = at);
        let mut by_earlier: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        let distant = pairs.filter(|(earlier, later)| self.parents[later.0].binary_search(earlier).is_err());
        for (earlier, later) in distant {
            by_earlier.entry(place[earlier.0]).or_default().push(place[later.0]);
        }
        let mut unordered = HashSet::new();
        for batch in Vec::from_iter(by_earlier).chunks(u128::BITS as usize) {
            let first = batch[0].0;
            let places = batch.iter().flat_map(|(earlier, later)| later.iter().chain([earlier]));
            let last = places.copied().fold(first, usize::max);
            let mut reached = vec![0_u128; last - first + 1];
            batch.iter().enumerate().for_each(|(bit, (earlier, _))| reached[earlier - first] = 1 << bit);
            for (at, node) in order[first..=last].iter().enumerate() {
                for parent in self.parents[node.0].iter().filter_map(|id| place[id.0].checked_sub(first)) {
                    reached[at] |= reached[parent];
                }
            }
            for (bit, (earlier, later)) in batch.iter().enumerate() {
                let missed =
                    later.iter().filter(|&later| later < earlier || reached[later - first] & 1 << bit == 0);
                unordered.extend(missed.map(|&later| (order[*earlier], order[later])));
            }
        }
        unordered
    }
}

fn abridge(cycle: &[&str]) -> String {
    const MAX_NAMED: usize = 12;
    match cycle.split_at_checked(MAX_NAMED) {
        Some((named, rest)) if !rest.is_empty() => format!("{} -> ({} more)", named.join(" -> "), rest.len()),
        _ => cycle.join(" -> "),
    }
}
