//! Which tasks `integrate` is asked for, and which of them it never takes.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use hobble_history::{Catalog, HistoryError, Run, Status};
use hobble_journal::Purpose;
use hobble_policy::printable_line;

use super::{IntegrateError, Integration, Result};
use crate::status::with_sources;
use crate::{CheckoutError, Task, TaskError, TaskState, Tasks, WorkStatuses};

pub enum Wanted {
    /// Tasks or runs, in this order.
    Named(Vec<String>),
    /// Every task that is ready, oldest first. One with a pull request is only named.
    Ready,
    /// The project's last run. To resolve, it is the tasks that were left out, if there are any.
    Last,
}

/// What is merged, checked or left out as one: a task, or the worktrees of a run that belong to none.
#[derive(Clone)]
pub struct Work {
    pub run: Arc<Run>,
    pub task: Option<Task>,
    /// The user has asked for this very work, and not only for its run.
    pub is_named: bool,
    /// Those that hold something.
    pub(super) worktrees: Vec<String>,
    /// How it was closed, on record. What the user has done with git is found as it is merged.
    closed: Option<TaskState>,
    /// The pull request that it is left to, since the user has not named it.
    pull_request: Option<String>,
}

impl Wanted {
    pub fn find(
        &self,
        catalog: &Catalog,
        tasks: &Tasks,
        project: &Path,
        how: &Integration,
    ) -> Result<Vec<Work>> {
        let mut ready = Vec::from_iter(tasks.open().filter(|task| task.state == TaskState::Ready));
        ready.sort_by_key(|task| &task.run.id);
        let left_out = Vec::from_iter(ready.iter().copied().filter(|task| task.record.obstacle.is_some()));
        let one = |name: &str| match tasks.find(name) {
            _ if name == "last" => Work::of_run(last_run(catalog, tasks, project, &ready)?, tasks, how),
            Ok(task) if how.worktrees.is_empty() => Ok(vec![Work::of_task(task)]),
            Ok(task) => Work::of_run(Run::clone(&task.run), tasks, how),
            Err(unknown @ TaskError::Unknown(_)) => match catalog.find(name, project) {
                Err(HistoryError::NoSuchRun(_)) if !name.starts_with(|c: char| c.is_ascii_digit()) => {
                    Err(unknown.into())
                }
                run => Work::of_run(run?, tasks, how),
            },
            Err(error) => Err(error.into()),
        };
        let mut all = match self {
            Self::Named(names) => names.iter().map(|name| one(name)).collect::<Result<Vec<_>>>()?.concat(),
            Self::Ready => ready.iter().copied().map(Work::of_any_ready).collect(),
            Self::Last if how.resolves && how.worktrees.is_empty() && !left_out.is_empty() => {
                left_out.into_iter().map(Work::of_task).collect()
            }
            Self::Last => one("last")?,
        };
        let mut seen = BTreeSet::new();
        all.retain(|work| seen.insert((work.run.id.clone(), work.name())));
        Ok(all)
    }
}

impl Work {
    pub fn of_task(task: &Task) -> Self {
        Self {
            run: task.run.clone(),
            task: Some(task.clone()),
            is_named: true,
            worktrees: task.work().map(|worktree| worktree.name.clone()).collect(),
            closed: task.record.closed.as_ref().map(|_| task.state),
            pull_request: None,
        }
    }

    fn of_any_ready(task: &Task) -> Self {
        let pull_request = task.record.pushed.as_ref().and_then(|pushed| pushed.url.clone());
        Self { pull_request, ..Self::of_task(task) }
    }

    /// Each task of a run, with the worktrees that its result was made from.
    fn of_run(run: Run, tasks: &Tasks, how: &Integration) -> Result<Vec<Self>> {
        for name in &how.worktrees {
            let worktree =
                run.worktrees.get(name).ok_or_else(|| CheckoutError::Unknown(printable_line(name)))?;
            if worktree.reference.is_none() {
                return Err(IntegrateError::NoWork(run.id.clone(), format!("the worktree {name}")));
            }
        }
        let (run, is_named) = (Arc::new(run), !how.worktrees.is_empty());
        let with_work =
            run.worktrees.values().filter(|one| one.reference.is_some()).map(|one| one.name.clone());
        let wanted = Vec::from_iter(with_work.filter(|name| !is_named || how.worktrees.contains(name)));
        let graph = WorkStatuses::of(&run).graph;
        let holds = |results: &[String], name: &String| {
            let is_source =
                |result: &String| graph.iter().any(|graph| with_sources(graph, result).contains(&**name));
            results.contains(name) || results.iter().any(is_source)
        };
        let (mut all, mut loose) = (Vec::new(), wanted.clone());
        for task in Tasks::of_run(&run) {
            let is_other_try =
                |name: &&String| task.record.spec.worktrees.contains(name) && !task.chosen.contains(name);
            if let Some(name) = how.worktrees.iter().find(is_other_try) {
                return Err(IntegrateError::NotChosen {
                    task: task.name().to_owned(),
                    worktree: name.clone(),
                });
            }
            loose.retain(|name| !holds(&task.record.spec.worktrees, name));
            let worktrees = wanted.iter().filter(|name| holds(&task.chosen, name)).cloned().collect();
            let mut work = Self { worktrees, is_named, ..Self::of_task(&task) };
            // A later cycle of `auto` has taken the task over.
            let is_successor = |other: &&Task| {
                other.name() == task.name() && other.run.id != run.id && other.run.batch() == run.batch()
            };
            if let Some(later) = tasks.all().iter().find(is_successor).filter(|_| run.batch().is_some()) {
                work.closed = work.closed.or(later.state.is_closed().then_some(later.state));
            }
            all.push(work);
        }
        all.push(Self {
            run: run.clone(),
            task: None,
            is_named,
            worktrees: loose,
            closed: None,
            pull_request: None,
        });
        all.retain(|work| !work.worktrees.is_empty());
        if all.is_empty() {
            return Err(IntegrateError::NoWork(run.id.clone(), "a worktree".to_owned()));
        }
        Ok(all)
    }

