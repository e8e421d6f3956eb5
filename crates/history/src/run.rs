//! A run's state, as the one fold over its journal.
//!
//! [`Run::apply`] takes in each record, and nothing else reads events to learn how a run stands. The engine, the
//! terminal and the dashboard apply records as they come, and reports apply them all at once, so they agree.

mod calls;
mod commits;
mod legacy;
mod nodes;
mod questions;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hobble_journal::{
    Asked, Basis, CallId, Event, Head, JournalError, Moment, NoticeKind, Origin, Purpose, Record, Redo,
    RunId, Runs, TaskChange, Worktree,
};
use hobble_policy::Masked;
use hobble_workspace::PointId;
use jiff::Timestamp;
use serde::Serialize;

pub use calls::{Call, CallResult, CallState};
pub use commits::Commit;
use commits::Commits;
pub use nodes::{Attempt, Exchange, NodeRun, NodeRuns, is_part_of, split_name};
pub use questions::{Question, Questions};
pub use tasks::{Closed, Pushed, TaskRecord};

/// The name of the graph, and of its one node, by which `auto` judges a run.
pub const ASSESSOR: &str = "assessor";

#[derive(Clone, Default)]
pub struct Run {
    pub id: RunId,
    /// What it is for, as its last invocation had it.
    pub purpose: Purpose,
    /// The one verdict, for exit codes, lists and pages alike.
    pub status: Status,
    /// It was to change something, and its last invocation ended without that. Its status is then `Failed`.
    pub changed_nothing: bool,
    /// Why it is paused.
    pub pause: Option<Masked>,
    /// How many processes have worked on it: the one that began it, and one for each resume.
    pub invocations: usize,
    pub started: Timestamp,
    /// The time of its last record.
    pub updated: Timestamp,
    /// How long it has run, without the time between its invocations.
    pub seconds: f64,
    pub directory: PathBuf,
    pub workspaces: Vec<PathBuf>,
    /// Those of them that were granted to another, each with that other.
    pub added: BTreeSet<(PathBuf, PathBuf)>,
    pub nodes: NodeRuns,
    pub questions: Questions,
    pub calls: BTreeMap<CallId, Call>,
    /// The calls of this invocation that have been judged, and have neither ended nor outlived their node or turn.
    pub open_calls: BTreeSet<CallId>,
    pub points: Vec<Point>,
    pub notices: Vec<Notice>,
    pub turns: usize,
    pub worktrees: BTreeMap<String, Worktree>,
    /// Where the worktrees start that come from HEAD, if that was settled ahead.
    pub pinned: BTreeMap<String, Head>,
    pub commits: Commits,
    pub tasks: Vec<TaskRecord>,
    /// The nodes that may run for the revisions that have begun since the run last came to an end.
    pub revising: BTreeSet<String>,
    /// What later undos have made of it. Its own journal does not say, so only an [`crate::Overview`] fills it in.
    pub undone: Option<crate::Undone>,
    /// It was read by [`crate::Catalog::read_just_ended`].
    pub(crate) has_just_ended: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    NotStarted,
    Running,
    /// A node that waits for an answer, a retry, a usage limit or an outage.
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

#[derive(Clone)]
pub struct Point {
    pub id: PointId,
    pub time: Timestamp,
    pub workspace: PathBuf,
    pub moment: Moment,
    /// Its place among all runs' points of that workspace. Older records have none.
    pub(crate) sequence: Option<u64>,
    /// The first point of each other process that was at work on the workspace just before.
    pub(crate) beside: Vec<String>,
    /// Its index in [`Run::points`].
    pub(crate) number: usize,
    /// The invocation and the turn that saved it, each counted from 1.
    pub(crate) invocation: usize,
    pub(crate) turn: usize,
}

impl Point {
    pub fn name(&self) -> Option<&str> {
        if let Moment::Saved { name } = &self.moment { name.as_deref() } else { None }
    }
}

#[derive(Clone, Serialize)]
pub struct Notice {
    pub node: Option<String>,
    pub text: Masked,
    /// It names a protection that is missing.
    pub is_gap: bool,
    #[serde(skip)]
    pub kind: Option<NoticeKind>,
}

impl Run {
    /// A run with no record yet.
    pub fn new(id: RunId) -> Self {
        Self { id, ..Self::default() }
    }

