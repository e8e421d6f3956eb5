//! What changed? The net change of a run, of a part of one, or of all since a point.
//!
//! [`Diff`] is the one answer. `hobble diff` prints it, and `changes` sums it up for everything else.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hobble_journal::Purpose;
use hobble_policy::Masker;
use hobble_workspace::{Changes, Paths, PointId, Store, StoreError, Workspace};

use crate::attribution::Step;
use crate::timeline::Found;
use crate::{Author, Fate, Part, Result, Run, Target, Timeline};

/// What a diff or an undo is of.
pub enum Subject<'a> {
    /// All that has changed since, by anyone.
    Point(PointId),
    Work {
        run: &'a Run,
        part: Option<&'a Part>,
        /// The runs and parts that changed files at the same time, and so cannot be told apart from it.
        together_with: Vec<String>,
    },
    /// The rest of an undo.
    Interrupted { run: &'a Run, began_at: PointId },
}

impl Subject<'_> {
    pub fn run(&self) -> Option<&Run> {
        match self {
            Self::Point(_) => None,
            Self::Work { run, .. } | Self::Interrupted { run, .. } => Some(run),
        }
    }

    pub fn together_with(&self) -> &[String] {
        if let Self::Work { together_with, .. } = self { together_with } else { &[] }
    }
}

pub struct Diff<'a> {
    pub subject: Subject<'a>,
    /// The workspace as it would be at `to` without the change.
    pub from: PointId,
    pub to: PointId,
    pub changes: Changes,
    /// Those of its files that may be the user's own change, and `.git` if a ref or the index may.
    pub disputed: Vec<PathBuf>,
    timeline: &'a Timeline,
}

impl Timeline {
    pub fn diff<'a>(&'a self, target: &'a Target, only: &Paths) -> Result<Diff<'a>> {
        for found in self.find(target)? {
            let diff = self.diff_of(found, target, only)?;
            if target.is_exact() || !diff.changes.is_empty() {
                return Ok(diff);
            }
        }
        Err(self.nothing_found(only))
    }

    /// Like [`Self::diff`], with `run` in the place of the run that `target` names.
    pub fn diff_of_run<'a>(&'a self, run: &Run, target: &'a Target, only: &Paths) -> Result<Diff<'a>> {
        self.diff_of(Found::Run(self.index_of(run)?), target, only)
    }

    pub(crate) fn diff_of<'a>(&'a self, found: Found, target: &'a Target, only: &Paths) -> Result<Diff<'a>> {
        let (subject, (from, to), in_doubt) = match found {
            Found::Point(point) => (Subject::Point(point), (point, self.now), BTreeSet::new()),
            Found::Run(run) => {
                let part = target.part.as_ref();
                let mut selection = self.attribution.select(run, part, &self.store)?;
                self.require_steps(run, part, !selection.steps.is_empty())?;
                if target.name.is_none() {
                    selection.keep_those_in_effect();
                }
                if part.is_none() {
                    self.drop_steps_undone_within(run, &mut selection.steps);
                }
                let mut in_doubt = BTreeSet::new();
                for step in selection.steps.iter().filter(|step| step.author != Author::Calls) {
                    in_doubt.extend(paths_of(self.changes(step)?.unwrap_or_default()));
                }
                let (run, together_with) = (self.attribution.run(run), selection.together_with);
                (Subject::Work { run, part, together_with }, self.ends(&selection.steps)?, in_doubt)
            }
        };
        let mut changes =
            if from == to { Changes::default() } else { self.store.changes_in(from, to, only)? };
        if let (Found::Run(run), None) = (found, &target.part) {
            self.drop_files_undone_within(run, &mut changes)?;
        }
        let disputed = paths_of(changes.clone()).filter(|path| in_doubt.contains(path)).collect();
        Ok(Diff { subject, from, to, changes, disputed, timeline: self })
    }

    /// Two points that differ by just what `steps` changed.
    pub(crate) fn ends(&self, steps: &[&Step]) -> Result<(PointId, PointId), StoreError> {
        let Some(last) = steps.last() else { return Ok((self.now, self.now)) };
        let reversals = Vec::from_iter(steps.iter().map(|step| step.reversal()));
        Ok((self.store.without(&reversals, last.to)?, last.to))
    }

    /// Whether the run or part that `target` names changed something that has not been undone.
    pub fn has_change_in_effect(&self, target: &Target) -> Result<bool> {
        let Some(Found::Run(run)) = self.find(target)?.pop() else { return Ok(false) };
        for step in self.attribution.select(run, target.part.as_ref(), &self.store)?.steps {
            if step.fate == Fate::Stands && self.changes(step)?.is_some_and(|changes| !changes.is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The run whose worktrees a diff of `target` shows. By default it is the last with work in one, or the last
    /// that was to change something and did not, unless a later run's change is in effect in the workspace.
    pub fn meant_run(&self, target: &Target, only: &Paths, names_worktrees: bool) -> Result<Option<&Run>> {
        let candidates = self.find(target)?;
        if target.given_name().is_some() {
            return Ok(self.run_with_worktrees(target));
        }
        let runs = &self.attribution.runs;
        let Some(last) = runs.iter().rposition(|run| run.has_work_in_worktrees() || run.changed_nothing)
        else {
            return Ok(None);
        };
        for found in candidates {
            if let Found::Run(later) = found
                && later > last
                && !names_worktrees
            {
                let is_in_effect = match target.part {
                    Some(_) => !matches!(self.attribution.run(later).purpose, Purpose::Integrate { .. }),
                    None => !self.diff_of(found, target, only)?.changes.is_empty(),
                };
                if is_in_effect {
                    return Ok(None);
                }
            }
        }
        Ok(runs.get(last))
    }
}

impl Diff<'_> {
    pub fn workspace(&self) -> &Workspace {
        &self.timeline.workspace
    }

    /// A line for each dependency or build folder, then a patch for each file, with secrets masked.
    /// The other bytes are exact, so not yet fit for a terminal.
    pub fn patches(&self, secrets: &[String]) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<'_>> {
        let store = &self.timeline.store;
        let masker = masker(store, secrets)?;
        let remarks = self.changes.folders.iter().map(|folder| Ok(folder.remark().into_bytes()));
        let patches = store.patches(self.from, self.to, &self.changes.files)?;
        Ok(remarks.chain(patches).map(move |patch| {
            let mut mask = masker.stream();
            Ok([mask.push(&patch?), mask.flush()].concat())
        }))
    }
}

/// Its files and folders, and `.git` for git's refs and index.
pub(crate) fn paths_of(changes: Changes) -> impl Iterator<Item = PathBuf> {
    let paths = Vec::from_iter(changes.paths().map(Path::to_owned));
    paths.into_iter().chain(changes.git_moved.then(|| ".git".into()))
}

/// Masks `secrets`, and those in the workspace's files.
pub(crate) fn masker(store: &Store, secrets: &[String]) -> Result<Masker> {
    Ok(Masker::new(store.secret_values()?.into_iter().chain(secrets.iter().cloned())))
}
