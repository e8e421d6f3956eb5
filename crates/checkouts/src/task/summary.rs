//! The facts by which a task is listed, in the terminal and on the page alike. They come from the record, so no
//! process is started for them. The texts are an agent's or the user's, and not yet fit for a terminal.

use std::collections::BTreeSet;

use hobble_graph::{Graph, telling_line};
use hobble_history::{Attempt, Catalog, NodeRun, Notice, Question, Run, Status, split_name};
use hobble_journal::{Asked, Basis, Fault, NoticeKind, Obstacle, RunId};
use jiff::Timestamp;
use serde::Serialize;

use super::{Task, TaskState, state};
use crate::branch::left_by_run;
use crate::status::with_sources;
use crate::{WorkStatus, WorkStatuses};

#[derive(Serialize)]
pub struct TaskSummary {
    pub task: String,
    pub goal: String,
    pub state: TaskState,
    pub run: RunId,
    /// Its size, as last collected. The lines are `None` if they were not counted.
    pub files: usize,
    pub added: Option<usize>,
    pub removed: Option<usize>,
    pub check: CheckState,
    /// With its planners and assessors. `None` if nothing was reported.
    pub cost_usd: Option<f64>,
    pub cost_complete: bool,
    /// What it asks, why it failed, what it waits for, or the reply of an agent that changed nothing.
    pub detail: Option<String>,
    pub waits_until: Option<Timestamp>,
    /// Why `integrate` has left it out.
    pub obstacle: Option<Obstacle>,
    /// The address of its pull request.
    pub pull_request: Option<String>,
    /// The run that follows that now.
    pub follower: Option<RunId>,
    /// The command to type next. A closed task has none.
    pub next: Option<String>,
    pub updated: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckState {
    Passed,
    Failed,
    None,
    /// It has yet to run. In JSON that is `none` too, as there is no result.
    #[serde(rename = "none")]
    Due,
    /// It passed, but not on the files as they are now.
    ChangedSince,
}

impl TaskSummary {
    /// In the order in which they are shown: by state, and then oldest first.
    pub fn of<'a>(catalog: &Catalog, tasks: impl IntoIterator<Item = &'a Task>) -> Vec<Self> {
        let mut tasks = Vec::from_iter(tasks);
        tasks.sort_by_key(|task| (task.state, &task.run.id));
        let batches = tasks.iter().filter_map(|task| task.run.batch()).collect();
        let others = catalog.rest_of_batches(&batches, &tasks.iter().map(|task| &task.run.id).collect());
        tasks.into_iter().map(|task| Self::new(catalog, task, &others)).collect()
    }

    fn new(catalog: &Catalog, task: &Task, others: &[Run]) -> Self {
        let (facts, run) = (Facts::of(task), &task.run);
        let (usd, cost_complete) = facts.cost(others);
        let waiting = facts.nodes.iter().find(|node| node.status == Status::Waiting);
        let obstacle = task.record.obstacle.filter(|_| task.state == TaskState::Ready && !task.has_moved);
        let flag = if obstacle.is_some() { " --resolve" } else { "" };
        let (pushed, follower) = (task.record.pushed.as_ref(), task.follower(catalog));
        let pull_request = pushed.and_then(|pushed| pushed.url.clone());
        let (detail, verb) = match task.state {
            TaskState::NeedsYou => match task.questions().first() {
                Some(question) => (Some(asked_in_words(question)), Some("answer")),
                None => (run.pause.as_ref().map(|why| format!("paused: {why}")), Some("resume")),
            },
            TaskState::Ready => match pushed.zip(pull_request.as_ref()).filter(|_| obstacle.is_none()) {
                Some((_, url)) if follower.is_some() => (Some(format!("following {url}")), Some("watch")),
                Some((pushed, url)) if task.work().all(|worktree| worktree.commit == pushed.commit) => {
                    (Some(url.clone()), Some("pr --follow"))
                }
                Some((_, url)) => (Some(format!("has more than {url}")), Some("pr")),
                None => (obstacle.map(obstacle_in_words), Some("integrate")),
            },
            TaskState::Failed => {
                let was_stopped = matches!(run.status, Status::Abandoned | Status::Cancelled);
                (Some(facts.failure()), Some(if was_stopped { "resume" } else { "show" }))
            }
            TaskState::NoChange => (facts.reply(catalog), Some("discard")),
            TaskState::Working | TaskState::Queued => (
                waiting.map(|node| {
                    format!("waits{} {}", if node.is_queued { " for" } else { ":" }, node.detail)
                }),
                Some("watch"),
            ),
            TaskState::Integrated | TaskState::Discarded => (None, None),
        };
        let sizes = Vec::from_iter(task.work().map(|worktree| (worktree.size, worktree.changed)));
        Self {
            task: task.name().to_owned(),
            goal: task.goal().to_owned(),
            state: task.state,
            run: run.id.clone(),
            files: sizes.iter().map(|(size, changed)| size.map_or(*changed, |size| size.files)).sum(),
            added: sizes.iter().map(|(size, _)| size.map(|size| size.added)).sum(),
            removed: sizes.iter().map(|(size, _)| size.map(|size| size.removed)).sum(),
            check: facts.check(),
            cost_usd: (cost_complete || usd > 0.0).then_some(usd),
            cost_complete,
            detail: task.trouble.clone().or(detail),
            waits_until: waiting.and_then(|node| node.waits_until).filter(|_| !task.state.is_closed()),
            obstacle,
            next: verb.map(|verb| format!("hobble {verb} {}{flag}", task.name())),
            pull_request,
            follower,
            updated: run.updated,
        }
    }
}

