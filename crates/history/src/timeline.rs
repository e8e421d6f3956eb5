//! A workspace's past, and the part of it that the user means.

use std::collections::BTreeSet;
use std::path::Path;

use hobble_journal::{CallId, Moment, RunId, Task, Undone};
use hobble_policy::Places;
use hobble_workspace::{PointId, Store, Workspace};
use jiff::Timestamp;

use crate::catalog::only;
use crate::run::is_part_of;
use crate::steps::{Actor, Author, Step, Trace, WHOLE_RUN, trace};
use crate::{Call, Catalog, HistoryError, Run, Status};

/// So that a file's name, typed in the wrong place, is not taken for the start of an id.
const MIN_ID_CHARS: usize = 4;

pub struct Timeline {
    pub workspace: Workspace,
    pub(crate) store: Store,
    /// Oldest first.
    pub(crate) runs: Vec<Run>,
    pub(crate) trace: Trace,
    pub(crate) now: PointId,
    /// For each step, whether no undo has taken it back.
    pub(crate) stands: Vec<bool>,
    /// The newest run, of any project, whose record does not hold up.
    pub(crate) unreadable: Option<RunId>,
}

#[derive(Default)]
pub struct Target {
    /// A point or a run. By default, the last run whose change has not been taken back.
    pub name: Option<String>,
    pub part: Option<Part>,
}

/// Of a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// One call.
    Step(CallId),
    Turn(usize),
    Node(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Work<'a> {
    pub(crate) run: usize,
    pub(crate) part: Option<&'a Part>,
}

pub(crate) enum Found<'a> {
    Point(PointId),
    Work(Work<'a>),
}

/// The steps of some work, and of all that cannot be told apart from it.
pub(crate) struct Selection<'a> {
    pub(crate) steps: Vec<&'a Step>,
    pub(crate) actors: BTreeSet<Actor>,
    /// In words.
    pub(crate) together_with: Vec<String>,
}

impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Step(call) => write!(f, "step {call}"),
            Self::Turn(turn) => write!(f, "turn {turn}"),
            Self::Node(node) => write!(f, "node {node}"),
        }
    }
}

impl Timeline {
    /// Saves a point, to know how things stand.
    pub fn open(places: &Places, catalog: &Catalog, directory: &Path) -> Result<Self, HistoryError> {
        let workspace = Workspace::find_for_run(directory, places)?;
        let mut runs: Vec<Run> = catalog.of(workspace.root()).collect();
        if runs.is_empty() {
            return Err(HistoryError::NothingChanged(workspace.root().to_owned()));
        }
        runs.reverse();
        let store = Store::open(places, &workspace)?;
        let now = store.save()?.point;
        let trace = trace(&runs, workspace.root(), &store, Some(now))?;
        let stands = standing(&runs, &trace, Timestamp::MAX);
        let unreadable = catalog.skipped.borrow().keys().next_back().cloned();
        Ok(Self { workspace, store, runs, trace, now, stands, unreadable })
    }

    #[expect(clippy::indexing_slicing, reason = "every such place comes from tracing these runs")]
    pub(crate) fn run(&self, place: usize) -> &Run {
        &self.runs[place]
    }

    pub(crate) fn call(&self, actor: Actor) -> Option<&Call> {
        self.run(actor.run).calls.get(&actor.call)
    }

    /// The calls of `run` whose change stood at `time`, and has been taken back since.
    pub fn taken_back_since(&self, run: &RunId, time: Timestamp) -> impl Iterator<Item = &Call> {
        let stood = standing(&self.runs, &self.trace, time);
        let steps = self.trace.steps.iter().zip(&self.stands).zip(stood);
        let fallen = steps.filter(|((_, stands), stood)| *stood && !**stands);
        let calls = fallen.flat_map(|((step, _), _)| &step.actors).filter_map(|actor| self.call(*actor));
        calls.filter(move |call| call.run == *run)
    }

    /// The run that `target` names, or else the last one, if it left work where no point of this workspace has it.
    pub fn run_with_worktrees(&self, target: &Target) -> Option<&Run> {
        let run = match (target.name.as_deref(), self.find(target).ok()?.first()) {
            (None | Some("last"), _) => self.runs.iter().rfind(|run| !matches!(run.task, Task::Save))?,
            (Some(_), Some(Found::Work(work))) => self.run(work.run),
            (Some(_), _) => return None,
        };
        run.has_work_in_worktrees().then_some(run)
    }

