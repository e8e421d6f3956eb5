//! Which runtime an attempt gets. A node stays on the one that it last worked on. At a usage limit it moves between its
//! own and the second one that the user has named, and never to any other.

use std::time::Duration;

use hobble_broker::{BrokerError, Machine};
use hobble_graph::{Graph, NodeId, Runtime, Time};
use hobble_history::Run;
use hobble_journal::{Choices, Fault};
use hobble_policy::{RuntimeName, random_name};

use super::batch::Batch;
use crate::EngineError;
use crate::attempt::Job;
use crate::clis::require_known;

/// How long a limit is taken to last if its provider does not say.
const UNSTATED: Duration = Duration::from_secs(60);
const TAKE_OVER: &str = "\n\nAnother agent began this work, and was cut short by a usage limit. The files are as it left \
    them, so look at what has been done before you go on.";

pub(super) struct Routes<'a> {
    graph: &'a Graph,
    machine: &'a Machine,
    default: RuntimeName,
    /// The run's own fallback, which outranks those of the settings.
    chosen: Option<RuntimeName>,
    batch: &'a Batch,
}

pub(super) struct Route {
    pub(super) runtime: RuntimeName,
    /// The runtime that it would have stayed on, but for a limit.
    pub(super) leaves: Option<RuntimeName>,
    /// When the limit of `runtime` ends, if it has one.
    pub(super) limited_until: Option<Time>,
}

impl<'a> Routes<'a> {
    pub(super) fn new(
        graph: &'a Graph,
        machine: &'a Machine,
        default: &RuntimeName,
        choices: &Choices,
        batch: &'a Batch,
    ) -> Result<Self, EngineError> {
        let chosen = choices.fallback.as_deref().map(str::parse).transpose()?;
        let routes = Self { graph, machine, default: default.clone(), chosen, batch };
        routes
            .chosen
            .iter()
            .chain(routes.fallbacks(None))
            .try_for_each(|name| require_known(machine, name))?;
        Ok(routes)
    }

    /// All that a node may move to, but for the one that the user has `attended`.
    pub(super) fn fallbacks(&self, attended: Option<NodeId>) -> impl Iterator<Item = &RuntimeName> {
        self.graph.ids().filter(move |node| Some(*node) != attended).filter_map(|node| self.fallback(node))
    }

    fn own(&self, node: NodeId) -> Option<&RuntimeName> {
        match self.graph.node(node).work.agent()?.1 {
            Runtime::Cli(named) => Some(named.as_ref().unwrap_or(&self.default)),
            Runtime::Replay { .. } => None,
        }
    }

    /// A node that runs as one of the user's subagents has none, since another runtime lacks it.
    fn fallback(&self, node: NodeId) -> Option<&RuntimeName> {
        let own = self.own(node).filter(|_| self.graph.node(node).agent.is_none())?;
        [self.chosen.as_ref(), self.machine.settings.fallback(own)]
            .into_iter()
            .flatten()
            .find(|it| *it != own)
    }

    /// `name` is that of the node, or of one of its instances.
    fn current(&self, run: &Run, node: NodeId, name: &str) -> Option<&RuntimeName> {
        let last = |name: &str| run.nodes.named(name)?.attempts.iter().rfind(|it| it.conversation.is_some());
        let parent = self.graph.node(node).continues.and_then(|parent| last(&self.graph.node(parent).id));
        let last = parent.or_else(|| last(name)).map(|attempt| attempt.runtime.as_str());
        self.fallback(node).filter(|fallback| Some(fallback.as_str()) == last).or(self.own(node))
    }

    /// Of the two runtimes, the one that is free first. `None` for a node that has no usage limit to meet.
    pub(super) fn route(&self, run: &Run, node: NodeId, name: &str, now: Time) -> Option<Route> {
        let (current, limits) = (self.current(run, node, name)?, self.batch.limits.lock());
        let until = |runtime: &RuntimeName| limits.get(runtime).copied().filter(|until| *until > now);
        // One that goes on in its parent's conversation has to stay where that is.
        let may_move = self.graph.node(node).continues.is_none();
        let others = [self.own(node), self.fallback(node)].into_iter().flatten().filter(|_| may_move);
        let runtime = [current].into_iter().chain(others).min_by_key(|runtime| until(runtime))?;
        let leaves = (runtime != current).then(|| current.clone());
        Some(Route { runtime: runtime.clone(), leaves, limited_until: until(runtime) })
    }

    /// For the attempt that has just met one.
    pub(super) fn note_limit(&self, run: &Run, node: NodeId, name: &str, resets: Option<Time>, now: Time) {
        if let Some(runtime) = self.current(run, node, name) {
            let until = resets.filter(|at| *at > now).unwrap_or(now + UNSTATED);
            self.batch.limits.lock().insert(runtime.clone(), until);
        }
    }

    /// Puts `job` on `runtime`. No conversation crosses from one runtime to another.
    pub(super) fn send(&self, run: &Run, job: &mut Job, runtime: RuntimeName) -> Result<(), EngineError> {
        let attempts = run.nodes.named(&job.name).map_or(&[][..], |node| &node.attempts);
        let mut own = attempts.iter().filter(|attempt| attempt.conversation == job.conversation);
        if own.any(|attempt| attempt.runtime != runtime.as_str()) {
            job.conversation = Some(random_name().map_err(BrokerError::from)?);
        }
        let before = attempts.iter().take_while(|attempt| attempt.conversation != job.conversation).last();
        if before
            .is_some_and(|last| last.fault == Some(Fault::UsageLimit) && last.runtime != runtime.as_str())
        {
            if let Some(afresh) = job.prompt_afresh.take() {
                (job.prompt, job.after) = (afresh, None);
            }
            job.prompt += TAKE_OVER;
        }
        job.fallback = Some(runtime).filter(|runtime| Some(runtime) != self.own(job.node));
        Ok(())
    }
}

impl Route {
    /// What a node waits for, in words.
    pub(super) fn awaited(&self) -> String {
        format!("the end of the usage limit of {}", self.runtime)
    }
}
