//! Tasks. A task is one piece of work in a private checkout, with a goal and a short name. Its state is read from
//! its run's journal, and then from the user's repository, where they may have merged or deleted its branch.

mod discard;
mod error;
mod list;
mod name;
mod news;
mod open;
mod outgoing;
mod refs;
mod standing;
mod state;
mod summary;
mod tidy;
mod tries;
mod undone;

use std::sync::Arc;

use hobble_broker::Machine;
use hobble_history::{Catalog, Question, Run, Status, TaskRecord, split_name};
use hobble_journal::{Event, Journal, Runs, TaskChange, Worktree};
use hobble_workspace::Workspace;

use crate::WorkStatuses;
use crate::worktrees::checkout_of;
pub use error::TaskError;
pub use list::Tasks;
pub use name::TaskName;
pub use news::task_news;
pub use open::{NewTask, open_task, result_worktrees};
pub use outgoing::{ChangedFile, Outgoing};
pub use refs::delete_hidden_refs;
pub use state::TaskState;
pub use summary::{CheckState, TaskSummary, asked_in_words};
pub use tidy::{GRACE_DAYS, Tidied, Tidying};
pub use tries::Try;
pub use undone::reopen_tasks;

#[derive(Clone)]
pub struct Task {
    /// The run that holds it. A graph's run may hold several.
    pub run: Arc<Run>,
    pub record: TaskRecord,
    pub state: TaskState,
    /// The worktrees that are its result. Of several tries, that is one.
    pub chosen: Vec<String>,
    /// Its branch is no longer where its nodes left it.
    pub has_moved: bool,
    /// Why git could not be asked about it.
    pub trouble: Option<String>,
}

impl Task {
    pub fn name(&self) -> &str {
        &self.record.spec.name
    }

    pub fn goal(&self) -> &str {
        &self.record.spec.goal
    }

    /// The chosen worktrees that have changed something.
    pub fn work(&self) -> impl Iterator<Item = &Worktree> {
        let chosen = self.chosen.iter().filter_map(|name| self.run.worktrees.get(name));
        chosen.filter(|worktree| state::has_work(worktree))
    }

    /// Its open questions, oldest first.
    pub fn questions(&self) -> Vec<&Question> {
        let nodes = state::nodes_of(&self.run, &WorkStatuses::of(&self.run), &self.record);
        let is_own = |node: &String| nodes.iter().any(|own| own.id == split_name(node).0);
        self.run.questions.open().filter(|question| question.node.as_ref().is_none_or(is_own)).collect()
    }

    /// Its checkout, while the user has a conversation open there.
    pub fn checkout_in_use(&self) -> Option<Workspace> {
        let worktree = self.run.worktrees.get(self.chosen.first()?)?;
        if self.run.status == Status::Running && self.run.turns > 0 { checkout_of(worktree) } else { None }
    }

    /// Whether it has been discarded, taken up or given other work since it was read.
    pub(crate) fn is_outdated(&self, catalog: &Catalog) -> Result<bool, TaskError> {
        let facts = |task: &Self| {
            let commits = Vec::from_iter(task.work().map(|worktree| worktree.commit.clone()));
            (commits, task.record.is_discarded(), task.run.status == Status::Running)
        };
        let now = Tasks::of_run(&Arc::new(catalog.read(&self.run.id)?));
        Ok(!now.iter().any(|task| task.name() == self.name() && facts(task) == facts(self)))
    }

    /// Adds to its record. It fails while a process owns its run.
    pub fn record_change(&self, machine: &Machine, change: TaskChange) -> Result<(), TaskError> {
        let (journal, _) = Journal::reopen(&Runs::new(&machine.places), &self.run.id)?;
        journal.append_durably(Event::TaskChanged { name: self.name().to_owned(), change })?;
        Ok(())
    }
}
