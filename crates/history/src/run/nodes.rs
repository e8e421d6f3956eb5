//! The nodes of a run and their attempts.
//!
//! An attempt is never forgotten, since it cost something. A node's status is that of its current attempts: those
//! since it was last sent back or edited.

use std::collections::HashMap;
use std::ops::Deref;

use hobble_journal::{Artifact, Basis, Checked, Event, Fault, Next, Outline, Redo, Revised, Tokens};
use hobble_policy::Masked;
use jiff::Timestamp;
use serde::Serialize;

use super::{Status, seconds};

/// The runtime of a `run` node.
const SHELL: &str = "shell";

/// A run's nodes, in the graph's order.
#[derive(Clone, Default)]
pub struct NodeRuns {
    nodes: Vec<NodeRun>,
    places: HashMap<String, usize>,
    /// The cost that attempts have reported, even those of nodes that an edit has since removed.
    pub(super) reported_usd: f64,
    /// How many attempts have reported none, so far.
    pub(super) unreported: usize,
}

#[derive(Clone, Default, Serialize)]
pub struct NodeRun {
    pub id: String,
    pub status: Status,
    /// Its status is `Failed` only because the run was cancelled, or another node failed.
    #[serde(rename = "stopped")]
    pub is_stopped: bool,
    pub basis: Option<Basis>,
    pub detail: Masked,
    pub runtime: Option<String>,
    /// When its first attempt began.
    pub started: Option<Timestamp>,
    /// These three add up its attempts. The cost is `None` unless each reported one.
    pub seconds: Option<f64>,
    pub cost_usd: Option<f64>,
    pub tokens: Option<Tokens>,
    pub calls: usize,
    pub refused: usize,
    /// How often it has been sent back.
    pub round: u32,
    /// When a retry's delay, a usage limit or an outage ends.
    pub waits_until: Option<Timestamp>,
    /// It waits before it can start or go on, and `detail` says what for.
    #[serde(skip)]
    pub is_queued: bool,
    pub attempts: Vec<Attempt>,
    /// A `for_each` node has these, and no attempts of its own.
    pub instances: Vec<NodeRun>,
    /// An instance's item of the list.
    pub item: Option<Masked>,
    #[serde(skip)]
    pub reply: Option<Artifact>,
    #[serde(skip)]
    pub memory: Memory,
}

/// What a node's next attempt is told of the earlier ones.
#[derive(Clone, Default)]
pub struct Memory {
    /// The attempts before this one were of an earlier round, or of a node that has been edited since.
    first_attempt: usize,
    /// Its last attempt began in this invocation, and has not ended.
    is_attempting: bool,
    /// Its reply in the round before.
    pub previous: Option<Artifact>,
    /// What the loop that it declares last sent back.
    pub payload: Masked,
    /// The comments of the gates that sent it back.
    pub comments: Vec<Masked>,
    /// The revisions that went to it, oldest first. They outlast rounds and edits.
    pub revisions: Vec<Revised>,
    /// How many of them its agent has replied to.
    pub heard: usize,
    /// Its current attempts are for the last of them.
    pub is_revising: bool,
}

#[derive(Clone, Default, Serialize)]
pub struct Attempt {
    pub started: Timestamp,
    pub round: u32,
    pub runtime: String,
    pub prompt: Masked,
    pub conversation: Option<String>,
    /// What followed from it. `None` while it runs, and if hobble was killed.
    pub next: Option<Next>,
    pub seconds: Option<f64>,
    pub fault: Option<Fault>,
    pub detail: Masked,
    pub check: Option<Checked>,
    pub cost_usd: Option<f64>,
    pub tokens: Option<Tokens>,
    #[serde(skip)]
    pub reply: Option<Artifact>,
    /// Its reply did not fit the node's `output`.
    #[serde(skip)]
    pub is_malformed: bool,
    /// The question that it ended with, once that is answered.
    #[serde(skip)]
    pub exchange: Option<Exchange>,
}

