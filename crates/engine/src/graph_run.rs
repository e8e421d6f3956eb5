//! One invocation of a graph run, from its first record to its last.

mod conductor;
mod gates;
mod ledger;
mod prompts;
pub(crate) mod source;
pub(crate) mod terms;
mod work;

use std::num::NonZeroUsize;
use std::sync::mpsc;
use std::time::Duration;

use hobble_broker::{Broker, Earlier, End as RunEnd, Machine, Start, Stop, User, with_run};
use hobble_graph::{End, OnFail, Rules, Scheduler};
use hobble_history::{Catalog, has_changed_something};
use hobble_journal::{Choices, Event, NoticeKind, RunId, Task};
use hobble_policy::Masker;

use crate::attempt::Attempts;
use crate::clis::{Clis, require_known, require_known_runtimes};
use crate::control::{self, Decision, Refusal};
use crate::{EngineError, Prepared};
use conductor::{Conductor, Message};
use ledger::Ledger;

const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(12 * 3600);

pub struct GraphRun {
    pub prepared: Prepared,
    pub choices: Choices,
    /// Otherwise the run pauses once only gates are left.
    pub waits_at_gates: bool,
}

/// Where an invocation takes over.
pub(crate) struct Outset<'a> {
    pub(crate) scheduler: Scheduler<'a>,
    pub(crate) earlier: Option<Earlier>,
    /// For gates that were open when the last invocation ended.
    pub(crate) decisions: Vec<Decision>,
}

impl GraphRun {
    /// With everything left to the graph and the settings.
    pub fn new(prepared: Prepared) -> Self {
        Self { prepared, choices: Choices::default(), waits_at_gates: false }
    }

    /// Fails if a choice does not fit the graph.
    pub fn rules(&self, machine: &Machine) -> Result<Rules, EngineError> {
        let (graph, choices) = (&self.prepared.file.graph, &self.choices);
        let is_gate = |id: &&String| graph.find(id).is_some_and(|node| graph.node(node).is_gate());
        if let Some(id) = choices.auto_approve.iter().find(|id| !is_gate(id)) {
            return Err(EngineError::NotAGate(id.clone()));
        }
        let cli = choices.runtime.as_deref().map(str::parse).transpose()?.unwrap_or_default();
        require_known(machine, &cli)?;
        require_known_runtimes(machine, graph)?;
        Ok(Rules {
            concurrency: choices.concurrency.and_then(NonZeroUsize::new).unwrap_or(graph.concurrency()),
            on_fail: if choices.continue_on_fail { OnFail::Continue } else { graph.on_fail() },
            cli,
            budget_usd: choices.budget_usd.or(graph.budget_usd()),
            max_wait: choices.max_wait.or(machine.settings.max_wait).unwrap_or(DEFAULT_MAX_WAIT),
            waits_at_gates: self.waits_at_gates,
        })
    }
}

/// An error before the journal is open means that nothing ran. How the run went is in the journal.
pub fn run_graph(
    machine: &Machine,
    user: &dyn User,
    run: &GraphRun,
    stop: &Stop,
) -> Result<RunId, EngineError> {
    let outset = Outset {
        scheduler: Scheduler::new(&run.prepared.file.graph, run.rules(machine)?),
        earlier: None,
        decisions: Vec::new(),
    };
    run_invocation(machine, user, run, outset, stop)
}

pub(crate) fn run_invocation(
    machine: &Machine,
    user: &dyn User,
    run: &GraphRun,
    Outset { scheduler, earlier, decisions }: Outset,
    stop: &Stop,
) -> Result<RunId, EngineError> {
    let (prepared, rules) = (&run.prepared, run.rules(machine)?);
    machine.settle_backend(Some(user), stop)?;
    let mut machine = machine.clone();
    machine.graph_terms = prepared.file.graph.terms();
    let machine = &machine;
    let workspaces = prepared.distinct_workspaces();
    let clis = Clis::find(machine, &prepared.file.graph, &rules.cli, &workspaces, stop)?;

    let start = Start { directory: &prepared.directory, workspaces, earlier };
    let task = |masker: &Masker| Task::Graph(source::store(run, &machine.options, masker).into());
    with_run(machine, user, start, task, |broker| {
        broker.announce_hidden_files()?;

        let (post, inbox) = mpsc::channel();
        let on_stop = post.clone();
        stop.on_trigger(move || drop(on_stop.send(Message::Cancel)));
        let to_gates = |decision: Decision| {
            let (reply, replied) = mpsc::channel();
            drop(post.send(Message::Decide(decision, reply)));
            replied.recv().unwrap_or(Err(Refusal::Ending))
        };
        let ledger = Ledger::new(machine, broker, prepared)?;
        let attempts = Attempts::new(machine, broker, prepared, &clis)?;
        let conductor = Conductor::new(run, rules, scheduler, &ledger, &attempts, decisions, post.clone());
        let end = control::serve(machine, broker, stop, &to_gates, || conductor.conduct(inbox));
        attempts.checkouts.finish(matches!(end, Ok(End::Passed)))?;
        let end = match require_change(machine, broker, prepared, end?)? {
            End::Passed => RunEnd::Passed,
            End::Cancelled => RunEnd::Cancelled,
            End::Paused { is_limited } => RunEnd::Paused(ledger.why_paused(is_limited)),
            End::Failed | End::OverBudget => RunEnd::Failed,
        };
        Ok((broker.journal().id().clone(), end))
    })
}

/// Fails a run that was to change something, and has ended without doing so.
fn require_change(
    machine: &Machine,
    broker: &Broker,
    prepared: &Prepared,
    end: End,
) -> Result<End, EngineError> {
    if !prepared.file.graph.must_change() || !matches!(end, End::Passed | End::Failed) {
        return Ok(end);
    }
    let run = Catalog::open(&machine.places)?.read(broker.journal().id())?;
    if has_changed_something(&machine.places, &run)? {
        return Ok(end);
    }
    let text = broker.masker().mask("the run changed nothing, so it has not passed");
    broker.record(Event::Notice {
        node: None,
        text,
        is_gap: false,
        kind: Some(NoticeKind::ChangedNothing),
    })?;
    Ok(End::Failed)
}
