//! The loop that carries out the scheduler's steps. Each decision is on record before it takes effect.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::Duration;

use hobble_broker::{BrokerError, Place, Queue, SlotHolder, Stop, StopReason};
use hobble_graph::{self as graph, End, Ending, NodeId, Scheduler, Step, Time, Transition, Unit, as_text};
use hobble_journal::Event;
use hobble_policy::Explain;
use serde_json::Value;

use super::assignment::{Ended, NodeResult, assign, gather, report};
use super::convert::{self, now, timestamp};
use super::fallback::Routes;
use super::gates::{Decided, Gates};
use crate::EngineError;
use crate::attempt::Job;
use crate::control::{self, Decision, DecisionError};
use crate::live_run::{LiveRun, NodeValues};

/// The most that is recorded of a failure, since a CLI can fail with any amount of nonsense.
const MAX_DETAIL_CHARS: usize = 4000;

/// How often a wait looks at the time. It goes by the wall clock, which runs on while a laptop sleeps and
/// timers do not.
pub(super) const LOOK_AT_THE_CLOCK: Duration = Duration::from_secs(20);

enum Message {
    /// With the slot that it had.
    Ended(Unit, Box<Result<Ended, EngineError>>, Option<Place>),
    /// A queued attempt has its slot, or was stopped.
    Turn(Unit, io::Result<Option<Place>>),
    Decide(Decision, Sender<Result<(), DecisionError>>),
    Cancel,
}

/// What an attempt needs before it can start, beyond the scheduler's word.
pub(super) struct Turns<'a> {
    pub(super) routes: &'a Routes<'a>,
    pub(super) queue: Queue,
    pub(super) nodes_with_slots: Vec<NodeId>,
    /// The slots that no attempt has. They go back to the queue once no more can start.
    pub(super) spare: Vec<Place>,
}

struct Executor<'a> {
    scheduler: Scheduler<'a>,
    live: &'a LiveRun<'a>,
    gates: Gates<'a>,
    post: Sender<Message>,
    running: BTreeMap<Unit, Stop>,
    turns: Turns<'a>,
    /// Those of `running` that wait for a slot.
    queued: BTreeMap<Unit, Job<'a>>,
    items: BTreeMap<NodeId, Vec<Value>>,
    has_warned_of_cost: bool,
}

/// Takes steps until the invocation ends. An error means that something could not be recorded, which stops all
/// that runs.
pub(super) fn execute<'a>(
    scheduler: Scheduler<'a>,
    gates: Gates<'a>,
    turns: Turns<'a>,
    stop: &Stop,
) -> Result<End, EngineError> {
    let (live, (post, inbox)) = (gates.attempts.live, mpsc::channel());
    let (on_stop, on_decision) = (post.clone(), post.clone());
    stop.on_trigger(move || drop(on_stop.send(Message::Cancel)));
    let to_gates = |decision: Decision| {
        let (reply, replied) = mpsc::channel();
        drop(on_decision.send(Message::Decide(decision, reply)));
        replied.recv().unwrap_or(Err(DecisionError::Ending))
    };
    let mut executor = Executor {
        scheduler,
        live,
        gates,
        post,
        running: BTreeMap::new(),
        turns,
        queued: BTreeMap::new(),
        items: BTreeMap::new(),
        has_warned_of_cost: false,
    };
    control::serve(live.machine, live.broker, stop, &to_gates, || {
        thread::scope(|scope| {
            let end = executor.take_steps(scope, inbox);
            executor.running.values().for_each(|stop| stop.trigger(StopReason::Cancelled));
            end
        })
    })
}

