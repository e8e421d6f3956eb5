//! A project's timeline, with those of the workspaces that were added to it.
//!
//! A run or a part of one means its change in all of them. A restore point is of one workspace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::slice;

use hobble_journal::RunId;
use hobble_policy::{Places, printable_line};
use hobble_workspace::{Paths, StoreError, Workspace};

use crate::timeline::Found;
use crate::{Catalog, Diff, HistoryError, Result, Run, Subject, Target, Timeline, Undo};

pub struct Timelines {
    pub own: Timeline,
    pub added: Vec<Timeline>,
    /// The last run of each added workspace that cannot be opened, and what to say of it.
    left_out: Vec<(RunId, String)>,
}

/// What one workspace has to say about a target.
trait Answer<'a>: Sized {
    fn about(timeline: &'a Timeline, target: &'a Target, only: Paths) -> Result<Self>;
    fn of(timeline: &'a Timeline, found: Found, target: &'a Target, only: &Paths) -> Result<Self>;
    fn subject(&self) -> &Subject<'a>;
    fn is_empty(&self) -> bool;

    fn run(&self) -> Option<RunId> {
        self.subject().run().map(|run| run.id.clone())
    }
}

impl Timelines {
    /// For the project that holds `directory`. An added folder that has gone or cannot be read is left out.
    pub fn open(places: &Places, catalog: &Catalog, directory: &Path) -> Result<Self> {
        let own = Timeline::open(places, catalog, directory)?;
        let mut last_runs = BTreeMap::<&PathBuf, &RunId>::new();
        for run in &own.attribution.runs {
            for (root, _) in run.added.iter().filter(|(_, to)| to == own.workspace.root()) {
                let last = last_runs.entry(root).or_insert(&run.id);
                *last = (*last).max(&run.id);
            }
        }
        let (mut added, mut left_out) = (Vec::new(), Vec::new());
        for (root, run) in last_runs {
            let is_there = root.is_dir() && !root.is_symlink();
            let why = match is_there.then(|| Timeline::of(places, catalog, Workspace::recorded(root))) {
                Some(Ok(timeline)) => {
                    added.push(timeline);
                    continue;
                }
                Some(Err(error)) => error.to_string(),
                None => "it is no longer there".to_owned(),
            };
            let text = format!(
                "The second workspace {} is left out, and any change to it stays: {why}",
                root.display()
            );
            left_out.push((run.clone(), printable_line(&text)));
        }
        Ok(Self { own, added, left_out })
    }

    /// For a private checkout alone.
    pub fn of_checkout(places: &Places, catalog: &Catalog, checkout: Workspace) -> Result<Self> {
        Ok(Self { own: Timeline::of(places, catalog, checkout)?, added: Vec::new(), left_out: Vec::new() })
    }

    /// Names each workspace that is left out, unless only runs before `since` had it.
    pub fn left_out(&self, since: Option<&Run>) -> impl Iterator<Item = &str> {
        let is_recent = move |last: &RunId| since.is_none_or(|run| *last >= run.id);
        self.left_out.iter().filter(move |(last, _)| is_recent(last)).map(|(_, text)| text.as_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Timeline> {
        [&self.own].into_iter().chain(&self.added)
    }

    /// One for each workspace in which `target` has a change to the paths `typed` in `directory`, and at least one.
    pub fn diff<'a>(
        &'a self,
        target: &'a Target,
        directory: &Path,
        typed: &[PathBuf],
    ) -> Result<Vec<Diff<'a>>> {
        self.answers(target, directory, typed)
    }

