//! Who changed this file? This is the only place that answers.
//!
//! The kernel does not say who wrote a file, so it is inferred. The restore points that all runs saved of one
//! workspace are put in the order in which they were saved. The change between two neighbours is cut into
//! steps, and each file goes to the first of these rows that fits it:
//!
//! | It changed | [`Author`] |
//! |---|---|
//! | In a private checkout | `Calls` |
//! | During a call that names it, or is known to rewrite such files | `Calls` |
//! | During unseen code that is waited for, if git ignores it or the call was brief | `Calls` |
//! | Beside unseen code in the background, if it is build output or a cache | `Calls` |
//! | During any other unseen code, or after a call with no point to mark its end | `Unknown` |
//! | Otherwise | `Others` |
//!
//! Calls that may write come before commands that the guard takes for reads. A read can still write, so an undo
//! of it asks about what went to a writer beside it. A call whose record does not say what it was expected to write
//! has all that changed while its caller waited. `writer` holds what one call may have done.
//!
//! A gap in the record never gives a change to the user: it puts it in doubt. Nothing here does I/O or reads
//! the clock. The stored trees are seen through [`Trees`], and `attribution/cases/*.txt` holds the examples.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_journal::{CallId, Moment, Origin, Purpose};
use hobble_workspace::{Claim, PointId, Reversal, StoreError};
use jiff::Timestamp;

use crate::{Call, CallState, Point, Run, Status};

mod fates;
mod order;
mod selection;
mod writer;

pub use fates::Fate;
pub(crate) use order::{bearing_on, in_order};
pub use selection::Part;
pub(crate) use selection::Selection;
use writer::{Share, State, Writer};

/// Stands for a call in an undo or a merge, which change files without making one, and where any call may be meant.
const WHOLE_RUN: CallId = 0;

/// What attribution needs of the store.
pub(crate) trait Trees {
    /// The point `base`, with `files` as `other` has them.
    fn with_files(&self, base: PointId, other: PointId, files: &[PathBuf]) -> Result<PointId, StoreError>;
    /// The point `from`, with those of the changes up to `to` that `claim` covers. `None` if one was pruned.
    fn claimed(&self, from: PointId, to: PointId, claim: Claim) -> Result<Option<PointId>, StoreError>;
    /// The point `from`, with those of the changes up to `to` that lead towards `planned`. It has none if one was pruned.
    fn as_planned(&self, from: PointId, to: PointId, planned: PointId) -> Result<PointId, StoreError>;
    /// Whether a file differs between two points, or may because one was pruned.
    fn differ(&self, from: PointId, to: PointId) -> Result<bool, StoreError>;
}

/// All the changes to one workspace, each with its author.
#[derive(Default)]
pub(crate) struct Attribution {
    /// Oldest first.
    pub(crate) runs: Vec<Run>,
    pub(crate) steps: Vec<Step>,
    pub(crate) marks: Vec<Mark>,
    /// What can change files after `last`.
    writers: BTreeMap<CallRef, Writer>,
    /// The whole workspace at the newest point, and that point's time.
    last: Option<(PointId, Timestamp)>,
    /// The run whose private checkout this is, and whether it is at work after `last`.
    owner: Option<(usize, bool)>,
}

/// A change with one author.
pub(crate) struct Step {
    pub(crate) from: PointId,
    pub(crate) to: PointId,
    /// The time of the point before it, which is only ever shown.
    pub(crate) time: Timestamp,
    pub(crate) author: Author,
    /// The calls that could have made it. They cannot be told apart.
    pub(crate) calls: Vec<CallRef>,
    /// The commands taken for reads that ran beside `calls`, and could have made some of it all the same.
    reads: Vec<CallRef>,
    pub(crate) fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Calls,
    /// The calls or the user. An undo asks before it takes this back.
    Unknown(Doubt),
    /// The user, or a program outside hobble.
    Others,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// Code that the guard cannot see ran for long enough that the user may have saved a file meanwhile.
    Unseen,
    /// The watcher missed it, so it is not known when in the run it happened.
    Unwatched,
    /// A process was running that nothing waited for.
    Background,
    /// No point marks the end of the call: hobble was killed, the save failed, or a file tool did.
    NoEndPoint,
    /// The points that would tell a run's change from the user's have been pruned.
    Pruned,
    /// It is booked to another call, but a command that was taken for a read ran beside that.
    Read,
    /// It stands where a file of the run's was set aside from, which is now gone.
    PutBack,
    /// It is a dependency folder, and the file that names its packages is in dispute.
    Manifest,
}

