//! Whether a node of an edited graph still asks for the same work.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::{Graph, NodeId, Retry};

impl Graph {
    /// Equal for two nodes if a pass of one stands for the other. How hard to try is no part of that.
    pub fn task(&self, id: NodeId) -> impl PartialEq + use<> {
        let mut work = self.node(id).clone();
        let parents: BTreeSet<String> =
            work.depends_on.drain(..).map(|parent| self.node(parent).id.clone()).collect();
        (work.timeout, work.retry) = (Duration::ZERO, Retry::default());
        (work.budget_usd, work.limits, work.feedback) = (None, None, None);
        // By its debug form, so that no field can be forgotten. An edit may renumber the nodes, and
        // whatever refers to one also has its name, so the numbers are left out.
        let text = format!("{work:#?}");
        let lines = text.lines().zip([""].into_iter().chain(text.lines()));
        let lines = lines.filter(|(_, before)| !before.ends_with("NodeId(")).map(|(line, _)| line);
        (parents, lines.collect::<Vec<_>>().join("\n"))
    }
}