fn obstacle_in_words(obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::Conflict => "it conflicts with newer work".to_owned(),
        Obstacle::CheckFailed => "a check fails once it is merged".to_owned(),
    }
}

pub fn asked_in_words(question: &Question) -> String {
    match &question.asked {
        Asked::Call(call) => format!("{}: {}", call.what, call.action),
        Asked::Gate { text, .. } if text.trim().is_empty() => {
            format!("the gate {} waits for your answer", question.node.as_deref().unwrap_or_default())
        }
        Asked::Gate { text, .. } | Asked::Agent { text, .. } => text.to_string(),
    }
}

impl Task {
    /// The check commands that have passed on it, and whether they have seen its files as they are.
    pub fn checks(&self) -> (Vec<&str>, CheckState) {
        let facts = Facts::of(self);
        let units = facts.nodes.iter().flat_map(|node| [*node].into_iter().chain(&node.instances));
        let verified = units.filter(|node| node.basis == Some(Basis::Verified));
        let commands = verified.filter_map(|node| Some(&*node.attempts.last()?.check.as_ref()?.command));
        (Vec::from_iter(BTreeSet::from_iter(commands)), facts.check())
    }

    /// The nodes that work on it or judge it, with their instances, and without those of its other tries.
    pub fn nodes(&self) -> Vec<&NodeRun> {
        Facts::of(self).nodes.into_iter().flat_map(|node| [node].into_iter().chain(&node.instances)).collect()
    }

    /// The last reply of the agent that did its work.
    pub fn last_reply(&self, catalog: &Catalog) -> Option<String> {
        Facts::of(self).reply(catalog)
    }
}

struct Facts<'a> {
    task: &'a Task,
    statuses: WorkStatuses<'a>,
    /// All its nodes.
    all: Vec<&'a NodeRun>,
    /// Those of them that are not another try's.
    nodes: Vec<&'a NodeRun>,
}

impl<'a> Facts<'a> {
    fn of(task: &'a Task) -> Self {
        let statuses = WorkStatuses::of(&task.run);
        let all = state::nodes_of(&task.run, &statuses, &task.record);
        let is_other_try =
            |name: &String| task.record.spec.worktrees.contains(name) && !task.chosen.contains(name);
        let mut nodes = all.clone();
        nodes.retain(|node| !worktree_of(statuses.graph.as_ref(), node).is_some_and(is_other_try));
        Self { task, statuses, all, nodes }
    }

    fn failure(&self) -> String {
        match self.task.run.status {
            Status::Abandoned => return "hobble was killed while it worked".to_owned(),
            Status::Cancelled => return "it was cancelled".to_owned(),
            _ => {}
        }
        for name in &self.task.chosen {
            if let WorkStatus::Rejected { gate } = self.statuses.get(name) {
                return format!("it was rejected at the gate {gate}");
            }
        }
        let has_failed = |node: &&NodeRun| node.status == Status::Failed && !node.is_stopped;
        let own = self.nodes.iter().copied().find(has_failed);
        let Some(node) = own.or_else(|| self.task.run.nodes.iter().find(has_failed)) else {
            // A queued run that could not begin has its error as its last notice.
            let is_error = |last: &&Notice| last.node.is_none() && last.kind == Some(NoticeKind::Quiet);
            let error = self.task.run.notices.last().filter(is_error);
            return error.map_or("its run ended before it was done", |error| &*error.text).to_owned();
        };
        let failed_check = node.attempts.last().filter(|last| has_failed_check(last));
        let output = failed_check.and_then(|last| last.check.as_ref()).map(|check| &check.output);
        match output.and_then(|output| telling_line(output)) {
            Some(line) => format!("the check failed: {line}"),
            None if failed_check.is_some() => format!("the check failed: {}", node.detail),
            None => format!("{} failed: {}", node.id, node.detail),
        }
    }

