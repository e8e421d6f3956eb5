//! Taking work back, and showing it.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use hobble_journal::{Task, Undone};
use hobble_policy::Masker;
use hobble_workspace::{Changes, Choice, Paths, PointId, Reversal, Store, UndoPlan, Workspace};

use crate::steps::{Author, unless_pruned};
use crate::timeline::{Found, Work};
use crate::{HistoryError, Part, Run, ShownChange, Status, Target, Timeline};

/// What an undo or a diff is of.
pub enum Subject<'a> {
    /// All that has changed since, by anyone.
    Point(PointId),
    Work {
        run: &'a Run,
        part: Option<&'a Part>,
        /// What ran at the same time, so that its changes cannot be told apart. In words.
        together_with: Vec<String>,
    },
    /// The rest of an undo.
    Interrupted { run: &'a Run, began_at: PointId },
}

/// An undo that has been worked out, to be shown before it is applied.
pub struct Undo<'a> {
    pub subject: Subject<'a>,
    pub plan: UndoPlan,
    /// What others changed while the run was between calls.
    pub kept: Vec<PathBuf>,
    timeline: &'a Timeline,
    reversals: Vec<Reversal>,
    only: Paths,
    undone: Undone,
}

pub struct Diff<'a> {
    pub subject: Subject<'a>,
    pub from: PointId,
    pub to: PointId,
    pub changes: Changes,
    /// Some of it may be the user's own.
    pub is_in_doubt: bool,
    timeline: &'a Timeline,
}

