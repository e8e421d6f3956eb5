//! A task's state by its run's record alone.

use std::collections::BTreeSet;
use std::fmt;

use hobble_history::{Closed, NodeRun, Run, Status, TaskRecord, split_name};
use hobble_journal::Worktree;
use serde::Serialize;

use super::tries;
use crate::status::with_sources;
use crate::{WorkStatus, WorkStatuses};

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskState {
    /// A question is open, or its run is paused.
    NeedsYou,
    /// It changed something, and its checks pass.
    Ready,
    /// Also cancelled, killed, or rejected at a gate.
    Failed,
    /// It ended with nothing to merge.
    NoChange,
    /// Also while it waits out a usage limit.
    Working,
    Queued,
    Integrated,
    Discarded,
}

impl TaskState {
    pub fn is_closed(self) -> bool {
        matches!(self, Self::Integrated | Self::Discarded)
    }

    /// How several tasks stand together: `NeedsYou` if one does, `Ready` if all the open ones are, and else `Failed`.
    pub fn of_all(states: impl IntoIterator<Item = Self>) -> Self {
        let open = BTreeSet::from_iter(states.into_iter().filter(|state| !state.is_closed()));
        if open.contains(&Self::NeedsYou) {
            Self::NeedsYou
        } else if open.iter().all(|state| *state == Self::Ready) {
            Self::Ready
        } else {
            Self::Failed
        }
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

pub(super) fn has_work(worktree: &Worktree) -> bool {
    worktree.reference.is_some() && worktree.changed > 0
}

/// A task's state, and the worktrees that are its result.
pub(super) fn judge(run: &Run, statuses: &WorkStatuses, task: &TaskRecord) -> (TaskState, Vec<String>) {
    let chosen = choose(run, task);
    let state = match &task.closed {
        Some((_, Closed::Discarded)) => TaskState::Discarded,
        Some((_, Closed::Integrated { .. } | Closed::Merged)) => TaskState::Integrated,
        None => open_state(run, statuses, task, &chosen),
    };
    (state, chosen)
}

fn choose(run: &Run, task: &TaskRecord) -> Vec<String> {
    if !task.spec.are_tries {
        return task.spec.worktrees.clone();
    }
    tries::ranked(run, task).into_iter().filter(|one| one.is_chosen).map(|one| one.name).collect()
}

fn open_state(run: &Run, statuses: &WorkStatuses, task: &TaskRecord, chosen: &[String]) -> TaskState {
    let work = chosen.iter().filter_map(|name| run.worktrees.get(name)).filter(|worktree| has_work(worktree));
    let work = Vec::from_iter(work);
    let nodes = nodes_of(run, statuses, task);
    // A chosen worktree in which a node failed before it changed anything has no work to be marked as unfinished.
    let is_in_chosen = |node: &NodeRun| {
        let graph = statuses.graph.as_ref();
        let worktree = graph.and_then(|graph| graph.node(graph.find(&node.id)?).worktree.as_ref());
        worktree.is_some_and(|name| chosen.contains(name))
    };
    let is_chosen_done = nodes.iter().all(|node| node.is_done() || !is_in_chosen(node));
    let has_passed = work.iter().all(|worktree| statuses.get(&worktree.name) == WorkStatus::Passed);
    if !work.is_empty() && has_passed && is_chosen_done {
        return TaskState::Ready;
    }
    let is_own = |node: &String| nodes.iter().any(|own| own.id == split_name(node).0);
    if run.questions.open().any(|question| question.node.as_ref().is_none_or(is_own)) {
        return TaskState::NeedsYou;
    }
    let failed = nodes.iter().filter(|node| node.status == Status::Failed).count();
    let left = nodes.iter().filter(|node| !node.is_done()).count() - failed;
    // One try's failure is not the task's.
    let (can_go_on, is_done) = match task.spec.are_tries {
        true => (left > 0, left == 0 && is_chosen_done),
        false => (left > 0 && failed == 0, left == 0 && failed == 0),
    };
    let units = || nodes.iter().flat_map(|node| [*node].into_iter().chain(&node.instances));
    let is_at_work = |unit: &NodeRun| unit.status == Status::Running && unit.instances.is_empty();
    match run.status {
        Status::Running if units().any(|unit| unit.is_queued) && !units().any(is_at_work) => {
            TaskState::Queued
        }
        Status::Running if left > 0 && nodes.iter().all(|node| node.started.is_none()) => TaskState::Queued,
        Status::Running => TaskState::Working,
        Status::Paused if can_go_on => TaskState::NeedsYou,
        // What a worktree's setup wrote is no work.
        _ if is_done && (work.is_empty() || run.changed_nothing) => TaskState::NoChange,
        _ => TaskState::Failed,
    }
}

/// The nodes that work on a task or judge it. Those that only lead up to them count too.
pub(super) fn nodes_of<'a>(run: &'a Run, statuses: &WorkStatuses, task: &TaskRecord) -> Vec<&'a NodeRun> {
    let Some(graph) = statuses.graph.as_ref().filter(|_| run.tasks.len() > 1) else {
        return run.nodes.iter().collect();
    };
    let own = BTreeSet::from_iter(task.spec.worktrees.iter().flat_map(|name| with_sources(graph, name)));
    let sees_it =
        |name: &str| task.spec.worktrees.iter().any(|result| with_sources(graph, name).contains(&**result));
    let is_in_it =
        |id| graph.node(id).worktree.as_deref().is_some_and(|name| own.contains(name) || sees_it(name));
    let decides_on_it = |id| graph.node(id).is_gate() && graph.leading_to(id).into_iter().any(is_in_it);
    let direct = graph.ids().filter(|id| is_in_it(*id));
    let mut ids = BTreeSet::from_iter(direct.flat_map(|id| graph.ancestors(id).into_iter().chain([id])));
    ids.extend(graph.ids().filter(|id| decides_on_it(*id)));
    ids.into_iter().filter_map(|id| run.nodes.named(&graph.node(id).id)).collect()
}

#[cfg(test)]
mod tests;
