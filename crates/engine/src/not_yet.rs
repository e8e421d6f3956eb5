//! What a graph can say and the engine cannot do yet. To ignore it would change what the graph does.

use hobble_graph::Graph;

use crate::EngineError;

pub(crate) fn refuse(graph: &Graph) -> Result<(), EngineError> {
    let mut uses = graph.nodes().iter().flat_map(|node| [("hosts", !node.hosts.is_empty())]);
    uses.find(|(_, used)| *used).map_or(Ok(()), |(key, _)| Err(EngineError::NotYet(key)))
}
