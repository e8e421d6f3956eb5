//! Finding runs: those of a project, and the one that the user names.
//!
//! Runs are in the order of their ids, which is the order in which they began. One whose record cannot be read is
//! left out and remembered, and nothing that acts on "the last run" guesses past it.

use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hobble_journal::{Artifact, JournalError, KeptIdle, Purpose, RunId, Runs};
use hobble_policy::Places;
use hobble_workspace::{PointId, Workspace};

use crate::attribution::in_order;
use crate::{HistoryError, NodeRun, Result, Run, Status};

pub struct Catalog {
    pub(crate) runs: Runs,
    /// Newest first.
    pub(crate) ids: Vec<RunId>,
    pub(crate) skipped: RefCell<BTreeMap<RunId, JournalError>>,
}

impl Catalog {
    pub fn open(places: &Places) -> Result<Self> {
        let runs = Runs::new(places);
        Ok(Self { ids: runs.list()?, runs, skipped: RefCell::default() })
    }

    pub fn read(&self, id: &RunId) -> Result<Run> {
        Run::read(&self.runs, id)?.ok_or_else(|| HistoryError::NoSuchRun(id.to_string()))
    }

    /// Reads a run that this process has just ended, for its report. If its last point failed, the report says
    /// so, where any other reader would save one whatever the quota.
    pub fn read_just_ended(&self, id: &RunId) -> Result<Run> {
        let mut run = self.read(id)?;
        run.has_just_ended = true;
        Ok(run)
    }

    /// The runs of every project, newest first.
    pub fn all(&self) -> impl Iterator<Item = Run> {
        self.ids.iter().filter_map(|id| self.fold_or_skip(id))
    }

    pub(crate) fn fold_or_skip(&self, id: &RunId) -> Option<Run> {
        Run::read(&self.runs, id).unwrap_or_else(|error| {
            self.skipped.borrow_mut().insert(id.clone(), error);
            None
        })
    }

    /// The runs that worked in `project` or were started there, newest first. The others are not read.
    pub fn of<'a>(&'a self, project: &'a Path) -> impl Iterator<Item = Run> + 'a {
        let index = self.runs.index();
        let candidates = self.ids.iter().filter(move |id| index.may_concern(id, |folder| folder == project));
        candidates.filter_map(|id| self.fold_or_skip(id)).filter(move |run| run.concerns(project))
    }

    /// The runs that have tasks in `project`, newest first.
    pub fn with_tasks<'a>(&'a self, project: &'a Path) -> impl Iterator<Item = Run> + 'a {
        let index = self.runs.index();
        let candidates = self.ids.iter().filter(move |id| index.may_have_tasks(id, project));
        let runs = candidates.filter_map(|id| self.fold_or_skip(id));
        runs.filter(move |run| !run.tasks.is_empty() && run.concerns(project))
    }

    /// Like [`Self::with_tasks`], but passes over most of those whose tasks have all been removed.
    pub fn with_remains<'a>(&'a self, project: &'a Path) -> impl Iterator<Item = Run> + 'a {
        let index = self.runs.index();
        let candidates = self.ids.iter().filter(move |id| index.may_have_remains(id, project));
        candidates.filter_map(|id| self.fold_or_skip(id)).filter(move |run| run.concerns(project))
    }

    /// The runs of these batches, newest first, less those that the caller has.
    pub fn rest_of_batches(&self, batches: &BTreeSet<&str>, known: &BTreeSet<&RunId>) -> Vec<Run> {
        let index = self.runs.index();
        let candidates = self.ids.iter().filter(|id| !known.contains(id) && index.may_be_of(id, batches));
        let runs = candidates.filter_map(|id| self.fold_or_skip(id));
        runs.filter(|run| run.batch().is_some_and(|batch| batches.contains(batch))).collect()
    }

    /// The runs of `project` that wait for the user, newest first.
    pub fn waiting(&self, project: &Path) -> Vec<Run> {
        let index = self.runs.index();
        let candidates = self.ids.iter().filter(|id| index.may_wait(id, project));
        let waits = |run: &Run| run.status == Status::Paused || run.is_asking();
        let runs = candidates.filter_map(|id| self.fold_or_skip(id));
        runs.filter(|run| run.concerns(project) && waits(run)).collect()
    }

    /// The runs of every project that a process is working on.
    pub fn running(&self) -> impl Iterator<Item = Run> {
        let live = self.ids.iter().filter(|id| self.runs.is_live(id));
        live.filter_map(|id| self.fold_or_skip(id)).filter(|run| run.status == Status::Running)
    }

    /// Whether any run is known not to be `project`'s.
    pub fn has_others(&self, project: &Path) -> bool {
        let index = self.runs.index();
        self.ids.iter().any(|id| !index.may_concern(id, |folder| folder == project))
    }

    pub(crate) fn oldest_first(&self, project: &Path) -> Vec<Run> {
        Vec::from_iter(self.of(project)).into_iter().rev().collect()
    }

    pub fn newest_skipped(&self) -> Option<RunId> {
        self.skipped.borrow().keys().next_back().cloned()
    }

    /// Why each run that was left out so far could not be read.
    pub fn take_skipped(&self) -> Vec<JournalError> {
        self.skipped.take().into_values().collect()
    }

    /// A run by its id, by the start of one, or `last`: the project's newest run, or else the newest of all.
    pub fn find(&self, name: &str, project: &Path) -> Result<Run> {
        if name == "last" {
            return match self.of(project).find(|run| !matches!(run.purpose, Purpose::Save)) {
                Some(run) => Ok(run),
                None => self.read(self.ids.first().ok_or(HistoryError::NoRuns)?),
            };
        }
        self.read(only(self.ids.iter().filter(|id| id.is_named(name)), name, HistoryError::NoSuchRun)?)
    }

