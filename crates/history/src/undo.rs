//! Working out an undo. Nothing here changes a file: the engine applies the plan, as a run of its own.
//!
//! A plan takes back only steps that are certainly the run's, until the user chooses to overwrite more.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use hobble_journal::{CallId, Purpose, Undone};
use hobble_policy::{Places, paths};
use hobble_workspace::{Changes, Choice, GitUndo, Paths, Store, UndoPlan, Workspace, names_packages_of};

use crate::attribution::{Attribution, Selection, Step};
use crate::diff::paths_of;
use crate::since::Stretch;
use crate::timeline::{Found, unless_pruned};
use crate::{
    Author, Call, Doubt, Fate, HistoryError, Part, Result, Review, Run, RunChange, Status, Subject, Target,
    Timeline,
};

/// An undo that has been worked out, to be shown before it is applied.
pub struct Undo<'a> {
    pub subject: Subject<'a>,
    pub plan: UndoPlan,
    /// What the user changed during the run or since the point, which stays. `.git` is for refs and the index.
    pub kept: Vec<PathBuf>,
    /// The change to each of these is or may be the user's. The plan leaves it.
    pub disputes: Vec<Dispute>,
    /// What is in dispute or the user's own among git's refs and index, in words.
    pub kept_in_git: Vec<String>,
    /// The later runs that a plain undo has passed over, since what they changed is no longer there.
    pub passed_over: Vec<&'a Run>,
    timeline: &'a Timeline,
    stretches: Vec<Stretch>,
    only: Paths,
    undone: Undone,
    /// What is undone of a run.
    selection: Option<Selection<'a>>,
}

/// hobble moves these itself as it tidies, so they are no change of the user's.
fn is_hobbles_ref(name: &str) -> bool {
    name.starts_with("refs/heads/hobble/") || name.starts_with("refs/hobble/")
}

pub struct Dispute {
    /// Relative to the workspace. `.git` is for refs and the index.
    pub path: PathBuf,
    /// `None` if the run changed it, and then someone else.
    pub doubt: Option<Doubt>,
}

impl Timeline {
    /// Plans to undo `target`. The plan leaves whatever is in dispute, until [`Undo::overwrite`] says otherwise.
    pub fn undo<'a>(&'a self, target: &'a Target, only: Paths) -> Result<Undo<'a>> {
        if target.name.is_none()
            && target.part.is_none()
            && let Some(rest) = self.rest_of_interrupted_undo(&only)?
        {
            return Ok(rest);
        }
        let mut passed_over = Vec::new();
        for found in self.find(target)? {
            let undo = self.undo_of(found, target, &only)?;
            if !target.is_exact() && !undo.plan.has_something_to_tell() {
                if let Found::Run(run) = found
                    && only == Paths::all()
                    && self.has_standing_change(run)
                {
                    passed_over.push(self.attribution.run(run));
                }
                continue;
            }
            if let Subject::Work { run, .. } = &undo.subject
                && target.given_name().is_none()
                && self.unreadable.as_ref().is_some_and(|unreadable| *unreadable > run.id)
            {
                return Err(HistoryError::LastIsUnknown(run.id.clone()));
            }
            return Ok(Undo { passed_over, ..undo });
        }
        Err(self.nothing_found(&only))
    }

    pub(crate) fn undo_of<'a>(&'a self, found: Found, target: &'a Target, only: &Paths) -> Result<Undo<'a>> {
        match found {
            Found::Point(point) => self.plan(
                Subject::Point(point),
                self.since(point)?,
                Undone::AllSince(point.to_string()),
                only,
            ),
            Found::Run(run) => self.undo_run(run, target.part.as_ref(), only),
        }
    }

    fn undo_run<'a>(&'a self, run: usize, part: Option<&'a Part>, only: &Paths) -> Result<Undo<'a>> {
        let mut selection = self.attribution.select(run, part, &self.store)?;
        selection.keep_those_in_effect();
        let steps = self.attribution.to_reverse(&selection);
        self.require_steps(run, part, !steps.is_empty())?;
        let mut stretches = Vec::from_iter(steps.iter().map(|(step, author)| Stretch {
            from: step.from,
            to: step.to,
            author: *author,
        }));
        for (step, _) in &steps {
            let to = self.store.with_put_back(step.from, step.to, self.now)?;
            if to != step.to {
                stretches.push(Stretch { from: step.to, to, author: Author::Unknown(Doubt::PutBack) });
            }
        }
        let undone = Undone::Calls(Vec::from_iter(self.attribution.named(&selection, &selection.steps)));
        let together_with = selection.together_with.clone();
        let subject = Subject::Work { run: self.attribution.run(run), part, together_with };
        let mut undo = self.plan(subject, stretches, undone, only)?;
        undo.selection = Some(selection);
        if part.is_none() && *only == Paths::all() {
            undo.kept = self.changed_by_others(run)?;
        }
        Ok(undo)
    }

