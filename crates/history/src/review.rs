//! A change with its files, for a person to review. `checkouts` makes the same from commits.

use std::path::{Path, PathBuf};

use hobble_journal::Worktree;
use hobble_policy::Places;
use hobble_workspace::{FileDiff, Store, Workspace};

use crate::diff::masker;
use crate::{Part, Question, Result, Run, RunChange, ShownChange, Timeline};

/// The change in one folder or one worktree.
#[derive(Default)]
pub struct Review {
    /// Empty, and of no workspace, if the files are from commits.
    pub change: RunChange,
    pub worktree: Option<String>,
    /// What the files do not show by themselves, in words.
    pub note: Option<String>,
    pub files: Vec<FileDiff>,
}

impl Review {
    pub(crate) fn of_points(change: RunChange, places: &Places, secrets: &[String]) -> Result<Self> {
        let mut files = Vec::new();
        if let Some((from, to)) = change.ends {
            let store = Store::open(places, &Workspace::recorded(&change.workspace))?;
            files = store.file_diffs(from, to, &change.changes.files, &masker(&store, secrets)?)?;
        }
        Ok(Self { change, files, ..Self::default() })
    }
}

impl Run {
    /// What it, or `part` of it, changed in each of `folders`, by its restore points.
    pub fn review<'a>(
        &self,
        places: &Places,
        secrets: &[String],
        folders: impl IntoIterator<Item = &'a PathBuf>,
        part: Option<&Part>,
    ) -> Result<Vec<Review>> {
        let mut all = Vec::new();
        for root in folders {
            if let Some(change) = RunChange::of(self, part, root, Timeline::around(places, self, root))? {
                all.push(self.review_of(change, places, secrets)?);
            }
        }
        Ok(all)
    }

    /// What it changed in `folder`, by its restore points. `None` if nothing.
    pub fn change_in(&self, places: &Places, folder: &Path) -> Result<Option<RunChange>> {
        RunChange::of(self, None, folder, Timeline::around(places, self, folder))
    }

    /// What one of its gates shows.
    pub fn review_at(&self, places: &Places, secrets: &[String], gate: &Question) -> Result<Vec<Review>> {
        gate.differences(places)?.into_iter().map(|change| self.review_of(change, places, secrets)).collect()
    }

    /// The same as patches.
    pub fn patches_at(
        &self,
        places: &Places,
        secrets: &[String],
        gate: &Question,
    ) -> Result<Vec<ShownChange>> {
        let with_patch = |change: RunChange| {
            let secrets = self.secrets_for(&change, secrets)?;
            change.with_patch(places, &secrets)
        };
        gate.differences(places)?.into_iter().map(with_patch).collect()
    }

    /// One of its changes, with the files that `change` lists.
    pub fn review_of(&self, change: RunChange, places: &Places, secrets: &[String]) -> Result<Review> {
        let worktree = self.worktree_of(&change).map(|worktree| worktree.name.clone());
        let secrets = self.secrets_for(&change, secrets)?;
        Ok(Review { worktree, ..Review::of_points(change, places, &secrets)? })
    }

    fn worktree_of(&self, change: &RunChange) -> Option<&Worktree> {
        let commit = self.commits.iter().find(|commit| commit.folder.as_ref() == Some(&change.workspace))?;
        self.worktrees.get(&commit.worktree)
    }

    /// `secrets`, and for a checkout those of its project, whose secret files it lacks.
    fn secrets_for(&self, change: &RunChange, secrets: &[String]) -> Result<Vec<String>> {
        let mut all = secrets.to_vec();
        if let Some(worktree) = self.worktree_of(change).filter(|worktree| worktree.repository.is_dir()) {
            all.extend(Workspace::recorded(&worktree.repository).secrets()?.values.into_values().flatten());
        }
        Ok(all)
    }
}
