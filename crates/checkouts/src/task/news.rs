//! A run's tasks in the words of a notification.

use std::sync::Arc;

use hobble_broker::TaskNews;
use hobble_history::{Catalog, Run};

use super::{TaskState, TaskSummary, Tasks, state};
use crate::WorkStatuses;

/// The open ones, in the order of `status`.
pub fn task_news(catalog: &Catalog, run: Run) -> Vec<TaskNews> {
    let run = Arc::new(run);
    let (tasks, statuses) = (Tasks::of_run(&run), WorkStatuses::of(&run));
    let news = |TaskSummary { task: name, state, detail, .. }| {
        let task = tasks.iter().find(|task| task.name() == name)?;
        let words = match state {
            TaskState::NeedsYou => "needs you",
            TaskState::Ready => "is ready",
            TaskState::Failed => "has failed",
            TaskState::NoChange => "changed nothing",
            TaskState::Working | TaskState::Queued => "is at work",
            TaskState::Integrated | TaskState::Discarded => return None,
        };
        // With several, one long reply would crowd out the others.
        let text = match detail.filter(|_| tasks.len() == 1) {
            Some(detail) => format!("{name} {words}: {}", detail.trim()),
            None => format!("{name} {words}"),
        };
        let nodes =
            state::nodes_of(&run, &statuses, &task.record).iter().map(|node| node.id.clone()).collect();
        let has_good_try = task.record.spec.are_tries && state == TaskState::Ready;
        Some(TaskNews { name, state: state.to_string(), text, nodes, has_good_try })
    };
    TaskSummary::of(catalog, &tasks).into_iter().filter_map(news).collect()
}
