//! The tasks that a graph's worktrees make.

use hobble_checkouts::{NewTask, open_task, result_worktrees};
use hobble_workspace::Workspace;

use crate::EngineError;
use crate::live_run::LiveRun;

/// Opens a task for each result that has none yet, as after an edit. With `whole`, all of them are that one task.
pub(super) fn open_tasks(live: &LiveRun, whole: Option<&NewTask>) -> Result<(), EngineError> {
    let mut results = result_worktrees(live.graph());
    let (goal, has_stated_goal) = {
        let run = live.folded();
        results.retain(|name| run.tasks.iter().all(|task| !task.spec.worktrees.contains(name)));
        (live.broker.masker().mask(&run.goal()), run.stated_goal().is_some())
    };
    // It will be named after the user's first prompt.
    let is_deferred = live.attendance.is_some() && whole.is_some_and(|new| new.name.is_none());
    if results.is_empty() || is_deferred {
        return Ok(());
    }
    let project = Workspace::find(&live.prepared.directory, &live.machine.places);
    let project = project.as_ref().map_or(&*live.prepared.directory, Workspace::root);
    let open = |new: NewTask, worktrees: Vec<String>| {
        open_task(live.machine, project, new, goal.clone(), worktrees, |event| live.broker.record(event))
    };
    match whole {
        Some(new) => _ = open(new.clone(), results)?,
        None if results.len() == 1 && has_stated_goal => _ = open(NewTask::default(), results)?,
        None => {
            for name in results {
                open(NewTask { stem: Some(name.clone()), ..NewTask::default() }, vec![name])?;
            }
        }
    }
    Ok(())
}
