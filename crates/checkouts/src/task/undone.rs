//! What an undo means for the tasks that were merged.
//!
//! A task is opened before its merge is taken back, and is closed only after a merge is in place. So a kill in
//! between leaves it open on record, and [`super::Tasks::read`] then finds in the repository whether it is merged.

use hobble_broker::Machine;
use hobble_history::{Catalog, Closed, Status, Undo};
use hobble_journal::{RunId, TaskChange};

use super::{Task, TaskError, Tasks};

/// The tasks whose merge an undo brings back, each with that merge's run.
#[must_use]
pub struct MergedAgain(Vec<(Task, String)>);

/// Opens the tasks whose merge `undo` takes back. `own` is the run that is about to apply it.
pub fn reopen_tasks(
    machine: &Machine,
    catalog: &Catalog,
    undo: &Undo,
    own: &RunId,
) -> Result<MergedAgain, TaskError> {
    let (tasks, mut again) = (Tasks::on_record(catalog, undo.workspace().root()), Vec::new());
    let merged = Vec::from_iter(tasks.all().iter().filter(|task| !task.record.merged_by.is_empty()));
    if merged.is_empty() {
        return Ok(MergedAgain(again));
    }
    let stands = undo.merges_afterwards(catalog, own)?;
    let mut is_any_undone = false;
    for task in merged {
        let standing = task.record.merged_by.iter().rfind(|by| stands.get(*by) == Some(&true));
        match (&task.record.closed, standing) {
            (Some((_, Closed::Integrated { by })), None) if stands.contains_key(by) => {
                if task.run.status == Status::Running {
                    return Err(TaskError::RunAtWork {
                        task: task.name().to_owned(),
                        run: task.run.id.clone(),
                    });
                }
                task.record_change(machine, TaskChange::Restored)?;
                is_any_undone = true;
            }
            (None, Some(by)) => again.push((task.clone(), by.clone())),
            _ => {}
        }
    }
    for task in tasks.open().filter(|task| is_any_undone && task.record.obstacle.is_some()) {
        // It is only a hint for `status`, and no reason to refuse the undo.
        let _ = task.record_change(machine, TaskChange::Unblocked);
    }
    Ok(MergedAgain(again))
}

impl MergedAgain {
    /// For once the undo has been applied.
    pub fn close(self, machine: &Machine) -> Result<(), TaskError> {
        self.0.into_iter().try_for_each(|(task, by)| task.record_merge(machine, by))
    }
}

impl Task {
    /// Closes it as merged by the run `by`. While its own run is at work, the repository alone tells of the merge.
    pub(crate) fn record_merge(&self, machine: &Machine, by: String) -> Result<(), TaskError> {
        match self.record_change(machine, TaskChange::Integrated { by }) {
            Err(TaskError::Journal(hobble_journal::JournalError::Busy(_))) => Ok(()),
            recorded => recorded,
        }
    }
}
