//! A workspace's past, to be read.

use hobble_journal::{Moment, Origin, Task};
use hobble_workspace::{Changes, LeftOut, PointId};
use jiff::Timestamp;

use crate::steps::{Author, Step};
use crate::{Call, HistoryError, Run, Timeline};

pub struct History<'a> {
    /// Oldest first.
    pub entries: Vec<Entry<'a>>,
    /// How many runs came before these.
    pub earlier_runs: usize,
    /// Of the workspace as it is now.
    pub left_out: Vec<LeftOut>,
}

pub struct Entry<'a> {
    pub time: Timestamp,
    /// The workspace at that time, and so before a change.
    pub point: PointId,
    /// `None` for what others changed.
    pub run: Option<&'a Run>,
    pub what: Happening<'a>,
}

pub enum Happening<'a> {
    RunStart,
    /// Counted from 1.
    Turn(usize),
    RunEnd,
    Saved(Option<&'a str>),
    Change {
        author: Author,
        calls: Vec<&'a Call>,
        /// `None` if its points have been pruned.
        changes: Option<Changes>,
        is_taken_back: bool,
    },
}

impl Timeline {
    /// From the start of the last `runs` runs on, and every named point.
    pub fn history(&self, runs: usize) -> Result<History<'_>, HistoryError> {
        let earlier_runs = self.runs.len().saturating_sub(runs);
        let (marks, steps) = (&self.trace.marks, &self.trace.steps);
        let first = marks.iter().position(|mark| mark.run >= earlier_runs).unwrap_or(marks.len());
        let mut next_step = marks.get(first).map_or(steps.len(), |mark| mark.steps);
        let (mut entries, mut turns) = (Vec::new(), vec![0; self.runs.len()]);
        let mut add_steps = |entries: &mut Vec<_>, until: usize| {
            for (step, stands) in steps.iter().zip(&self.stands).take(until).skip(next_step) {
                entries.extend(self.change(step, *stands)?);
            }
            next_step = next_step.max(until);
            Ok::<_, HistoryError>(())
        };
        for (place, mark) in marks.iter().enumerate() {
            add_steps(&mut entries, mark.steps)?;
            let (run, point) = (self.run(mark.run), &mark.point);
            let what = match (&point.moment, turns.get_mut(mark.run)) {
                (Moment::Saved { name }, _) => Happening::Saved(name.as_deref()),
                (Moment::RunStart, _) if !matches!(run.task, Task::Save) => Happening::RunStart,
                (Moment::RunEnd, _) => Happening::RunEnd,
                (Moment::TurnStart, Some(turn)) => {
                    *turn += 1;
                    Happening::Turn(*turn)
                }
                _ => continue,
            };
            if place >= first || point.name().is_some() {
                entries.push(Entry { time: point.time, point: point.id, run: Some(run), what });
            }
        }
        add_steps(&mut entries, steps.len())?;
        Ok(History { entries, earlier_runs, left_out: self.store.left_out(self.now)? })
    }

    fn change(&self, step: &Step, stands: bool) -> Result<Option<Entry<'_>>, HistoryError> {
        let changes = step.changes(&self.store)?;
        if changes.as_ref().is_some_and(Changes::is_empty) {
            return Ok(None);
        }
        let mut calls = Vec::from_iter(step.actors.iter().filter_map(|actor| self.call(*actor)));
        // A CLI's git and status line run beside the model's calls. They are named only if nothing else ran.
        let is_the_clis = |call: &Call| call.origin == Origin::Runtime && &*call.tool == "Bash";
        if step.author == Author::Calls && !calls.iter().all(|call| is_the_clis(call)) {
            calls.retain(|call| !is_the_clis(call));
        }
        let what = Happening::Change { author: step.author, calls, changes, is_taken_back: !stands };
        let run = step.actors.last().map(|actor| self.run(actor.run));
        Ok(Some(Entry { time: step.time, point: step.from, run, what }))
    }
}
