//! What one run changed, in each of its folders: for reports, the dashboard, `must_change` and `resume`.
//!
//! Each answer is read from the same timeline as `hobble diff RUN`. What cannot be known counts as a change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hobble_journal::{CallId, Origin};
use hobble_policy::{Explain, Masked, Places};
use hobble_workspace::{Changes, Paths, PointId, Store, StoreError, View, ViewError, Workspace};
use jiff::Timestamp;

use crate::attribution::CallRef;
use crate::diff::masker;
use crate::timeline::unless_pruned;
use crate::{Fate, HistoryError, Part, Result, Run, Target, Timeline};

const MAX_PATCH_BYTES: usize = 4 << 20;
const PRUNED: &str = "its restore points were pruned";

/// The net change in one folder.
#[derive(Default)]
pub struct RunChange {
    pub workspace: PathBuf,
    pub changes: Changes,
    /// Why the change is not known, in which case `changes` is empty and says nothing.
    pub why_unknown: Option<String>,
    /// The other runs or parts whose change is among it.
    pub together_with: Vec<String>,
    /// Those of its files that may be the user's own change, and `.git` if a ref or the index may.
    pub disputed: Vec<PathBuf>,
    pub(crate) ends: Option<(PointId, PointId)>,
}

/// A change with its patch.
pub struct ShownChange {
    pub change: RunChange,
    pub patch: Masked,
    /// The patch leaves out the last files, for their size.
    pub is_cut: bool,
}

/// One step of a run's.
pub struct RunStep {
    pub workspace: PathBuf,
    pub time: Timestamp,
    pub before: PointId,
    pub calls: Vec<CallId>,
    /// `None` if its points have been pruned.
    pub changes: Option<Changes>,
    pub fate: Fate,
}

/// What `run` changed in each workspace in which it changed something, or may have.
pub fn changes_of(places: &Places, run: &Run) -> Result<Vec<RunChange>> {
    let mut all = Vec::new();
    for root in &run.workspaces {
        if root.is_dir() {
            all.extend(RunChange::of(run, None, root, Timeline::around(places, run, root))?);
        } else {
            all.push(RunChange::unknown(root, "the folder is gone. If it was renamed, run hobble there"));
        }
    }
    Ok(all)
}

/// All that differs between `run`'s first and last scan of each workspace, whoever changed it.
pub fn changes_during(places: &Places, run: &Run) -> Result<Vec<RunChange>> {
    let mut all = Vec::new();
    for root in run.workspaces.iter().filter(|root| root.is_dir()) {
        let last = run.points.iter().rfind(|point| point.workspace == *root);
        if let Some((first, last)) = run.first_point(root).zip(last) {
            let store = Store::open(places, &Workspace::recorded(root))?;
            all.extend(RunChange::between(&store, root, first, last.id)?);
        }
    }
    Ok(all)
}

/// What `run`'s calls changed in each workspace, less what only its checks wrote, and less the dependency and
/// build folders.
pub fn work_in_workspaces(places: &Places, run: &Run) -> Result<Vec<RunChange>> {
    let mut all = Vec::new();
    for root in run.workspaces.iter().filter(|root| root.is_dir()) {
        let Some(timeline) = Timeline::around(places, run, root)? else { continue };
        let is_work = |call: &CallRef| {
            let call = timeline.attribution.call(*call);
            call.is_some_and(|call| call.run == run.id && call.origin != Origin::Check)
        };
        let steps =
            Vec::from_iter(timeline.attribution.steps.iter().filter(|step| step.calls.iter().any(is_work)));
        match unless_pruned(timeline.ends(&steps))? {
            Some((from, to)) if from == to => {}
            Some((from, to)) => all.extend(RunChange::between(&timeline.store, root, from, to)?),
            None => all.push(RunChange::unknown(root, PRUNED)),
        }
    }
    for work in &mut all {
        work.changes.folders.clear();
    }
    all.retain(|work| work.why_unknown.is_some() || !work.changes.is_empty());
    Ok(all)
}

