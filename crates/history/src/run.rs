//! A run's state, as a fold over its journal. Everything that reports on a run reads it from here.

mod commits;
mod legacy;
mod nodes;
mod questions;

use std::collections::BTreeMap;
use std::path::PathBuf;

use hobble_journal::{
    Answer, CallId, Event, Moment, NoticeKind, Origin, Record, Redo, RunId, Task, Worktree,
};
use hobble_policy::{Masked, Outcome};
use hobble_workspace::PointId;
use jiff::Timestamp;
use serde::Serialize;

pub use commits::Commit;
use commits::Commits;
pub(crate) use nodes::is_part_of;
pub use nodes::split_name;
pub use nodes::{Attempt, NodeRun, NodeRuns};
pub use questions::{Question, Questions};

/// The name of the graph, and of its one node, by which `auto` judges a run.
pub const ASSESSOR: &str = "assessor";

pub struct Run {
    pub id: RunId,
    /// As its last invocation had it.
    pub task: Task,
    /// The one verdict, for exit codes, lists and pages alike.
    pub status: Status,
    /// It was to change something, and its last invocation ended without that. Its status is then `Failed`.
    pub changed_nothing: bool,
    /// Why it is paused.
    pub pause: Option<Masked>,
    /// How many processes have worked on it.
    pub invocations: usize,
    pub started: Timestamp,
    /// The time of its last record.
    pub updated: Timestamp,
    /// Up to that, without the time between its invocations.
    pub seconds: f64,
    pub directory: PathBuf,
    pub workspaces: Vec<PathBuf>,
    pub nodes: NodeRuns,
    pub questions: Questions,
    pub calls: BTreeMap<CallId, Call>,
    pub points: Vec<Point>,
    pub notices: Vec<Notice>,
    turns: usize,
    pub worktrees: BTreeMap<String, Worktree>,
    pub commits: Commits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    NotStarted,
    Running,
    /// A node: for an answer, a retry, a usage limit or an outage.
    Waiting,
    /// A run that can go no further without the user.
    Paused,
    Passed,
    /// A node whose `when` did not hold.
    Skipped,
    Failed,
    /// A run that the user stopped.
    Cancelled,
    /// hobble was killed before the end.
    Abandoned,
}

#[derive(Serialize)]
pub struct Call {
    pub run: RunId,
    pub call: CallId,
    pub time: Timestamp,
    pub node: Option<String>,
    /// Of a conversation, counted from 1. Otherwise 0.
    pub turn: usize,
    pub origin: Origin,
    pub tool: Masked,
    pub action: Masked,
    pub directory: Masked,
    pub outcome: Outcome,
    pub rule: String,
    /// The verdict's, or why the call was refused.
    pub reason: Masked,
    pub answer: Option<Answer>,
    pub granted: Vec<Masked>,
    /// What came up once it had started, with each answer.
    pub asked: Vec<(Masked, Answer)>,
    pub state: CallState,
    /// The restore point saved just before it.
    pub point: Option<String>,
    pub exit: Option<i32>,
    pub hosts: Vec<Masked>,
    pub refused_hosts: Vec<Masked>,
    pub output: Masked,
    /// The guard sees it change something on another computer.
    #[serde(skip)]
    pub is_remote_change: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallState {
    NotRun,
    Refused,
    Started,
    Finished,
}

#[derive(Clone)]
pub struct Point {
    pub id: PointId,
    pub time: Timestamp,
    pub workspace: PathBuf,
    pub moment: Moment,
}

impl Point {
    pub fn name(&self) -> Option<&str> {
        if let Moment::Saved { name } = &self.moment { name.as_deref() } else { None }
    }
}

#[derive(Serialize)]
pub struct Notice {
    pub node: Option<String>,
    pub text: Masked,
    /// It names a protection that is missing.
    pub is_gap: bool,
    #[serde(skip)]
    pub kind: Option<NoticeKind>,
}

impl Run {
    /// `None` for a run that was killed before its first record.
    pub fn fold(id: RunId, records: Vec<Record>, is_live: bool) -> Option<Self> {
        let mut records = records.into_iter();
        let Record { time, event: Event::RunStarted { directory, workspaces, task, .. } } = records.next()?
        else {
            return None;
        };
        let mut run = Self {
            id,
            task,
            status: Status::Running,
            changed_nothing: false,
            pause: None,
            invocations: 0,
            updated: time,
            started: time,
            seconds: 0.0,
            directory,
            workspaces,
            nodes: NodeRuns::default(),
            questions: Questions::default(),
            calls: BTreeMap::new(),
            points: Vec::new(),
            notices: Vec::new(),
            turns: 0,
            worktrees: BTreeMap::new(),
            commits: Commits::default(),
        };
        run.begin_invocation(&Redo::default());
        for record in records {
            run.apply(record);
        }
        if run.status == Status::Running && !is_live {
            run.status = Status::Abandoned;
            run.questions.withdraw(|question| !question.is_gate());
        }
        run.nodes.end_invocation(run.status);
        for name in run.questions.open().filter_map(|question| question.node.as_ref()) {
            run.nodes.named_mut(name).into_iter().for_each(|node| node.status = Status::Waiting);
        }
        for call in run.calls.values().filter(|call| call.origin != Origin::Runtime) {
            let Some(name) = call.node.as_deref() else { continue };
            let whole = Some(split_name(name).0).filter(|id| *id != name);
            for name in whole.into_iter().chain([name]) {
                if let Some(node) = run.nodes.named_mut(name) {
                    node.calls += 1;
                    node.refused += usize::from(call.state == CallState::Refused);
                }
            }
        }
        Some(run)
    }