    /// Likewise.
    pub fn undo<'a>(
        &'a self,
        target: &'a Target,
        directory: &Path,
        typed: &[PathBuf],
    ) -> Result<Vec<Undo<'a>>> {
        self.answers(target, directory, typed)
    }

    fn answers<'a, T: Answer<'a>>(
        &'a self,
        target: &'a Target,
        directory: &Path,
        typed: &[PathBuf],
    ) -> Result<Vec<T>> {
        let holds = |timeline: &Timeline, path| timeline.paths(directory, slice::from_ref(path)).is_ok();
        if let Some(path) = typed.iter().find(|path| !self.iter().any(|timeline| holds(timeline, path))) {
            return Err(HistoryError::NotInWorkspace(path.clone()));
        }
        let only = |timeline: &Timeline| {
            let inside = Vec::from_iter(typed.iter().filter(|path| holds(timeline, path)).cloned());
            timeline.paths(directory, &inside).ok().filter(|_| typed.is_empty() || !inside.is_empty())
        };
        let own = only(&self.own)
            .map_or(Err(HistoryError::NothingAtPaths), |only| T::about(&self.own, target, only));
        let mut pruned = None;
        // By default the newest run is meant, in whichever workspace its change is.
        let mut newest = match &own {
            Ok(answer) if answer.run().is_none() => return own.map(|answer| vec![answer]),
            Ok(answer) => answer.run(),
            Err(HistoryError::NoSuchPart { run, .. }) => Some(run.clone()),
            Err(
                HistoryError::NothingChanged(_)
                | HistoryError::AllUndone(_)
                | HistoryError::RestWasKept(_)
                | HistoryError::NothingAtPaths
                | HistoryError::NoMatch { .. },
            ) => None,
            // Only a later run's change to an added workspace can be had instead.
            Err(HistoryError::Store(StoreError::Pruned(_))) if target.given_name().is_none() => {
                pruned = self
                    .own
                    .attribution
                    .runs_in_effect()
                    .first()
                    .map(|run| self.own.attribution.run(*run).id.clone());
                pruned.clone()
            }
            Err(_) => return own.map(|answer| vec![answer]),
        };
        let (mut answers, mut failure) = match own {
            Ok(answer) => (vec![answer], None),
            Err(error) => (Vec::new(), Some(error)),
        };
        for timeline in &self.added {
            let Some(only) = only(timeline) else { continue };
            let as_added = (timeline.workspace.root().to_owned(), self.own.workspace.root().to_owned());
            for found in timeline.find(target).unwrap_or_default() {
                let run =
                    if let Found::Run(run) = found { Some(timeline.attribution.run(run)) } else { None };
                let id = run.map(|run| run.id.clone());
                if id < newest
                    || pruned.is_some() && id == pruned
                    || run.is_some_and(|run| !run.added.contains(&as_added))
                {
                    continue;
                }
                match T::of(timeline, found, target, &only) {
                    Ok(answer) if answer.is_empty() && !target.is_exact() => continue,
                    Ok(answer) => answers.push(answer),
                    Err(error @ HistoryError::NoSuchPart { .. }) => failure = Some(error),
                    Err(error) => return Err(error),
                }
                newest = id;
                break;
            }
        }
        answers.retain(|answer| answer.run() == newest);
        if let Some(run) = newest
            && target.given_name().is_none()
            && !self.added.is_empty()
            && self.own.unreadable.as_ref().is_some_and(|unreadable| *unreadable > run)
        {
            return Err(HistoryError::LastIsUnknown(run));
        }
        if answers.iter().all(T::is_empty) {
            answers.truncate(1);
        } else {
            answers.retain(|answer| !answer.is_empty());
        }
        failure.filter(|_| answers.is_empty()).map_or(Ok(answers), Err)
    }
}

impl<'a> Answer<'a> for Diff<'a> {
    fn about(timeline: &'a Timeline, target: &'a Target, only: Paths) -> Result<Self> {
        timeline.diff(target, &only)
    }

    fn of(timeline: &'a Timeline, found: Found, target: &'a Target, only: &Paths) -> Result<Self> {
        timeline.diff_of(found, target, only)
    }

    fn subject(&self) -> &Subject<'a> {
        &self.subject
    }

    fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }
}

impl<'a> Answer<'a> for Undo<'a> {
    fn about(timeline: &'a Timeline, target: &'a Target, only: Paths) -> Result<Self> {
        timeline.undo(target, only)
    }

    fn of(timeline: &'a Timeline, found: Found, target: &'a Target, only: &Paths) -> Result<Self> {
        timeline.undo_of(found, target, only)
    }

    fn subject(&self) -> &Subject<'a> {
        &self.subject
    }

    fn is_empty(&self) -> bool {
        !self.plan.has_something_to_tell()
    }
}
