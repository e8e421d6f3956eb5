//! Going on with a run from its journal: after a pause, a failure, a kill, or an edit.

mod edits;
mod revision;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use hobble_broker::{Earlier, Machine, Stop, User};
use hobble_checkouts::{Task, TaskError};
use hobble_graph::{self as graph, Graph, NodeId, Scheduler};
use hobble_history::{NodeRun, Run, Status, TaskRecord, Timeline, split_name};
use hobble_journal::{Answer, Choices, Event, GraphSource, Journal, Purpose, Record, Redo, RunId, Runs};
use hobble_policy::RunOptions;

use crate::control::{Decision, DecisionError};
use crate::graph_run::{InitialState, convert, run_invocation};
use crate::steer::require_open;
use crate::{Attendance, EngineError, GraphRun, Prepared};
pub(crate) use revision::tidy;
pub use revision::{Merge, Message, Revision, RevisionError};

/// What the user changes as they resume. The default changes nothing, and runs the stored graph.
#[derive(Clone, Default)]
pub struct Amendments {
    pub graph: WhichGraph,
    pub inputs: BTreeMap<String, String>,
    /// These are laid over the run's own.
    pub choices: Choices,
    /// A run that has ended as failed retries without it.
    pub retry_failed: bool,
    /// These nodes run again, with all that depends on them.
    pub again: Vec<String>,
    pub decisions: Vec<Decision>,
    pub waits_at_gates: bool,
}

#[derive(Clone, Default)]
pub enum WhichGraph {
    #[default]
    Stored,
    /// Its file as it is now, unless that is gone or the run itself has changed it.
    Edited,
    File(PathBuf),
    /// The stored graph, with this as its text.
    Rewritten(String),
}

/// An invocation that has been worked out, to be shown before it is run. It holds the run's lock.
pub struct Resumption {
    /// The run as it is before the invocation.
    pub run: Run,
    pub redo: Redo,
    /// Those of `redo.afresh` that differ themselves, and do not only depend on one that does.
    pub edited: Vec<String>,
    /// Those of `redo.afresh` whose change an undo has taken back.
    pub undone: Vec<String>,
    pub notes: Vec<String>,
    /// Approvals that will not count. Their gates ask again.
    pub stale: Vec<DecisionError>,
    machine: Machine,
    graph_run: GraphRun,
    journal: Journal,
    history: Vec<Record>,
    decisions: Vec<Decision>,
    /// The records of the answers to agents' questions.
    answers: Vec<Event>,
    /// In a revision, the nodes that may run.
    scope: Option<BTreeSet<NodeId>>,
}

impl Resumption {
    pub fn plan(machine: &Machine, id: &RunId, amendments: Amendments) -> Result<Self, EngineError> {
        Self::plan_with(machine, id, amendments, None)
    }

    /// Sends a task back to its agent, or to its checks. Once it has run, the task's own state says how it went:
    /// the run's status also counts its other tasks.
    pub fn revise(
        machine: &Machine,
        task: &Task,
        revision: Revision,
        amendments: Amendments,
    ) -> Result<Self, EngineError> {
        revision.require_fit(task)?;
        revision::require_at_rest(task)?;
        Self::plan_with(machine, &task.run.id, amendments, Some((task, revision)))
    }

