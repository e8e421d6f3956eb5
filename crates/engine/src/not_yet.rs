//! What a graph can say and the engine cannot do yet. To ignore it would change what the graph does.

use hobble_graph::Graph;

use crate::EngineError;

pub(crate) fn refuse(graph: &Graph) -> Result<(), EngineError> {
    let mut uses = graph.nodes().iter().flat_map(|node| {
        [
            ("type: gate", node.is_gate()),
            ("when", node.when.is_some()),
            ("for_each", node.for_each.is_some()),
            ("retry", node.retry.max > 0),
            ("feedback", node.feedback.is_some()),
            ("budget_usd", graph.budget_usd().is_some()),
            ("hosts", !node.hosts.is_empty()),
        ]
    });
    uses.find(|(_, used)| *used).map_or(Ok(()), |(key, _)| Err(EngineError::NotYet(key)))
}
