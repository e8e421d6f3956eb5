//! The steps that undos of chosen paths have taken back. Such an undo names no call, so they are known by their files.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hobble_journal::{Purpose, Undone};
use hobble_workspace::PointId;

use crate::timeline::unless_pruned;
use crate::{Call, Result, Run, Timeline};

impl Timeline {
    /// The calls of `run` whose every change such undos have taken back since it last worked here.
    pub fn calls_undone_by_path(&self, run: &Run) -> Result<Vec<&Call>> {
        let (attribution, own) = (&self.attribution, self.index_of(run)?);
        let later = attribution.marks.iter().rev().take_while(|mark| mark.run != own);
        let mut restored = BTreeSet::new();
        for index in BTreeSet::from_iter(later.map(|mark| mark.run)) {
            if let Purpose::Undo { undone: Undone::SomePaths, from, to, .. } = &attribution.run(index).purpose
                && let (Ok(from), Ok(to)) = (from.parse(), to.parse())
            {
                restored.extend(self.files_between(from, to)?.unwrap_or_default());
            }
        }
        let start = run.first_point(self.workspace.root());
        let Some(start) = start.filter(|_| !restored.is_empty()) else { return Ok(Vec::new()) };
        let (since_start, mut undone) = (self.files_between(start, self.now)?, Vec::new());
        for step in attribution.steps.iter().filter(|step| step.calls.iter().any(|call| call.run == own)) {
            let changed = self.files_between(step.from, step.to)?.unwrap_or_default();
            if changed.is_empty() || !changed.is_subset(&restored) {
                continue;
            }
            // The undo may have been of a later run's change to them, or may have been reversed.
            let since_step = self.files_between(step.from, self.now)?;
            if since_start.iter().chain(&since_step).any(|differing| differing.is_disjoint(&changed)) {
                let calls = step.calls.iter().filter(|call| call.run == own);
                undone.extend(calls.filter_map(|call| attribution.call(*call)));
            }
        }
        Ok(undone)
    }

    /// `None` if one of the points has been pruned.
    fn files_between(&self, from: PointId, to: PointId) -> Result<Option<BTreeSet<PathBuf>>> {
        let changes = unless_pruned(self.store.changes(from, to))?;
        Ok(changes.map(|changes| changes.files.into_iter().map(|file| file.path).collect()))
    }
}