    fn plan_with(
        machine: &Machine,
        id: &RunId,
        amendments: Amendments,
        revision: Option<(&Task, Revision)>,
    ) -> Result<Self, EngineError> {
        let Amendments { graph, inputs: given, choices, retry_failed, again, mut decisions, waits_at_gates } =
            amendments;
        let (journal, records) = Journal::reopen(&Runs::new(&machine.places), id)?;
        let is_history = |Record { event, .. }: &&Record| {
            matches!(
                event,
                Event::NodeExpanded { .. }
                    | Event::NodeFinished { .. }
                    | Event::RunResumed { .. }
                    | Event::WorktreeEdited { .. }
            )
        };
        let history: Vec<Record> = records.iter().filter(is_history).cloned().collect();
        let run = Run::fold(id.clone(), records, false).ok_or_else(|| EngineError::NotAGraph(id.clone()))?;
        let Purpose::Graph(source) = &run.purpose else { return Err(EngineError::NotAGraph(id.clone())) };
        if let Some(first) = run.tasks.first().filter(|_| run.tasks.iter().all(TaskRecord::is_discarded)) {
            return Err(TaskError::Discarded(first.spec.name.clone()).into());
        }
        decisions.iter().try_for_each(|decision| require_open(&run.questions, decision))?;

        let mut machine = machine.clone();
        machine.options = terms_over(&source.terms, &machine.options);
        let (mut file, mut notes) = edits::choose(&machine, &run, source, graph)?;
        edits::follow_the_user(&mut file.graph, &run, source)?;
        let runtimes = edits::chosen_runtimes(source);
        notes.extend(file.check_input_names(&given)?);
        let prepared =
            match Prepared::new(&machine, file, inputs_over(source, &given)?, &run.directory, &runtimes) {
                Err(EngineError::Workspace(_)) if !run.directory.is_dir() => {
                    return Err(EngineError::FolderGone(run.directory));
                }
                prepared => prepared?,
            };
        require_same_workspaces(&prepared, &run, &given)?;
        let graph_run = GraphRun {
            choices: choices_over(&source.choices, choices)?,
            waits_at_gates,
            batch: source.batch.clone(),
            ..GraphRun::new(prepared)
        };

        let graph = &graph_run.prepared.file.graph;
        let mut scheduler = replay(graph, graph_run.rules(&machine)?, &history);
        let mut edited = edits::edited_nodes(&machine, source, &graph_run.prepared)?;
        notes.extend(edits::unused_edits(&run, source, &graph_run.prepared.file));
        let mut undone = undone_nodes(&machine, &run, graph)?;
        let revision = match revision {
            Some((task, revision)) => {
                Some(revision.address(&machine, &run, task, &graph_run.prepared, &scheduler)?)
            }
            None => None,
        };
        let retries =
            retry_failed || revision.is_some() || matches!(run.status, Status::Failed | Status::Cancelled);
        let mut failed = if retries { scheduler.failed() } else { Vec::new() };
        let is_amended = retries || !again.is_empty();
        let scope = match &revision {
            Some(revision) => {
                let is_in_it = |node: &NodeId| revision.scope.contains(&graph.node(*node).id);
                edited.retain(is_in_it);
                undone.retain(is_in_it);
                failed.retain(|unit| is_in_it(&unit.node));
                Some(revision::scope(&run, graph, &scheduler, &revision.scope))
            }
            // A revision that was paused or killed goes on as one.
            None if !run.revising.is_empty() && !is_amended && edited.is_empty() && undone.is_empty() => {
                Some(revision::scope(&run, graph, &scheduler, &run.revising))
            }
            None => None,
        };
        let scope = without_discarded(&run, graph, scope);
        failed.retain(|unit| scope.as_ref().is_none_or(|scope| scope.contains(&unit.node)));
        let told = revision.iter().flat_map(|revision| &revision.told).filter_map(|id| graph.find(id));
        // A loop that has used up its rounds gets them back, from its start.
        let loops =
            failed.iter().filter(|unit| scheduler.rounds(unit.node) > 0 && !edited.contains(&unit.node));
        let loops = loops.filter_map(|unit| Some(graph.node(unit.node).feedback.as_ref()?.rerun));
        let again = again.into_iter().map(|id| graph.find(&id).ok_or(EngineError::NoNode(id)));
        let again = again.collect::<Result<Vec<_>, _>>()?;
        // No node failed in a run that only changed nothing, and none has work to keep.
        let is_idle = run.is_no_change() && revision.is_none();
        let idle = if is_idle { Vec::from_iter(graph.ids()) } else { Vec::new() };
        let outdated = edited.union(&undone).copied().chain(loops).chain(again).chain(idle).chain(told);
        let redo = Redo {
            afresh: convert::names(graph, &scheduler.with_dependents(outdated)),
            retried: failed.iter().map(|unit| convert::name(graph, *unit)).collect(),
            revision: revision.map(Box::new),
        };
        let [edited, undone] = [edited, undone].map(|nodes| convert::names(graph, &Vec::from_iter(nodes)));

        let (mut stale, mut answers) = (Vec::new(), Vec::new());
        for decision in std::mem::take(&mut decisions) {
            let question = run.questions.get(decision.question).ok_or(DecisionError::NotOpen)?;
            if question.is_agents() {
                let comment =
                    edits::masker(&machine, &graph_run.prepared)?.mask(&decision.in_words(question)?);
                answers.push(Event::QuestionClosed {
                    question: question.id,
                    answer: Some(decision.answer),
                    comment,
                });
                continue;
            }
            let is_redone = question.node.as_ref().is_some_and(|gate| redo.afresh.contains(gate));
            let changed = match decision.answer {
                _ if is_redone => Some("the work before it, which runs again".to_owned()),
                Answer::Yes => question.changed_since(&machine.places)?,
                Answer::No => {
                    if let Some(gate) = question.node.as_ref().and_then(|gate| graph.find(gate)) {
                        decision.require_way_back(gate, &scheduler)?;
                    }
                    None
                }
                _ => return Err(DecisionError::NotOffered.into()),
            };
            match changed {
                Some(what) => stale.push(DecisionError::Changed(what)),
                None => decisions.push(decision),
            }
        }
        if retries && redo.revision.is_none() {
            scheduler.apply(invocation(graph, &redo), convert::time(run.updated));
            let may_run = |node: &NodeId| scope.as_ref().is_none_or(|scope| scope.contains(node));
            if let Some(gate) = scheduler.rejected().into_iter().find(may_run)
                && !scheduler.ready().iter().any(may_run)
            {
                return Err(EngineError::Rejected { run: run.id, gate: graph.node(gate).id.clone() });
            }
        }
        Ok(Self {
            run,
            redo,
            edited,
            undone,
            notes,
            stale,
            machine,
            graph_run,
            journal,
            history,
            decisions,
            answers,
            scope,
        })
    }