    /// Finishes the last run, if that is an undo which changed something and did not reach its end.
    fn rest_of_interrupted_undo(&self, only: &Paths) -> Result<Option<Undo<'_>>> {
        let is_work_here =
            |run: &&Run| !matches!(run.purpose, Purpose::Save) && !run.purpose.is_in_worktrees();
        let last = self.attribution.runs.iter().rfind(is_work_here);
        let Some(run @ Run { purpose: Purpose::Undo { from, to, undone, .. }, .. }) = last else {
            return Ok(None);
        };
        let (Ok(after), Ok(before)) = (from.parse(), to.parse()) else { return Ok(None) };
        if run.status == Status::Passed
            || self.attribution.select(self.index_of(run)?, None, &self.store)?.steps.is_empty()
            || unless_pruned(self.store.changes(before, after))?.is_none()
        {
            return Ok(None);
        }
        let rest = Stretch { from: before, to: after, author: Author::Calls };
        self.plan(Subject::Interrupted { run, began_at: after }, vec![rest], undone.clone(), only).map(Some)
    }

    fn plan<'a>(
        &'a self,
        subject: Subject<'a>,
        stretches: Vec<Stretch>,
        undone: Undone,
        only: &Paths,
    ) -> Result<Undo<'a>> {
        let choice = Choice { only: only.clone(), overwrite: Paths::default() };
        let plan = self.plan_stretches(&stretches, &choice)?;
        let undone = if *only == Paths::all() { undone } else { Undone::SomePaths };
        let mut undo = Undo {
            subject,
            plan,
            kept: Vec::new(),
            disputes: Vec::new(),
            kept_in_git: Vec::new(),
            passed_over: Vec::new(),
            timeline: self,
            stretches,
            only: choice.only,
            undone,
            selection: None,
        };
        undo.sort_what_stays()?;
        undo.dispute_packages_with_their_manifests()?;
        Ok(undo)
    }

    fn plan_stretches(&self, stretches: &[Stretch], choice: &Choice) -> Result<UndoPlan> {
        let reversals = Vec::from_iter(stretches.iter().map(Stretch::reversal));
        Ok(self.store.plan_reversals(&reversals, self.now, choice)?)
    }

    /// Whether `run` has a change that shows, and that no undo has dealt with.
    fn has_standing_change(&self, run: usize) -> bool {
        let is_its =
            |step: &&Step| step.fate == Fate::Stands && step.calls.iter().any(|call| call.run == run);
        let shows = |step: &Step| self.changes(step).ok().flatten().is_some_and(|it| it.go_beyond_output());
        self.attribution.steps.iter().filter(is_its).any(shows)
    }

    /// The files that the user changed between the first point of `run` and its last.
    fn changed_by_others(&self, run: usize) -> Result<Vec<PathBuf>> {
        let Attribution { steps, marks, .. } = &self.attribution;
        let mut own = marks.iter().filter(|mark| mark.run == run).map(|mark| mark.steps_before);
        let (first, last) = (own.next().unwrap_or(0), own.next_back().unwrap_or(0));
        let mut paths = BTreeSet::new();
        for step in steps.iter().take(last).skip(first).filter(|step| step.author == Author::Others) {
            paths.extend(self.changes(step)?.unwrap_or_default().files.into_iter().map(|file| file.path));
        }
        Ok(Vec::from_iter(paths))
    }
}

impl Dispute {
    /// Completes "changed …".
    pub fn why(&self, subject: &Subject) -> &'static str {
        match self.doubt {
            None => "again since",
            Some(Doubt::NoEndPoint) if subject.run().is_some_and(|run| run.status == Status::Abandoned) => {
                "by the run just before it was killed, or by you"
            }
            Some(Doubt::NoEndPoint) => "by a call whose end has no restore point, or by you",
            Some(Doubt::Unseen) => "by a long command, or by you while it ran",
            Some(Doubt::Unwatched) => "at some time during the run, by it or by you",
            Some(Doubt::Background) => "by a process that the agent left running, or by you",
            Some(Doubt::Pruned) => "by a run or by you; the points that would tell were pruned",
            Some(Doubt::Read) => "by another call, or by a command beside it that looked like a read",
            Some(Doubt::PutBack) => "by the run and then put back, or by you",
            Some(Doubt::Manifest) => "along with a manifest or lock file that is in dispute",
        }
    }
}