impl Timeline {
    /// Relative to the workspace, of what the user typed in `directory`. No path at all means every path.
    pub fn paths(&self, directory: &Path, typed: &[PathBuf]) -> Result<Paths, HistoryError> {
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

    /// The plan leaves whatever is in dispute, until [`Undo::overwrite`] says otherwise.
    pub fn undo<'a>(&'a self, target: &'a Target, only: Paths) -> Result<Undo<'a>, HistoryError> {
        let plan = |subject, reversals: Vec<Reversal>, undone| {
            let choice = Choice { only: only.clone(), overwrite: Paths::default() };
            let plan = self.store.plan_reversals(&reversals, self.now, &choice)?;
            let undone = if only == Paths::all() { undone } else { Undone::SomePaths };
            let (kept, only) = (Vec::new(), only.clone());
            Ok::<_, HistoryError>(Undo { subject, plan, kept, timeline: self, reversals, only, undone })
        };
        if target.name.is_none()
            && target.part.is_none()
            && let Some((run, rest, undone)) = self.interrupted_undo()?
        {
            return plan(Subject::Interrupted { run, began_at: rest.after }, vec![rest], undone.clone());
        }
        for found in self.find(target)? {
            let undo = match found {
                Found::Point(point) => {
                    let all = Reversal { before: point, after: self.now, is_certain: true };
                    plan(Subject::Point(point), vec![all], Undone::AllSince(point.to_string()))?
                }
                Found::Work(work) => {
                    let selected = self.select(work, true)?;
                    let calls =
                        selected.actors.iter().map(|actor| (self.run(actor.run).id.to_string(), actor.call));
                    let reversals = selected.steps.iter().map(|step| step.reversal()).collect();
                    let subject = self.subject(work, selected.together_with);
                    let mut undo = plan(subject, reversals, Undone::Calls(calls.collect()))?;
                    if work.part.is_none() && only == Paths::all() {
                        undo.kept = self.changed_by_others(work.run)?;
                    }
                    undo
                }
            };
            if target.is_one() || undo.plan.has_something_to_tell() {
                if let (Subject::Work { run, .. }, Some(unreadable)) = (&undo.subject, &self.unreadable)
                    && target.name.as_ref().is_none_or(|name| name == "last")
                    && *unreadable > run.id
                {
                    return Err(HistoryError::LastIsUnknown(run.id.clone()));
                }
                return Ok(undo);
            }
        }
        Err(self.nothing_found(&only))
    }

    pub fn diff<'a>(&'a self, target: &'a Target, only: &Paths) -> Result<Diff<'a>, HistoryError> {
        for found in self.find(target)? {
            let diff = self.diff_of(found, target, only)?;
            if target.is_one() || !diff.changes.is_empty() {
                return Ok(diff);
            }
        }
        Err(self.nothing_found(only))
    }

    /// The run that is named. By default it is the last with worktree work, or the last that was to
    /// change something and did not, unless a later run's change stands in the checkout.
    pub fn meant_run(
        &self,
        target: &Target,
        only: &Paths,
        names_worktrees: bool,
    ) -> Result<Option<&Run>, HistoryError> {
        let found = self.find(target)?;
        if target.name.as_ref().is_some_and(|name| name != "last") {
            return Ok(match found.first() {
                Some(Found::Work(work)) if self.run(work.run).has_work_in_worktrees() => {
                    Some(self.run(work.run))
                }
                _ => None,
            });
        }
        let last = self.runs.iter().rposition(|run| run.has_work_in_worktrees() || run.changed_nothing);
        let Some(last) = last else { return Ok(None) };
        for found in found.into_iter().filter(|_| !names_worktrees) {
            let Found::Work(Work { run: later, part }) = found else { continue };
            let stands = || match part {
                Some(_) => Ok(!matches!(self.run(later).task, Task::Integrate { .. })),
                None => self.diff_of(found, target, only).map(|diff| !diff.changes.is_empty()),
            };
            if later > last && stands()? {
                return Ok(None);
            }
        }
        Ok(Some(self.run(last)))
    }

    /// What `run` changed in this workspace, or the part of it that `target` names.
    pub fn diff_of_run<'a>(
        &'a self,
        run: &Run,
        target: &'a Target,
        only: &Paths,
    ) -> Result<Diff<'a>, HistoryError> {
        let place = self.runs.iter().position(|other| other.id == run.id);
        let run = place.ok_or_else(|| HistoryError::NoSuchRun(run.id.to_string()))?;
        self.diff_of(Found::Work(Work { run, part: target.part.as_ref() }), target, only)
    }

    fn diff_of<'a>(
        &'a self,
        found: Found<'a>,
        target: &Target,
        only: &Paths,
    ) -> Result<Diff<'a>, HistoryError> {
        let (subject, from, to, is_in_doubt) = match found {
            Found::Point(point) => (Subject::Point(point), point, self.now, false),
            Found::Work(work) => {
                let selected = self.select(work, target.name.is_none())?;
                let changes: Vec<Reversal> = selected.steps.iter().map(|step| step.reversal()).collect();
                let to = changes.last().map_or(self.now, |last| last.after);
                let is_in_doubt = changes.iter().any(|change| !change.is_certain);
                (
                    self.subject(work, selected.together_with),
                    self.store.without(&changes, to)?,
                    to,
                    is_in_doubt,
                )
            }
        };
        let mut changes = self.store.changes(from, to)?;
        changes.files.retain(|change| only.hold(&change.path));
        changes.git_moved &= only.hold(".git".as_ref());
        Ok(Diff { subject, from, to, changes, is_in_doubt, timeline: self })
    }

    /// Whether some of that work changed something, and has not been taken back.
    pub fn has_standing_change(&self, target: &Target) -> Result<bool, HistoryError> {
        let Some(Found::Work(work)) = self.find(target)?.pop() else { return Ok(false) };
        let steps = match self.select(work, true) {
            Err(HistoryError::NoSuchPart { .. }) => return Ok(false),
            selected => selected?.steps,
        };
        let standing = self.trace.steps.iter().zip(&self.stands).filter(|(_, stands)| **stands);
        for (step, _) in standing.filter(|(step, _)| steps.iter().any(|own| std::ptr::eq(*own, *step))) {
            if step.changes(&self.store)?.is_some_and(|changes| !changes.is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn subject<'a>(&'a self, work: Work<'a>, together_with: Vec<String>) -> Subject<'a> {
        Subject::Work { run: self.run(work.run), part: work.part, together_with }
    }

    fn nothing_found(&self, only: &Paths) -> HistoryError {
        let root = self.workspace.root().to_owned();
        match self.stands.contains(&false) {
            _ if *only != Paths::all() => HistoryError::NothingAtPaths,
            true => HistoryError::AllTakenBack(root),
            false => HistoryError::NothingChanged(root),
        }
    }

    /// The last run, if it is an undo that changed something and did not reach its end.
    fn interrupted_undo(&self) -> Result<Option<(&Run, Reversal, &Undone)>, HistoryError> {
        let last = self.runs.iter().rfind(|run| !matches!(run.task, Task::Save));
        let Some(run @ Run { task: Task::Undo { from, to, undone, .. }, .. }) = last else { return Ok(None) };
        let (Ok(after), Ok(before)) = (from.parse(), to.parse()) else { return Ok(None) };
        let mut actors = self.trace.steps.iter().flat_map(|step| &step.actors);
        let can_be_finished = run.status != Status::Passed
            && actors.any(|actor| self.run(actor.run).id == run.id)
            && unless_pruned(self.store.changes(before, after))?.is_some();
        Ok(can_be_finished.then_some((run, Reversal { before, after, is_certain: true }, undone)))
    }

    fn changed_by_others(&self, run: usize) -> Result<Vec<PathBuf>, HistoryError> {
        let mut own = self.trace.marks.iter().filter(|mark| mark.run == run).map(|mark| mark.steps);
        let (first, last) = (own.next().unwrap_or(0), own.next_back().unwrap_or(0));
        let mut paths = BTreeSet::new();
        for step in
            self.trace.steps.iter().take(last).skip(first).filter(|step| step.author == Author::Others)
        {
            paths.extend(
                step.changes(&self.store)?.into_iter().flat_map(|all| all.files).map(|file| file.path),
            );
        }
        Ok(paths.into_iter().collect())
    }
}

impl Target {
    /// Otherwise it means the last run that has something to show.
    fn is_one(&self) -> bool {
        self.part.is_some() || self.name.as_ref().is_some_and(|name| name != "last")
    }
}

impl Undo<'_> {
    /// Plans again, to take these back although they are in dispute.
    pub fn overwrite(&mut self, overwrite: Paths) -> Result<(), HistoryError> {
        let choice = Choice { only: self.only.clone(), overwrite };
        self.plan = self.timeline.store.plan_reversals(&self.reversals, self.timeline.now, &choice)?;
        Ok(())
    }

    /// What applying it would do to the files.
    pub fn effect(&self, secrets: &[String]) -> Result<Option<ShownChange>, HistoryError> {
        let (Timeline { workspace, store, .. }, (from, to)) = (self.timeline, self.plan.ends());
        ShownChange::between(secrets, store, workspace.root(), from, to)
    }

    pub fn workspace(&self) -> &Workspace {
        &self.timeline.workspace
    }

    pub fn store(&self) -> &Store {
        &self.timeline.store
    }

    /// What the run that applies it records of it.
    pub fn task(&self) -> Task {
        let of = match &self.subject {
            Subject::Point(point) => format!("all since {}", point.short()),
            Subject::Work { run, part: Some(part), .. } => format!("{part} of {}", run.id),
            Subject::Work { run, .. } => run.id.to_string(),
            Subject::Interrupted { run: Run { task: Task::Undo { of, .. }, .. }, .. } => of.clone(),
            Subject::Interrupted { run, .. } => run.id.to_string(),
        };
        let (from, to) = self.plan.ends();
        Task::Undo { of, undone: self.undone.clone(), from: from.to_string(), to: to.to_string() }
    }
}

impl Diff<'_> {
    /// One for each file, with secrets masked. The files' other bytes are exact, so not yet fit for a terminal.
    pub fn patches(
        &self,
        secrets: &[String],
    ) -> Result<impl Iterator<Item = Result<Vec<u8>, HistoryError>> + use<'_>, HistoryError> {
        let Timeline { workspace, store, .. } = self.timeline;
        let masker = Masker::new([workspace.secrets()?.values, secrets.to_vec()].concat());
        Ok(self.changes.files.iter().map(move |change| {
            let mut mask = masker.stream();
            Ok([mask.push(&store.patch(self.from, self.to, change)?), mask.flush()].concat())
        }))
    }
}
