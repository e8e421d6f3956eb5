//! Who changed what. A workspace's restore points, of all runs, are put in one row, and the change between
//! two neighbours belongs to the calls that were running then.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_journal::{CallId, Moment, Origin, Task};
use hobble_workspace::{Changes, PointId, Reversal, Store, StoreError};
use jiff::Timestamp;
use serde::Serialize;

use crate::{Point, Run, Status};

/// An undo changes files without a call.
pub(crate) const WHOLE_RUN: CallId = 0;

/// A call, of the run that has this place among those that were traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Actor {
    pub run: usize,
    pub call: CallId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Author {
    Calls,
    /// The user, or a call that was left running, or one during which hobble was killed.
    Unknown,
    /// The user, or a program outside hobble.
    Others,
}

pub struct Step {
    pub from: PointId,
    pub to: PointId,
    /// Of the point before it.
    pub time: Timestamp,
    pub author: Author,
    pub actors: Vec<Actor>,
}

/// A recorded point, with the number of steps that came before it.
pub(crate) struct Mark {
    pub(crate) run: usize,
    pub(crate) point: Point,
    pub(crate) steps: usize,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) steps: Vec<Step>,
    pub(crate) marks: Vec<Mark>,
}

impl Step {
    pub fn reversal(&self) -> Reversal {
        Reversal { before: self.from, after: self.to, is_certain: self.author == Author::Calls }
    }

    /// `None` if one of its points has been pruned.
    pub(crate) fn changes(&self, store: &Store) -> Result<Option<Changes>, StoreError> {
        unless_pruned(store.changes(self.from, self.to))
    }
}

pub(crate) fn unless_pruned<T>(result: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
    match result {
        Err(StoreError::Pruned(_)) => Ok(None),
        result => result.map(Some),
    }
}

/// `now` is how things stand after the last recorded point.
pub(crate) fn trace(
    runs: &[Run],
    root: &Path,
    store: &Store,
    now: Option<PointId>,
) -> Result<Trace, StoreError> {
    let mut row = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let mut points = run.points.iter().filter(|point| point.workspace == root).peekable();
        let mut time = Timestamp::MIN;
        while let Some(point) = points.next() {
            // The clock may have been set back.
            time = time.max(point.time);
            let was_killed_next =
                points.peek().map_or(matches!(run.status, Status::Abandoned | Status::Cancelled), |next| {
                    next.moment == Moment::RunStart
                });
            row.push((time, index, point, was_killed_next));
        }
    }
    row.sort_by_key(|(time, ..)| *time);
    let mut tracer = Tracer { runs, store, trace: Trace::default(), writers: BTreeMap::new(), state: None };
    let mut previous = BTreeMap::new();
    for (_, run, point, was_killed_next) in row {
        let own_previous = previous.insert(run, point.id);
        // A point that read one file has the rest from its own run's point before it.
        let whole = match (point.moment.file(), tracer.state) {
            (Some(file), Some((state, _))) if own_previous != Some(state) => {
                tracer.graft(state, point.id, vec![file.to_owned()])?
            }
            _ => point.id,
        };
        tracer.reach(whole, point.time)?;
        tracer.pass(run, &point.moment);
        if was_killed_next {
            let own = tracer.writers.iter_mut().filter(|(actor, _)| actor.run == run);
            own.for_each(|(_, writer)| writer.phase = Phase::Killed);
        }
        let steps = tracer.trace.steps.len();
        tracer.trace.marks.push(Mark { run, point: point.clone(), steps });
    }
    if let Some(now) = now {
        tracer.reach(now, Timestamp::now())?;
    }
    Ok(tracer.trace)
}

struct Tracer<'a> {
    runs: &'a [Run],
    store: &'a Store,
    trace: Trace,
    writers: BTreeMap<Actor, Writer>,
    /// The workspace at the last point.
    state: Option<(PointId, Timestamp)>,
}

/// Something of an agent's that can change files at this moment.
struct Writer {
    /// The only one that it can change.
    file: Option<PathBuf>,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Its caller is waiting for it.
    Awaited,
    /// It goes on by itself, as a server does.
    LeftRunning,
    /// It has ended, and its node's sandbox still has processes.
    Survived,
    /// It ended at some moment between the last point and the next.
    Killed,
}

