//! What later undos have made of each change.

use std::collections::{BTreeMap, BTreeSet};

use hobble_journal::{Moment, Purpose, Undone};

use super::{Attribution, Author, WHOLE_RUN};
use crate::{Call, Run, Status};

/// What undos have made of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Stands,
    /// An undo left all of it in place. A plain undo passes over it from then on.
    Kept,
    Undone,
}

impl Attribution {
    /// For each step, what the undos among the first `marks` marks made of it. An undo that a later one
    /// took back, or returned to a point before, counts for nothing.
    pub(super) fn fates(&self, marks: usize) -> Vec<Fate> {
        let mut fates = vec![Fate::Stands; self.steps.len()];
        // Each call that was undone, with the changes that each of its undos left in place.
        let mut undone_calls = BTreeMap::<_, Vec<&Vec<_>>>::new();
        let mut kept_calls = BTreeSet::new();
        let mut returned_to = marks;
        for (place, mark) in self.marks.iter().enumerate().take(marks).rev() {
            let Run {
                id,
                purpose: Purpose::Undo { undone, kept, kept_changes, .. },
                status: Status::Passed,
                ..
            } = self.run(mark.run)
            else {
                continue;
            };
            let is_void = place >= returned_to || undone_calls.contains_key(&(id.as_str(), WHOLE_RUN));
            if mark.point.moment != Moment::RunStart || is_void {
                continue;
            }
            match undone {
                Undone::Calls(calls) => {
                    let kept = BTreeSet::from_iter(kept);
                    for call in calls {
                        if kept.contains(call) {
                            kept_calls.insert((call.0.as_str(), call.1));
                        } else {
                            undone_calls.entry((call.0.as_str(), call.1)).or_default().push(kept_changes);
                        }
                    }
                }
                Undone::AllSince(point) => {
                    let mut earlier = self.marks.iter().enumerate().take(place).rev();
                    if let Some((place, since)) =
                        earlier.find(|(_, mark)| mark.point.id.to_string() == *point)
                    {
                        let steps = self.steps.iter().zip(&mut fates);
                        for (step, fate) in steps.take(mark.steps_before).skip(since.steps_before) {
                            if !kept_changes.contains(&step.name()) {
                                *fate = Fate::Undone;
                            } else if step.author != Author::Others {
                                *fate = Fate::Kept.max(*fate);
                            }
                        }
                        returned_to = place;
                    }
                }
                Undone::SomePaths => {}
            }
        }
        for (step, fate) in self.steps.iter().zip(&mut fates) {
            for call in step.calls.iter().map(|call| (self.run(call.run).id.as_str(), call.call)) {
                let undos = undone_calls.get(&call).map_or(&[][..], Vec::as_slice);
                if undos.iter().any(|kept| kept.is_empty() || !kept.contains(&step.name())) {
                    *fate = Fate::Undone;
                } else if !undos.is_empty() || kept_calls.contains(&call) {
                    *fate = Fate::Kept.max(*fate);
                }
            }
        }
        fates
    }

    /// The calls of `run` whose change was undone after the run's last point.
    pub(crate) fn undone_since_last_point(&self, run: usize) -> Vec<&Call> {
        let marks = self.marks.iter().rposition(|mark| mark.run == run).unwrap_or_default();
        let steps = self.steps.iter().zip(self.fates(marks));
        let steps = steps.filter(|(step, then)| step.fate == Fate::Undone && *then != Fate::Undone);
        let calls = steps.flat_map(|(step, _)| &step.calls).filter(|call| call.run == run);
        calls.filter_map(|call| self.call(*call)).collect()
    }

    /// The runs with a change that has not been undone, the one with the newest change first.
    pub(crate) fn runs_in_effect(&self) -> Vec<usize> {
        let mut seen = BTreeSet::new();
        let steps = self.steps.iter().rev().filter(|step| step.fate == Fate::Stands);
        let runs = steps.flat_map(|step| step.calls.iter().rev()).map(|call| call.run);
        runs.filter(|run| !matches!(self.run(*run).purpose, Purpose::Undo { .. }) && seen.insert(*run))
            .collect()
    }
}
