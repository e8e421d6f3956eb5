//! The loop between the scheduler and the nodes.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;
use std::sync::mpsc;
use std::thread;

use hobble_broker::{Broker, Machine, Stop, StopReason, User};
use hobble_graph::{Cli, Effect, Event, NodeId, OnFail, Scheduler};
use hobble_journal::{Choices, GraphSource, Outline, RunId, Task};
use hobble_policy::Masker;

use crate::clis::Clis;
use crate::node::Nodes;
use crate::{EngineError, Prepared};

pub struct GraphRun {
    pub prepared: Prepared,
    pub concurrency: NonZeroUsize,
    pub on_fail: OnFail,
    /// For the nodes that name no runtime.
    pub cli: Cli,
}

/// An error before the journal is open means that nothing ran. How the run went is in the journal.
pub fn run_graph(
    machine: &Machine,
    user: &dyn User,
    run: &GraphRun,
    stop: &Stop,
) -> Result<RunId, EngineError> {
    let GraphRun { prepared, .. } = run;
    machine.settle_backend(Some(user), stop)?;
    let workspaces = prepared.distinct_workspaces();
    let clis = Clis::find(machine, &prepared.file.graph, run.cli, &workspaces, stop)?;

    let broker = Broker::begin(machine, user, &prepared.directory, workspaces, |masker| {
        Task::Graph(source(run, masker).into())
    })?;
    broker.announce_hidden_files()?;
    let passed = Nodes::new(machine, &broker, prepared, &clis).and_then(|nodes| {
        let passed = schedule(run, &nodes, stop);
        nodes.attempts.lanes.finish(matches!(passed, Ok(true)))?;
        passed
    });
    let id = broker.journal().id().clone();
    broker.end(matches!(passed, Ok(true)))?;
    passed.map(|_| id)
}

fn source(GraphRun { prepared, concurrency, on_fail, .. }: &GraphRun, masker: &Masker) -> GraphSource {
    let file = &prepared.file;
    GraphSource {
        name: masker.mask(file.graph.name()),
        file: prepared.directory.join(&file.path).to_string_lossy().into_owned().into(),
        text: masker.mask(&file.text),
        inputs: prepared.inputs.iter().map(|(name, value)| (name.clone(), masker.mask(value))).collect(),
        is_on_disk: true,
        beside: BTreeMap::new(),
        is_masked: masker.finds_secret(&file.text),
        masked_inputs: (prepared.inputs.iter())
            .filter(|(_, value)| masker.finds_secret(value))
            .map(|(name, _)| name.clone())
            .collect(),
        nodes: (file.graph.nodes().iter())
            .map(|node| Outline {
                id: node.id.clone(),
                depends_on: node.depends_on.iter().map(|id| file.graph.node(*id).id.clone()).collect(),
                is_gate: false,
            })
            .collect(),
        choices: Choices {
            concurrency: Some(concurrency.get()),
            continue_on_fail: *on_fail == OnFail::Continue,
            ..Choices::default()
        },
        terms: Default::default(),
    }
}

/// An error here means that a node's result could not be recorded, which ends the run.
fn schedule(run: &GraphRun, nodes: &Nodes, stop: &Stop) -> Result<bool, EngineError> {
    let mut scheduler = Scheduler::new(&run.prepared.file.graph, run.concurrency, run.on_fail);
    let (report, reports) = mpsc::channel::<(Event, Option<EngineError>)>();
    let cancel = report.clone();
    stop.on_trigger(move || drop(cancel.send((Event::Cancel, None))));
    let mut running: BTreeMap<NodeId, Stop> = BTreeMap::new();
    let mut fault = None;
    thread::scope(|scope| {
        let mut effects = VecDeque::from(scheduler.apply(Event::Begin));
        loop {
            match effects.pop_front() {
                Some(Effect::Start(node)) => {
                    let (stop, report) = (running.entry(node).or_default().clone(), report.clone());
                    scope.spawn(move || {
                        let _ = report.send(match nodes.carry_out(node, &stop) {
                            Ok(true) => (Event::Passed(node), None),
                            failed => (Event::Failed(node), failed.err()),
                        });
                    });
                }
                Some(Effect::Stop(node)) => {
                    running.get(&node).into_iter().for_each(|stop| stop.trigger(StopReason::Cancelled))
                }
                Some(Effect::Finish { passed }) => return fault.map_or(Ok(passed), Err),
                None => {
                    let (event, error) = reports.recv().unwrap_or((Event::Cancel, None));
                    if let Event::Passed(node) | Event::Failed(node) = event {
                        running.remove(&node);
                    }
                    if let Some(error) = error {
                        fault.get_or_insert(error);
                        effects.extend(scheduler.apply(Event::Cancel));
                    }
                    effects.extend(scheduler.apply(event));
                }
            }
        }
    })
}
