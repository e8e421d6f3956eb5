//! Discarding tasks: what it would do, and doing it.

use std::collections::BTreeSet;

use hobble_broker::Machine;
use hobble_checkouts::{Task, TaskError, Tasks};
use hobble_history::Status;

use crate::{EngineError, cancel};

pub struct Discard<'a> {
    pub tasks: Vec<&'a Task>,
    /// The other tasks that stop too, since they share a run that is at work. They can be resumed.
    pub also_stopped: Vec<&'a Task>,
}

impl<'a> Discard<'a> {
    /// Fails unless each name is an open task's.
    pub fn plan(all: &'a Tasks, names: &[String]) -> Result<Self, TaskError> {
        let (mut tasks, mut seen) = (Vec::new(), BTreeSet::new());
        for name in names {
            let task = all.find(name)?;
            if task.state.is_closed() {
                return Err(TaskError::Closed(task.name().to_owned(), task.state));
            }
            tasks.extend(seen.insert(task.name()).then_some(task));
        }
        let is_stopped = |other: &&Task| {
            other.run.status == Status::Running && tasks.iter().any(|task| task.run.id == other.run.id)
        };
        let also_stopped =
            all.open().filter(|other| !seen.contains(other.name())).filter(is_stopped).collect();
        Ok(Self { tasks, also_stopped })
    }

    pub fn has_work_to_lose(&self) -> bool {
        self.tasks.iter().any(|task| task.has_work_to_lose())
    }

    pub fn apply(&self, machine: &Machine) -> Result<(), EngineError> {
        for task in &self.tasks {
            if task.run.status == Status::Running {
                match cancel(machine, &task.run.id) {
                    Err(EngineError::HasEnded(_)) => {}
                    cancelled => cancelled?,
                }
            }
            task.discard(machine)?;
        }
        Ok(())
    }
}