/// A recorded point's place among the steps.
pub(crate) struct Mark {
    /// An index into [`Attribution::runs`].
    pub(crate) run: usize,
    pub(crate) point: Point,
    pub(crate) steps_before: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallRef {
    /// An index into [`Attribution::runs`].
    pub(crate) run: usize,
    pub(crate) call: CallId,
}

/// The order in which writers get their shares of a change.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    /// What is certainly the doing of calls whose caller waits.
    Awaited,
    /// The same for all other calls.
    Background,
    Doubt,
}

impl Attribution {
    /// Up to the last recorded point. `runs` are oldest first.
    pub(crate) fn new(runs: Vec<Run>, root: &Path, trees: &impl Trees) -> Result<Self, StoreError> {
        let (mut all, mut previous_of_run) = (Self::default(), BTreeMap::new());
        for (index, point) in in_order(&runs, root) {
            let Some(run) = runs.get(index) else { continue };
            let own_previous = previous_of_run.insert(index, point.id);
            // A point that read one file has the rest from its own run's point before it, which may be stale.
            let whole = match (point.moment.file(), all.last_point()) {
                (Some(file), Some(last)) if own_previous != Some(last) => {
                    trees.with_files(last, point.id, &[file.to_owned()])?
                }
                _ => point.id,
            };
            if point.moment == Moment::Unwatched && !run.calls.is_empty() {
                all.writers.insert(CallRef { run: index, call: WHOLE_RUN }, Writer::unseen(State::Unwatched));
            }
            all.extend_to(whole, trees)?;
            all.last = Some((whole, point.time));
            all.retire_writers(&runs, index, point);
            all.follow_moment(index, run, point);
            all.follow_gaps(index, run, point);
            all.marks.push(Mark { run: index, point: point.clone(), steps_before: all.steps.len() });
        }
        all.runs = runs;
        let fates = all.fates(all.marks.len());
        for (step, fate) in all.steps.iter_mut().zip(fates) {
            step.fate = fate;
        }
        Ok(all)
    }

    pub(crate) fn last_point(&self) -> Option<PointId> {
        self.last.map(|(point, _)| point)
    }

    /// The runs that may have changed a file since the last point.
    pub(crate) fn unfinished_runs(&self) -> impl Iterator<Item = &Run> {
        self.writers.keys().map(|call| self.run(call.run))
    }

    /// Shares out the change from the last point up to `to`.
    pub(crate) fn extend_to(&mut self, to: PointId, trees: &impl Trees) -> Result<(), StoreError> {
        let Some((mut from, time)) = self.last else { return Ok(()) };
        self.last = Some((to, time));
        let mut steps = Vec::new();
        for is_read in [false, true] {
            for round in [Round::Awaited, Round::Background, Round::Doubt] {
                if let Some(step) = self.share_out(from, to, (is_read, round), trees)? {
                    from = step.to;
                    steps.push(Step { time, ..step });
                }
            }
        }
        if from != to {
            let owner = self.owner.filter(|(_, is_at_work)| *is_at_work);
            let calls = Vec::from_iter(owner.map(|(run, _)| CallRef { run, call: WHOLE_RUN }));
            let author = if calls.is_empty() { Author::Others } else { Author::Calls };
            steps.push(Step { from, to, time, author, calls, reads: Vec::new(), fate: Fate::Stands });
        }
        self.steps.extend(steps);
        Ok(())
    }