    fn check(&self) -> CheckState {
        let units = || self.nodes.iter().flat_map(|node| [*node].into_iter().chain(&node.instances));
        if units().any(|node| node.current_attempts().last().is_some_and(has_failed_check)) {
            return CheckState::Failed;
        }
        let has_passed = |attempt: &Attempt| attempt.check.is_some() && attempt.fault.is_none();
        if self.task.work().next().is_none() || !units().any(|node| node.attempts.iter().any(has_passed)) {
            return if self.is_check_due() { CheckState::Due } else { CheckState::None };
        }
        // The nodes whose work a check that still holds has seen.
        let mut seen = BTreeSet::new();
        for node in units().filter(|node| node.basis == Some(Basis::Verified)) {
            let name = split_name(&node.id).0;
            seen.insert(name);
            if let Some(graph) = &self.statuses.graph {
                let before = graph.find(name).into_iter().flat_map(|id| graph.ancestors(id));
                seen.extend(before.into_iter().map(|id| graph.node(id).id.as_str()));
            }
        }
        let run = &self.task.run;
        let is_seen = self.task.work().all(|worktree| {
            let last = run.commits.of(&worktree.name).next_back();
            worktree.commit == left_by_run(run, worktree)
                && last.is_some_and(|last| last.during.iter().any(|node| seen.contains(node.as_str())))
        });
        if is_seen && !self.task.has_moved { CheckState::Passed } else { CheckState::ChangedSince }
    }

    fn is_check_due(&self) -> bool {
        let Some(graph) = &self.statuses.graph else { return false };
        let mut left =
            self.nodes.iter().filter(|node| !node.is_done()).filter_map(|node| graph.find(&node.id));
        matches!(self.task.state, TaskState::Working | TaskState::Queued | TaskState::NeedsYou)
            && left.any(|id| graph.node(id).check.verify.is_some())
    }

    /// What was reported, and whether that is all. `others` are runs that are no listed task's.
    fn cost(&self, others: &[Run]) -> (f64, bool) {
        let run = &self.task.run;
        let mut costs = Vec::new();
        if run.tasks.len() > 1 {
            let units = self.all.iter().flat_map(|node| [*node].into_iter().chain(&node.instances));
            let attempts = units.flat_map(|node| &node.attempts);
            costs.extend(attempts.map(|one| (one.cost_usd.unwrap_or_default(), one.cost_usd.is_some())));
        } else {
            // Only a graph's cost is counted.
            costs.push(if run.is_graph() { run.cost_usd() } else { (0.0, false) });
        }
        // Planners, assessors and earlier cycles.
        let served_it = |other: &&Run| {
            other.batch() == run.batch() && other.tasks.iter().all(|task| task.spec.name == self.task.name())
        };
        costs.extend(others.iter().filter(served_it).map(Run::cost_usd));
        costs.into_iter().fold((0.0, true), |(sum, all), (usd, is_whole)| (sum + usd, all && is_whole))
    }

    /// A reviewer's reply counts only if no agent in the task's own worktrees has one.
    fn reply(&self, catalog: &Catalog) -> Option<String> {
        let graph = self.statuses.graph.as_ref();
        let chosen = || self.task.chosen.iter();
        let own = BTreeSet::from_iter(
            graph.iter().flat_map(|graph| chosen().flat_map(|name| with_sources(graph, name))),
        );
        let mut replies = Vec::new();
        for whole in &self.nodes {
            let is_own = worktree_of(graph, whole).is_some_and(|name| own.contains(name.as_str()));
            for node in [*whole].into_iter().chain(&whole.instances) {
                let is_agent = node.runtime.as_deref() != Some("shell");
                let attempts = node.attempts.iter().filter(|attempt| is_agent && attempt.reply.is_some());
                replies.extend(attempts.map(|attempt| (is_own, attempt)));
            }
        }
        let (_, last) = replies.into_iter().max_by_key(|(is_own, attempt)| (*is_own, attempt.started))?;
        match catalog.text(&self.task.run, last.reply.as_ref()) {
            Ok(text) => text.filter(|text| !text.trim().is_empty()),
            Err(error) => Some(format!("its reply cannot be read: {error}")),
        }
    }
}

fn worktree_of<'g>(graph: Option<&'g Graph>, node: &NodeRun) -> Option<&'g String> {
    graph?.node(graph?.find(&node.id)?).worktree.as_ref()
}

fn has_failed_check(attempt: &Attempt) -> bool {
    matches!(attempt.fault, Some(Fault::VerifyFailed | Fault::VerifyError))
}
