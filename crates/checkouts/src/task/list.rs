//! A project's tasks.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use hobble_broker::{Machine, OwnGit, User};
use hobble_history::{Catalog, Run, Status};
use hobble_journal::Worktree;
use hobble_policy::printable_line;

use super::{Task, TaskError, TaskName, TaskState, state};
use crate::branch::Branches;
use crate::git::{branch_tip, commit_of, is_ancestor};
use crate::look::look_at;
use crate::{Result, WorkStatuses};

/// Newest first, open and closed alike.
pub struct Tasks(Vec<Task>);

/// What the user has done with a worktree's branch by themselves.
#[derive(PartialEq)]
enum Branch {
    Stands,
    Merged,
    Deleted,
}

impl Tasks {
    /// As the journals have them. It starts no process, and does not know what the user has done with git.
    pub fn on_record(catalog: &Catalog, project: &Path) -> Self {
        let runs = Vec::from_iter(catalog.with_tasks(project).map(Arc::new));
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
            Task { run: run.clone(), record: record.clone(), state, chosen }
        });
        tasks.collect()
    }

    /// As they stand. A task whose branch the user has merged or deleted is closed.
    pub fn read(machine: &Machine, user: &dyn User, catalog: &Catalog, project: &Path) -> Result<Self> {
        let Self(mut tasks) = Self::on_record(catalog, project);
        let is_at_rest = |task: &&mut Task| !task.state.is_closed() && task.run.status != Status::Running;
        let mut resting = Vec::from_iter(tasks.iter_mut().filter(is_at_rest).map(|task| (task, Vec::new())));
        let work = resting.iter().flat_map(|(task, _)| task.work());
        let roots = BTreeSet::from_iter(work.map(|worktree| worktree.repository.clone()));
        for root in roots.iter().filter(|root| root.join(".git").exists()) {
            look_at(machine, user, root, |_, git, _| {
                for (task, branches) in &mut resting {
                    for worktree in task.work().filter(|worktree| worktree.repository == *root) {
                        branches.push(branch_of(git, &task.run, worktree)?);
                    }
                }
                Ok(())
            })?;
        }
        for (task, branches) in resting {
            if branches.is_empty() || branches.contains(&Branch::Stands) {
                continue;
            }
            let is_merged = branches.contains(&Branch::Merged);
            task.state = if is_merged { TaskState::Integrated } else { TaskState::Discarded };
        }
        Ok(Self(tasks))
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
        if let Some(task) = self.named(name) {
            return Ok(task);
        }
        let begun = self.open().filter(|task| !name.is_empty() && task.name().starts_with(name));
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

fn branch_of(git: &OwnGit, run: &Run, worktree: &Worktree) -> Result<Branch> {
    let tips = Branches::read(git, run)?.tips(worktree);
    let target = match &worktree.target {
        Some(branch) => branch_tip(git, branch)?,
        None => commit_of(git, "HEAD")?,
    };
    let is_merged = |commit: &String| -> Result<bool> {
        match &target {
            Some(target) => Ok(commit_of(git, commit)?.is_some() && is_ancestor(git, commit, target)?),
            None => Ok(false),
        }
    };
    if tips.is_empty() {
        return Ok(if is_merged(&worktree.commit)? { Branch::Merged } else { Branch::Deleted });
    }
    for tip in &tips {
        if !is_merged(tip)? {
            return Ok(Branch::Stands);
        }
    }
    // A branch that was cut back to where it began holds no work any more.
    Ok(if tips == [worktree.base.clone()] { Branch::Deleted } else { Branch::Merged })
}