/// Whether `run` could have changed one of these absolute paths. No other run's calls or points count in its
/// favour, and neither does a record that is incomplete or a place that restore points do not show.
pub fn may_have_changed(places: &Places, run: &Run, paths: &[PathBuf]) -> Result<bool> {
    for root in &run.workspaces {
        let inside = Vec::from_iter(paths.iter().filter_map(|path| path.strip_prefix(root).ok()));
        if inside.is_empty() {
            continue;
        }
        let is_meant =
            |other: &Path| inside.iter().any(|path| path.starts_with(other) || other.starts_with(path));
        let timeline = Timeline::among(places, run, vec![run.clone()], root);
        if let Ok(Some(timeline)) = &timeline {
            let left_out = unless_pruned(timeline.store.left_out(timeline.now))?;
            if left_out.is_none_or(|all| all.iter().any(|item| is_meant(&item.path)))
                || inside.iter().any(|path| path.iter().any(|name| name == ".git"))
            {
                return Ok(true);
            }
        }
        if let Some(change) = RunChange::of(run, None, root, timeline)?
            && (change.why_unknown.is_some() || change.changes.paths().any(is_meant))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Run {
    /// Its workspaces, and the checkouts of its worktrees that have not been removed.
    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.workspaces.iter().chain(self.worktrees.values().filter_map(|worktree| worktree.folder.as_ref()))
    }

    /// A file or folder as it is now. `path` is relative to `folder`, which must be one of [`Self::folders`].
    pub fn view(
        &self,
        private: &[PathBuf],
        secrets: Vec<String>,
        folder: &Path,
        path: &Path,
    ) -> Result<View> {
        let root = self.folders().find(|root| *root == folder).ok_or(ViewError::Outside)?;
        let private = Vec::from_iter(private.iter().filter(|private| private.starts_with(root)));
        Ok(Workspace::recorded(root).view(path, &private, secrets)?)
    }

    /// Its steps that changed something, folder by folder and oldest first.
    pub fn steps(&self, places: &Places) -> Result<Vec<RunStep>> {
        let mut all = Vec::new();
        for root in self.places_of_work() {
            let Some(timeline) = Timeline::around(places, self, root)? else { continue };
            let index = timeline.index_of(self)?;
            for step in &timeline.attribution.steps {
                let own = step.calls.iter().filter(|call| call.run == index);
                let calls = Vec::from_iter(own.map(|call| call.call));
                if calls.is_empty() {
                    continue;
                }
                let (workspace, changes) = (root.clone(), timeline.changes(step)?);
                if !changes.as_ref().is_some_and(Changes::is_empty) {
                    all.push(RunStep {
                        workspace,
                        time: step.time,
                        before: step.from,
                        calls,
                        changes,
                        fate: step.fate,
                    });
                }
            }
        }
        Ok(all)
    }

    /// Its workspaces that still exist, and all its checkouts, whose restore points outlast them.
    pub fn places_of_work(&self) -> BTreeSet<&PathBuf> {
        let checkouts = self.commits.iter().filter_map(|commit| commit.folder.as_ref());
        self.workspaces.iter().filter(|root| root.is_dir()).chain(checkouts).collect()
    }
}

impl RunChange {
    /// `None` if it is known that nothing changed.
    pub(crate) fn of(
        run: &Run,
        part: Option<&Part>,
        root: &Path,
        timeline: Result<Option<Timeline>>,
    ) -> Result<Option<Self>> {
        let target = Target { name: Some(run.id.to_string()), part: part.cloned() };
        let known = timeline.and_then(|timeline| {
            let Some(timeline) = timeline else { return Ok(None) };
            let diff = timeline.diff_of_run(run, &target, &Paths::all())?;
            let (workspace, together_with) = (root.to_owned(), diff.subject.together_with().to_vec());
            let (ends, disputed) = (Some((diff.from, diff.to)), diff.disputed);
            Ok(Some(Self {
                workspace,
                together_with,
                disputed,
                ends,
                changes: diff.changes,
                why_unknown: None,
            }))
        });
        match known {
            Ok(change) => Ok(change.filter(|change| !change.changes.is_empty())),
            Err(HistoryError::NoSuchPart { .. }) => Ok(None),
            Err(HistoryError::Store(StoreError::Pruned(_))) => Ok(Some(Self::unknown(root, PRUNED))),
            Err(error @ (HistoryError::NoLastPoint | HistoryError::Store(_))) => {
                Ok(Some(Self::unknown(root, error.explain())))
            }
            Err(error) => Err(error),
        }
    }

    /// All that differs between two points, whoever changed it. `None` if nothing does.
    pub(crate) fn between(
        store: &Store,
        root: &Path,
        from: PointId,
        to: PointId,
    ) -> Result<Option<Self>, StoreError> {
        Ok(match unless_pruned(store.changes(from, to))? {
            None => Some(Self::unknown(root, PRUNED)),
            Some(changes) if changes.is_empty() => None,
            Some(changes) => {
                Some(Self { workspace: root.to_owned(), changes, ends: Some((from, to)), ..Self::default() })
            }
        })
    }

    pub fn unknown(root: &Path, why: impl ToString) -> Self {
        Self { workspace: root.to_owned(), why_unknown: Some(why.to_string()), ..Self::default() }
    }

    pub(crate) fn with_patch(self, places: &Places, secrets: &[String]) -> Result<ShownChange> {
        let (mut patch, mut is_cut, mut masked) = (Vec::new(), false, Masked::default());
        if let Some((from, to)) = self.ends {
            let store = Store::open(places, &Workspace::recorded(&self.workspace))?;
            for next in store.patches(from, to, &self.changes.files)? {
                is_cut = patch.len() >= MAX_PATCH_BYTES;
                if is_cut {
                    break;
                }
                patch.extend(next?);
            }
            masked = masker(&store, secrets)?.mask(&String::from_utf8_lossy(&patch));
        }
        Ok(ShownChange { change: self, patch: masked, is_cut })
    }
}