    /// The agent whose place the user takes when they work on `task` themselves.
    pub(crate) fn agent_of(&self, task: &Task) -> Result<NodeId, RevisionError> {
        revision::agent_of(&self.graph_run.prepared.file.graph, &self.run, task)
    }

    pub(crate) fn attend(&mut self, attendance: Arc<Attendance>) {
        self.graph_run.attendance = Some(attendance);
    }

    /// The nodes that have yet to pass, or must again, in the graph's order.
    pub fn to_run(&self) -> Vec<&str> {
        let afresh: BTreeSet<&String> = self.redo.afresh.iter().collect();
        let is_done = |id: &str| self.run.nodes.named(id).is_some_and(NodeRun::is_done);
        let graph = &self.graph_run.prepared.file.graph;
        let ids = graph.ids().filter(|id| self.scope.as_ref().is_none_or(|scope| scope.contains(id)));
        let ids = ids.map(|id| &graph.node(id).id);
        ids.filter(|id| afresh.contains(id) || !is_done(id)).map(String::as_str).collect()
    }

    /// Runs the invocation. How it went is in the journal.
    pub fn run(self, user: &dyn User, stop: &Stop) -> Result<RunId, EngineError> {
        if self.run.status == Status::Passed && self.to_run().is_empty() {
            return Ok(self.run.id);
        }
        let Self { run, redo, machine, graph_run, journal, history, decisions, answers, scope, .. } = self;
        // At once, so that an answer stands even if the invocation cannot begin.
        for answer in answers {
            journal.append_durably(answer)?;
        }
        let graph = &graph_run.prepared.file.graph;
        let mut scheduler = replay(graph, graph_run.rules(&machine)?, &history);
        drop(history);
        scheduler.apply(invocation(graph, &redo), convert::time(run.updated));
        if let Some(scope) = scope {
            scheduler.confine_to(scope);
        }
        let Run { questions, calls, .. } = run;
        let last_question = questions.open().chain(questions.closed()).map(|question| question.id).max();
        let calls = calls.into_keys().next_back().unwrap_or(0);
        let earlier = Some(Earlier { journal, calls, questions: last_question.unwrap_or(0), redo });
        run_invocation(&machine, user, &graph_run, InitialState { scheduler, earlier, decisions }, stop)
    }
}

/// The nodes that may run, less those that served only a discarded task. `None` is all.
fn without_discarded(run: &Run, graph: &Graph, scope: Option<BTreeSet<NodeId>>) -> Option<BTreeSet<NodeId>> {
    let discarded = run.tasks.iter().flat_map(|task| &task.discarded_nodes).filter_map(|id| graph.find(id));
    let discarded = BTreeSet::from_iter(discarded);
    if discarded.is_empty() {
        return scope;
    }
    Some(&scope.unwrap_or_else(|| graph.ids().collect()) - &discarded)
}

