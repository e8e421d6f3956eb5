//! Checks that need the whole graph: cycles, and artifacts that may not exist in time.

#![expect(clippy::indexing_slicing, reason = "each table has an entry for every node of the file")]

use std::collections::BTreeMap;

use crate::NodeId;
use crate::diagnostics::{Report, Span};
use crate::frontier::Frontier;

#[derive(Default)]
pub(super) struct Links {
    /// For each node, sorted.
    parents: Vec<Vec<NodeId>>,
    /// Where each of those parents is named.
    spans: Vec<Vec<Span>>,
    /// For each node, who uses its artifact and where.
    artifact_uses: BTreeMap<NodeId, Vec<(NodeId, Span)>>,
}

impl Links {
    /// Called once for each node, in order. Gives back its parents, each once.
    pub(super) fn add_node(&mut self, parents: BTreeMap<NodeId, Span>) -> Vec<NodeId> {
        let (parents, spans): (Vec<_>, _) = parents.into_iter().unzip();
        self.parents.push(parents.clone());
        self.spans.push(spans);
        parents
    }

    pub(super) fn add_artifact_use(&mut self, user: NodeId, maker: NodeId, span: Span) {
        self.artifact_uses.entry(maker).or_default().push((user, span));
    }

    pub(super) fn check(&self, names: &[&str], report: &mut Report) {
        let mut frontier = Frontier::new(self.parents.iter().map(Vec::as_slice));
        let mut order = Vec::new();
        while let Some(node) = frontier.take_ready() {
            frontier.pass(node);
            order.push(node);
        }
        if order.len() == names.len() {
            self.report_non_ancestors(&order, names, report);
        } else {
            self.report_cycles(&order, names, report);
        }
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

    /// Follows 128 makers at a time through the graph, a bit for each. Using a parent's artifact costs nothing.
    fn report_non_ancestors(&self, order: &[NodeId], names: &[&str], report: &mut Report) {
        let is_parent = |maker: &NodeId, user: NodeId| self.parents[user.0].binary_search(maker).is_ok();
        let uses = self.artifact_uses.iter();
        let distant: Vec<_> =
            uses.filter(|(maker, uses)| uses.iter().any(|&(user, _)| !is_parent(maker, user))).collect();
        for batch in distant.chunks(u128::BITS as usize) {
            let mut reached = vec![0_u128; names.len()];
            for (bit, (maker, _)) in batch.iter().enumerate() {
                reached[maker.0] = 1 << bit;
            }
            for node in order {
                for parent in &self.parents[node.0] {
                    reached[node.0] |= reached[parent.0];
                }
            }
            for (bit, (maker, uses)) in batch.iter().enumerate() {
                for (user, span) in uses.iter().filter(|(user, _)| reached[user.0] & 1 << bit == 0) {
                    let (user, maker) = (names[user.0], names[maker.0]);
                    let message =
                        format!("`{user}` does not depend on `{maker}`, so this may not exist in time");
                    report.warning(*span, message, format!("add `{maker}` to `depends_on`"));
                }
            }
        }
    }
}

fn abridge(cycle: &[&str]) -> String {
    const MAX_NAMED: usize = 12;
    match cycle.split_at_checked(MAX_NAMED) {
        Some((named, rest)) if !rest.is_empty() => format!("{} -> ({} more)", named.join(" -> "), rest.len()),
        _ => cycle.join(" -> "),
    }
}