    /// A run from all its records, to be reported on. `None` for one that was killed before its first record.
    pub fn fold(id: RunId, records: Vec<Record>, is_live: bool) -> Option<Self> {
        let mut run = Self::new(id);
        for record in records {
            run.apply(record);
        }
        run.settled(is_live)
    }

    /// The same from its journal, a record at a time.
    pub(crate) fn read(runs: &Runs, id: &RunId) -> Result<Option<Self>, JournalError> {
        // Asked first, so that a run which ends meanwhile is not taken for abandoned.
        let (is_live, mut run) = (runs.is_live(id), Self::new(id.clone()));
        runs.read(id, |record| run.apply(record))?;
        Ok(run.settled(is_live))
    }

    /// Takes in the next record.
    pub fn apply(&mut self, Record { time, mut event }: Record) {
        legacy::upgrade(&mut event);
        if self.status == Status::Running && !matches!(event, Event::RunResumed { .. }) {
            self.seconds += seconds(self.updated, time);
        }
        self.updated = time;
        self.questions.apply(time, &event);
        self.commits.apply(&event);
        self.close_dead_calls(&event);
        match event {
            Event::RunStarted { directory, workspaces, purpose, .. } => {
                self.started = time;
                self.directory = directory;
                self.begin_invocation(workspaces, purpose, &Redo::default());
            }
            Event::RunResumed { workspaces, purpose, redo, .. } => {
                if !matches!(self.status, Status::Running | Status::Paused) {
                    self.revising.clear();
                }
                self.begin_invocation(workspaces, purpose, &redo);
                if let Some(revision) = redo.revision
                    && let Some(task) = self.tasks.iter_mut().find(|task| task.spec.name == revision.task)
                {
                    self.revising.extend(revision.scope.iter().cloned());
                    task.revise(time, *revision);
                }
            }
            Event::RunPaused { why } => (self.status, self.pause) = (Status::Paused, Some(why)),
            Event::RunCancelled => (self.status, self.pause) = (Status::Cancelled, None),
            Event::RunFinished { passed: true } => self.status = Status::Passed,
            Event::RunFinished { passed: false } => self.status = Status::Failed,
            Event::Notice { node, text, is_gap, kind } => {
                self.changed_nothing |= kind == Some(NoticeKind::ChangedNothing);
                self.notices.push(Notice { node, text, is_gap, kind });
            }
            Event::WorkspaceAdded { workspace, to } => {
                // It may have been granted while the run was queued.
                if !self.workspaces.contains(&workspace) {
                    self.workspaces.push(workspace.clone());
                }
                self.added.insert((workspace, to));
            }
            Event::WorktreePinned { worktree, head } => _ = self.pinned.insert(worktree, head),
            Event::TaskOpened(spec) => self.tasks.push(TaskRecord::new(spec)),
            Event::TaskChanged { name, change } => {
                if let TaskChange::GoalStated { goal } = &change {
                    self.purpose.state_goal(goal);
                }
                if let Some(task) = self.tasks.iter_mut().find(|task| task.spec.name == name) {
                    task.apply(time, change);
                }
            }
            Event::Worktree(worktree) => {
                if self.worktrees.get(&worktree.name).is_some_and(|was| was.commit != worktree.commit) {
                    let own =
                        self.tasks.iter_mut().filter(|task| task.spec.worktrees.contains(&worktree.name));
                    own.for_each(TaskRecord::note_new_work);
                }
                self.worktrees.insert(worktree.name.clone(), worktree);
            }
            Event::PointSaved { workspace, point, sequence, beside, moment } => {
                self.note_point(&workspace, &point, &moment);
                if let Ok(id) = point.parse() {
                    let (number, invocation, turn) = (self.points.len(), self.invocations, self.turns);
                    let point =
                        Point { id, time, workspace, moment, sequence, beside, number, invocation, turn };
                    self.points.push(point);
                }
            }
            Event::NodeExpanded { .. }
            | Event::NodeQueued { .. }
            | Event::NodeContinued { .. }
            | Event::NodeStarted { .. }
            | Event::NodeFinished { .. }
            | Event::WorktreeEdited { .. } => {
                self.nodes.apply(time, event);
            }
            Event::CallJudged { .. }
            | Event::CallAnswered { .. }
            | Event::CallAsked { .. }
            | Event::CallRefused { .. }
            | Event::CallStarted { .. }
            | Event::CallFinished { .. } => _ = self.apply_to_call(time, event),
            Event::QuestionClosed { question, answer: Some(_), comment }
                if let Some(Question { node: Some(node), asked: Asked::Agent { text, .. }, .. }) =
                    self.questions.get(question) =>
            {
                self.nodes.answer(node, Exchange { question: text.clone(), answer: comment });
            }
            Event::QuestionAsked { .. } | Event::QuestionClosed { .. } => {}
        }
    }