    /// What one round gives to the writers that are reads, or to those that are not.
    fn share_out(
        &self,
        from: PointId,
        to: PointId,
        (is_read, round): (bool, Round),
        trees: &impl Trees,
    ) -> Result<Option<Step>, StoreError> {
        let (mut reached, mut author, mut calls, mut has_all) = (from, Author::Calls, Vec::new(), false);
        for (call, writer) in
            self.writers.iter().filter(|(_, writer)| from != to && writer.is_read == is_read)
        {
            let share = match round {
                Round::Doubt => writer.doubtful_share(),
                _ if (round == Round::Awaited) == (writer.state == State::Awaited) => writer.certain_share(),
                _ => continue,
            };
            reached = match share {
                Share::Nothing => continue,
                Share::All => to,
                Share::File(file) => trees.with_files(reached, to, &[file.to_owned()])?,
                Share::Planned(planned) => trees.as_planned(reached, to, planned)?,
                Share::Claim(claim) => match trees.claimed(from, to, claim)? {
                    Some(own) if own == from => continue,
                    Some(own) if reached == from => own,
                    Some(_) => trees.claimed(reached, to, claim)?.unwrap_or(to),
                    // What was pruned cannot be shared out, and a gap never gives a change to the user.
                    None if writer.is_brief => to,
                    None => {
                        author = Author::Unknown(Doubt::Pruned);
                        to
                    }
                },
            };
            if round == Round::Doubt && self.owner.is_none() {
                author = Author::Unknown(writer.doubt());
            }
            has_all |= matches!(share, Share::All);
            calls.push(*call);
        }
        let reads = self
            .writers
            .iter()
            .filter(|(_, other)| has_all && !is_read && other.is_read && other.is_unseen());
        let (reads, time) = (reads.map(|(call, _)| *call).collect(), Timestamp::MIN);
        Ok((reached != from).then_some(Step {
            from,
            to: reached,
            time,
            author,
            calls,
            reads,
            fate: Fate::Stands,
        }))
    }

    /// Drops the writers with no point of their own, once this point has shown all that they did.
    fn retire_writers(&mut self, runs: &[Run], run: usize, point: &Point) {
        let (file, is_beside) =
            (point.moment.file(), |other: &Point| point.beside.contains(&other.id.to_string()));
        // A run that was killed only after this point could still write.
        let was_alive = |other: usize| {
            other != run
                && !point.beside.is_empty()
                && runs.get(other).is_some_and(|other| other.points.iter().any(is_beside))
        };
        self.writers.retain(|call, writer| {
            let is_shown = file.is_none() || file == writer.file.as_deref();
            let is_over = match writer.state {
                State::Orphaned => !was_alive(call.run),
                State::Ending => call.run == run,
                State::Unwatched => true,
                State::Awaited | State::Background | State::LeftProcesses => false,
            };
            !(is_shown && is_over)
        });
    }

