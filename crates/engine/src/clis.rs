//! The runtimes that a graph needs. All are found and checked before its first node starts, so a missing
//! login costs nothing.

use std::collections::{BTreeMap, BTreeSet};

use hobble_agents::{Builtin, Claude, Codex, Defined, Model, Runtime};
use hobble_broker::{Machine, Stop};
use hobble_graph::{self as graph, Graph, NodeId};
use hobble_policy::RuntimeName;
use hobble_workspace::Workspace;

use crate::EngineError;
use crate::prepare::in_node;

/// The CLIs that a graph needs, all found fit before its first node starts.
pub(crate) struct Clis {
    default: RuntimeName,
    found: BTreeMap<RuntimeName, Box<dyn Runtime>>,
}

impl Clis {
    /// The `attended` node needs none, since the user takes its agent's place.
    pub(crate) fn find(
        machine: &Machine,
        graph: &Graph,
        attended: Option<NodeId>,
        default: &RuntimeName,
        workspaces: &[Workspace],
        stop: &Stop,
    ) -> Result<Self, EngineError> {
        let mut found = BTreeMap::new();
        for node in graph.ids().filter(|id| Some(*id) != attended).map(|id| graph.node(id)) {
            let Some((_, graph::Runtime::Cli(named))) = node.work.agent() else { continue };
            let name = named.as_ref().unwrap_or(default);
            if *name == RuntimeName::Builtin {
                Model::find(machine, node.model.as_deref()).map_err(|error| in_node(node, error))?;
            }
            if !found.contains_key(name) {
                found.insert(name.clone(), find_one(machine, name, workspaces, stop)?);
            }
        }
        Ok(Self { default: default.clone(), found })
    }

    /// Adds the runtimes that take over at a usage limit. Whoever has walked away cannot mend their logins then.
    pub(crate) fn with_fallbacks<'n>(
        mut self,
        machine: &Machine,
        fallbacks: impl Iterator<Item = &'n RuntimeName>,
        workspaces: &[Workspace],
        stop: &Stop,
    ) -> Result<Self, EngineError> {
        for name in BTreeSet::from_iter(fallbacks) {
            let unfit =
                |cause: EngineError| EngineError::Fallback { name: name.clone(), cause: cause.into() };
            if *name == RuntimeName::Builtin {
                Model::find(machine, None).map_err(|error| unfit(error.into()))?;
            }
            if !self.found.contains_key(name) {
                self.found.insert(name.clone(), find_one(machine, name, workspaces, stop).map_err(unfit)?);
            }
        }
        Ok(self)
    }

    pub(crate) fn get(&self, named: Option<&RuntimeName>) -> Option<&dyn Runtime> {
        self.found.get(named.unwrap_or(&self.default)).map(Box::as_ref)
    }
}

/// Finds a runtime and checks that it is fit, without asking a model.
pub fn find_one(
    machine: &Machine,
    name: &RuntimeName,
    workspaces: &[Workspace],
    stop: &Stop,
) -> Result<Box<dyn Runtime>, EngineError> {
    Ok(match name {
        RuntimeName::Builtin => Box::new(Builtin),
        RuntimeName::Claude => Box::new(Claude::find(machine, workspaces, stop)?),
        RuntimeName::Codex => Codex::for_a_run(machine, workspaces, stop)?,
        RuntimeName::Defined(_) => {
            let settings =
                machine.settings.defined_runtimes().get(name).ok_or_else(|| unknown(machine, name))?;
            Box::new(Defined::find(machine, name, settings, workspaces)?)
        }
    })
}

pub fn require_known(machine: &Machine, name: &RuntimeName) -> Result<(), EngineError> {
    if machine.settings.runtimes().any(|known| known == *name) { Ok(()) } else { Err(unknown(machine, name)) }
}

/// Fails for a node that names an unknown runtime. The loader cannot tell which runtimes the user's settings
/// define.
pub fn require_known_runtimes(machine: &Machine, graph: &Graph) -> Result<(), EngineError> {
    graph.nodes().iter().try_for_each(|node| match node.work.agent() {
        Some((_, graph::Runtime::Cli(Some(name)))) => {
            require_known(machine, name).map_err(|error| in_node(node, error))
        }
        _ => Ok(()),
    })
}

fn unknown(machine: &Machine, name: &RuntimeName) -> EngineError {
    let known = machine.settings.runtimes().map(|known| format!("`{known}`")).collect();
    EngineError::UnknownRuntime { name: name.clone(), known, config: machine.places.config_file() }
}
