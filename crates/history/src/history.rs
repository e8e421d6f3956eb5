//! The listing of `hobble history`: a timeline's points and steps as entries, in the order of the record.

use std::collections::BTreeSet;

use hobble_journal::{Moment, Origin, Purpose};
use hobble_workspace::{Changes, LeftOut, PointId};
use jiff::Timestamp;

use crate::attribution::{Attribution, Step};
use crate::{Author, Call, Fate, Result, Run, Timeline};

pub struct History<'a> {
    /// Oldest first.
    pub entries: Vec<Entry<'a>>,
    /// How many runs came before these.
    pub earlier_runs: usize,
    /// What a restore point of the workspace leaves out now.
    pub left_out: Vec<LeftOut>,
}

pub struct Entry<'a> {
    pub time: Timestamp,
    /// The workspace at that time, and so before a change.
    pub point: PointId,
    /// `None` for what others changed.
    pub run: Option<&'a Run>,
    pub kind: EntryKind<'a>,
}

pub enum EntryKind<'a> {
    RunStart,
    /// The start of a turn, counted from 1.
    Turn {
        number: usize,
        prompt: Option<&'a str>,
    },
    RunEnd,
    Saved(Option<&'a str>),
    Change {
        author: Author,
        calls: Vec<&'a Call>,
        /// `None` if its points have been pruned.
        changes: Option<Changes>,
        fate: Fate,
    },
}

impl Timeline {
    /// All from the start of the last `runs` runs on, and every named point.
    pub fn history(&self, runs: usize) -> Result<History<'_>> {
        let Attribution { steps, marks, .. } = &self.attribution;
        // A run in private checkouts has no point here, and does not count.
        let with_points = BTreeSet::from_iter(marks.iter().map(|mark| mark.run));
        let earlier_runs = with_points.len().saturating_sub(runs);
        let oldest = with_points.into_iter().nth(earlier_runs).unwrap_or(usize::MAX);
        let first = marks.iter().position(|mark| mark.run >= oldest).unwrap_or(marks.len());
        let mut next_step = marks.get(first).map_or(steps.len(), |mark| mark.steps_before);
        let mut entries = Vec::new();
        for (place, mark) in marks.iter().enumerate() {
            for step in steps.get(next_step..mark.steps_before).unwrap_or_default() {
                entries.extend(self.entry(step)?);
                next_step += 1;
            }
            let (run, point) = (self.attribution.run(mark.run), &mark.point);
            let kind = match &point.moment {
                Moment::Saved { name } => EntryKind::Saved(name.as_deref()),
                Moment::RunStart if !matches!(run.purpose, Purpose::Save) => EntryKind::RunStart,
                Moment::RunEnd => EntryKind::RunEnd,
                Moment::TurnStart { prompt } => {
                    EntryKind::Turn { number: point.turn, prompt: prompt.as_deref() }
                }
                _ => continue,
            };
            if place >= first || point.name().is_some() {
                entries.push(Entry { time: point.time, point: point.id, run: Some(run), kind });
            }
        }
        for step in steps.iter().skip(next_step) {
            entries.extend(self.entry(step)?);
        }
        Ok(History { entries, earlier_runs, left_out: self.store.left_out(self.now)? })
    }

    /// `None` for a step that changed nothing worth naming, such as git's cached file times.
    fn entry(&self, step: &Step) -> Result<Option<Entry<'_>>> {
        let changes = self.changes(step)?;
        if changes.as_ref().is_some_and(Changes::is_empty) {
            return Ok(None);
        }
        let mut calls = Vec::from_iter(step.calls.iter().filter_map(|call| self.attribution.call(*call)));
        // A CLI's git and status line run beside the model's calls. They are named only if nothing else ran.
        let is_the_clis = |call: &Call| call.origin == Origin::Runtime && call.is_command();
        if step.author == Author::Calls && !calls.iter().all(|call| is_the_clis(call)) {
            calls.retain(|call| !is_the_clis(call));
        }
        let kind = EntryKind::Change { author: step.author, calls, changes, fate: step.fate };
        let run = step.calls.last().map(|call| self.attribution.run(call.run));
        Ok(Some(Entry { time: step.time, point: step.from, run, kind }))
    }
}
