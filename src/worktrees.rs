//! Where a run's worktrees left their work.

use std::path::Path;
use std::sync::Arc;

use hobble_broker::Machine;
use hobble_checkouts::{TaskState, TaskSummary, Tasks, WorkStatuses};
use hobble_history::{Catalog, FileRole, Run};
use hobble_journal::Worktree;
use hobble_policy::Masked;

use crate::error::Result;
use crate::output::{counted, shown};
use crate::report;

pub(crate) fn describe(machine: &Machine, run: &Run) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    let mut with_work = 0;
    for Worktree { name, reference, changed, files, folder, .. } in run.worktrees.values() {
        if let Some(at) = reference {
            with_work += 1;
            let all = report::some_of(files.iter().map(|file| &**file), *changed);
            lines.push(format!("Worktree {name} changed {} on {at}: {all}", counted(*changed, "file")));
        }
        lines.extend(warnings(files).iter().map(|warning| format!("  {warning}")));
        if let Some(folder) = folder {
            lines.push(format!("Worktree {name} is in {}", shown(folder)));
        }
    }
    if !run.tasks.is_empty() {
        lines.extend(tasks(machine, run)?);
        return Ok(lines);
    }
    if with_work > 0 {
        lines.push(format!("To read the work: hobble diff {}", run.id));
    }
    let passed = WorkStatuses::of(run).passed();
    if !passed.is_empty() {
        let what = if passed.len() == with_work {
            "it".to_owned()
        } else {
            format!("what has passed ({})", passed.join(", "))
        };
        lines.push(format!("To bring {what} onto your branch: hobble integrate {}", run.id));
    }
    Ok(lines)
}

/// The run's tasks, with what to type next.
fn tasks(machine: &Machine, run: &Run) -> Result<Vec<String>> {
    let (catalog, own) = (Catalog::open(&machine.places)?, Tasks::of_run(&Arc::new(run.clone())));
    let mut summaries = TaskSummary::of(&catalog, &own);
    // This report is what `show` prints, so that cannot be the next step.
    for TaskSummary { task, next, .. } in &mut summaries {
        if *next == Some(format!("hobble show {task}")) {
            *next = Some(format!("hobble revise {task} COMMENT"));
        }
    }
    let mut lines = vec![String::new(), crate::tasks::rows(&summaries)];
    let name = match &own[..] {
        [only] => only.name(),
        _ => "TASK",
    };
    if own.iter().any(|task| task.work().next().is_some()) {
        lines.push(format!("To read the work: hobble diff {name}"));
    }
    if own.iter().any(|task| task.state == TaskState::Failed) {
        lines.push(format!("To go on: hobble resume {name} tries again, and hobble revise {name} COMMENT tells its agent more"));
    }
    Ok(lines)
}

/// A line for each kind of file among these that the user should hear of.
pub(crate) fn warnings(files: &[Masked]) -> Vec<String> {
    let with_role = |file: &Masked| (file.to_string(), FileRole::of(Path::new(&**file)));
    report::warnings(&Vec::from_iter(files.iter().map(with_role)))
}