    /// Like [`Self::find`], but `last` is the last of the runs that a command can use, if there is one.
    pub fn find_usable(&self, name: &str, project: &Path, is_usable: impl Fn(&Run) -> bool) -> Result<Run> {
        if name != "last" {
            return self.find(name, project);
        }
        let has_own = self.of(project).any(|run| !matches!(run.purpose, Purpose::Save));
        let found = if has_own { self.of(project).find(is_usable) } else { self.all().find(is_usable) };
        self.as_last(found.map_or_else(|| self.find(name, project), Ok)?)
    }

    /// Fails if a later run was passed over because its record cannot be read.
    pub fn as_last(&self, run: Run) -> Result<Run> {
        match self.newest_skipped() {
            Some(unreadable) if unreadable > run.id => Err(HistoryError::LastIsUnknown(run.id)),
            _ => Ok(run),
        }
    }

    /// Each name with the newest point that was given it.
    pub fn named_points(&self, workspace: &Workspace) -> BTreeMap<String, PointId> {
        let runs = self.oldest_first(workspace.root());
        let points = in_order(&runs, workspace.root()).into_iter();
        points.filter_map(|(_, point)| Some((point.name()?.to_owned(), point.id))).collect()
    }

    pub fn reply(&self, run: &Run, node: &NodeRun) -> Result<Option<String>> {
        self.text(run, node.reply.as_ref())
    }

    pub fn text(&self, run: &Run, artifact: Option<&Artifact>) -> Result<Option<String>> {
        Ok(artifact.map(|reply| self.runs.read_artifact(&run.id, reply)).transpose()?)
    }

    /// Fails if a run other than `own` is working in `workspace` now. An open conversation is, and a run that works
    /// only in private checkouts of it is not.
    pub fn require_idle(&self, workspace: &Workspace, own: Option<&RunId>) -> Result<()> {
        match self.live_in(workspace, own)?.into_iter().next() {
            Some(id) => Err(HistoryError::StillWorking(id)),
            None => Ok(()),
        }
    }

    /// Fails if any run of `workspace` is live, also one in its private checkouts, which use its caches.
    pub fn require_unused(&self, workspace: &Workspace) -> Result<()> {
        match self.live_of(workspace.root(), None).next().transpose()? {
            Some(run) => Err(HistoryError::StillWorking(run.id)),
            None => Ok(()),
        }
    }

    /// A live run that works only in private checkouts of `project`.
    pub fn live_in_worktrees(&self, project: &Path) -> Result<Option<RunId>> {
        for run in self.live_of(project, None) {
            let run = run?;
            if run.purpose.is_in_worktrees() && run.workspaces.iter().any(|root| root == project) {
                return Ok(Some(run.id));
            }
        }
        Ok(None)
    }

    /// Keeps each conversation in `workspace` idle for as long as `idle` lives. Fails if one is in a turn, or any
    /// other run but `own` is working there.
    pub fn keep_idle(&self, workspace: &Workspace, own: Option<&RunId>, idle: &mut Idle) -> Result<()> {
        for id in self.live_in(workspace, own)? {
            if let Entry::Vacant(entry) = idle.0.entry(id.clone()) {
                entry.insert(self.runs.keep_idle(&id).ok_or(HistoryError::StillWorking(id))?);
            }
        }
        Ok(())
    }

    /// Fails unless an undo could be applied in `workspace` now.
    pub fn require_no_work(&self, workspace: &Workspace) -> Result<()> {
        self.keep_idle(workspace, None, &mut Idle::default())
    }

    fn live_in(&self, workspace: &Workspace, own: Option<&RunId>) -> Result<Vec<RunId>> {
        let mut live = Vec::new();
        for run in self.live_of(workspace.root(), own) {
            let run = run?;
            if run.written_workspaces().chain(run.checkouts()).any(|root| overlap(root, workspace.root())) {
                live.push(run.id);
            }
        }
        Ok(live)
    }

    /// The live runs, but for `own`, with a workspace or a checkout in or around `folder`.
    fn live_of(&self, folder: &Path, own: Option<&RunId>) -> impl Iterator<Item = Result<Run>> {
        let (index, overlaps) = (self.runs.index(), move |root: &Path| overlap(root, folder));
        let others = self.ids.iter().filter(move |id| Some(*id) != own);
        let live = others.filter(move |id| index.may_concern(id, overlaps) && self.runs.is_live(id));
        live.filter_map(move |id| {
            let is_here = |run: &Run| {
                !matches!(run.purpose, Purpose::Save)
                    && run.workspaces.iter().chain(run.checkouts()).any(|root| overlaps(root))
            };
            Run::read(&self.runs, id).map(|run| run.filter(is_here)).map_err(HistoryError::from).transpose()
        })
    }
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// The conversations that wait for an undo.
#[derive(Default)]
pub struct Idle(BTreeMap<RunId, KeptIdle>);

/// The one thing that `name` was found to match.
pub(crate) fn only<T: PartialEq>(
    mut found: impl Iterator<Item = T>,
    name: &str,
    no_match: fn(String) -> HistoryError,
) -> Result<T> {
    let first = found.next().filter(|_| !name.is_empty());
    let first = first.ok_or_else(|| no_match(name.to_owned()))?;
    if found.any(|other| other != first) { Err(HistoryError::Ambiguous(name.to_owned())) } else { Ok(first) }
}