    fn begin_invocation(&mut self, workspaces: Vec<PathBuf>, purpose: Purpose, redo: &Redo) {
        for root in workspaces {
            if !self.workspaces.contains(&root) {
                self.workspaces.push(root);
            }
        }
        self.purpose = purpose;
        self.status = Status::Running;
        self.pause = None;
        self.changed_nothing = false;
        self.invocations += 1;
        self.tasks.iter_mut().for_each(TaskRecord::take_up);
        self.open_calls.clear();
        if let Purpose::Graph(source) = &self.purpose {
            self.nodes.begin_invocation(&source.nodes, redo);
        }
    }

    fn note_point(&mut self, workspace: &Path, point: &str, moment: &Moment) {
        match moment {
            // An added workspace has its point right after the first one's.
            Moment::TurnStart { .. } if !self.added.iter().any(|(added, _)| added == workspace) => {
                self.turns += 1
            }
            Moment::BeforeCall { call, .. } if let Some(call) = self.calls.get_mut(call) => {
                call.point.get_or_insert_with(|| point.to_owned());
            }
            Moment::AfterCall { call, is_brief, .. } if let Some(call) = self.calls.get_mut(call) => {
                call.is_brief = *is_brief;
                call.saved_after.push(workspace.to_owned())
            }
            _ => {}
        }
    }

    /// Adds what no record says: that a run which no process owns has stopped, and which nodes wait for an answer.
    /// No more records may be applied afterwards.
    pub(crate) fn settled(mut self, is_live: bool) -> Option<Self> {
        if self.invocations == 0 {
            return None;
        }
        if self.status == Status::Running && !is_live {
            self.status = Status::Abandoned;
            self.questions.withdraw(|question| !question.outlasts_its_process());
        }
        // They come back with their task.
        let discarded = Vec::from_iter(self.tasks.iter().flat_map(|task| &task.discarded_nodes));
        let is_discarded = |name: &String| discarded.iter().any(|node| *node == split_name(name).0);
        self.questions.withdraw(|question| question.node.as_ref().is_some_and(is_discarded));
        self.nodes.end_invocation(self.status);
        if self.is_no_change() {
            // A check that passes on untouched files has verified no work.
            self.nodes.each(|node| _ = node.basis.take_if(|basis| *basis == Basis::Verified));
        }
        for name in self.questions.open().filter_map(|question| question.node.as_ref()) {
            if let Some(node) = self.nodes.named_mut(name) {
                node.status = Status::Waiting;
            }
        }
        Some(self)
    }

    /// The workspace or checkout at `root` as the run found it.
    pub fn first_point(&self, root: &Path) -> Option<PointId> {
        self.points.iter().find(|point| point.workspace == root).map(|point| point.id)
    }

    /// Whether it worked in `project`, or was started there.
    pub fn concerns(&self, project: &Path) -> bool {
        self.directory == project
            || self.workspaces.iter().any(|root| root == project)
            || self.first_point(project).is_some()
    }

    /// Its private checkouts that have not been removed.
    pub(crate) fn checkouts(&self) -> impl Iterator<Item = &PathBuf> {
        self.worktrees.values().filter_map(|worktree| worktree.folder.as_ref())
    }

    /// Those of its workspaces that its last invocation can write in.
    pub(crate) fn written_workspaces(&self) -> impl Iterator<Item = &PathBuf> {
        let is_added = |root: &PathBuf| self.added.iter().any(|(added, _)| added == root);
        self.workspaces.iter().filter(move |root| !self.purpose.is_in_worktrees() || is_added(root))
    }

    /// Whether its first record was applied, and not only those from a resume on.
    pub fn has_its_start(&self) -> bool {
        self.directory != Path::new("")
    }

    pub fn is_graph(&self) -> bool {
        matches!(self.purpose, Purpose::Graph(_))
    }