    fn begin_invocation(&mut self, redo: &Redo) {
        (self.status, self.pause) = (Status::Running, None);
        self.changed_nothing = false;
        self.invocations += 1;
        if let Task::Graph(source) = &self.task {
            self.nodes.begin_invocation(&source.nodes, redo);
        }
    }

    fn apply(&mut self, Record { time, mut event }: Record) -> Option<()> {
        legacy::upgrade(&mut event);
        if self.status == Status::Running && !matches!(event, Event::RunResumed { .. }) {
            self.seconds += seconds(self.updated, time);
        }
        self.updated = time;
        self.questions.apply(time, &event);
        self.commits.apply(&event);
        match event {
            Event::RunStarted { .. } | Event::QuestionAsked { .. } | Event::QuestionClosed { .. } => {}
            Event::RunResumed { workspaces, task, redo, .. } => {
                let new: Vec<_> =
                    workspaces.into_iter().filter(|root| !self.workspaces.contains(root)).collect();
                self.workspaces.extend(new);
                self.task = task;
                self.begin_invocation(&redo);
            }
            Event::RunPaused { why } => (self.status, self.pause) = (Status::Paused, Some(why)),
            Event::RunCancelled => (self.status, self.pause) = (Status::Cancelled, None),
            Event::RunFinished { passed } => {
                self.status = if passed { Status::Passed } else { Status::Failed }
            }
            Event::Notice { node, text, is_gap, kind } => {
                self.changed_nothing |= kind == Some(NoticeKind::ChangedNothing);
                self.notices.push(Notice { node, text, is_gap, kind });
            }
            Event::Worktree(worktree) => drop(self.worktrees.insert(worktree.name.clone(), worktree)),
            Event::PointSaved { workspace, point, moment, .. } => {
                self.turns += usize::from(moment == Moment::TurnStart);
                if let Moment::BeforeCall { call, .. } = moment {
                    self.calls.get_mut(&call)?.point = Some(point.clone());
                }
                self.points.push(Point { id: point.parse().ok()?, time, workspace, moment });
            }
            Event::NodeExpanded { .. } | Event::NodeStarted { .. } | Event::NodeFinished { .. } => {
                self.nodes.apply(time, event)?;
            }
            Event::CallJudged {
                call,
                node,
                origin,
                tool,
                action,
                directory,
                outcome,
                rule,
                reason,
                is_remote_change,
                ..
            } => {
                let judged = Call {
                    run: self.id.clone(),
                    call,
                    time,
                    node,
                    turn: self.turns,
                    origin,
                    tool,
                    action,
                    directory,
                    outcome,
                    rule,
                    reason,
                    answer: None,
                    granted: Vec::new(),
                    asked: Vec::new(),
                    state: CallState::NotRun,
                    point: None,
                    exit: None,
                    hosts: Vec::new(),
                    refused_hosts: Vec::new(),
                    output: Masked::default(),
                    is_remote_change,
                };
                self.calls.insert(call, judged);
            }
            Event::CallAnswered { call, answer, granted } => {
                let call = self.calls.get_mut(&call)?;
                (call.answer, call.granted) = (Some(answer), granted);
            }
            Event::CallAsked { call, about, answer } => {
                self.calls.get_mut(&call)?.asked.push((about, answer))
            }
            Event::CallRefused { call, reason } => {
                let call = self.calls.get_mut(&call)?;
                (call.state, call.reason) = (CallState::Refused, reason);
            }
            Event::CallStarted { call } => self.calls.get_mut(&call)?.state = CallState::Started,
            Event::CallFinished { call, exit, hosts, refused_hosts, output } => {
                let call = self.calls.get_mut(&call)?;
                (call.state, call.exit, call.output) = (CallState::Finished, exit, output);
                (call.hosts, call.refused_hosts) = (hosts, refused_hosts);
            }
        }
        Some(())
    }

