//! The work that a gate asks about.

use std::path::Path;

use hobble_journal::{Asked, Shown};
use hobble_policy::{Masked, Masker, Places};
use hobble_workspace::{PointId, Store, Workspace};

use crate::steps::unless_pruned;
use crate::{HistoryError, Question, RunChange};

const MAX_PATCH_BYTES: usize = 4 << 20;

pub struct ShownChange {
    pub change: RunChange,
    pub patch: Masked,
    /// The patch leaves out the last files, for their size.
    pub is_cut: bool,
}

impl Question {
    /// For each workspace that differs from how the run found it.
    pub fn changes(&self, places: &Places, secrets: &[String]) -> Result<Vec<ShownChange>, HistoryError> {
        let Asked::Gate { shown, .. } = &self.asked else { return Ok(Vec::new()) };
        let mut all = Vec::new();
        for Shown { workspace: root, from, to } in shown.iter().filter(|shown| shown.from != shown.to) {
            let (Ok(from), Ok(to)) = (from.parse(), to.parse()) else { continue };
            let store = Store::open(places, &Workspace::recorded(root))?;
            all.extend(ShownChange::between(secrets, &store, root, from, to)?);
        }
        Ok(all)
    }
}

impl ShownChange {
    /// `None` if nothing differs.
    pub(crate) fn between(
        secrets: &[String],
        store: &Store,
        root: &Path,
        from: PointId,
        to: PointId,
    ) -> Result<Option<Self>, HistoryError> {
        let changes = unless_pruned(store.changes(from, to))?;
        let (is_pruned, changes) = (changes.is_none(), changes.unwrap_or_default());
        let (mut files, mut patch) = (changes.files.iter(), Vec::new());
        while let Some(file) = (patch.len() < MAX_PATCH_BYTES).then(|| files.next()).flatten() {
            patch.extend(store.patch(from, to, file)?);
        }
        // A worktree may have been removed since.
        let in_files = if root.is_dir() { Workspace::recorded(root).secrets()?.values } else { Vec::new() };
        let masker = Masker::new([in_files, secrets.to_vec()].concat());
        let (patch, is_cut) = (masker.mask(&String::from_utf8_lossy(&patch)), files.next().is_some());
        let is_shown = is_pruned || !changes.is_empty();
        let change = RunChange { workspace: root.to_owned(), changes, is_pruned };
        Ok(is_shown.then_some(Self { change, patch, is_cut }))
    }
}
