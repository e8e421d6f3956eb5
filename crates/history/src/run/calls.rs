//! A run's calls, each from its verdict to its exit code.

use std::path::PathBuf;

use hobble_journal::{Answer, CallId, Event, Moment, Origin, RunId};
use hobble_policy::{Masked, Outcome};
use jiff::Timestamp;
use serde::Serialize;

use super::{NodeRun, Run, Status, split_name};

/// The tool's name in the record of any shell command.
const SHELL_TOOL: &str = "Bash";

#[derive(Clone, Serialize)]
pub struct Call {
    pub run: RunId,
    pub call: CallId,
    pub time: Timestamp,
    pub node: Option<String>,
    /// The turn of a conversation, counted from 1. It is 0 in other runs.
    pub turn: usize,
    pub origin: Origin,
    pub tool: Masked,
    pub action: Masked,
    pub directory: Masked,
    pub outcome: Outcome,
    pub rule: String,
    /// The verdict's reason, or why the call was refused.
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
    /// It is a command in which the guard sees no write.
    #[serde(skip)]
    pub(crate) is_read: bool,
    /// It was over too soon for the user's own edit to be likely meanwhile.
    #[serde(skip)]
    pub(crate) is_brief: bool,
    /// The workspaces that have a point after it.
    #[serde(skip)]
    pub(crate) saved_after: Vec<PathBuf>,
    /// How many points its run had saved when it finished or was refused.
    #[serde(skip)]
    pub(crate) points_before_end: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallState {
    NotRun,
    Refused,
    Started,
    Finished,
}

/// What has come of a call. Unlike its state, this knows that nothing runs once its node or process has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallResult {
    Waiting,
    Running,
    NotRun,
    Refused,
    /// It started, and has no exit code.
    CutShort,
    Failed,
    Succeeded,
}

impl Call {
    /// The one rule for `--node`: whether it is a call of that node, of one of its instances, or of a node of the
    /// fragment that it uses.
    pub fn is_of_node(&self, name: &str) -> bool {
        self.node.as_deref().is_some_and(|node| super::is_part_of(node, name))
    }

    pub(crate) fn is_command(&self) -> bool {
        &*self.tool == SHELL_TOOL
    }
}

impl Run {
    pub fn result_of(&self, call: &Call) -> CallResult {
        let is_open = self.status == Status::Running && self.open_calls.contains(&call.call);
        match (call.state, call.exit) {
            (CallState::NotRun, _) if is_open => CallResult::Waiting,
            (CallState::NotRun, _) => CallResult::NotRun,
            (CallState::Refused, _) => CallResult::Refused,
            (CallState::Started, _) if is_open => CallResult::Running,
            (CallState::Started, _) | (CallState::Finished, None) => CallResult::CutShort,
            (CallState::Finished, Some(0)) => CallResult::Succeeded,
            (CallState::Finished, Some(_)) => CallResult::Failed,
        }
    }

    /// No call outlives its node's attempt. And a CLI may never report the end of a file tool, which a turn's end implies.
    pub(super) fn close_dead_calls(&mut self, event: &Event) {
        let is_dead = |call: &Call| match event {
            Event::NodeFinished { node, .. } => call.node.as_ref() == Some(node),
            _ => {
                call.node.is_none()
                    && call.origin == Origin::Agent
                    && call.state == CallState::Started
                    && !call.is_command()
            }
        };
        if matches!(event, Event::NodeFinished { .. } | Event::PointSaved { moment: Moment::TurnEnd, .. }) {
            self.open_calls.retain(|id| !self.calls.get(id).is_some_and(is_dead));
        }
    }

    /// Takes in an event about a call. It passes over any other, and over one whose call it does not know.
    pub(super) fn apply_to_call(&mut self, time: Timestamp, event: Event) -> Option<()> {
        match event {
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
                is_read,
                is_remote_change,
            } => {
                let judged = Call {
                    // The guard sees no write in an MCP server or a whole agent either, since it sees nothing of them.
                    is_read: is_read && &*tool == SHELL_TOOL,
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
                    is_brief: false,
                    saved_after: Vec::new(),
                    points_before_end: 0,
                };
                self.calls.insert(call, judged);
                self.open_calls.insert(call);
                self.count(call, |node| node.calls += 1)?;
            }
            Event::CallAnswered { call, answer, granted } => {
                let call = self.calls.get_mut(&call)?;
                call.answer = Some(answer);
                call.granted = granted;
            }
            Event::CallAsked { call, about, answer } => {
                self.calls.get_mut(&call)?.asked.push((about, answer))
            }
            Event::CallStarted { call } => self.calls.get_mut(&call)?.state = CallState::Started,
            Event::CallRefused { call, reason } => {
                self.end_call(call, CallState::Refused)?.reason = reason;
                self.count(call, |node| node.refused += 1)?;
            }
            Event::CallFinished { call, exit, hosts, refused_hosts, output } => {
                let call = self.end_call(call, CallState::Finished)?;
                call.exit = exit;
                call.output = output;
                call.hosts = hosts;
                call.refused_hosts = refused_hosts;
            }
            _ => {}
        }
        Some(())
    }

    fn end_call(&mut self, id: CallId, state: CallState) -> Option<&mut Call> {
        self.open_calls.remove(&id);
        let call = self.calls.get_mut(&id)?;
        call.state = state;
        call.points_before_end = self.points.len();
        Some(call)
    }

    /// Counts a call for its node, and for the whole of which that is an instance. A CLI's own calls do not count.
    fn count(&mut self, id: CallId, add: fn(&mut NodeRun)) -> Option<()> {
        let name = self.calls.get(&id).filter(|call| call.origin != Origin::Runtime)?.node.as_deref()?;
        if let (whole, Some(_)) = split_name(name) {
            add(self.nodes.named_mut(whole)?);
        }
        self.nodes.named_mut(name).map(add)
    }
}
