//! A project's tasks.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use hobble_broker::{Machine, User};
use hobble_history::{Catalog, Run};
use hobble_policy::printable_line;

use super::{Task, TaskError, TaskName, standing, state};
use crate::{Result, WorkStatuses};

/// Newest first, open and closed alike.
pub struct Tasks(Vec<Task>);

impl Tasks {
    /// As the journals have them. It starts no process, and does not know what the user has done with git.
    pub fn on_record(catalog: &Catalog, project: &Path) -> Self {
        Self::of_runs(catalog.with_tasks(project))
    }

    fn of_runs(runs: impl Iterator<Item = Run>) -> Self {
        let runs = Vec::from_iter(runs.map(Arc::new));
        let specs = runs.iter().flat_map(|run| &run.tasks).map(|task| &task.spec);
        let replaced = BTreeSet::from_iter(specs.filter_map(|spec| spec.replaces.as_deref()));
        let current = runs.iter().filter(|run| !replaced.contains(run.id.as_str()));
        Self(current.flat_map(Self::of_run).collect())
    }

    /// The tasks of one run, as its journal has them.
    pub fn of_run(run: &Arc<Run>) -> Vec<Task> {
        let statuses = WorkStatuses::of(run);
        let tasks = run.tasks.iter().map(|record| {
            let (state, chosen) = state::judge(run, &statuses, record);
            Task { run: run.clone(), record: record.clone(), state, chosen, has_moved: false, trouble: None }
        });
        tasks.collect()
    }

    /// As they stand. A task whose branch the user has merged or deleted is closed.
    pub fn read(machine: &Machine, user: &dyn User, catalog: &Catalog, project: &Path) -> Result<Self> {
        Ok(Self::on_record(catalog, project).checked_with_git(machine, user))
    }

    /// The same, but the tasks that were closed long ago and have been removed are not read.
    pub fn recent(machine: &Machine, user: &dyn User, catalog: &Catalog, project: &Path) -> Self {
        Self::recent_on_record(catalog, project).checked_with_git(machine, user)
    }

    /// The tasks of one run, as they stand.
    pub fn read_run(machine: &Machine, user: &dyn User, run: &Arc<Run>) -> Self {
        Self(Self::of_run(run)).checked_with_git(machine, user)
    }

    pub fn recent_on_record(catalog: &Catalog, project: &Path) -> Self {
        Self::of_runs(catalog.with_remains(project))
    }

    fn checked_with_git(mut self, machine: &Machine, user: &dyn User) -> Self {
        standing::ask_git(machine, user, &mut self.0);
        self
    }

    pub fn all(&self) -> &[Task] {
        &self.0
    }

    pub fn open(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.0.iter().filter(|task| !task.state.is_closed())
    }

    /// The task with exactly this name. A closed task's name may have been given again, so an open one comes first.
    pub fn named(&self, name: &str) -> Option<&Task> {
        self.open().chain(&self.0).find(|task| task.name() == name)
    }

    /// A task by its name, or an open one by the start of its name.
    pub fn find(&self, name: &str) -> Result<&Task, TaskError> {
        self.find_among(name, |task| !task.state.is_closed())
    }

    /// A task by its name, or one that `fits` by the start of its name.
    pub(super) fn find_among(&self, name: &str, fits: impl Fn(&Task) -> bool) -> Result<&Task, TaskError> {
        if let Some(task) = self.named(name) {
            return Ok(task);
        }
        let begun =
            self.0.iter().filter(|task| fits(task) && !name.is_empty() && task.name().starts_with(name));
        match Vec::from_iter(begun).as_slice() {
            [] => Err(TaskError::Unknown(printable_line(name))),
            [only] => Ok(only),
            several => {
                let candidates = Vec::from_iter(several.iter().map(|task| task.name())).join(", ");
                Err(TaskError::Ambiguous { name: printable_line(name), candidates })
            }
        }
    }

    /// Fails if an open task has this name.
    pub fn require_free(&self, name: &TaskName) -> Result<(), TaskError> {
        if self.open().any(|task| task.name() == name.as_str()) {
            return Err(TaskError::NameTaken(name.to_string()));
        }
        Ok(())
    }
}
