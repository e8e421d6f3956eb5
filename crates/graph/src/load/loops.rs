//! Finds each feedback loop's body, and checks its shape.

#![expect(clippy::indexing_slicing, reason = "each table has an entry for every node of the file")]

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Reader;
use super::fields::Fields;
use crate::graph::reach;
use crate::{Node, NodeId};

const MAX_NESTED_LOOPS: usize = 16;

impl Reader<'_> {
    pub(super) fn loops(&mut self, nodes: &mut [Node], written: &[Fields]) {
        let children = self.links.children();
        // Also bounds the time: no node is walked over more often than this.
        let mut depth = vec![0; nodes.len()];
        for end in (0..nodes.len()).map(NodeId) {
            let Some(start) = nodes[end.0].feedback.as_ref().map(|feedback| feedback.rerun) else { continue };
            let ahead = reach([start], |node| if node == end { &[][..] } else { &children[node.0] });
            ahead.iter().for_each(|node| depth[node.0] += 1);
            if ahead.iter().any(|node| depth[node.0] > MAX_NESTED_LOOPS) {
                let message = format!("more than {MAX_NESTED_LOOPS} loops share a node");
                return self.report.error(written[end.0].key_span("feedback"), message, "use fewer loops");
            }
            let body = self.body(nodes, written, start, end, &ahead);
            if let Some(feedback) = &mut nodes[end.0].feedback {
                feedback.body = body.into_iter().collect();
            }
        }
        self.refuse_overlaps(nodes, written);
        self.check_feedback_tokens(nodes);
    }

    /// `ahead` is all that follows `start` without passing `end`.
    fn body(
        &mut self,
        nodes: &[Node],
        written: &[Fields],
        start: NodeId,
        end: NodeId,
        ahead: &BTreeSet<NodeId>,
    ) -> BTreeSet<NodeId> {
        let (name, span) = (&nodes[end.0].id, written[end.0].key_span("feedback"));
        if start == end || !ahead.contains(&end) {
            let message = format!("`{}` does not come before `{name}`", nodes[start.0].id);
            let hint = "rerun a node that this one depends on; for itself, use `retry`";
            self.report.error(span, message, hint);
            return BTreeSet::new();
        }
        let body =
            reach([end], |node| nodes[node.0].depends_on.iter().filter(|parent| ahead.contains(parent)));
        for &id in ahead {
            let (node, fields) = (&nodes[id.0], &written[id.0]);
            if !body.contains(&id) {
                if let Some(parent) = node.depends_on.iter().find(|&&one| one != end && body.contains(&one)) {
                    let (parent, span) = (&nodes[parent.0].id, fields.key_span("depends_on"));
                    let message = format!("`{parent}` may run again, in the loop of `{name}`");
                    self.report.error(span, message, format!("depend on `{name}` instead"));
                }
            } else if node.is_gate() && id != end {
                let message = format!("the gate `{}` lies inside this loop", node.id);
                self.report.error(span, message, "move the gate before or after the loop");
            } else if node.continues.is_some_and(|parent| !body.contains(&parent)) {
                let message = format!("the loop of `{name}` would continue one conversation twice");
                let hint = "rerun from the parent, or remove this";
                self.report.error(fields.key_span("handoff"), message, hint);
            }
        }
        body
    }

    fn refuse_overlaps(&mut self, nodes: &[Node], written: &[Fields]) {
        let body = |end: usize| Some((end, &nodes[end].feedback.as_ref()?.body));
        let mut loops = Vec::from_iter((0..nodes.len()).filter_map(body));
        loops.sort_by_key(|(_, body)| Reverse(body.len()));
        let mut innermost = vec![None; nodes.len()];
        for (end, body) in loops {
            let around: BTreeSet<Option<usize>> = body.iter().map(|node| innermost[node.0]).collect();
            if let (2.., Some(Some(other))) = (around.len(), around.last()) {
                let message = format!("this loop overlaps that of `{}`", nodes[*other].id);
                let hint = "keep them apart, or put one wholly inside the other";
                self.report.error(written[end].key_span("feedback"), message, hint);
            }
            body.iter().for_each(|node| innermost[node.0] = Some(end));
        }
    }

    fn check_feedback_tokens(&mut self, nodes: &[Node]) {
        for &(user, end, span) in &self.feedback_uses {
            let name = &nodes[end.0].id;
            match nodes[end.0].feedback.as_ref().map(|feedback| &feedback.body) {
                None => {
                    let hint = format!("add `feedback: {{rerun: ID, max: 2}}` to `{name}`");
                    self.report.error(span, format!("`{name}` declares no loop"), hint);
                }
                Some(body) if !body.is_empty() && body.binary_search(&user).is_err() => {
                    let hint = format!("use `{{{{ artifacts.{name} }}}}` after the loop");
                    self.report.error(span, format!("this node is outside the loop of `{name}`"), hint);
                }
                Some(_) => {}
            }
        }
    }
}
