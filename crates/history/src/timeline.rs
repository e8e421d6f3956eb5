//! A workspace's attributed past with its store, and what the names that the user types mean in it.
//!
//! A timeline always reaches up to now: whenever a run could have written since the last recorded point, the
//! workspace is scanned. That point is put in no journal, so looking changes no later answer.

use std::path::{Component, Path, PathBuf};

use hobble_journal::{Purpose, RunId};
use hobble_policy::Places;
use hobble_workspace::{Changes, Claim, Paths, PointId, Store, StoreError, Workspace};

use crate::attribution::{Attribution, Step, Trees, bearing_on};
use crate::catalog::only;
use crate::{Call, Catalog, Fate, HistoryError, Part, Result, Run};

/// So that a file's name, typed in the wrong place, is not taken for the start of an id.
const MIN_ID_CHARS: usize = 4;

pub struct Timeline {
    pub workspace: Workspace,
    pub(crate) store: Store,
    pub(crate) attribution: Attribution,
    pub(crate) now: PointId,
    /// The newest run whose record cannot be read, and which may be this project's.
    pub(crate) unreadable: Option<RunId>,
}

/// The change that the user asks about.
#[derive(Default)]
pub struct Target {
    /// A point or a run. By default, the last run whose change has not been undone.
    pub name: Option<String>,
    pub part: Option<Part>,
}

/// One meaning of a target's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found {
    Point(PointId),
    /// An index into the attribution's runs.
    Run(usize),
}

impl Target {
    /// Its name, unless it means the last run.
    pub(crate) fn given_name(&self) -> Option<&str> {
        self.name.as_deref().filter(|name| *name != "last")
    }

    /// Whether it has one meaning. Otherwise it means the last run that has something to show.
    pub(crate) fn is_exact(&self) -> bool {
        self.part.is_some() || self.given_name().is_some()
    }
}

impl Timeline {
    /// The timeline of the project that holds `directory`, with the user's changes since the last run too.
    pub fn open(places: &Places, catalog: &Catalog, directory: &Path) -> Result<Self> {
        Self::of(places, catalog, Workspace::find_for_run(directory, places)?)
    }

    pub(crate) fn of(places: &Places, catalog: &Catalog, workspace: Workspace) -> Result<Self> {
        let runs = catalog.oldest_first(workspace.root());
        if runs.is_empty() {
            return Err(HistoryError::NothingChanged(workspace.root().to_owned()));
        }
        let store = Store::open(places, &workspace)?;
        let mut attribution = Attribution::new(runs, workspace.root(), &store)?;
        let now = store.save()?.point;
        attribution.extend_to(now, &store)?;
        Ok(Self { workspace, store, attribution, now, unreadable: catalog.newest_skipped() })
    }

    /// The timeline of one of `run`'s folders, to ask what it changed there. `None` if it saved no point there.
    pub fn around(places: &Places, run: &Run, root: &Path) -> Result<Option<Self>> {
        let catalog = Catalog::open(places)?;
        let mut ids = bearing_on(run, root, catalog.of(root));
        ids.insert(run.id.clone());
        // Another run may have been pruned since it was first read.
        let read = |id: &RunId| if *id == run.id { Some(run.clone()) } else { catalog.fold_or_skip(id) };
        let runs = ids.iter().filter_map(read).collect();
        Self::among(places, run, runs, root)
    }

    /// Like [`Self::around`], as if there were no runs but `runs`.
    pub(crate) fn among(places: &Places, run: &Run, runs: Vec<Run>, root: &Path) -> Result<Option<Self>> {
        if run.first_point(root).is_none() {
            return Ok(None);
        }
        let workspace = Workspace::recorded(root);
        let store = Store::open(places, &workspace)?;
        let mut attribution = Attribution::new(runs, root, &store)?;
        if run.has_just_ended {
            if attribution.unfinished_runs().any(|other| other.id == run.id) {
                return Err(HistoryError::NoLastPoint);
            }
        } else if attribution.unfinished_runs().next().is_some() && root.is_dir() {
            attribution.extend_to(store.save()?.point, &store)?;
        }
        Ok(attribution.last_point().map(|now| Self { workspace, store, attribution, now, unreadable: None }))
    }

    /// The paths that the user typed in `directory`, made relative to the workspace. No path at all means every path.
    pub fn paths(&self, directory: &Path, typed: &[PathBuf]) -> Result<Paths> {
        let inside = |path: &PathBuf| {
            // By its text alone: a link is a file like any other, and the path may be gone.
            let mut plain = PathBuf::new();
            for part in directory.join(path).components() {
                if part == Component::ParentDir {
                    plain.pop();
                } else {
                    plain.push(part);
                }
            }
            let outside = |_| HistoryError::NotInWorkspace(path.clone());
            plain.strip_prefix(self.workspace.root()).map(Path::to_owned).map_err(outside)
        };
        if typed.is_empty() { Ok(Paths::all()) } else { typed.iter().map(inside).collect() }
    }