impl Undo<'_> {
    /// Plans again, to take these back although they are in dispute.
    pub fn overwrite(&mut self, overwrite: Paths) -> Result<()> {
        let choice = Choice { only: self.only.clone(), overwrite };
        self.plan = self.timeline.plan_stretches(&self.stretches, &choice)?;
        self.sort_what_stays()
    }

    /// Puts in doubt the change to each dependency folder whose manifest or lock file is in dispute. Otherwise to
    /// keep that file would leave half an install.
    fn dispute_packages_with_their_manifests(&mut self) -> Result<()> {
        let is_named = |folder: &PathBuf| self.disputes.iter().any(|it| names_packages_of(&it.path, folder));
        let folders = self.plan.folders().iter().filter(|folder| folder.has_dependencies);
        let folders = Vec::from_iter(folders.map(|folder| folder.path.clone()).filter(is_named));
        if folders.is_empty() {
            return Ok(());
        }
        for stretch in std::mem::take(&mut self.stretches) {
            let Stretch { from, to, author } = stretch;
            let middle = if author == Author::Calls { self.store().graft(to, from, &folders)? } else { to };
            self.stretches.push(Stretch { to: middle, ..stretch });
            if middle != to {
                self.stretches.push(Stretch { from: middle, to, author: Author::Unknown(Doubt::Manifest) });
            }
        }
        self.overwrite(Paths::default())
    }

    /// The calls among what is undone that may have changed something on another computer, where it stays.
    pub fn remote_changes(&self) -> Vec<&Call> {
        let attribution = &self.timeline.attribution;
        match self.subject {
            _ if self.only != Paths::all() => Vec::new(),
            Subject::Work { run, part: None, .. } => run.remote_changes().collect(),
            _ => {
                let is_undone = |step: &&Step| self.stretches.iter().any(|stretch| stretch.to == step.to);
                let calls = attribution.steps.iter().filter(is_undone).flat_map(|step| &step.calls);
                let calls = BTreeSet::from_iter(calls).into_iter().filter_map(|call| attribution.call(*call));
                calls.filter(|call| call.is_remote_change).collect()
            }
        }
    }

    /// The runs whose standing changes a return to a point takes back, oldest first.
    pub fn runs_since(&self) -> Vec<&Run> {
        let attribution = &self.timeline.attribution;
        let is_taken = |step: &&Step| {
            matches!(self.subject, Subject::Point(_))
                && (step.author, step.fate) == (Author::Calls, Fate::Stands)
                && self.stretches.iter().any(|stretch| (stretch.from, stretch.to) == (step.from, step.to))
        };
        let runs =
            attribution.steps.iter().filter(is_taken).flat_map(|step| &step.calls).map(|call| call.run);
        BTreeSet::from_iter(runs).into_iter().map(|run| attribution.run(run)).collect()
    }

    /// Whether a plain undo after this one would take back an earlier run.
    pub fn has_earlier_run(&self) -> bool {
        let (timeline, Some(own)) = (self.timeline, self.subject.run()) else { return false };
        let id = |run: usize| &timeline.attribution.run(run).id;
        let mut runs = timeline.attribution.runs_in_effect().into_iter();
        runs.find(|run| *id(*run) != own.id && timeline.has_standing_change(*run))
            .is_some_and(|run| *id(run) < own.id)
    }

    /// Tells what the plan leaves since it is the user's own from what it leaves since it may be.
    fn sort_what_stays(&mut self) -> Result<()> {
        let (mut doubts, mut own, mut in_git) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
        let (has_doubts, mut has_hobbles_refs) = (!self.plan.doubts().is_empty(), false);
        for stretch in self.stretches.iter().filter(|stretch| has_doubts && stretch.author != Author::Calls) {
            let changes = self.store().changes(stretch.from, stretch.to)?;
            let (hobbles, users): (Vec<_>, Vec<_>) =
                changes.git.iter().partition(|one| is_hobbles_ref(&one.name));
            if hobbles.is_empty() {
                in_git.extend(changes.git_in_words());
            } else {
                has_hobbles_refs = true;
                in_git.extend(users.into_iter().map(ToString::to_string));
            }
            for path in paths_of(changes) {
                match stretch.author {
                    Author::Unknown(doubt) => _ = doubts.insert(path, doubt),
                    Author::Calls | Author::Others => _ = own.insert(path),
                }
            }
        }
        let any_doubt = self.stretches.iter().rev().find_map(|stretch| match stretch.author {
            Author::Unknown(doubt) => Some(doubt),
            Author::Calls | Author::Others => None,
        });
        let mut kept = Vec::new();
        self.disputes = Vec::from_iter(
            self.plan.conflicts().iter().map(|path| Dispute { path: path.clone(), doubt: None }),
        );
        for path in self.plan.doubts() {
            let key = if path.ends_with(".git") { Path::new(".git") } else { path };
            match doubts.get(key).copied().or(any_doubt.filter(|_| !own.contains(key))) {
                None => kept.push(path.clone()),
                doubt => self.disputes.push(Dispute { path: path.clone(), doubt }),
            }
        }
        if !self.plan.doubts().iter().any(|path| path.ends_with(".git")) {
            in_git.clear();
        }
        if has_hobbles_refs && in_git.is_empty() {
            kept.retain(|path| !path.ends_with(".git"));
        }
        self.kept_in_git = in_git;
        if matches!(self.subject, Subject::Point(_)) {
            self.kept = kept;
        }
        Ok(())
    }

    /// What applying it would do to the files.
    pub fn effect(&self, places: &Places, secrets: &[String]) -> Result<Option<Review>> {
        let (from, to) = self.plan.ends();
        let change = RunChange::between(self.store(), self.workspace().root(), from, to)?;
        change.map(|change| Review::of_points(change, places, secrets)).transpose()
    }

    pub fn workspace(&self) -> &Workspace {
        &self.timeline.workspace
    }

    pub fn store(&self) -> &Store {
        &self.timeline.store
    }

    /// What the run that applies it records of it.
    pub fn purpose(&self) -> Purpose {
        let of = match &self.subject {
            Subject::Point(point) => format!("all since {}", point.short()),
            Subject::Work { run, part: Some(part), .. } => format!("{part} of {}", run.id),
            Subject::Work { run, .. } => run.id.to_string(),
            Subject::Interrupted { run: Run { purpose: Purpose::Undo { of, .. }, .. }, .. } => of.clone(),
            Subject::Interrupted { run, .. } => run.id.to_string(),
        };
        let (from, to) = self.plan.ends();
        let (undone, kept, kept_changes) = (self.undone.clone(), self.kept_calls(), self.kept_changes());
        Purpose::Undo { of, undone, kept, kept_changes, from: from.to_string(), to: to.to_string() }
    }

    /// The changes that are or may be the user's, and that the plan leaves some of.
    fn kept_changes(&self) -> Vec<(String, String)> {
        if let Subject::Interrupted { run: Run { purpose: Purpose::Undo { kept_changes, .. }, .. }, .. } =
            &self.subject
        {
            return kept_changes.clone();
        }
        let left = Paths::from_iter(self.plan.conflicts().iter().chain(self.plan.doubts()).cloned());
        let stays = |stretch: &&Stretch| {
            let changes = self.store().changes(stretch.from, stretch.to).unwrap_or_default();
            paths_of(changes).any(|path| left.hold(&path))
        };
        let uncertain = self.stretches.iter().filter(|stretch| stretch.author != Author::Calls);
        uncertain.filter(stays).map(|stretch| (stretch.from.to_string(), stretch.to.to_string())).collect()
    }

    /// The calls whose every change the plan leaves in place.
    fn kept_calls(&self) -> Vec<(String, CallId)> {
        if let Subject::Interrupted { run: Run { purpose: Purpose::Undo { kept, .. }, .. }, .. } =
            &self.subject
        {
            return kept.clone();
        }
        let disputed =
            BTreeSet::from_iter(self.plan.conflicts().iter().chain(self.plan.doubts()).map(PathBuf::as_path));
        let git_stays = self.plan.git() == GitUndo::MovedSince
            || self.plan.git() == GitUndo::Unchanged && disputed.contains(Path::new(".git"));
        let selection = match &self.selection {
            Some(selection) if git_stays || !disputed.is_empty() => selection,
            Some(_) | None => return Vec::new(),
        };
        let is_disputed = |file: &Path| {
            file.ancestors().any(|path| disputed.contains(path))
                || paths::once_put_back(file).is_some_and(|path| disputed.contains(&*path))
        };
        let stays = |changes: Changes| (git_stays || !changes.git_moved) && changes.paths().all(is_disputed);
        let is_kept = |step: &&Step| self.timeline.changes(step).ok().flatten().is_some_and(stays);
        let (kept, taken): (Vec<_>, Vec<_>) = selection.steps.iter().copied().partition(is_kept);
        let [kept, taken] = [kept, taken].map(|steps| self.timeline.attribution.named(selection, &steps));
        kept.difference(&taken).cloned().collect()
    }
}