impl Tracer<'_> {
    /// Shares out the change up to `to`.
    fn reach(&mut self, to: PointId, now: Timestamp) -> Result<(), StoreError> {
        let Some((mut from, time)) = self.state.replace((to, now)) else { return Ok(()) };
        for author in [Author::Calls, Author::Unknown, Author::Others] {
            if from == to {
                break;
            }
            let is_meant = |writer: &Writer| match writer.phase {
                Phase::Awaited => author == Author::Calls,
                Phase::LeftRunning | Phase::Survived | Phase::Killed => author == Author::Unknown,
            };
            let writers = || self.writers.iter().filter(|(_, writer)| is_meant(writer));
            let files: Option<Vec<PathBuf>> = writers().map(|(_, writer)| writer.file.clone()).collect();
            let reached = match files {
                Some(files) if author != Author::Others => self.graft(from, to, files)?,
                _ => to,
            };
            if reached != from {
                let actors = writers().map(|(actor, _)| *actor).collect();
                self.trace.steps.push(Step { from, to: reached, time, author, actors });
                from = reached;
            }
        }
        Ok(())
    }

    fn graft(&self, base: PointId, other: PointId, files: Vec<PathBuf>) -> Result<PointId, StoreError> {
        if files.is_empty() {
            return Ok(base);
        }
        Ok(unless_pruned(self.store.graft(base, other, &files))?.unwrap_or(other))
    }

    fn pass(&mut self, run: usize, moment: &Moment) {
        let Some(record) = self.runs.get(run) else { return };
        let node_of = |call: CallId| record.calls.get(&call).and_then(|call| call.node.as_ref());
        if moment.file().is_none() {
            self.writers.retain(|_, writer| writer.phase != Phase::Killed);
        }
        match moment {
            Moment::RunStart if matches!(record.task, Task::Undo { .. } | Task::Integrate { .. }) => {
                self.writers
                    .insert(Actor { run, call: WHOLE_RUN }, Writer { file: None, phase: Phase::Awaited });
            }
            Moment::BeforeCall { call, file } => {
                self.writers
                    .insert(Actor { run, call: *call }, Writer { file: file.clone(), phase: Phase::Awaited });
            }
            Moment::LeftRunning { call } => {
                self.writers
                    .insert(Actor { run, call: *call }, Writer { file: None, phase: Phase::LeftRunning });
            }
            Moment::AfterCall { call, file, has_company } => {
                let is_company = |actor: &Actor, writer: &Writer| {
                    actor.run == run
                        && writer.phase == Phase::Survived
                        && node_of(actor.call) == node_of(*call)
                };
                self.writers.remove(&Actor { run, call: *call });
                if file.is_some() {
                    // Only a point of the whole workspace shows all that those processes did.
                } else if !has_company {
                    self.writers.retain(|actor, writer| !is_company(actor, writer));
                } else if !self.writers.iter().any(|(actor, writer)| is_company(actor, writer)) {
                    self.writers
                        .insert(Actor { run, call: *call }, Writer { file: None, phase: Phase::Survived });
                }
            }
            Moment::TurnStart | Moment::TurnEnd => {
                // The model has stopped waiting. The CLI still waits for its hooks, which run at this moment.
                let is_the_models =
                    |call| record.calls.get(&call).is_some_and(|call| call.origin == Origin::Agent);
                for (actor, writer) in &mut self.writers {
                    if actor.run == run && writer.phase == Phase::Awaited && is_the_models(actor.call) {
                        writer.phase = Phase::LeftRunning;
                    }
                }
            }
            Moment::NodeEnd { node } => {
                self.writers.retain(|actor, _| actor.run != run || node_of(actor.call) != Some(node));
            }
            Moment::RunEnd => self.writers.retain(|actor, _| actor.run != run),
            Moment::RunStart | Moment::NodeStart { .. } | Moment::Saved { .. } => {}
        }
    }
}