/// The nodes whose work has been undone since the last invocation. Their passes no longer describe the files.
fn undone_nodes(machine: &Machine, run: &Run, graph: &Graph) -> Result<BTreeSet<NodeId>, EngineError> {
    let mut nodes = BTreeSet::new();
    for root in &run.workspaces {
        let Some(timeline) = Timeline::around(&machine.places, run, root)? else { continue };
        let names = timeline
            .undone_calls(run)?
            .into_iter()
            .chain(timeline.calls_undone_by_path(run)?)
            .filter_map(|call| call.node.as_deref());
        nodes.extend(names.filter_map(|name| graph.find(split_name(name).0)));
    }
    Ok(nodes)
}

/// Puts a scheduler through the decisions that are on record.
fn replay<'g>(graph: &'g Graph, rules: graph::Rules, history: &[Record]) -> Scheduler<'g> {
    let mut scheduler = Scheduler::new(graph, rules);
    for Record { time, event } in history {
        let event = match event {
            Event::RunResumed { redo, .. } => Some(invocation(graph, redo)),
            Event::WorktreeEdited { again, .. } => {
                Some(invocation(graph, &Redo { afresh: again.clone(), ..Redo::default() }))
            }
            Event::NodeExpanded { node, items } => {
                graph.find(node).map(|node| graph::Event::Expanded { node, count: items.len() })
            }
            Event::NodeFinished { node, next, .. } => convert::unit(graph, node)
                .map(|unit| graph::Event::Finished(unit, convert::transition(graph, next))),
            _ => None,
        };
        event.into_iter().for_each(|event| scheduler.apply(event, convert::time(*time)));
    }
    scheduler
}

fn invocation(graph: &Graph, redo: &Redo) -> graph::Event {
    graph::Event::Invocation {
        afresh: redo.afresh.iter().filter_map(|id| graph.find(id)).collect(),
        retried: redo.retried.iter().filter_map(|name| convert::unit(graph, name)).collect(),
    }
}

/// A run that was started offline or read-only must not lose that by being resumed from elsewhere.
pub(crate) fn terms_over(stored: &RunOptions, given: &RunOptions) -> RunOptions {
    let added = given.allow.iter().filter(|grant| !stored.allow.contains(grant));
    RunOptions {
        level: given.level.or(stored.level),
        offline: given.offline || stored.offline,
        allow: stored.allow.iter().chain(added).cloned().collect(),
        limits: given.limits.or(stored.limits),
        user_config: stored.user_config,
    }
}

fn choices_over(stored: &Choices, given: Choices) -> Result<Choices, EngineError> {
    let runtime = stored.runtime.as_deref().unwrap_or("claude");
    if given.runtime.as_deref().is_some_and(|given| given != runtime) {
        return Err(EngineError::OtherRuntime(runtime.to_owned()));
    }
    Ok(Choices {
        runtime: stored.runtime.clone(),
        fallback: given.fallback.or(stored.fallback.clone()),
        concurrency: given.concurrency.or(stored.concurrency),
        continue_on_fail: given.continue_on_fail || stored.continue_on_fail,
        budget_usd: given.budget_usd.or(stored.budget_usd),
        max_wait: given.max_wait.or(stored.max_wait),
        auto_approve: &given.auto_approve | &stored.auto_approve,
        forbid_remote_changes: given.forbid_remote_changes || stored.forbid_remote_changes,
    })
}

fn inputs_over(
    source: &GraphSource,
    given: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, EngineError> {
    let lost: Vec<String> =
        source.masked_inputs.iter().filter(|name| !given.contains_key(*name)).cloned().collect();
    if !lost.is_empty() {
        return Err(EngineError::MaskedInputs(lost));
    }
    let stored = source.inputs.iter().map(|(name, value)| (name.clone(), value.to_string()));
    Ok(stored.chain(given.clone()).collect())
}

/// By now an agent may have put a link where an input's folder was. Only the user chooses a workspace.
fn require_same_workspaces(
    prepared: &Prepared,
    run: &Run,
    given: &BTreeMap<String, String>,
) -> Result<(), EngineError> {
    let named: Vec<PathBuf> =
        given.values().filter_map(|value| run.directory.join(value).canonicalize().ok()).collect();
    for workspace in prepared.distinct_workspaces() {
        let root = workspace.root().to_owned();
        if !run.workspaces.contains(&root) && !named.iter().any(|folder| folder.starts_with(&root)) {
            return Err(EngineError::OtherWorkspace(root));
        }
    }
    Ok(())
}
