//! Which nodes' work an undo has taken back. Their passes no longer describe the files.

use std::collections::BTreeSet;

use hobble_broker::Machine;
use hobble_graph::{Graph, NodeId};
use hobble_history::{Catalog, Run, Timeline, split_name};
use hobble_journal::Task;

use crate::EngineError;

/// Since the run's last invocation, which has dealt with every earlier undo.
pub(super) fn undone_nodes(
    machine: &Machine,
    run: &Run,
    graph: &Graph,
) -> Result<BTreeSet<NodeId>, EngineError> {
    let since = run.points.last().map_or(run.started, |point| point.time);
    let catalog = Catalog::open(&machine.places)?;
    let later = catalog.all().take_while(|other| other.id > run.id);
    let undos = later.filter(|other| matches!(other.task, Task::Undo { .. }) && other.started > since);
    let roots: BTreeSet<_> = undos.flat_map(|undo| undo.workspaces).collect();
    let mut nodes = BTreeSet::new();
    for root in run.workspaces.iter().filter(|root| roots.contains(*root)) {
        let timeline = Timeline::open(&machine.places, &catalog, root)?;
        let names = timeline.taken_back_since(&run.id, since).filter_map(|call| call.node.as_deref());
        nodes.extend(names.filter_map(|name| graph.find(split_name(name).0)));
    }
    Ok(nodes)
}