    /// Starts and ends the writers that a point's moment tells of.
    fn follow_moment(&mut self, index: usize, run: &Run, point: &Point) {
        let own = |call: CallId| CallRef { run: index, call };
        let node_of = |call: CallId| run.calls.get(&call).and_then(|call| call.node.as_ref());
        match point.moment {
            Moment::RunStart if matches!(run.purpose, Purpose::Undo { .. } | Purpose::Integrate { .. }) => {
                self.writers.insert(own(WHOLE_RUN), Writer::of_run(run, point));
            }
            Moment::BeforeCall { call, ref file, ref writes } => {
                if writes.as_ref().is_some_and(|writes| writes.is_private) {
                    self.owner = Some((index, true));
                }
                let writer = Writer::of_call(run.calls.get(&call), file.as_deref(), writes.as_deref());
                self.writers.insert(own(call), writer);
            }
            Moment::LeftRunning { call } => {
                let writer = || Writer::of_call(run.calls.get(&call), None, None);
                self.writers.entry(own(call)).or_insert_with(writer).state = State::Background;
            }
            // Only a point of the whole workspace shows all that leftover processes did.
            Moment::AfterCall { call, file: Some(_), .. } => _ = self.writers.remove(&own(call)),
            Moment::AfterCall { call, file: None, has_background_processes: has_processes_left, .. } => {
                let ended = self.writers.remove(&own(call));
                let is_leftover = |other: &CallRef, writer: &Writer| {
                    other.run == index
                        && writer.state == State::LeftProcesses
                        && node_of(other.call) == node_of(call)
                };
                if !has_processes_left {
                    self.writers.retain(|other, writer| !is_leftover(other, writer));
                } else if !self.writers.iter().any(|(other, writer)| is_leftover(other, writer)) {
                    self.writers.insert(own(call), Writer::left_by(ended));
                }
            }
            Moment::TurnStart { .. } | Moment::TurnEnd => {
                // The model has stopped waiting. The CLI still waits for its hooks, which run at this moment.
                for (call, writer) in self.writers.iter_mut().filter(|(call, _)| call.run == index) {
                    let is_the_models =
                        run.calls.get(&call.call).is_some_and(|call| call.origin == Origin::Agent);
                    if writer.state == State::Awaited && is_the_models {
                        writer.state = State::Background;
                    }
                }
            }
            Moment::NodeEnd { ref node } => {
                self.writers.retain(|call, _| call.run != index || node_of(call.call) != Some(node));
            }
            Moment::RunEnd => self.writers.retain(|call, _| call.run != index),
            Moment::RunStart | Moment::NodeStart { .. } | Moment::Unwatched | Moment::Saved { .. } => {}
        }
    }

    /// Puts in doubt the writers of `run` that end after `point` with no point to mark it.
    fn follow_gaps(&mut self, index: usize, run: &Run, point: &Point) {
        let next = run.points.iter().skip(point.number + 1).find(|next| next.workspace == point.workspace);
        let goes_on = match next {
            Some(next) => next.invocation == point.invocation,
            None => run.status == Status::Running && run.invocations == point.invocation,
        };
        if let Some((_, is_at_work)) = self.owner.as_mut().filter(|(owner, _)| *owner == index) {
            *is_at_work = goes_on;
        }
        // Before points were numbered, the end of a `run` node or of `exec` stood for the end of its one call.
        let next_is_its_end = next.is_some_and(|next| {
            next.sequence.is_none() && matches!(next.moment, Moment::NodeEnd { .. } | Moment::RunEnd)
        });
        let ends_before_next = |call: &Call| {
            let has_ended = matches!(call.state, CallState::Finished | CallState::Refused);
            has_ended
                && !(call.saved_after.contains(&point.workspace) || next_is_its_end)
                && next.is_none_or(|next| call.points_before_end <= next.number)
        };
        for (call, writer) in self.writers.iter_mut().filter(|(call, _)| call.run == index) {
            if !goes_on {
                writer.state = State::Orphaned;
            } else if writer.state != State::Orphaned
                && run.calls.get(&call.call).is_some_and(ends_before_next)
            {
                writer.state = State::Ending;
            }
        }
    }

    #[expect(clippy::indexing_slicing, reason = "every such index was taken from these runs")]
    pub(crate) fn run(&self, index: usize) -> &Run {
        &self.runs[index]
    }

    pub(crate) fn call(&self, call: CallRef) -> Option<&Call> {
        self.run(call.run).calls.get(&call.call)
    }
}

impl Step {
    /// As the record of an undo names it.
    pub(crate) fn name(&self) -> (String, String) {
        (self.from.to_string(), self.to.to_string())
    }

    pub(crate) fn reversal(&self) -> Reversal {
        Reversal { before: self.from, after: self.to, is_certain: self.author == Author::Calls }
    }
}

#[cfg(test)]
mod tests;