#[derive(Clone)]
pub struct Exchange {
    pub question: Masked,
    pub answer: Masked,
}

impl Deref for NodeRuns {
    type Target = [NodeRun];

    fn deref(&self) -> &[NodeRun] {
        &self.nodes
    }
}

/// `id[3]` is instance 3 of `id`.
pub fn split_name(name: &str) -> (&str, Option<usize>) {
    let instance = name.strip_suffix(']').and_then(|rest| rest.split_once('['));
    instance.and_then(|(id, index)| Some((id, Some(index.parse().ok()?)))).unwrap_or((name, None))
}

/// Whether `name` is `whole`, one of its instances, or a node of the fragment that it uses.
pub fn is_part_of(name: &str, whole: &str) -> bool {
    name.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '/']))
}

impl NodeRuns {
    /// The node or instance with this name.
    pub fn named(&self, name: &str) -> Option<&NodeRun> {
        let (id, index) = split_name(name);
        let node = self.nodes.get(*self.places.get(id)?)?;
        index.map_or(Some(node), |index| node.instances.get(index))
    }

    pub(super) fn named_mut(&mut self, name: &str) -> Option<&mut NodeRun> {
        let (id, index) = split_name(name);
        let node = self.nodes.get_mut(*self.places.get(id)?)?;
        match index {
            Some(index) => node.instances.get_mut(index),
            None => Some(node),
        }
    }

    /// Each node, followed by its instances.
    pub fn with_instances(&self) -> impl Iterator<Item = &NodeRun> {
        self.nodes.iter().flat_map(|node| [node].into_iter().chain(&node.instances))
    }

    /// Takes up an invocation's graph, which may have been edited, and reopens what it runs again.
    pub(super) fn begin_invocation(&mut self, outline: &[Outline], redo: &Redo) {
        self.each(|node| {
            node.memory.is_attempting = false;
            if matches!(node.status, Status::Running | Status::Waiting) || node.was_stopped() {
                node.reopen();
            }
        });
        let mut earlier: HashMap<_, _> = self.nodes.drain(..).map(|node| (node.id.clone(), node)).collect();
        let kept = |Outline { id, .. }: &Outline| NodeRun {
            id: id.clone(),
            ..earlier.remove(id).unwrap_or_default()
        };
        self.nodes = outline.iter().map(kept).collect();
        self.places = outline.iter().map(|node| node.id.clone()).zip(0..).collect();
        for name in &redo.retried {
            self.change(name, NodeRun::reopen);
        }
        for name in &redo.afresh {
            self.change(name, NodeRun::forget);
        }
        if let Some(revision) = &redo.revision {
            for name in &revision.told {
                self.change(name, |node| node.revise(revision));
            }
        }
    }

    /// Nothing runs in a run that no process owns, and only a paused one waits.
    pub(super) fn end_invocation(&mut self, run: Status) {
        self.each(|node| {
            if node.is_queued && !matches!(run, Status::Running | Status::Paused) {
                node.leave_queue();
            }
        });
        self.each(|node| match (node.status, run) {
            (Status::Running, Status::Abandoned) => node.status = run,
            (Status::Running | Status::Waiting, Status::Paused) => node.status = Status::Waiting,
            (Status::Running | Status::Waiting, Status::Failed | Status::Cancelled) => {
                node.status = if node.started.is_some() { Status::Failed } else { Status::NotStarted };
                node.is_stopped = node.status == Status::Failed && !node.has_failed_instance();
                node.waits_until = None;
            }
            _ => {}
        });
    }

    pub(super) fn answer(&mut self, name: &str, exchange: Exchange) {
        if let Some(last) = self.named_mut(name).and_then(|node| node.attempts.last_mut()) {
            last.exchange = Some(exchange);
        }
    }

    fn change(&mut self, name: &str, change: impl FnOnce(&mut NodeRun)) {
        if let Some(node) = self.named_mut(name) {
            change(node);
        }
    }

