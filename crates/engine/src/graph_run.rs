//! One invocation of a graph run, from its first record to its last. A new run and a resumed one differ only
//! in the state that they start from.

mod admission;
mod assignment;
mod batch;
pub(crate) mod convert;
mod executor;
mod fallback;
mod gates;
mod must_change;
mod prompts;
mod recheck;
mod source;
mod tasks;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use hobble_broker::{
    Broker, BrokerError, Earlier, End as RunEnd, Machine, Place, Queue, Start, Stop, Subject, Survey, User,
    with_queued_run, with_run,
};
use hobble_checkouts::{NewTask, task_news};
use hobble_graph::{End, Graph, Node, OnFail, Rules, Scheduler, Work};
use hobble_history::{Catalog, Run};
use hobble_journal::{Choices, Purpose, RunId};
use hobble_policy::{Explain, Masker};

use crate::attempt::Attempts;
use crate::clis::{Clis, require_known, require_known_runtimes};
use crate::control::Decision;
use crate::live_run::LiveRun;
use crate::{Attendance, EngineError, Prepared};
use admission::Admission;
use batch::Batch;
use executor::Turns;
use fallback::Routes;
use gates::Gates;
pub(crate) use prompts::{both_ends, briefing};

const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(12 * 3600);

pub struct GraphRun {
    pub prepared: Prepared,
    pub choices: Choices,
    /// Whether to wait for answers, or to pause once only gates are left.
    pub waits_at_gates: bool,
    /// All its work is this one task. Otherwise each worktree that no other takes in is a task.
    pub task: Option<NewTask>,
    /// What it has in common with the other runs that the same command begins.
    pub batch: Option<String>,
    /// Set if the user takes an agent's place, with their own interactive CLI.
    pub attendance: Option<Arc<Attendance>>,
    /// It only prepares or judges other work, as a baseline or a planner does.
    pub is_step: bool,
}

/// Where an invocation takes over.
pub(crate) struct InitialState<'a> {
    pub(crate) scheduler: Scheduler<'a>,
    pub(crate) earlier: Option<Earlier>,
    /// Answers for gates that were open when the last invocation ended.
    pub(crate) decisions: Vec<Decision>,
}

impl GraphRun {
    /// A run with everything left to the graph and the settings.
    pub fn new(prepared: Prepared) -> Self {
        Self {
            prepared,
            choices: Choices::default(),
            waits_at_gates: false,
            task: None,
            batch: None,
            attendance: None,
            is_step: false,
        }
    }

    /// The scheduler's rules, from the choices, the graph and the settings. Fails if a choice does not fit
    /// the graph.
    pub fn rules(&self, machine: &Machine) -> Result<Rules, EngineError> {
        let (graph, choices) = (&self.prepared.file.graph, &self.choices);
        let is_gate = |id: &&String| graph.find(id).is_some_and(|node| graph.node(node).is_gate());
        if let Some(id) = choices.auto_approve.iter().find(|id| !is_gate(id)) {
            return Err(EngineError::NotAGate(id.clone()));
        }
        let cli = choices.runtime.as_deref().map(str::parse).transpose()?.unwrap_or_default();
        require_known(machine, &cli)?;
        require_known_runtimes(machine, graph)?;
        let concurrency = choices.concurrency.and_then(NonZeroUsize::new).unwrap_or(graph.concurrency);
        Ok(Rules {
            concurrency: concurrency.min(room_for(graph)),
            on_fail: if choices.continue_on_fail { OnFail::Continue } else { graph.on_fail },
            cli,
            budget_usd: choices.budget_usd.or(graph.budget_usd),
            max_wait: choices.max_wait.or(machine.settings.max_wait).unwrap_or(DEFAULT_MAX_WAIT),
            waits_at_gates: self.waits_at_gates,
        })
    }
}

/// How many of the graph's nodes the limit on open files leaves room for at once. An agent, a worktree's git and a
/// command with a grant each take a sandbox beside the node's own.
fn room_for(graph: &Graph) -> NonZeroUsize {
    let is_plain = |node: &Node| node.worktree.is_none() && !matches!(node.work, Work::Agent { .. });
    let per_node = if graph.nodes().iter().all(is_plain) { 2 } else { 4 };
    let nodes = usize::try_from(hobble_sandbox::open_files::room() / per_node).unwrap_or(usize::MAX);
    NonZeroUsize::new(nodes).unwrap_or(NonZeroUsize::MIN)
}

/// Starts a run of a graph. An error before the journal is open means that nothing ran. How the run went is
/// in the journal.
pub fn run_graph(
    machine: &Machine,
    user: &dyn User,
    run: &GraphRun,
    stop: &Stop,
) -> Result<RunId, EngineError> {
    let scheduler = Scheduler::new(&run.prepared.file.graph, run.rules(machine)?);
    run_invocation(machine, user, run, InitialState { scheduler, earlier: None, decisions: Vec::new() }, stop)
}

