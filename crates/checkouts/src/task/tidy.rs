//! What becomes of a closed task, as a side effect of other commands.
//!
//! Its branches are first moved to hidden refs, and come back if it is opened again. After the grace period those
//! refs and its checkouts are removed. Each step is done under its run's lock and recorded last, so one that is cut
//! short is done again, and git is not asked once it is on record.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, io, thread};

use hobble_broker::{BrokerError, Machine, User};
use hobble_history::{Catalog, Run, Status, TaskRecord};
use hobble_journal::{Event, Journal, JournalError, Remains, Runs, TaskChange, Worktree};
use hobble_policy::{Explain, Places, random_name};
use hobble_workspace::{Workspace, remove_tree};
use jiff::{SignedDuration, Timestamp};

use super::discard::discarding;
use super::refs::{Own, Refs, Stays};
use super::{Task, TaskError, TaskState, Tasks};
use crate::look::look_at;
use crate::notes::notes_of;
use crate::status::with_sources;
use crate::{CheckoutError, WorkStatuses, branch};

/// How long a closed task can be opened again.
pub const GRACE_DAYS: u16 = 7;
/// So that no command waits long for a backlog. The next one goes on.
const MAX_TASKS: usize = 20;
const MAX_DELETING: Duration = Duration::from_millis(200);
/// Starts the name of a folder that is being deleted.
const TRASH: &str = ".removed-";

#[derive(Clone, Copy)]
pub enum Tidying {
    Usual,
    /// For a command that a script may follow with git commands on a branch that has just been merged.
    Unhurried,
    /// The user asked for it, with this many days as the grace period.
    Thorough(u16),
}

#[derive(Default)]
pub struct Tidied {
    /// Each branch that stays, and why.
    pub kept: Vec<String>,
    pub failures: Vec<String>,
}

impl Tidying {
    /// What should be left of a task now.
    fn wanted(self, task: &Task, now: Timestamp) -> Remains {
        let (hours, days) = match self {
            Self::Usual => (0, GRACE_DAYS),
            Self::Unhurried => (1, GRACE_DAYS),
            Self::Thorough(days) => (0, days),
        };
        let is_older = |time: Timestamp, hours: i64| {
            hours == 0 || now.duration_since(time) >= SignedDuration::from_hours(hours)
        };
        let closed = match (&task.record.closed, task.state) {
            (Some((time, _)), _) => *time,
            (None, _) if task.record.remains != Remains::All => return Remains::All,
            (None, TaskState::Integrated | TaskState::Discarded) => now,
            (None, _) => return Remains::All,
        };
        if is_older(closed, i64::from(days) * 24) {
            Remains::Nothing
        } else if is_older(closed, hours) {
            task.record.remains.min(Remains::Hidden)
        } else {
            task.record.remains
        }
    }
}

impl Tasks {
    /// Takes each task that is due a step on. It starts no process if none is.
    pub fn tidy(&self, machine: &Machine, user: &dyn User, catalog: &Catalog, how: Tidying) -> Tidied {
        let (now, mut tidied) = (Timestamp::now(), Tidied::default());
        let wanted = Vec::from_iter(self.all().iter().map(|task| (task, how.wanted(task, now))));
        let (mut journals, mut jobs) = (BTreeMap::new(), Vec::new());
        for (task, remains) in wanted.iter().filter(|(task, remains)| *remains != task.record.remains) {
            if jobs.len() == MAX_TASKS && !matches!(how, Tidying::Thorough(_)) {
                break;
            }
            let journal = journals.entry(&task.run.id).or_insert_with(|| lock_unchanged(machine, &task.run));
            match journal {
                Ok(Some(_)) => {
                    let keep_more =
                        wanted.iter().filter(|(other, its)| other.run.id == task.run.id && its > remains);
                    let keep_more = Vec::from_iter(keep_more.map(|(other, _)| &other.record));
                    jobs.push(Job::new(catalog, task, *remains, &keep_more));
                }
                Ok(None) => {}
                Err(error) => tidied.failures.push(format!("task {}: {}", task.name(), error.explain())),
            }
        }
        in_each_repository(machine, user, &mut jobs);
        for job in jobs {
            let Some(Ok(Some(journal))) = journals.get(&job.task.run.id) else { continue };
            tidied.kept.extend(job.stays.iter().map(|(branch, why)| match why {
                Stays::InUse => format!("the branch {branch} stays while it is checked out"),
                Stays::UsersCommits => format!("the branch {branch} stays, since it has commits of yours"),
            }));
            let name = job.task.name();
            let failure = job.finish(machine, journal).err();
            tidied.failures.extend(failure.map(|error| format!("task {name}: {}", error.explain())));
        }
        drop(journals);
        let patience = if matches!(how, Tidying::Thorough(_)) { Duration::MAX } else { MAX_DELETING };
        empty_trash(&machine.places, patience);
        tidied
    }
}