    pub(super) fn each(&mut self, mut change: impl FnMut(&mut NodeRun)) {
        for node in &mut self.nodes {
            node.instances.iter_mut().for_each(&mut change);
            change(node);
        }
    }

    /// Takes in an event about a node. It passes over any other, and over one whose node it does not know.
    pub(super) fn apply(&mut self, time: Timestamp, event: Event) -> Option<()> {
        match event {
            Event::NodeExpanded { node: name, items } => {
                let node = self.named_mut(&name)?;
                if node.is_queued {
                    node.leave_queue();
                }
                (node.status, node.is_stopped) = (Status::Running, false);
                node.instances.resize_with(items.len(), NodeRun::default);
                for (index, (instance, item)) in node.instances.iter_mut().zip(items).enumerate() {
                    (instance.id, instance.item) = (format!("{name}[{index}]"), Some(item));
                }
            }
            Event::WorktreeEdited { again, .. } => {
                for name in &again {
                    self.change(name, NodeRun::forget);
                }
            }
            Event::NodeQueued { node: name, why, until } => {
                let node = self.named_mut(&name)?;
                (node.status, node.is_queued, node.is_stopped) = (Status::Waiting, true, false);
                (node.detail, node.waits_until) = (why, until);
            }
            Event::NodeContinued { node: name } => self.named_mut(&name)?.leave_queue(),
            Event::NodeStarted { node: name, runtime, prompt, conversation } => {
                let cost_usd = (runtime == SHELL).then_some(0.0);
                self.unreported += usize::from(cost_usd.is_none());
                let whole = self.named_mut(split_name(&name).0)?;
                whole.runtime = Some(runtime.clone());
                whole.started.get_or_insert(time);
                let node = self.named_mut(&name)?;
                node.reopen();
                (node.status, node.runtime) = (Status::Running, Some(runtime.clone()));
                node.started.get_or_insert(time);
                node.memory.is_attempting = true;
                let (started, round) = (time, node.round);
                // Most nodes have one attempt, and a `Vec` would make room for four.
                node.attempts.reserve_exact(1);
                let attempt =
                    Attempt { started, round, runtime, prompt, conversation, cost_usd, ..Attempt::default() };
                node.attempts.push(attempt);
                node.add_up();
            }
            Event::NodeFinished {
                node: name,
                basis,
                detail,
                cost_usd,
                tokens,
                reply,
                fault,
                is_malformed,
                check,
                next,
            } => {
                let node = self.named_mut(&name)?;
                let mut reported = None;
                let is_attempting = std::mem::take(&mut node.memory.is_attempting);
                if is_attempting && let Some(last) = node.attempts.last_mut() {
                    if last.cost_usd.is_none() {
                        reported = cost_usd;
                    }
                    (last.next, last.seconds) = (Some(next.clone()), Some(seconds(last.started, time)));
                    (last.fault, last.detail, last.check) = (fault, detail.clone(), check);
                    (last.cost_usd, last.tokens) = (cost_usd.or(last.cost_usd), tokens);
                    last.reply = reply.clone();
                    last.is_malformed = is_malformed;
                    if last.conversation.is_some() && reply.is_some() {
                        node.memory.heard = node.memory.revisions.len();
                    }
                }
                (node.basis, node.detail, node.reply) = (basis, detail, reply);
                node.add_up();
                self.reported_usd += reported.unwrap_or_default();
                self.unreported -= usize::from(reported.is_some());
                self.follow(&name, next)?;
            }
            _ => {}
        }
        Some(())
    }