impl<'a> Executor<'a> {
    fn take_steps<'s>(
        &mut self,
        scope: &'s Scope<'s, 'a>,
        inbox: Receiver<Message>,
    ) -> Result<End, EngineError> {
        loop {
            while let Ok(message) = inbox.try_recv() {
                self.receive(scope, message)?;
            }
            match self.scheduler.next(now(), self.spent_usd()) {
                Step::Open(node) => self.open(node)?,
                Step::Start(unit) => self.start(scope, unit)?,
                Step::Ask(gate) => self.ask(gate)?,
                Step::Gather { node, passed } => {
                    self.conclude(node.into(), gather(self.live, node, passed)?)?
                }
                Step::Stop(unit) => {
                    if let Some(stop) = self.running.get(&unit) {
                        stop.trigger(StopReason::Cancelled);
                    }
                }
                Step::Idle { until } => {
                    self.turns.spare.clear();
                    let left = until.map_or(LOOK_AT_THE_CLOCK, |until: Time| until.saturating_sub(now()));
                    if let Ok(message) = inbox.recv_timeout(left.min(LOOK_AT_THE_CLOCK)) {
                        self.receive(scope, message)?;
                    }
                }
                Step::End(end) => return self.close(end).map(|()| end),
            }
        }
    }

    fn receive<'s>(&mut self, scope: &'s Scope<'s, 'a>, message: Message) -> Result<(), EngineError> {
        match message {
            Message::Cancel => self.scheduler.apply(graph::Event::Cancel, now()),
            Message::Turn(unit, slot) => {
                let is_wanted = self.running.get(&unit).is_some_and(|stop| stop.reason().is_none());
                match (self.queued.remove(&unit), slot.map_err(BrokerError::from)?) {
                    (Some(job), Some(slot)) if is_wanted => {
                        self.turns.spare.push(slot);
                        self.launch(scope, unit, job)?;
                    }
                    _ => self.put_off(unit, Transition::Stopped),
                }
            }
            Message::Ended(unit, ended, slot) => {
                self.turns.spare.extend(slot);
                self.running.remove(&unit);
                self.conclude(unit, (*ended)?)?;
                self.warn_of_unknown_cost(unit)?;
            }
            Message::Decide(decision, reply) => {
                let taken = match self.gates.decide(decision, &self.scheduler)? {
                    Ok((gate, Decided::Gate(answered))) => Ok(self.conclude(gate.into(), *answered)?),
                    Ok((node, Decided::AgentGoesOn)) => {
                        self.scheduler.apply(graph::Event::Answered(node), now());
                        Ok(())
                    }
                    Err(refusal) => Err(refusal),
                };
                drop(reply.send(taken));
            }
        }
        Ok(())
    }

    fn open(&mut self, id: NodeId) -> Result<(), EngineError> {
        let (node, known) = (self.live.graph().node(id), self.live.known(id));
        match node.when.as_ref().map_or(Ok(true), |when| when.holds(&known)) {
            Ok(true) => {}
            Ok(false) => {
                let report = NodeResult { reply: Some(self.live.save("")?), ..NodeResult::default() };
                return self.finish(id.into(), Transition::Skipped, report);
            }
            Err(error) => return self.fail(id.into(), error),
        }
        // What an earlier check left behind must not make this one pass.
        if node.work.is_proposed()
            && let Some(worktree) = &node.worktree
            && let Err(error) = self.gates.attempts.checkouts.discard(worktree)
        {
            return self.fail(id.into(), error);
        }
        let event = match node.for_each.as_ref().map(|list| list.items(&known)) {
            None if self.gates.awaits_answer(id) => graph::Event::Finished(id.into(), Transition::Asked),
            None => graph::Event::Admitted(id),
            Some(Err(error)) => return self.fail(id.into(), error),
            Some(Ok(items)) => {
                let shown = items.iter().map(|item| self.live.broker.masker().mask(&as_text(item))).collect();
                self.live.record(Event::NodeExpanded { node: node.id.clone(), items: shown })?;
                let count = items.len();
                self.items.insert(id, items);
                graph::Event::Expanded { node: id, count }
            }
        };
        self.scheduler.apply(event, now());
        Ok(())
    }

    fn start<'s>(&mut self, scope: &'s Scope<'s, 'a>, unit: Unit) -> Result<(), EngineError> {
        let live = self.live;
        let item = unit.item.and_then(|index| Some((index, self.items.get(&unit.node)?.get(index)?.clone())));
        let values = NodeValues { live, name: convert::name(live.graph(), unit), item };
        let budget_left_usd = self.scheduler.budget_for(unit, self.spent_usd());
        match assign(unit.node, values, budget_left_usd) {
            Ok(job) => self.launch(scope, unit, job),
            Err(error) => self.fail(unit, error),
        }
    }

    /// Begins an attempt, unless it has to wait for a slot or for a usage limit that is known.
    fn launch<'s>(
        &mut self,
        scope: &'s Scope<'s, 'a>,
        unit: Unit,
        mut job: Job<'a>,
    ) -> Result<(), EngineError> {
        let (live, attempts, routes) = (self.live, self.gates.attempts, self.turns.routes);
        let has_agent = job.standing_reply.is_none();
        let route = routes.route(&live.folded(), unit.node, &job.name, now()).filter(|_| has_agent);
        if let Some(route) = route.as_ref().filter(|route| route.limited_until.is_some()) {
            let wait = self.scheduler.decide(unit, Ending::UsageLimit { resets: route.limited_until }, now());
            if let Transition::Wait { until } = wait {
                let why = live.broker.masker().mask(&route.awaited());
                live.record(Event::NodeQueued { node: job.name, why, until: until.map(timestamp) })?;
            }
            self.put_off(unit, wait);
            return Ok(());
        }
        let (stop, post) = (self.running.entry(unit).or_default().clone(), self.post.clone());
        let mut slot = None;
        if has_agent && self.turns.nodes_with_slots.contains(&unit.node) {
            let place = self.turns.spare.pop().map_or_else(|| self.turns.queue.join(), Ok);
            let mut place = place.map_err(BrokerError::from)?;
            if !place.has_turn().map_err(BrokerError::from)? {
                let why = live.broker.masker().mask(&self.turns.queue.awaited());
                live.record(Event::NodeQueued { node: job.name.clone(), why, until: None })?;
                self.queued.insert(unit, job);
                let wait = move || {
                    let slot = place.wait(&stop, || false).map(|has_turn| has_turn.then_some(place));
                    drop(post.send(Message::Turn(unit, slot)));
                };
                thread::Builder::new().spawn_scoped(scope, wait).map_err(BrokerError::from)?;
                return Ok(());
            }
            slot = Some(place);
        }
        if let Some(route) = route {
            if let Some(left) = &route.leaves {
                let text = format!("moves to {}, since {left} has reached its usage limit", route.runtime);
                live.broker.notice(Some(&job.name), &text)?;
            }
            routes.send(&live.folded(), &mut job, route.runtime)?;
        }
        live.record(Event::NodeStarted {
            node: job.name.clone(),
            runtime: attempts.runtime_name_of(&job).to_owned(),
            prompt: live.broker.masker().mask(&job.prompt),
            conversation: job.conversation.clone(),
        })?;
        let may_be_awaited = live.prepared.shares_worktrees();
        let holder = SlotHolder { node: job.name.clone(), stop: stop.clone(), may_be_awaited, slot };
        let work = move || {
            let ((attempted, verdict), slot) = live.broker.with_slot(holder, || attempts.attempt(job, &stop));
            drop(post.send(Message::Ended(unit, report(live, attempted, verdict).into(), slot)));
        };
        thread::Builder::new().spawn_scoped(scope, work).map_err(BrokerError::from)?;
        Ok(())
    }

    /// For a unit whose attempt has not begun. That needs no record, since a resumed run starts it anyway.
    fn put_off(&mut self, unit: Unit, transition: Transition) {
        self.running.remove(&unit);
        self.scheduler.apply(graph::Event::Finished(unit, transition), now());
    }

    fn ask(&mut self, gate: NodeId) -> Result<(), EngineError> {
        match self.gates.ask(gate) {
            Ok(None) => Ok(()),
            Ok(Some(answered)) => self.conclude(gate.into(), answered),
            Err(error) => self.fail(gate.into(), error),
        }
    }

    /// Fails a unit that could not be started, with no retry and no loop.
    fn fail(&mut self, unit: Unit, error: impl Explain) -> Result<(), EngineError> {
        self.finish(unit, Transition::Failed, NodeResult::saying(error.explain()))
    }

    fn conclude(&mut self, unit: Unit, (ending, report): Ended) -> Result<(), EngineError> {
        let now = now();
        let mut transition = self.scheduler.decide(unit, ending, now);
        if let (Ending::UsageLimit { resets }, Transition::Wait { .. }) = (ending, &transition) {
            transition = self.after_limit(unit, resets, now).unwrap_or(transition);
        }
        self.finish(unit, transition, report)
    }

    /// The wait for the node's other runtime, if that is free first.
    fn after_limit(&self, unit: Unit, resets: Option<Time>, now: Time) -> Option<Transition> {
        let (routes, run) = (self.turns.routes, self.live.folded());
        let name = convert::name(self.live.graph(), unit);
        routes.note_limit(&run, unit.node, &name, resets, now);
        let other = routes.route(&run, unit.node, &name, now).filter(|route| route.leaves.is_some())?;
        Some(match other.limited_until {
            None => Transition::Wait { until: Some(now) },
            resets => self.scheduler.decide(unit, Ending::UsageLimit { resets }, now),
        })
    }

    fn finish(&mut self, unit: Unit, transition: Transition, report: NodeResult) -> Result<(), EngineError> {
        let (graph, masker) = (self.live.graph(), self.live.broker.masker());
        // First, so that no kill leaves a node waiting on a question that is not on record.
        if let (Transition::Asked, Some(question)) = (&transition, &report.question) {
            self.gates.ask_for_agent(unit.node, question)?;
        }
        self.live.record(Event::NodeFinished {
            node: convert::name(graph, unit),
            basis: report.basis.filter(|_| transition == Transition::Passed),
            detail: masker.mask(&format!("{:.MAX_DETAIL_CHARS$}", &*masker.mask(&report.detail))),
            cost_usd: report.cost_usd,
            tokens: report.tokens,
            reply: report.reply,
            fault: report.fault,
            is_malformed: report.is_malformed,
            check: report.check,
            next: convert::next(graph, &transition, || masker.mask(&report.payload)),
        })?;
        self.scheduler.apply(graph::Event::Finished(unit, transition), now());
        Ok(())
    }

    fn close(&mut self, end: End) -> Result<(), EngineError> {
        match (end, self.scheduler.rules.budget_usd) {
            (End::Paused { .. }, _) => self.gates.bring_up_to_date(&self.scheduler),
            (End::OverBudget, Some(budget)) => {
                let text = format!(
                    "the run has spent ${:.2} of its budget of ${budget:.2}, so no more agents start; \
                     `hobble resume --budget-usd` raises it",
                    self.spent_usd()
                );
                Ok(self.live.broker.notice(None, &text)?)
            }
            _ => Ok(()),
        }
    }

    fn warn_of_unknown_cost(&mut self, unit: Unit) -> Result<(), EngineError> {
        let name = convert::name(self.live.graph(), unit);
        let is_unknown = || self.live.folded().nodes.named(&name).is_some_and(|node| node.cost_usd.is_none());
        if self.scheduler.rules.budget_usd.is_some() && !self.has_warned_of_cost && is_unknown() {
            self.has_warned_of_cost = true;
            let text = "its cost is unknown, so the run's budget cannot count it";
            self.live.broker.notice(Some(&name), text)?;
        }
        Ok(())
    }

    fn spent_usd(&self) -> f64 {
        self.live.folded().cost_usd().0
    }
}