    /// The calls of `run` whose change has been undone since it last worked here.
    pub fn undone_calls(&self, run: &Run) -> Result<Vec<&Call>> {
        Ok(self.attribution.undone_since_last_point(self.index_of(run)?))
    }

    /// The run that `target` names, or else the last one, if it left work where no point of this workspace has it.
    pub fn run_with_worktrees(&self, target: &Target) -> Option<&Run> {
        let run = match (target.given_name(), self.find(target).ok()?.first()) {
            (None, _) => self.last_run()?,
            (Some(_), Some(Found::Run(run))) => self.attribution.run(*run),
            (Some(_), _) => return None,
        };
        run.has_work_in_worktrees().then_some(run)
    }

    fn last_run(&self) -> Option<&Run> {
        self.attribution.runs.iter().rfind(|run| !matches!(run.purpose, Purpose::Save))
    }

    pub(crate) fn index_of(&self, run: &Run) -> Result<usize> {
        let index = self.attribution.runs.iter().position(|other| other.id == run.id);
        index.ok_or_else(|| HistoryError::NoSuchRun(run.id.to_string()))
    }

    /// What `target` may mean, best first. Only the default has more than one meaning.
    pub(crate) fn find(&self, target: &Target) -> Result<Vec<Found>> {
        let Some(name) = target.given_name() else {
            let mut runs = self.attribution.runs_in_effect();
            if target.part.is_some() {
                // A part is of one run, and is never looked for in an earlier one.
                runs.truncate(1);
            }
            return Ok(runs.into_iter().map(Found::Run).collect());
        };
        match (self.find_by_name(name)?, &target.part) {
            (Found::Point(_), Some(part)) => Err(HistoryError::PartOfPoint(part.clone())),
            (found, _) => Ok(vec![found]),
        }
    }

    /// Whether `name` means a restore point.
    pub fn has_point(&self, name: &str) -> bool {
        matches!(self.find_by_name(name), Ok(Found::Point(_)))
    }

    fn find_by_name(&self, name: &str) -> Result<Found> {
        let Attribution { runs, steps, marks, .. } = &self.attribution;
        if let Some(named) = marks.iter().rfind(|mark| mark.point.name() == Some(name)) {
            return Ok(Found::Point(named.point.id));
        }
        let points = marks.iter().map(|mark| mark.point.id).chain(steps.iter().map(|step| step.from));
        let points = points.filter(|id| id.to_string().starts_with(name)).map(Found::Point);
        let runs = runs.iter().enumerate().filter(|(_, run)| run.id.is_named(name));
        let all = points.chain(runs.map(|(index, _)| Found::Run(index)));
        let no_match =
            |name| HistoryError::NoMatch { what: "task, restore point or run of this project", name };
        if name.len() < MIN_ID_CHARS {
            return Err(no_match(name.to_owned()));
        }
        only(all, name, no_match)
    }

    /// Fails for a part of a run that has no steps.
    pub(crate) fn require_steps(&self, run: usize, part: Option<&Part>, has_steps: bool) -> Result<()> {
        let run = self.attribution.run(run).id.clone();
        match part {
            Some(part) if !has_steps => Err(HistoryError::NoSuchPart { run, part: part.clone() }),
            _ => Ok(()),
        }
    }

    /// The files that `step` changed. `None` if one of its points has been pruned.
    pub(crate) fn changes(&self, step: &Step) -> Result<Option<Changes>, StoreError> {
        unless_pruned(self.store.changes(step.from, step.to))
    }

    /// The error for a default target that finds no change to `only`.
    pub(crate) fn nothing_found(&self, only: &Paths) -> HistoryError {
        let root = self.workspace.root().to_owned();
        let has = |fate| self.attribution.steps.iter().any(|step| step.fate == fate);
        if *only != Paths::all() {
            HistoryError::NothingAtPaths
        } else if has(Fate::Kept) {
            HistoryError::RestWasKept(root)
        } else if has(Fate::Undone) {
            HistoryError::AllUndone(root)
        } else {
            HistoryError::NothingChanged(root)
        }
    }
}

impl Trees for Store {
    fn with_files(&self, base: PointId, other: PointId, files: &[PathBuf]) -> Result<PointId, StoreError> {
        Ok(unless_pruned(self.graft(base, other, files))?.unwrap_or(other))
    }

    fn claimed(&self, from: PointId, to: PointId, claim: Claim) -> Result<Option<PointId>, StoreError> {
        unless_pruned(Store::claimed(self, from, to, claim))
    }

    fn as_planned(&self, from: PointId, to: PointId, planned: PointId) -> Result<PointId, StoreError> {
        Ok(unless_pruned(Store::as_planned(self, from, to, planned))?.unwrap_or(from))
    }

    fn differ(&self, from: PointId, to: PointId) -> Result<bool, StoreError> {
        Ok(unless_pruned(self.changes(from, to))?.is_none_or(|changes| changes.go_beyond_output()))
    }
}

pub(crate) fn unless_pruned<T>(result: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match result {
        Err(StoreError::Pruned(_)) => Ok(None),
        result => result.map(Some),
    }
}
