//! Giving a run its tasks.

use std::collections::BTreeSet;
use std::path::Path;

use hobble_broker::{BrokerError, Machine};
use hobble_graph::Graph;
use hobble_history::{Catalog, Status};
use hobble_journal::{Event, RunId, Runs, TaskSpec};
use hobble_policy::Masked;

use super::{TaskError, TaskName};
use crate::status::with_sources;

/// A task that is about to be opened.
#[derive(Clone, Default)]
pub struct NewTask {
    /// It is taken as it is, so the caller sees to it that no open task has it. Without one, a name that no task
    /// on record has had is made from `stem`, or from the goal.
    pub name: Option<TaskName>,
    pub stem: Option<String>,
    pub are_tries: bool,
    /// The earlier run whose task it takes over.
    pub replaces: Option<RunId>,
}

/// Names a task of `project`, and has `record` put it on record before another can take that name.
pub fn open_task(
    machine: &Machine,
    project: &Path,
    NewTask { name, stem, are_tries, replaces }: NewTask,
    goal: Masked,
    worktrees: Vec<String>,
    record: impl FnOnce(Event) -> Result<(), BrokerError>,
) -> Result<TaskName, TaskError> {
    let _naming = Runs::new(&machine.places).lock_task_names()?;
    let catalog = Catalog::open(&machine.places)?;
    let name = match name {
        Some(name) => {
            // Another command may have taken it since the caller looked.
            let at_work = catalog.with_tasks(project).filter(|run| run.status == Status::Running);
            if at_work
                .flat_map(|run| run.tasks)
                .any(|task| task.closed.is_none() && task.spec.name == name.to_string())
            {
                return Err(TaskError::NameTaken(name.to_string()));
            }
            name
        }
        None => {
            let taken = catalog.with_tasks(project).flat_map(|run| run.tasks).map(|task| task.spec.name);
            let taken = BTreeSet::from_iter(taken);
            let fit = stem.as_ref().and_then(|stem| stem.parse().ok());
            let stem = fit.unwrap_or_else(|| TaskName::of_goal(stem.as_deref().unwrap_or(&goal)));
            stem.first_free(|name| taken.contains(name))
        }
    };
    let replaces = replaces.map(|run| run.to_string());
    record(Event::TaskOpened(TaskSpec { name: name.to_string(), goal, worktrees, are_tries, replaces }))?;
    Ok(name)
}

/// The worktrees that keep their work, less those whose work another of them takes in.
pub fn result_worktrees(graph: &Graph) -> Vec<String> {
    let is_used = |name: &str| graph.nodes().iter().any(|node| node.worktree.as_deref() == Some(name));
    let keeping = graph.worktrees.iter().filter(|(name, worktree)| worktree.keeps_work() && is_used(name));
    let keeping = Vec::from_iter(keeping.map(|(name, _)| (name.as_str(), with_sources(graph, name))));
    // Of two that merge each other, neither holds all.
    let is_taken_in = |name: &str, own: &BTreeSet<&str>| {
        keeping.iter().any(|(other, sources)| sources.contains(name) && !own.contains(other))
    };
    keeping.iter().filter(|(name, own)| !is_taken_in(name, own)).map(|(name, _)| (*name).to_owned()).collect()
}
