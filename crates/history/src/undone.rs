//! Which runs have been undone. A run's own journal does not say: the undos of its workspace do.
//!
//! A run counts as wholly undone only if each file that it changed was taken back, or is as it found it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use hobble_journal::{Moment, Purpose, RunId};
use hobble_policy::Places;
use hobble_workspace::{Changes, PointId, Store, Workspace};
use serde::Serialize;

use crate::attribution::{Attribution, Step};
use crate::diff::paths_of;
use crate::timeline::unless_pruned;
use crate::{Catalog, Fate, Result, Run, Status, Target, Timeline, changes_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undone {
    Partly,
    Wholly,
}

/// What is known of many runs. It reads a workspace's past again only after an undo there, or once an undone run
/// has gone on.
#[derive(Default)]
pub struct UndoneRuns {
    by_workspace: BTreeMap<PathBuf, BTreeMap<RunId, Undone>>,
    /// Of each undo and each undone run.
    seen: BTreeMap<RunId, Progress>,
    outdated: BTreeSet<PathBuf>,
}

/// How far a run has got: its status, its invocations and its ended turns.
type Progress = (Status, usize, usize);

impl Undone {
    pub fn of(places: &Places, run: &Run) -> Option<Self> {
        let mut all = UndoneRuns { outdated: run.folders().cloned().collect(), ..UndoneRuns::default() };
        all.refresh(places);
        all.get(&run.id)
    }
}

impl fmt::Display for Undone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Wholly { "undone" } else { "partly undone" })
    }
}

impl UndoneRuns {
    pub fn get(&self, id: &RunId) -> Option<Undone> {
        let all = self.by_workspace.values().filter_map(|runs| runs.get(id)).copied();
        all.reduce(|one, other| if one == other { one } else { Undone::Partly })
    }

    /// To be given each run that is new or has changed.
    pub fn note(&mut self, run: &Run) {
        let is_ended_undo = matches!(run.purpose, Purpose::Undo { .. }) && run.status != Status::Running;
        if (is_ended_undo || self.get(&run.id).is_some())
            && self.seen.insert(run.id.clone(), progress(run)) != Some(progress(run))
        {
            self.outdated.extend(run.folders().cloned());
        }
    }

    /// Gives the runs of which something else may now hold. Of a workspace that cannot be read, nothing is said.
    pub fn refresh(&mut self, places: &Places) -> BTreeSet<RunId> {
        let mut touched = BTreeSet::new();
        for root in std::mem::take(&mut self.outdated).into_iter().filter(|root| root.is_dir()) {
            let mut runs = BTreeMap::new();
            for (run, undone) in undone_in(places, &root).unwrap_or_default() {
                self.seen.insert(run.id.clone(), progress(&run));
                runs.insert(run.id, undone);
            }
            touched.extend(runs.keys().cloned());
            touched.extend(self.by_workspace.insert(root, runs).unwrap_or_default().into_keys());
        }
        touched
    }
}

fn progress(run: &Run) -> Progress {
    (run.status, run.invocations, run.points.iter().filter(|point| point.moment == Moment::TurnEnd).count())
}

fn undone_in(places: &Places, root: &Path) -> Result<Vec<(Run, Undone)>> {
    let runs = Catalog::open(places)?.oldest_first(root);
    if !runs.iter().any(|run| matches!(run.purpose, Purpose::Undo { .. })) {
        return Ok(Vec::new());
    }
    let store = Store::open(places, &Workspace::recorded(root))?;
    let attribution = Attribution::new(runs, root, &store)?;
    let mut all = Vec::new();
    // Newest first, so that these hold what the undos after a run's start have changed.
    let (mut restored, mut restored_by_path) = (BTreeSet::new(), BTreeSet::new());
    for (index, run) in attribution.runs.iter().enumerate().rev() {
        let is_own = |step: &&Step| step.calls.iter().any(|call| call.run == index);
        let steps = Vec::from_iter(attribution.steps.iter().filter(is_own));
        if let Some((start, now)) = run.first_point(root).zip(attribution.last_point())
            && (!restored_by_path.is_empty() || steps.iter().any(|step| step.fate == Fate::Undone))
        {
            let differing = paths_between(&store, start, now)?;
            let is_as_found = |path: &PathBuf| differing.as_ref().is_some_and(|all| !all.contains(path));
            let (mut has_gone, mut has_stayed) = (false, false);
            for step in steps {
                let is_undone = step.fate == Fate::Undone;
                let Some(paths) = paths_between(&store, step.from, step.to)? else {
                    (has_gone, has_stayed) = (has_gone || is_undone, has_stayed || !is_undone);
                    continue;
                };
                for path in &paths {
                    has_gone |= is_undone || restored_by_path.contains(path) && is_as_found(path);
                    has_stayed |= !(is_undone && restored.contains(path) || is_as_found(path));
                }
            }
            if has_gone {
                let is_whole = !has_stayed && !has_work_elsewhere(places, run, root)?;
                all.push((run.clone(), if is_whole { Undone::Wholly } else { Undone::Partly }));
            }
        }
        if let Purpose::Undo { undone, from, to, .. } = &run.purpose
            && let (Ok(from), Ok(to)) = (from.parse(), to.parse())
        {
            let paths = paths_between(&store, from, to)?.unwrap_or_default();
            // These name no call whose change is gone.
            if matches!(undone, hobble_journal::Undone::SomePaths) || run.status != Status::Passed {
                restored_by_path.extend(paths.iter().cloned());
            }
            restored.extend(paths);
        }
    }
    Ok(all)
}

/// Whether `run` has a change that stands in another workspace than `root`.
fn has_work_elsewhere(places: &Places, run: &Run, root: &Path) -> Result<bool> {
    if run.workspaces.len() > 1 {
        for other in changes_of(places, run)?.iter().filter(|change| change.workspace != root) {
            let target = Target { name: Some(run.id.to_string()), part: None };
            match Timeline::around(places, run, &other.workspace)? {
                Some(timeline) if !timeline.has_change_in_effect(&target)? => {}
                _ => return Ok(true),
            }
        }
    }
    Ok(false)
}

/// Without build output and caches. `None` if one of the points has been pruned.
fn paths_between(store: &Store, from: PointId, to: PointId) -> Result<Option<BTreeSet<PathBuf>>> {
    let paths = |mut changes: Changes| {
        changes.folders.retain(|folder| folder.has_dependencies);
        paths_of(changes).collect()
    };
    Ok(unless_pruned(store.changes(from, to))?.map(paths))
}