pub(crate) fn run_invocation(
    machine: &Machine,
    user: &dyn User,
    run: &GraphRun,
    InitialState { mut scheduler, earlier, decisions }: InitialState,
    stop: &Stop,
) -> Result<RunId, EngineError> {
    let (prepared, graph) = (&run.prepared, &run.prepared.file.graph);
    machine.settle_backend(Some(user), stop)?;
    let mut machine = machine.clone();
    machine.graph_terms = graph.terms.clone().unwrap_or_default();
    let (machine, workspaces) = (&machine, prepared.distinct_workspaces());
    let Rules { cli, max_wait, .. } = scheduler.rules.clone();
    let (batch, queue) = (Batch::join(run.batch.as_ref()), Queue::new(machine));
    let routes = &Routes::new(graph, machine, &cli, &run.choices, &batch)?;
    let attendance = run.attendance.as_deref();
    let find_clis = || {
        let attended = attendance.map(|attendance| attendance.node);
        let own = Clis::find(machine, graph, attended, &cli, &workspaces, stop)?;
        own.with_fallbacks(machine, routes.fallbacks(attended), &workspaces, stop)
    };
    let purpose = |masker: &Masker| Purpose::Graph(source::store(run, &machine.options, masker).into());

    let (nodes_with_slots, ready) = (admission::nodes_with_slots(graph), scheduler.ready());
    let is_handed_over =
        source::is_in_worktrees(graph) && ready.iter().any(|id| nodes_with_slots.contains(id));
    let revision = earlier.as_ref().and_then(|earlier| earlier.redo.revision.as_ref());
    let is_asking = match &earlier {
        Some(earlier) => Catalog::open(&machine.places)?.read(earlier.journal.id())?.is_asking(),
        None => false,
    };
    // An answer is taken at once, and neither the user nor checks by themselves need a slot.
    let needs_slot = is_handed_over
        && ready.iter().all(|id| nodes_with_slots.contains(id))
        && !is_asking
        && attendance.is_none()
        && revision.is_none_or(|revision| revision.speaker.is_some());
    let admission = Admission { nodes: &ready, queue: &queue, routes, max_wait, graph };
    let mut place = needs_slot.then(|| queue.join()).transpose().map_err(BrokerError::from)?;
    let has_turn = place.as_mut().map_or(Ok(true), Place::has_turn).map_err(BrokerError::from)?;

    let put_on_record = |broker: &Broker| {
        let live = LiveRun::new(machine, broker, prepared, attendance)?;
        if is_handed_over {
            admission::pin_heads(&live)?;
        }
        tasks::open_tasks(&live, run.task.as_ref())?;
        broker.set_subject(Subject { is_step: run.is_step, tasks: task_news })?;
        user.begun(&machine.places, broker.journal().id());
        Ok::<_, EngineError>(())
    };
    let work = |broker: &Broker, (clis, slot): (Clis, Option<Place>)| {
        broker.announce_hidden_files()?;
        let live = &LiveRun::new(machine, broker, prepared, attendance)?;
        let attempts = &Attempts::new(live, clis)?;
        recheck::reopen_checks(live, &attempts.checkouts, &mut scheduler)?;
        let gates = Gates { live, attempts, approved_ahead: &run.choices.auto_approve, decisions };
        let turns = Turns { routes, queue: queue.clone(), nodes_with_slots, spare: Vec::from_iter(slot) };
        let end = executor::execute(scheduler, gates, turns, stop);
        attempts
            .checkouts
            .finish(matches!(end, Ok(End::Passed)) || attendance.is_some_and(Attendance::is_void))?;
        Ok::<_, EngineError>(match must_change::judge(live, &attempts.checkouts, end?)? {
            End::Passed => RunEnd::Passed,
            End::Cancelled => RunEnd::Cancelled,
            End::Paused { is_limited } => RunEnd::Paused(live.why_paused(is_limited)),
            End::Failed | End::OverBudget => RunEnd::Failed,
        })
    };

    let start = Start { directory: &prepared.directory, workspaces: workspaces.clone(), earlier };
    let Some(place) = place.take_if(|_| !has_turn || admission.limit(&Run::default()).is_some()) else {
        let clis = find_clis()?;
        return with_run(machine, user, start, purpose, |broker| {
            put_on_record(broker)?;
            Ok((broker.journal().id().clone(), work(broker, (clis, place))?))
        });
    };
    // What can be known at once still comes before any record. The first of a batch finds it out for all.
    let survey = batch.survey(&workspaces, || {
        find_clis()?;
        Ok(Survey::take(machine, workspaces.clone(), purpose)?)
    })?;
    let waits = |broker: &Broker| {
        put_on_record(broker)?;
        let Some(slot) =
            admission.wait(&LiveRun::new(machine, broker, prepared, attendance)?, place, stop)?
        else {
            return Ok(None);
        };
        // A login may have been renewed meanwhile, or a CLI updated.
        match find_clis() {
            Err(_) if stop.reason().is_some() => Ok(None),
            Err(error) => {
                broker.record_why_not_begun(&error.explain());
                Err(error)
            }
            Ok(clis) => Ok(Some((clis, Some(slot)))),
        }
    };
    with_queued_run(machine, user, start, survey, purpose, waits, work)
}
