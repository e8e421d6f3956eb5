//! What undos mean for other runs: what the agent of one that goes on has to be told, what is left of its own
//! change, and which merges stand.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hobble_journal::{Moment, Purpose, RunId};
use hobble_policy::Places;
use hobble_workspace::{Changes, PointId, Store, Workspace};

use crate::attribution::{Attribution, Step};
use crate::timeline::unless_pruned;
use crate::{Catalog, Fate, Result, Run, Status, Timeline, Undo};

/// Follows the undos that begin after it was made.
pub struct Undos {
    /// The newest run that has been looked at.
    seen: Option<RunId>,
}

#[derive(Default)]
pub struct TakenBack {
    /// Absolute.
    pub files: BTreeSet<PathBuf>,
    pub has_moved_git: bool,
    /// An undo was cut short or its points are gone, so more may have changed.
    pub is_incomplete: bool,
}

impl Undos {
    pub fn from_now(places: &Places) -> Result<Self> {
        Ok(Self { seen: Catalog::open(places)?.ids.into_iter().next() })
    }

    /// What undos have changed in `roots` since this was last asked. None may be under way there.
    pub fn take(&mut self, places: &Places, roots: &[&Path]) -> Result<Option<TakenBack>> {
        let (catalog, mut all) = (Catalog::open(places)?, TakenBack::default());
        let new = catalog.ids.iter().take_while(|id| Some(*id) > self.seen.as_ref());
        for undo in new.filter_map(|id| catalog.fold_or_skip(id)).filter(is_undo) {
            let (Some(first), Some(last)) = (undo.points.first(), undo.points.last()) else { continue };
            let root = &first.workspace;
            if !roots.iter().any(|own| own.starts_with(root) || root.starts_with(own)) {
                continue;
            }
            let store = Store::open(places, &Workspace::recorded(root))?;
            match unless_pruned(store.changes(first.id, last.id))? {
                Some(changes) if undo.points.iter().any(|point| point.moment == Moment::RunEnd) => {
                    all.files.extend(changes.paths().map(|path| root.join(path)));
                    all.has_moved_git |= changes.git_moved;
                }
                _ => all.is_incomplete = true,
            }
        }
        self.seen = catalog.ids.first().cloned();
        Ok((!all.files.is_empty() || all.has_moved_git || all.is_incomplete).then_some(all))
    }
}

fn is_undo(run: &Run) -> bool {
    matches!(run.purpose, Purpose::Undo { .. })
}

impl Undo<'_> {
    /// Whether each merge of the workspace will stand once the run `own` has applied this undo, by the merge's id.
    pub fn merges_afterwards(&self, catalog: &Catalog, own: &RunId) -> Result<BTreeMap<String, bool>> {
        let root = self.workspace().root();
        let mut runs = catalog.oldest_first(root);
        if let Some(undo) = runs.iter_mut().find(|run| run.id == *own) {
            undo.status = Status::Passed;
        }
        let (attribution, mut merges) = (Attribution::new(runs, root, self.store())?, BTreeMap::new());
        for step in &attribution.steps {
            for run in step.calls.iter().map(|call| attribution.run(call.run)) {
                if matches!(run.purpose, Purpose::Integrate { .. }) {
                    *merges.entry(run.id.to_string()).or_insert(true) &= step.fate != Fate::Undone;
                }
            }
        }
        Ok(merges)
    }
}

impl Timeline {
    /// The first and the last point of `run`, if an undo came between them.
    fn ends_around_undo(&self, run: usize) -> Option<(PointId, PointId)> {
        let marks = &self.attribution.marks;
        let first = marks.iter().position(|mark| mark.run == run)?;
        let span = marks.get(first..=marks.iter().rposition(|mark| mark.run == run)?)?;
        let has_undo = span.iter().any(|mark| mark.run != run && is_undo(self.attribution.run(mark.run)));
        has_undo.then_some((span.first()?.point.id, span.last()?.point.id))
    }

    /// Leaves out the steps of `run` that were taken back while it went on.
    pub(crate) fn drop_steps_undone_within(&self, run: usize, steps: &mut Vec<&Step>) {
        if self.ends_around_undo(run).is_none() {
            return;
        }
        let later =
            BTreeSet::from_iter(self.attribution.undone_since_last_point(run).iter().map(|it| it.call));
        steps.retain(|step| {
            step.fate != Fate::Undone || step.calls.iter().any(|it| it.run == run && later.contains(&it.call))
        });
    }

    /// The same for the files that an undo of only some paths has made as the run found them.
    pub(crate) fn drop_files_undone_within(&self, run: usize, changes: &mut Changes) -> Result<()> {
        if let Some((first, last)) = self.ends_around_undo(run)
            && let Some(net) = unless_pruned(self.store.changes(first, last))?
        {
            let differing = BTreeSet::from_iter(net.paths());
            changes.files.retain(|file| differing.contains(&*file.path));
            changes.folders.retain(|folder| differing.contains(&*folder.path));
        }
        Ok(())
    }
}
