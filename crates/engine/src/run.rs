//! A run's state, as a fold over its journal. Everything that reports on a run reads it from here.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use hobble_journal::{Answer, Artifact, Basis, CallId, Event, Moment, Origin, Record, RunId, Task, Tokens};
use hobble_policy::{Masked, Outcome};
use hobble_workspace::PointId;
use jiff::Timestamp;
use serde::Serialize;

pub struct Run {
    pub id: RunId,
    pub task: Task,
    pub status: Status,
    pub started: Timestamp,
    /// Up to its last record.
    pub seconds: f64,
    pub directory: PathBuf,
    pub workspaces: Vec<PathBuf>,
    pub nodes: Vec<NodeRun>,
    pub calls: BTreeMap<CallId, Call>,
    pub points: Vec<Point>,
    pub notices: Vec<Notice>,
    turns: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    NotStarted,
    Running,
    Passed,
    Failed,
    /// hobble was killed before the end.
    Abandoned,
}

#[derive(Default, Serialize)]
pub struct NodeRun {
    pub id: String,
    pub status: Status,
    pub basis: Option<Basis>,
    pub detail: Masked,
    pub runtime: Option<String>,
    pub started: Option<Timestamp>,
    pub seconds: Option<f64>,
    pub cost_usd: Option<f64>,
    pub tokens: Option<Tokens>,
    pub calls: usize,
    pub refused: usize,
    #[serde(skip)]
    pub reply: Option<Artifact>,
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
}

impl Run {
    /// `None` for a run that was killed before its first record.
    pub(crate) fn fold(id: RunId, records: Vec<Record>, is_live: bool) -> Option<Self> {
        let mut records = records.into_iter();
        let Record { time, event: Event::RunStarted { directory, workspaces, task, .. } } = records.next()?
        else {
            return None;
        };
        let names = if let Task::Graph(source) = &task { source.nodes.clone() } else { Vec::new() };
        let mut run = Self {
            id,
            task,
            status: if is_live { Status::Running } else { Status::Abandoned },
            started: time,
            seconds: 0.0,
            directory,
            workspaces,
            nodes: names.iter().map(|id| NodeRun { id: id.clone(), ..NodeRun::default() }).collect(),
            calls: BTreeMap::new(),
            points: Vec::new(),
            notices: Vec::new(),
            turns: 0,
        };
        let places: HashMap<String, usize> = names.into_iter().zip(0..).collect();
        for record in records {
            run.apply(record, &places);
        }
        for call in run.calls.values().filter(|call| call.origin != Origin::Runtime) {
            if let Some(node) = call.node.as_ref().and_then(|name| run.nodes.get_mut(*places.get(name)?)) {
                node.calls += 1;
                node.refused += usize::from(call.state == CallState::Refused);
            }
        }
        Some(run)
    }

    fn apply(&mut self, Record { time, event }: Record, places: &HashMap<String, usize>) -> Option<()> {
        let seconds_since = |start: Timestamp| time.duration_since(start).as_millis().max(0) as f64 / 1000.0;
        let verdict = |passed: bool| if passed { Status::Passed } else { Status::Failed };
        self.seconds = seconds_since(self.started);
        match event {
            Event::RunStarted { .. } => {}
            Event::RunFinished { passed } => self.status = verdict(passed),
            Event::Notice { node, text } => self.notices.push(Notice { node, text }),
            Event::PointSaved { workspace, point, moment } => {
                self.turns += usize::from(moment == Moment::TurnStart);
                if let Moment::BeforeCall { call, .. } = moment {
                    self.calls.get_mut(&call)?.point = Some(point.clone());
                }
                self.points.push(Point { id: point.parse().ok()?, time, workspace, moment });
            }
            Event::NodeStarted { node, runtime } => {
                let node = self.nodes.get_mut(*places.get(&node)?)?;
                (node.status, node.runtime, node.started) = (self.status, Some(runtime), Some(time));
            }
            Event::NodeFinished { node, basis, detail, cost_usd, tokens, reply } => {
                let node = self.nodes.get_mut(*places.get(&node)?)?;
                (node.status, node.basis, node.detail) = (verdict(basis.is_some()), basis, detail);
                (node.seconds, node.cost_usd, node.tokens, node.reply) =
                    (node.started.map(seconds_since), cost_usd, tokens, reply);
            }
            Event::CallJudged { call, node, origin, tool, action, directory, outcome, rule, reason } => {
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
            Task::Save => "save".to_owned(),
        }
    }

    /// What the nodes reported, and whether each that ran did report.
    pub fn cost_usd(&self) -> (f64, bool) {
        let ran = || self.nodes.iter().filter(|node| node.started.is_some());
        (
            ran().filter_map(|node| node.cost_usd).fold(0.0, |sum, cost| sum + cost),
            ran().all(|node| node.cost_usd.is_some()),
        )
    }
}
