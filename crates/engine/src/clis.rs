use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use hobble_agents::{AgentError, Claude, Codex, Runtime};
use hobble_broker::{Machine, Stop};
use hobble_graph::{self as graph, Cli, Graph};
use hobble_workspace::Workspace;

/// The CLIs that a graph needs, all found fit before its first node starts.
pub(crate) struct Clis {
    default: Cli,
    found: BTreeMap<Cli, Box<dyn Runtime>>,
}

impl Clis {
    pub(crate) fn find(
        machine: &Machine,
        graph: &Graph,
        default: Cli,
        workspaces: &[Workspace],
        stop: &Stop,
    ) -> Result<Self, AgentError> {
        let mut found = BTreeMap::new();
        for node in graph.nodes() {
            if let Some((_, graph::Runtime::Cli(named))) = node.work.agent()
                && let Entry::Vacant(entry) = found.entry(named.unwrap_or(default))
            {
                let runtime: Box<dyn Runtime> = match entry.key() {
                    Cli::Claude => Box::new(Claude::find(machine, workspaces, stop)?),
                    Cli::Codex => Box::new(Codex::find(machine, workspaces, stop)?),
                };
                entry.insert(runtime);
            }
        }
        Ok(Self { default, found })
    }

    pub(crate) fn get(&self, named: Option<Cli>) -> Option<&dyn Runtime> {
        self.found.get(&named.unwrap_or(self.default)).map(Box::as_ref)
    }
}