    pub fn is_graph(&self) -> bool {
        matches!(self.task, Task::Graph(_))
    }

    /// Whether it is of a kind to be watched, answered or cancelled, unlike a command that has ended.
    pub fn can_be_followed(&self) -> bool {
        self.is_graph() || self.status == Status::Running
    }

    pub fn has_work_in_worktrees(&self) -> bool {
        self.worktrees.values().any(|worktree| worktree.reference.is_some())
    }

    /// What the run was, in a few words.
    pub fn title(&self) -> String {
        match &self.task {
            Task::Graph(source) if source.name.is_empty() => {
                source.file.file_name().unwrap_or_default().display().to_string()
            }
            Task::Graph(source) => source.name.to_string(),
            Task::Exec { command } => format!("exec {command}"),
            Task::Interactive { cli } => cli.clone(),
            Task::Undo { of, .. } => format!("undo of {of}"),
            Task::Integrate { of } => format!("integrate {of}"),
            Task::Save => "save".to_owned(),
        }
    }

    /// What it was for, in the words that its commits have.
    pub fn goal(&self) -> String {
        goal(&self.task).unwrap_or_else(|| self.title())
    }

    /// Whether it only judged the run before it.
    pub fn is_assessment(&self) -> bool {
        matches!(&self.task, Task::Graph(source) if !source.is_on_disk && source.file.ends_with(ASSESSOR))
    }

    /// The graph's `goal`, if it has one.
    pub fn stated_goal(&self) -> Option<&str> {
        if let Task::Graph(source) = &self.task { source.goal.as_deref() } else { None }
    }

    /// Whether all that is wrong with it is that it changed nothing.
    pub fn is_no_change(&self) -> bool {
        let is_done = |node: &NodeRun| matches!(node.status, Status::Passed | Status::Skipped);
        self.changed_nothing && self.nodes.iter().all(is_done)
    }

    /// Its remote changes, if it has `--forbid-remote-changes`.
    pub fn forbidden_remote_changes(&self) -> Vec<&Call> {
        let is_forbidden = matches!(&self.task, Task::Graph(source) if source.choices.forbid_remote_changes);
        if is_forbidden { self.remote_changes().collect() } else { Vec::new() }
    }

    /// The calls that ran and may have changed something elsewhere.
    pub fn remote_changes(&self) -> impl Iterator<Item = &Call> {
        let has_run = |call: &&Call| matches!(call.state, CallState::Started | CallState::Finished);
        self.calls.values().filter(has_run).filter(|call| call.is_remote_change)
    }

    /// The calls of its nodes that were refused, apart from those that a CLI makes on its own account.
    pub fn refusals(&self) -> impl Iterator<Item = &Call> {
        let is_a_nodes = |call: &&Call| call.node.is_some() && call.origin != Origin::Runtime;
        self.calls.values().filter(is_a_nodes).filter(|call| call.state == CallState::Refused)
    }

    /// What all attempts reported, and whether each did report.
    pub fn cost_usd(&self) -> (f64, bool) {
        self.nodes.cost_usd()
    }
}

/// The graph's `goal`, or else its name or that of its file. A conversation has none.
pub fn goal(task: &Task) -> Option<String> {
    let Task::Graph(source) = task else { return None };
    let file = source.file.file_stem().unwrap_or_default().to_string_lossy();
    let candidates = [source.goal.as_deref().unwrap_or_default(), &source.name, &file];
    candidates.into_iter().map(str::trim).find(|text| !text.is_empty()).map(str::to_owned)
}

fn seconds(start: Timestamp, end: Timestamp) -> f64 {
    (end.as_millisecond() - start.as_millisecond()).max(0) as f64 / 1000.0
}
