//! The end of a batch of tasks: its report, and its exit code.

use std::process::ExitCode;

use crate::error::Result;
use hobble_checkouts::{Task, TaskState, TaskSummary};
use hobble_flows::Trouble;
use hobble_journal::RunId;
use hobble_policy::Explain;

use super::{Context, invocation};
use crate::output::{self, aside, complain};

/// Reports on the tasks of `runs`. The JSON is a list if `is_list`, and otherwise the one task.
pub(super) fn finish(
    context: &Context,
    runs: &[RunId],
    troubles: &[Trouble],
    is_list: bool,
    as_json: bool,
) -> Result<ExitCode> {
    for Trouble { task, error } in troubles {
        complain(&format!("{task}: {}", error.explain()));
    }
    let all = context.tasks()?;
    let tasks = Vec::from_iter(all.all().iter().rev().filter(|task| runs.contains(&task.run.id)));
    let summaries = context.with_catalog(|catalog| Ok(TaskSummary::of(catalog, tasks.iter().copied())))?;
    match (as_json, summaries.as_slice()) {
        (true, [only]) if !is_list => output::json(only)?,
        (true, _) => output::json(&summaries)?,
        (false, _) => {
            aside("");
            output::result(&crate::tasks::rows(&summaries))?;
        }
    }
    Ok(exit_code(&tasks, troubles.is_empty()))
}

/// A task that the user has closed meanwhile does not count.
pub(super) fn exit_code(tasks: &[&Task], is_whole: bool) -> ExitCode {
    if let Some(task) = tasks.iter().find(|task| !task.run.forbidden_remote_changes().is_empty()) {
        return invocation::exit_code(&task.run);
    }
    if tasks.iter().any(|task| task.state == TaskState::NeedsYou) {
        return invocation::WAITING.into();
    }
    super::exit(is_whole && tasks.iter().all(|task| task.state == TaskState::Ready || task.state.is_closed()))
}