    /// What `target` may mean, best first. Only the default has more than one meaning.
    pub(crate) fn find<'a>(&self, target: &'a Target) -> Result<Vec<Found<'a>>, HistoryError> {
        let work = |run| Found::Work(Work { run, part: target.part.as_ref() });
        let Some(name) = target.name.as_deref().filter(|name| *name != "last") else {
            let standing = self.trace.steps.iter().zip(&self.stands).filter(|(_, stands)| **stands);
            let mut seen = BTreeSet::new();
            let runs = standing.rev().flat_map(|(step, _)| step.actors.iter().rev()).map(|actor| actor.run);
            let runs =
                runs.filter(|run| !matches!(self.run(*run).task, Task::Undo { .. }) && seen.insert(*run));
            // A part is of one run, and is never looked for in an earlier one.
            return Ok(runs.map(work).take(if target.part.is_some() { 1 } else { usize::MAX }).collect());
        };
        let is_meant = |id: &str| name.len() >= MIN_ID_CHARS && id.starts_with(name);
        let marks = || self.trace.marks.iter().map(|mark| &mark.point);
        let points = marks().map(|point| point.id).chain(self.trace.steps.iter().map(|step| step.from));
        let points = points.filter(|id| is_meant(&id.to_string())).map(Some);
        let runs =
            (0..self.runs.len()).filter(|run| name.len() >= MIN_ID_CHARS && self.run(*run).id.is_named(name));
        let (point, run) = match marks().rfind(|point| point.name() == Some(name)) {
            Some(named) => (Some(named.id), None),
            None => {
                let all = points.map(|point| (point, None)).chain(runs.map(|run| (None, Some(run))));
                only(all, name, |name| HistoryError::NoMatch {
                    what: "restore point or run of this project",
                    name,
                })?
            }
        };
        match (point, &target.part) {
            (Some(_), Some(part)) => Err(HistoryError::PartOfPoint(part.to_string())),
            _ => Ok(point.map(Found::Point).into_iter().chain(run.map(work)).collect()),
        }
    }

    /// If some of the work has been taken back, `what_stands` leaves that out.
    pub(crate) fn select(&self, work: Work, what_stands: bool) -> Result<Selection<'_>, HistoryError> {
        let unit = |actor: &Actor| {
            let call = self.call(*actor);
            let part = work.part.map(|part| match (part, call.and_then(|call| call.node.clone())) {
                (Part::Node(whole), Some(node)) if is_part_of(&node, whole) => part.clone(),
                (Part::Node(_), Some(node)) => Part::Node(node),
                (Part::Turn(_), _) => Part::Turn(call.map_or(0, |call| call.turn)),
                _ => Part::Step(actor.call),
            });
            (actor.run, part)
        };
        let wanted = (work.run, work.part.cloned());
        let mut shared: Vec<BTreeSet<_>> = Vec::new();
        for step in self.trace.steps.iter().filter(|step| step.author == Author::Calls) {
            let units: BTreeSet<_> = step.actors.iter().map(unit).collect();
            if units.len() > 1 && !step.changes(&self.store)?.is_some_and(|changes| changes.is_empty()) {
                shared.push(units);
            }
        }
        let mut units = BTreeSet::from([wanted.clone()]);
        while let Some(joined) = shared.iter().position(|others| !others.is_disjoint(&units)) {
            units.extend(shared.swap_remove(joined));
        }
        let is_meant = |actor: &Actor| units.contains(&unit(actor));
        let mut steps: Vec<_> = self
            .trace
            .steps
            .iter()
            .zip(&self.stands)
            .filter(|(step, _)| step.actors.iter().any(is_meant))
            .collect();
        if let (Some(part), true) = (work.part, steps.is_empty()) {
            return Err(HistoryError::NoSuchPart {
                run: self.run(work.run).id.clone(),
                part: part.to_string(),
            });
        }
        if what_stands && steps.iter().any(|(_, stands)| **stands) {
            steps.retain(|(_, stands)| **stands);
        }
        let steps: Vec<&Step> = steps.into_iter().map(|(step, _)| step).collect();
        let actors = steps.iter().flat_map(|step| &step.actors).copied().filter(is_meant).collect();
        let others = units.iter().filter(|unit| **unit != wanted).map(|(run, part)| match part {
            Some(part) if *run == work.run => part.to_string(),
            Some(part) => format!("{part} of run {}", self.run(*run).id),
            None => format!("run {}", self.run(*run).id),
        });
        Ok(Selection { steps, actors, together_with: others.collect() })
    }
}

/// Goes back through the undos up to `until`. One that a later undo took back, or returned to a point before,
/// counts for nothing.
fn standing(runs: &[Run], Trace { steps, marks }: &Trace, until: Timestamp) -> Vec<bool> {
    let mut stands = vec![true; steps.len()];
    let (mut taken_back, mut horizon) = (BTreeSet::new(), marks.len());
    for (place, mark) in marks.iter().enumerate().rev() {
        let Some(Run { id, task: Task::Undo { undone, .. }, status: Status::Passed, .. }) =
            runs.get(mark.run)
        else {
            continue;
        };
        if mark.point.moment != Moment::RunStart
            || mark.point.time > until
            || place >= horizon
            || taken_back.contains(&(id.as_str(), WHOLE_RUN))
        {
            continue;
        }
        match undone {
            Undone::Calls(calls) => taken_back.extend(calls.iter().map(|(run, call)| (run.as_str(), *call))),
            Undone::AllSince(point) => {
                let mut earlier = marks.iter().enumerate().take(place).rev();
                if let Some((place, since)) = earlier.find(|(_, mark)| mark.point.id.to_string() == *point) {
                    stands.iter_mut().take(mark.steps).skip(since.steps).for_each(|stands| *stands = false);
                    horizon = place;
                }
            }
            Undone::SomePaths => {}
        }
    }
    let is_taken_back = |actor: &Actor| {
        runs.get(actor.run).is_some_and(|run| taken_back.contains(&(run.id.as_str(), actor.call)))
    };
    for (step, stands) in steps.iter().zip(&mut stands) {
        *stands &= !step.actors.iter().any(is_taken_back);
    }
    stands
}