/// `None` if a process owns the run, or has added to it since it was read.
fn lock_unchanged(machine: &Machine, run: &Run) -> Result<Option<Journal>, JournalError> {
    match Journal::reopen(&Runs::new(&machine.places), &run.id) {
        Err(JournalError::Busy(_)) => Ok(None),
        opened => {
            let (journal, records) = opened?;
            Ok(records.last().is_some_and(|last| last.time == run.updated).then_some(journal))
        }
    }
}

/// One task's step.
pub(super) struct Job<'a> {
    task: &'a Task,
    remains: Remains,
    /// The worktrees of its run that the step is for. `None` is all of them.
    only: Option<BTreeSet<String>>,
    /// The runs of its earlier cycles.
    earlier: Vec<Run>,
    stays: Vec<(String, Stays)>,
    pub(super) outcome: Result<(), CheckoutError>,
}

impl<'a> Job<'a> {
    /// The worktrees whose work is also in one of the tasks `sparing` are left as they are.
    pub(super) fn new(catalog: &Catalog, task: &'a Task, remains: Remains, sparing: &[&TaskRecord]) -> Self {
        let has_all = task.run.tasks.len() == 1 || sparing.is_empty() && remains != Remains::All;
        let only = (!has_all).then(|| {
            let graph = WorkStatuses::of(&task.run).graph;
            let worktrees = |task: &TaskRecord| -> BTreeSet<String> {
                let Some(graph) = &graph else { return task.spec.worktrees.iter().cloned().collect() };
                task.spec
                    .worktrees
                    .iter()
                    .flat_map(|name| with_sources(graph, name))
                    .map(str::to_owned)
                    .collect()
            };
            &worktrees(&task.record) - &sparing.iter().flat_map(|other| worktrees(other)).collect()
        });
        let (mut earlier, mut replaces) = (Vec::new(), task.record.spec.replaces.clone());
        while let Some(run) = replaces.and_then(|id| catalog.find(&id, Path::new("")).ok()) {
            replaces = run.tasks.iter().find_map(|task| task.spec.replaces.clone());
            earlier.push(run);
        }
        Self { task, remains, only, earlier, stays: Vec::new(), outcome: Ok(()) }
    }

    fn runs(&self) -> impl Iterator<Item = &Run> {
        self.earlier.iter().chain([&*self.task.run])
    }

    fn worktrees(&self) -> impl Iterator<Item = (&Run, &Worktree)> {
        let all = self.runs().flat_map(|run| run.worktrees.values().map(move |worktree| (run, worktree)));
        all.filter(|(_, worktree)| self.only.as_ref().is_none_or(|only| only.contains(&worktree.name)))
    }

    /// The repositories in which it has refs to change. One that is gone has none.
    fn repositories(&self) -> impl Iterator<Item = &Path> {
        let has_refs = |one: &&Worktree| one.reference.is_some() || self.remains == Remains::Nothing;
        let worktrees = self.worktrees().map(|(_, worktree)| worktree).filter(has_refs);
        worktrees.map(|worktree| &*worktree.repository).filter(|root| root.join(".git").exists())
    }

    fn change_refs(&self, refs: &Refs, root: &Path) -> Result<Vec<(String, Stays)>, CheckoutError> {
        let collected = self.runs().flat_map(|run| run.commits.iter()).map(|commit| commit.id.as_str());
        let (collected, mut all) = (&collected.collect(), Vec::new());
        for (run, worktree) in self.worktrees().filter(|(_, worktree)| worktree.repository == root) {
            let is_result = run.id == self.task.run.id && self.task.chosen.contains(&worktree.name);
            let was_merged = is_result && self.task.state == TaskState::Integrated;
            let own = Own { branch: branch::name(run, &worktree.name), worktree, collected, was_merged };
            let stays = match self.remains {
                Remains::All => match refs.show(&own) {
                    Err(CheckoutError::WorkGone(_)) if !is_result => None,
                    shown => shown.map(|()| None)?,
                },
                Remains::Hidden => refs.hide(&own)?,
                Remains::Nothing => refs.delete(&own, self.task.record.remains == Remains::Hidden)?,
            };
            all.extend(stays.map(|why| (own.branch, why)));
        }
        Ok(all)
    }

