//! Discarding a task, and taking that back. A discard is only a record: nothing is lost until the task is removed.

use hobble_broker::{Machine, User};
use hobble_history::{Catalog, Run, Status};
use hobble_journal::{Event, Journal, Remains, Runs, TaskChange};

use super::tidy::{Job, in_each_repository};
use super::{Task, TaskError, TaskState, Tasks, state};
use crate::WorkStatuses;
use crate::worktrees::checkout_of;

impl Task {
    /// Whether it has work, or may have some that was never collected or is still in an earlier cycle.
    pub fn has_work_to_lose(&self) -> bool {
        let mut own = self.record.spec.worktrees.iter().filter_map(|name| self.run.worktrees.get(name));
        let was_killed = self.run.status == Status::Abandoned;
        self.run.status == Status::Running
            || self.record.spec.replaces.is_some()
            || own.any(|worktree| state::has_work(worktree) || was_killed && checkout_of(worktree).is_some())
    }

    /// It fails while a process owns its run.
    pub fn discard(&self, machine: &Machine) -> Result<(), TaskError> {
        // Another of its run's tasks may have been discarded since it was read.
        let run = Catalog::open(&machine.places)?.read(&self.run.id)?;
        self.record_change(machine, discarding(&run, self))
    }

    pub fn require_not_discarded(&self) -> Result<(), TaskError> {
        if self.record.is_discarded() { Err(TaskError::Discarded(self.name().to_owned())) } else { Ok(()) }
    }

    /// Opens a task that [`Tasks::restorable`] has found, with its branches.
    pub fn restore(&self, machine: &Machine, user: &dyn User) -> Result<(), TaskError> {
        let (journal, _) = Journal::reopen(&Runs::new(&machine.places), &self.run.id)?;
        let catalog = Catalog::open(&machine.places)?;
        let mut jobs = [Job::new(&catalog, self, Remains::All, &[])];
        in_each_repository(machine, user, &mut jobs);
        let [job] = jobs;
        job.outcome?;
        let run = catalog.read(&self.run.id)?;
        let needed = state::nodes_of(&run, &WorkStatuses::of(&run), &self.record);
        // What it shares with a task that was discarded after it, such as a gate, comes back too.
        for other in run.tasks.iter().filter(|other| other.spec.name != self.name()) {
            let mut nodes = other.discarded_nodes.clone();
            nodes.retain(|id| needed.iter().all(|node| node.id != *id));
            if nodes != other.discarded_nodes {
                let (name, change) = (other.spec.name.clone(), TaskChange::Discarded { nodes });
                journal.append(Event::TaskChanged { name, change })?;
            }
        }
        for change in [TaskChange::Restored, TaskChange::Tidied { remains: Remains::All }] {
            journal.append_durably(Event::TaskChanged { name: self.name().to_owned(), change })?;
        }
        Ok(())
    }
}

impl Tasks {
    /// The last task of this name that was discarded, if that can be taken back.
    pub fn restorable(&self, name: &str) -> Result<&Task, TaskError> {
        let found = match self.find_among(name, |task| task.state == TaskState::Discarded) {
            Err(TaskError::Unknown(_)) => self.find(name)?,
            // An open task may have its name now.
            discarded => self.find(discarded?.name())?,
        };
        let is_it = |task: &&Task| task.name() == found.name() && task.state == TaskState::Discarded;
        let name = found.name().to_owned();
        match self.all().iter().find(is_it) {
            None => Err(TaskError::NotDiscarded(name, found.state)),
            Some(_) if !found.state.is_closed() => Err(TaskError::NameGivenAgain(name)),
            Some(task) if task.record.remains == Remains::Nothing => Err(TaskError::Removed(name)),
            Some(task) => Ok(task),
        }
    }
}

/// The record of a discard. The nodes that serve another task too are not part of it.
pub(super) fn discarding(run: &Run, task: &Task) -> TaskChange {
    let statuses = WorkStatuses::of(run);
    let others = run.tasks.iter().filter(|other| other.spec.name != task.name() && !other.is_discarded());
    let shared = Vec::from_iter(others.flat_map(|other| state::nodes_of(run, &statuses, other)));
    let own = state::nodes_of(run, &statuses, &task.record).into_iter().map(|node| node.id.clone());
    TaskChange::Discarded { nodes: own.filter(|id| shared.iter().all(|node| node.id != *id)).collect() }
}
