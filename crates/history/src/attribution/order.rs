//! The order of the points that different runs saved of one workspace. The clock has no say in it.

use std::collections::BTreeSet;
use std::path::Path;

use hobble_journal::{Purpose, RunId};
use jiff::Timestamp;

use crate::{Point, Run, Status};

/// A point's place among all of its workspace. The store numbers them. Those from before it did so come first,
/// by their times.
type Place = (Option<u64>, Timestamp);

const AFTER_ALL: Place = (Some(u64::MAX), Timestamp::MAX);

/// The places between which a run bears on others. Spans are ordered by their start.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    /// `None` is before all.
    first: Option<Place>,
    last: Place,
    id: RunId,
}

fn placed<'a>(run: &'a Run, root: &Path) -> impl Iterator<Item = (Place, &'a Point)> {
    let mut place = (None, Timestamp::MIN);
    run.points.iter().filter(move |point| point.workspace == root).map(move |point| {
        // Within a run, the journal's order holds whatever the clock did.
        place = place.max((point.sequence, point.sequence.map_or(point.time, |_| Timestamp::MIN)));
        (place, point)
    })
}

/// The points that `runs` saved of `root`, oldest first, each with its run's index.
pub(crate) fn in_order<'a>(runs: &'a [Run], root: &Path) -> Vec<(usize, &'a Point)> {
    let mut points = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        points.extend(placed(run, root).map(|(place, point)| (place, index, point)));
    }
    points.sort_by_key(|(place, ..)| *place);
    points.into_iter().map(|(_, run, point)| (run, point)).collect()
}

/// Those of `all` that bear on what `run` changed: all since the last moment before it at which none was under way.
/// They are looked at one at a time, so a project's past is never held whole.
pub(crate) fn bearing_on(run: &Run, root: &Path, all: impl Iterator<Item = Run>) -> BTreeSet<RunId> {
    let span = |run: &Run| {
        let places = || placed(run, root).map(|(place, _)| place);
        // An undo may refer to any earlier point, and a run that goes on has no end yet.
        let first = if matches!(run.purpose, Purpose::Undo { .. }) { None } else { Some(places().next()?) };
        let last = if run.status == Status::Running { AFTER_ALL } else { places().last()? };
        Some(Span { first, last, id: run.id.clone() })
    };
    let start = placed(run, root).next().map(|(place, _)| place);
    let (mut found, mut end) = (BTreeSet::new(), None);
    for Span { first, last, id } in BTreeSet::from_iter(all.filter_map(|run| span(&run))) {
        if end < first && first <= start {
            found.clear();
        }
        found.insert(id);
        end = end.max(Some(last));
    }
    found
}