    /// All that follows the change of its refs.
    fn finish(mut self, machine: &Machine, journal: &Journal) -> Result<(), TaskError> {
        let (task, remains) = (self.task, self.remains);
        let changed = |change| Event::TaskChanged { name: task.name().to_owned(), change };
        // Even if its refs could not be changed, so that git is not asked about it again.
        if task.record.closed.is_none() && remains != Remains::All {
            let is_merged = task.state == TaskState::Integrated;
            journal.append(changed(if is_merged {
                TaskChange::Merged
            } else {
                discarding(&task.run, task)
            }))?;
        }
        std::mem::replace(&mut self.outcome, Ok(()))?;
        if remains == Remains::Hidden && self.stays.iter().any(|(_, why)| *why == Stays::InUse) {
            return Ok(());
        }
        if remains == Remains::Nothing {
            // The earlier ones first, or they would be listed once the task that replaced them no longer is.
            for run in self.earlier.iter().rev() {
                let (its_journal, _) = Journal::reopen(&Runs::new(&machine.places), &run.id)?;
                self.remove_checkouts(&machine.places, run, &its_journal)?;
                its_journal.append_durably(changed(TaskChange::Tidied { remains }))?;
            }
            self.remove_checkouts(&machine.places, &task.run, journal)?;
            if task.run.status == Status::Paused && task.run.tasks.iter().all(TaskRecord::is_discarded) {
                journal.append(Event::RunCancelled)?;
            }
        }
        journal.append_durably(changed(TaskChange::Tidied { remains }))?;
        Ok(())
    }

    fn remove_checkouts(&self, places: &Places, run: &Run, journal: &Journal) -> Result<(), CheckoutError> {
        let all = places.worktrees().join(run.id.as_str());
        for (_, worktree) in self.worktrees().filter(|(its_run, _)| its_run.id == run.id) {
            if let Some(folder) = worktree.folder.as_ref().filter(|folder| folder.starts_with(&all)) {
                throw_away(places, folder)?;
                throw_away(places, &notes_of(&Workspace::recorded(folder)))?;
                journal.append(Event::Worktree(Worktree { folder: None, ..worktree.clone() }))?;
            }
        }
        if self.only.is_none() {
            throw_away(places, &all)?;
        }
        Ok(())
    }
}

/// Changes the refs of all `jobs`, with one sandbox for each repository.
pub(super) fn in_each_repository(machine: &Machine, user: &dyn User, jobs: &mut [Job]) {
    let roots = BTreeSet::from_iter(jobs.iter().flat_map(Job::repositories).map(Path::to_owned));
    for root in &roots {
        let mut jobs =
            Vec::from_iter(jobs.iter_mut().filter(|job| job.repositories().any(|its| its == root)));
        let looked = look_at(machine, user, root, |_, git, _| {
            for job in &mut jobs {
                // Read for each, since two tasks may share a worktree.
                match Refs::read(git).and_then(|refs| job.change_refs(&refs, root)) {
                    Ok(stays) => job.stays.extend(stays),
                    Err(error) => job.outcome = Err(error),
                }
            }
            Ok(())
        });
        if let Err(error) = looked {
            for job in jobs {
                job.outcome = Err(BrokerError::from(error.hinted()).into());
            }
        }
    }
}

fn throw_away(places: &Places, folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    fs::rename(folder, places.worktrees().join(format!("{TRASH}{}", random_name()?)))
}

/// Deletes the checkouts that were thrown away. What is left when `patience` is over and the process ends is left
/// to the next one.
fn empty_trash(places: &Places, patience: Duration) {
    let entries = fs::read_dir(places.worktrees()).into_iter().flatten().flatten();
    let trash = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(TRASH.as_bytes()));
    let trash = Vec::from_iter(trash.map(|entry| entry.path()));
    if trash.is_empty() {
        return;
    }
    let (done, is_done) = mpsc::channel();
    thread::spawn(move || {
        trash.iter().for_each(|folder| remove_tree(folder));
        let _ = done.send(());
    });
    let _ = is_done.recv_timeout(patience);
}