    /// What it has in common with the other runs that the same command began.
    pub fn batch(&self) -> Option<&str> {
        if let Purpose::Graph(source) = &self.purpose { source.batch.as_deref() } else { None }
    }

    /// Whether it is of a kind to be watched, answered or cancelled, unlike a command that has ended.
    pub fn can_be_followed(&self) -> bool {
        self.is_graph() || self.status == Status::Running
    }

    /// Whether any work comes just before this gate, for a comment to go back to.
    pub fn has_work_before(&self, gate: &str) -> bool {
        let Purpose::Graph(source) = &self.purpose else { return false };
        let named = |id: &str| source.nodes.iter().find(|node| node.id == id);
        let mut parents = named(gate).into_iter().flat_map(|gate| &gate.depends_on);
        parents.any(|id| named(id).is_some_and(|parent| !parent.is_gate))
    }

    pub fn is_asking(&self) -> bool {
        self.questions.open().next().is_some()
    }

    pub fn has_work_in_worktrees(&self) -> bool {
        self.worktrees.values().any(|worktree| worktree.reference.is_some())
    }

    /// What the run was, in a few words.
    pub fn title(&self) -> String {
        match &self.purpose {
            Purpose::Graph(source) if source.name.is_empty() => {
                source.file.file_name().unwrap_or_default().display().to_string()
            }
            Purpose::Graph(source) => source.name.to_string(),
            Purpose::Exec { command } => format!("exec {command}"),
            Purpose::Interactive { cli } => cli.clone(),
            Purpose::Undo { of, .. } => format!("undo of {of}"),
            Purpose::Integrate { of } => format!("integrate {of}"),
            Purpose::Check { of } => format!("check of a merge of {of}"),
            Purpose::PullRequest { task, follows: false } => format!("pr {task}"),
            Purpose::PullRequest { task, follows: true } => format!("pr {task} --follow"),
            Purpose::Save => "save".to_owned(),
        }
    }

    /// What it was for, in the words that its commits have.
    pub fn goal(&self) -> String {
        goal(&self.purpose).unwrap_or_else(|| self.title())
    }

    /// Whether it only prepares or judges the work of its batch.
    pub fn is_step(&self) -> bool {
        matches!(&self.purpose, Purpose::Graph(source) if source.is_step)
    }

    /// What the user calls it in a command: the name of its only task, or else its id.
    pub fn name(&self) -> &str {
        if let [task] = &self.tasks[..] { &task.spec.name } else { self.id.as_str() }
    }

    /// Whether it only judged the run before it.
    pub fn is_assessment(&self) -> bool {
        self.is_built_in(ASSESSOR)
    }

    /// Whether its graph is hobble's own of this name.
    pub fn is_built_in(&self, name: &str) -> bool {
        matches!(&self.purpose, Purpose::Graph(source) if !source.is_on_disk && source.file.ends_with(name))
    }

    /// The graph's `goal`, if it has one.
    pub fn stated_goal(&self) -> Option<&str> {
        if let Purpose::Graph(source) = &self.purpose { source.goal.as_deref() } else { None }
    }

    /// Whether all that is wrong with it is that it changed nothing.
    pub fn is_no_change(&self) -> bool {
        self.changed_nothing && self.nodes.iter().all(NodeRun::is_done)
    }

    /// The calls that changed a remote although the run has `--forbid-remote-changes`.
    pub fn forbidden_remote_changes(&self) -> Vec<&Call> {
        let is_forbidden =
            matches!(&self.purpose, Purpose::Graph(source) if source.choices.forbid_remote_changes);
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
        (self.nodes.reported_usd, self.nodes.unreported == 0)
    }
}

/// The graph's `goal`, or else its name or that of its file. A conversation has none.
pub fn goal(purpose: &Purpose) -> Option<String> {
    let Purpose::Graph(source) = purpose else { return None };
    let file = source.file.file_stem().unwrap_or_default().to_string_lossy();
    let candidates = [source.goal.as_deref().unwrap_or_default(), &source.name, &file];
    candidates.into_iter().map(str::trim).find(|text| !text.is_empty()).map(str::to_owned)
}

fn seconds(start: Timestamp, end: Timestamp) -> f64 {
    (end.as_millisecond() - start.as_millisecond()).max(0) as f64 / 1000.0
}
