//! What `do`, `resume` and `watch` share: the report on a batch's tasks, and its exit code.

use std::process::ExitCode;

use crate::error::Result;
use hobble_checkouts::{Task, TaskState, TaskSummary};
use hobble_flows::Trouble;
use hobble_journal::RunId;
use hobble_policy::Explain;
use serde_json::json;

use super::{Context, exit, invocation, pick};
use crate::output::{self, aside, complain};
use crate::{report, tasks};

/// How the report is given.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Text,
    /// As `status` gives it.
    JsonList,
    /// For one goal: its task and its run in one object.
    JsonObject,
}

/// The tasks of `runs` as they stand, oldest first.
pub(super) fn tasks_of(context: &Context, runs: &[RunId]) -> Result<Vec<Task>> {
    Ok(context.tasks()?.all().iter().rev().filter(|task| runs.contains(&task.run.id)).cloned().collect())
}

/// Reports on `runs`. The exit code is about those of them that are `judged`.
pub(super) fn finish(
    context: &Context,
    runs: &[RunId],
    judged: &[RunId],
    troubles: &[Trouble],
    form: Form,
) -> Result<ExitCode> {
    for Trouble { task, error } in troubles {
        complain(&format!("{task}: {}", error.explain()));
    }
    let mut tasks = tasks_of(context, runs)?;
    print(context, &tasks, form)?;
    tasks.retain(|task| judged.contains(&task.run.id));
    Ok(exit_code(&tasks, troubles.is_empty() && tasks.len() == judged.len()))
}

pub(super) fn print(context: &Context, tasks: &[Task], form: Form) -> Result<()> {
    let summaries = context.with_catalog(|catalog| Ok(TaskSummary::of(catalog, tasks)))?;
    match (form, tasks, summaries.as_slice()) {
        (Form::JsonObject, [task], [summary]) => {
            let run = report::as_json(&context.machine, &task.run)?;
            output::json(&report::joined([run, json!(summary), json!({"tries": task.tries()})]))
        }
        (Form::JsonObject | Form::JsonList, ..) => output::json(&summaries),
        (Form::Text, ..) => {
            aside("");
            for task in tasks.iter().filter(|task| task.record.spec.are_tries) {
                output::result(&format!("The tries of {}, best first:", task.name()))?;
                pick::print(task)?;
                output::result("")?;
            }
            output::result(&tasks::rows(&summaries))?;
            output::dim("Also: hobble diff TASK, hobble show TASK, hobble revise TASK COMMENT");
            Ok(())
        }
    }
}

/// Unless `is_whole`, an error has ended a task, or kept it from beginning.
pub(super) fn exit_code(tasks: &[Task], is_whole: bool) -> ExitCode {
    if let Some(task) = tasks.iter().find(|task| !task.run.forbidden_remote_changes().is_empty()) {
        return invocation::exit_code(&task.run);
    }
    match TaskState::of_all(tasks.iter().map(|task| task.state)) {
        TaskState::NeedsYou => invocation::WAITING.into(),
        state => exit(is_whole && state == TaskState::Ready),
    }
}
