//! Removing the records of old runs, with all that hobble keeps for them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hobble_broker::{Machine, User};
use hobble_checkouts::delete_hidden_refs;
use hobble_history::{Catalog, Closed, Run, Status, needed_in};
use hobble_journal::{Journal, JournalError, Remains, RunId, Runs};
use hobble_policy::Places;
use hobble_workspace::{PointId, Store, Workspace, remove_tree};
use jiff::Timestamp;
use serde::Serialize;

use crate::EngineError;

/// Why an old run stays.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Needed {
    /// It is working or paused.
    Unfinished,
    /// Its task is open, or was closed more recently.
    ByTask,
    /// It has kept a checkout, which may hold work.
    ByCheckout,
    ByRestorePoints,
    /// A run of its batch stays, or the one that merged its task.
    ByAnotherRun,
}

#[derive(Default, Serialize)]
pub struct OldRuns {
    pub removed: Vec<RunId>,
    pub kept: BTreeMap<RunId, Needed>,
    #[serde(skip)]
    runs: Vec<Run>,
}

impl OldRuns {
    /// What would become of the runs that last worked `before` then. With no `projects`, those of all are meant.
    pub fn plan(
        places: &Places,
        projects: Option<&[Workspace]>,
        before: Timestamp,
    ) -> Result<Self, EngineError> {
        let catalog = Catalog::open(places)?;
        let mut runs = Vec::from_iter(catalog.all());
        runs.reverse();
        let is_meant = |run: &Run| {
            let last_worked = run.points.iter().map(|point| point.time).fold(run.started, Timestamp::max);
            last_worked <= before && projects.is_none_or(|all| all.iter().any(|one| run.concerns(one.root())))
        };
        let mut old =
            BTreeMap::from_iter(runs.iter().filter(|run| is_meant(run)).map(|run| (&run.id, own_need(run))));
        let points = runs.iter().filter(|run| old.contains_key(&run.id)).flat_map(|run| &run.points);
        let mut held = Vec::new();
        for root in BTreeSet::from_iter(points.map(|point| &*point.workspace)) {
            if !root.starts_with(places.worktrees()) {
                held.push((root, held_points(places, root)?));
            }
        }
        loop {
            let stays = |run: &Run| old.get(&run.id).is_none_or(Option::is_some);
            let mut more =
                BTreeMap::from_iter(tied_to_others(&runs, stays).map(|id| (id, Needed::ByAnotherRun)));
            for (root, points) in &held {
                more.extend(
                    needed_in(root, &runs, points, stays).into_iter().map(|id| (id, Needed::ByRestorePoints)),
                );
            }
            more.retain(|id, _| old.get(id) == Some(&None));
            if more.is_empty() {
                break;
            }
            for (id, need) in &mut old {
                *need = need.or(more.get(*id).copied());
            }
        }
        let mut planned = Self::default();
        for (id, need) in old {
            match need {
                Some(need) => _ = planned.kept.insert(id.clone(), need),
                None => planned.removed.push(id.clone()),
            }
        }
        runs.retain(|run| planned.removed.binary_search(&run.id).is_ok());
        Ok(Self { runs, ..planned })
    }

    /// Oldest first, so that whatever is left after a kill is the end of a workspace's past. It stops at a run that
    /// has gone on since the plan.
    pub fn apply(&self, machine: &Machine, user: &dyn User) -> Result<(), EngineError> {
        let (places, runs) = (&machine.places, Runs::new(&machine.places));
        delete_hidden_refs(machine, user, &Vec::from_iter(&self.runs))?;
        for run in &self.runs {
            let (journal, records) = Journal::reopen(&runs, &run.id)?;
            if records.last().is_some_and(|last| last.time != run.updated) {
                return Err(JournalError::Busy(run.id.clone()).into());
            }
            runs.remove(journal)?;
            if let Some(batch) = run.batch() {
                runs.forget_batch(batch);
            }
        }
        Ok(runs.delete_removed(|id| {
            remove_tree(&places.worktrees().join(id.as_str()));
            remove_tree(&places.planned_graphs().join(id.as_str()));
            remove_tree(&runs.folder(id));
        })?)
    }
}

fn own_need(run: &Run) -> Option<Needed> {
    let mut folders = run.worktrees.values().filter_map(|worktree| worktree.folder.as_ref());
    if run.tasks.iter().any(|task| task.remains != Remains::Nothing) {
        Some(Needed::ByTask)
    } else if matches!(run.status, Status::Running | Status::Paused) || run.is_asking() {
        Some(Needed::Unfinished)
    } else {
        folders.any(|folder| folder.exists()).then_some(Needed::ByCheckout)
    }
}

fn held_points(places: &Places, root: &Path) -> Result<Vec<PointId>, EngineError> {
    if !Store::folder(places, root).exists() {
        return Ok(Vec::new());
    }
    Ok(Store::open(places, &Workspace::recorded(root))?.points()?)
}

/// A batch stays whole, since its planner holds the plan. An undo of a merge opens its tasks again.
fn tied_to_others(runs: &[Run], stays: impl Fn(&Run) -> bool) -> impl Iterator<Item = RunId> {
    let staying = Vec::from_iter(runs.iter().filter(|run| stays(run)));
    let batches = BTreeSet::from_iter(staying.iter().filter_map(|run| run.batch()));
    let ids = BTreeSet::from_iter(staying.iter().map(|run| run.id.as_str()));
    let is_tied = move |run: &&Run| {
        let mut closures = run.tasks.iter().filter_map(|task| task.closed.as_ref());
        run.batch().is_some_and(|batch| batches.contains(batch))
            || closures
                .any(|(_, closed)| matches!(closed, Closed::Integrated { by } if ids.contains(by.as_str())))
    };
    runs.iter().filter(is_tied).map(|run| run.id.clone())
}
