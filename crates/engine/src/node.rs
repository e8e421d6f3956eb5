//! One node: its attempt and its record.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use hobble_broker::{ARTIFACTS, Broker, Machine, Stop};
use hobble_graph::{NodeId, Values};
use hobble_journal::{Artifact, Event, Runs};

use crate::attempt::{Attempted, Attempts, Job};
use crate::clis::Clis;
use crate::{EngineError, Prepared};

pub(crate) struct Nodes<'a> {
    broker: &'a Broker<'a>,
    runs: Runs,
    prepared: &'a Prepared,
    pub(crate) attempts: Attempts<'a>,
    /// Of the nodes that have passed.
    artifacts: Mutex<BTreeMap<NodeId, Artifact>>,
}

impl<'a> Nodes<'a> {
    pub(crate) fn new(
        machine: &Machine,
        broker: &'a Broker<'a>,
        prepared: &'a Prepared,
        clis: &'a Clis,
    ) -> Result<Self, EngineError> {
        let attempts = Attempts::new(machine, broker, prepared, clis)?;
        Ok(Self { broker, runs: Runs::new(&machine.places), prepared, attempts, artifacts: Mutex::default() })
    }

    /// Whether the node passed. An error means that this could not be recorded.
    pub(crate) fn carry_out(&self, id: NodeId, stop: &Stop) -> Result<bool, EngineError> {
        let (broker, node) = (self.broker, self.prepared.file.graph.node(id));
        let runtime = self.attempts.runtime_name(id).to_owned();
        broker.record(Event::NodeStarted {
            node: node.id.clone(),
            runtime,
            prompt: Default::default(),
            conversation: None,
        })?;
        let Attempted { reply, cost_usd, tokens, result, check, .. } =
            self.attempt(id, stop).unwrap_or_else(|error| Attempted::failed(error.into()));

        let reply =
            reply.map(|reply| broker.journal().save_artifact(&broker.masker().mask(&reply))).transpose()?;
        broker.record(Event::NodeFinished {
            node: node.id.clone(),
            basis: result.as_ref().ok().copied(),
            detail: broker.masker().mask(result.as_ref().err().map_or("", |failure| &failure.detail)),
            cost_usd,
            tokens,
            reply: reply.clone(),
            fault: result.as_ref().err().map(|failure| failure.cause.into()),
            check: check.map(|check| check.for_the_record(broker.masker())),
            next: if result.is_ok() { hobble_journal::Next::Passed } else { hobble_journal::Next::Failed },
        })?;
        if result.is_ok() {
            self.artifacts
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(reply.map(|reply| (id, reply)));
        }
        Ok(result.is_ok())
    }

    fn attempt(&self, id: NodeId, stop: &Stop) -> Result<Attempted, EngineError> {
        let graph = &self.prepared.file.graph;
        let node = graph.node(id);
        let nowhere = hobble_broker::BrokerError::Machine("it has no workspace");
        let artifacts = node.artifact_paths().into_iter();
        let job = Job {
            node: id,
            name: &node.id,
            workspace: self.prepared.workspaces.get(&id).ok_or(nowhere)?,
            prompt: &node
                .work
                .agent()
                .map(|(prompt, _)| prompt.render(self))
                .transpose()?
                .unwrap_or_default(),
            values: self,
            artifacts: artifacts
                .filter_map(|other| self.artifact_path(other).zip(self.passed(other)))
                .collect(),
            conversation: &node.id,
            after: node.continues.map(|parent| graph.node(parent).id.as_str()),
            budget_left_usd: None,
        };
        Ok(self.attempts.attempt(&job, stop))
    }

    fn passed(&self, node: NodeId) -> Option<Artifact> {
        self.artifacts.lock().unwrap_or_else(PoisonError::into_inner).get(&node).cloned()
    }
}

impl Values for Nodes<'_> {
    fn input(&self, name: &str) -> Option<&str> {
        self.prepared.input(name)
    }

    fn artifact_path(&self, node: NodeId) -> Option<String> {
        self.passed(node).map(|_| format!("{ARTIFACTS}/{}.out", self.prepared.file.graph.node(node).id))
    }

    fn artifact(&self, node: NodeId) -> Option<String> {
        self.runs.read_artifact(self.broker.journal().id(), &self.passed(node)?).ok()
    }
}