    fn follow(&mut self, name: &str, next: Next) -> Option<()> {
        let node = self.named_mut(name)?;
        node.is_queued = false;
        node.is_stopped = next == Next::Stopped && !node.has_failed_instance();
        (node.status, node.waits_until) = match next {
            Next::Passed => (Status::Passed, None),
            Next::Skipped => (Status::Skipped, None),
            Next::Failed | Next::Rejected | Next::Stopped => (Status::Failed, None),
            Next::Retry { at } => (Status::Waiting, Some(at)),
            Next::Asked => (Status::Waiting, None),
            Next::Wait { until } => (Status::Waiting, until),
            Next::Round { again, told, payload } => {
                for name in &again {
                    self.change(name, NodeRun::send_back);
                }
                for name in &told {
                    self.change(name, |node| node.memory.comments.push(payload.clone()));
                }
                self.named_mut(name)?.memory.payload = payload;
                return Some(());
            }
        };
        Some(())
    }
}

impl NodeRun {
    /// Its attempts since it was last sent back or edited.
    pub fn current_attempts(&self) -> &[Attempt] {
        self.attempts.get(self.memory.first_attempt..).unwrap_or_default()
    }

    /// The attempt that began in this invocation and has not ended.
    pub fn running_attempt(&self) -> Option<&Attempt> {
        if self.memory.is_attempting { self.attempts.last() } else { None }
    }

    /// Whether it has passed or was skipped.
    pub fn is_done(&self) -> bool {
        matches!(self.status, Status::Passed | Status::Skipped)
    }

    /// The last reply that was judged, in any round. For a `review` node that is its ledger.
    pub fn last_verdict(&self) -> Option<&Artifact> {
        let judged = self.attempts.iter().filter(|attempt| attempt.fault.is_none_or(Fault::is_judgement));
        judged.rev().find_map(|attempt| attempt.reply.as_ref())
    }

    fn has_failed_instance(&self) -> bool {
        self.instances.iter().any(|instance| instance.status == Status::Failed && !instance.is_stopped)
    }

    fn was_stopped(&self) -> bool {
        let last = self.current_attempts().last();
        self.status == Status::Failed && last.is_some_and(|last| last.next == Some(Next::Stopped))
    }

    fn leave_queue(&mut self) {
        self.reopen();
        if self.memory.is_attempting {
            self.status = Status::Running;
        }
    }

    fn reopen(&mut self) {
        (self.is_queued, self.is_stopped) = (false, false);
        (self.status, self.basis, self.waits_until) = (Status::NotStarted, None, None);
        self.detail = Masked::default();
    }

    fn forget(&mut self) {
        self.reopen();
        self.reply = None;
        self.memory = Memory {
            first_attempt: self.attempts.len(),
            revisions: std::mem::take(&mut self.memory.revisions),
            heard: self.memory.heard,
            ..Memory::default()
        };
        self.instances.iter_mut().for_each(Self::forget);
    }

    fn revise(&mut self, revision: &Revised) {
        self.memory.revisions.push(revision.clone());
        self.memory.is_revising = true;
        self.instances.iter_mut().for_each(|instance| instance.revise(revision));
    }

    fn send_back(&mut self) {
        self.reopen();
        self.round += 1;
        self.memory = Memory {
            first_attempt: self.attempts.len(),
            previous: self.reply.take(),
            payload: Masked::default(),
            is_revising: false,
            ..std::mem::take(&mut self.memory)
        };
        self.instances.iter_mut().for_each(Self::send_back);
    }

    fn add_up(&mut self) {
        let all =
            || self.attempts.iter().chain(self.instances.iter().flat_map(|instance| &instance.attempts));
        let both = |a: Tokens, b: Tokens| Tokens { input: a.input + b.input, output: a.output + b.output };
        let seconds = all().filter_map(|attempt| attempt.seconds).reduce(|a, b| a + b);
        let cost_usd = all().next().and(all().try_fold(0.0, |sum, attempt| Some(sum + attempt.cost_usd?)));
        let tokens = all().filter_map(|attempt| attempt.tokens).reduce(both);
        (self.seconds, self.cost_usd, self.tokens) = (seconds, cost_usd, tokens);
    }
}
