//! An invocation that has nothing to do before one of its agents has a slot. It waits on record, with nothing open, so
//! that a long list of tasks costs next to nothing. Any other agent waits in the executor.

use std::sync::mpsc;

use hobble_broker::{BrokerError, Place, Queue, Stop};
use hobble_checkouts::{Source, result_worktrees};
use hobble_graph::{Graph, NodeId, Time};
use hobble_history::Run;
use hobble_journal::Event;

use super::convert::{now, timestamp};
use super::executor::LOOK_AT_THE_CLOCK;
use super::fallback::{Route, Routes};
use crate::live_run::LiveRun;
use crate::{EngineError, control};

/// The nodes that need a slot: the agents in the worktrees of a graph that makes a task.
pub(super) fn nodes_with_slots(graph: &Graph) -> Vec<NodeId> {
    if result_worktrees(graph).is_empty() {
        return Vec::new();
    }
    let is_agent_in_worktree = |id: &NodeId| {
        let node = graph.node(*id);
        node.worktree.is_some() && node.work.agent().is_some()
    };
    graph.ids().filter(is_agent_in_worktree).collect()
}

/// Settles where the worktrees start, since the user may have switched branch by the time that they are made.
pub(super) fn pin_heads(live: &LiveRun) -> Result<(), EngineError> {
    for (name, spec) in &live.prepared.worktrees {
        let is_open = |run: &Run| !run.pinned.contains_key(name) && !run.worktrees.contains_key(name);
        if matches!(spec.from, Source::Head)
            && is_open(&live.folded())
            && let Some(head) = live.machine.head(spec.repository.root())
        {
            live.record(Event::WorktreePinned { worktree: name.clone(), head })?;
        }
    }
    Ok(())
}

pub(super) struct Admission<'a> {
    /// The agents that would start first.
    pub(super) nodes: &'a [NodeId],
    pub(super) queue: &'a Queue,
    pub(super) routes: &'a Routes<'a>,
    pub(super) max_wait: Time,
    pub(super) graph: &'a Graph,
}

impl Admission<'_> {
    /// The usage limit that keeps all of the nodes from starting. One that outlasts `max_wait` is left to the
    /// scheduler, which pauses the run.
    pub(super) fn limit(&self, run: &Run) -> Option<Route> {
        let now = now();
        let routes =
            self.nodes.iter().map(|node| self.routes.route(run, *node, &self.graph.node(*node).id, now));
        let first =
            routes.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|route| route.limited_until)?;
        first.limited_until.is_some_and(|until| until.saturating_sub(now) <= self.max_wait).then_some(first)
    }

    /// Waits for a slot, and takes `hobble cancel` meanwhile. `None` if it was cancelled.
    pub(super) fn wait(
        &self,
        live: &LiveRun,
        place: Place,
        stop: &Stop,
    ) -> Result<Option<Place>, EngineError> {
        let (wake, woken) = mpsc::channel();
        stop.on_trigger(move || wake.send(()).unwrap_or_default());
        let limit = || self.limit(&live.folded());
        control::serve(live.machine, live.broker, stop, &control::no_gates, || {
            let mut earlier = Some(place);
            while stop.reason().is_none() {
                if let Some(route) = limit() {
                    earlier = None;
                    self.record(live, &route.awaited(), route.limited_until)?;
                    let until = route.limited_until.unwrap_or_default();
                    while stop.reason().is_none() && now() < until {
                        let _ = woken.recv_timeout(until.saturating_sub(now()).min(LOOK_AT_THE_CLOCK));
                    }
                    continue;
                }
                let mut place =
                    earlier.take().map_or_else(|| self.queue.join(), Ok).map_err(BrokerError::from)?;
                if !place.has_turn().map_err(BrokerError::from)? {
                    self.record(live, &self.queue.awaited(), None)?;
                }
                if place.wait(stop, || limit().is_some()).map_err(BrokerError::from)? && limit().is_none() {
                    return Ok(Some(place));
                }
            }
            Ok(None)
        })
    }

    fn record(&self, live: &LiveRun, why: &str, until: Option<Time>) -> Result<(), EngineError> {
        self.nodes.iter().try_for_each(|node| {
            let (node, why) = (self.graph.node(*node).id.clone(), live.broker.masker().mask(why));
            live.record(Event::NodeQueued { node, why, until: until.map(timestamp) })
        })
    }
}