    pub fn name(&self) -> String {
        self.task.as_ref().map_or_else(|| self.worktrees.join(", "), |task| task.name().to_owned())
    }

    pub fn goal(&self) -> String {
        self.task.as_ref().map_or_else(|| self.run.goal(), |task| task.goal().to_owned())
    }

    /// What to give `git merge`. A closed task's branch may be gone.
    pub(super) fn reference(&self) -> String {
        let worktrees = self.worktrees.iter().filter_map(|name| self.run.worktrees.get(name));
        if self.closed.is_some() {
            return Vec::from_iter(worktrees.map(|worktree| format!("{:.12}", worktree.commit))).join(" ");
        }
        Vec::from_iter(worktrees.filter_map(|worktree| worktree.reference.as_deref())).join(" ")
    }

    /// Fails for what its record alone rules out. An integrated task is still looked for on the branch.
    pub(super) fn require_fit(&self) -> Result<()> {
        if let Some(url) = &self.pull_request {
            return Err(IntegrateError::HasPullRequest { task: self.name(), url: printable_line(url) });
        }
        match self.closed {
            Some(TaskState::Discarded) => Err(IntegrateError::Discarded),
            _ if self.run.status == Status::Running => {
                Err(IntegrateError::AtWork(self.run.name().to_owned()))
            }
            _ if self.worktrees.is_empty() => Err(IntegrateError::NoWork(self.run.id.clone(), self.name())),
            _ => Ok(()),
        }
    }

    pub(super) fn require_open(&self) -> Result<()> {
        if self.closed.is_some() { Err(IntegrateError::Integrated(self.reference())) } else { Ok(()) }
    }
}

/// The project's last run, apart from those that only act on other runs. It fails rather than go further back, or
/// pick one of a batch.
fn last_run(catalog: &Catalog, tasks: &Tasks, project: &Path, ready: &[&Task]) -> Result<Run> {
    let is_about_others = |run: &Run| {
        matches!(
            run.purpose,
            Purpose::Save
                | Purpose::Undo { .. }
                | Purpose::Integrate { .. }
                | Purpose::Check { .. }
                | Purpose::PullRequest { .. }
        ) || run.is_assessment()
    };
    let mut runs = catalog.of(project).filter(|run| !is_about_others(run));
    let last = catalog.as_last(runs.next().ok_or(IntegrateError::NoRun)?)?;
    let of_batch =
        tasks.all().iter().filter(|task| last.batch().is_some() && task.run.batch() == last.batch());
    let name_one = |why| {
        let names = Vec::from_iter(ready.iter().map(|task| task.name())).join(", ");
        let ready = if names.is_empty() { "None is ready".to_owned() } else { format!("Ready: {names}") };
        Err(IntegrateError::NameOne { why, ready })
    };
    if BTreeSet::from_iter(of_batch.map(|task| &task.run.id)).len() > 1 {
        return name_one("began several tasks");
    }
    if last.has_work_in_worktrees() {
        return Ok(last);
    }
    // A baseline or a planner means nothing to the user, and its command has not got as far as any work.
    if last.is_step() || ready.len() > 1 {
        return name_one("left no work to merge");
    }
    let earlier = runs.find(Run::has_work_in_worktrees).ok_or(IntegrateError::NoRun)?;
    if WorkStatuses::of(&earlier).passed().is_empty() {
        return Err(IntegrateError::NoWork(last.id, "a worktree".to_owned()));
    }
    let short = |text: String| format!("{:.60}", printable_line(&text));
    let (last_goal, goal) = (short(last.title()), short(earlier.goal()));
    Err(IntegrateError::OnlyEarlierWork { last: last.id, last_goal, earlier: earlier.id, goal })
}
