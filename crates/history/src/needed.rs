//! Which runs' records a workspace's restore points need.
//!
//! Who changed what since a point is read from every run after it, so only the start of a workspace's past can go.
//! The exception is a graph that made no call there, as when it worked in private checkouts: it changed nothing,
//! and is needed only for a point that no later run has saved too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hobble_journal::{Moment, Purpose, RunId, Undone};
use hobble_workspace::PointId;

use crate::Run;
use crate::attribution::in_order;

/// Those of `runs` that are needed in `root`, given the points that its store holds and the runs that stay anyway.
/// They may in turn need more, so the caller asks until nothing is added.
pub fn needed_in(
    root: &Path,
    runs: &[Run],
    held: &[PointId],
    stays: impl Fn(&Run) -> bool,
) -> BTreeSet<RunId> {
    let marks = in_order(runs, root).into_iter().filter_map(|(run, point)| Some((runs.get(run)?, point)));
    let marks = Vec::from_iter(marks);
    let could_write = |(run, point): &&(&Run, &crate::Point)| {
        !run.is_graph() || matches!(point.moment, Moment::BeforeCall { .. } | Moment::LeftRunning { .. })
    };
    let writers = BTreeSet::from_iter(marks.iter().filter(could_write).map(|(run, _)| &run.id));
    // Places among the marks.
    let (mut last_saves, mut named, mut returned_to) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for (place, (run, point)) in marks.iter().enumerate() {
        if let Purpose::Undo { undone: Undone::AllSince(since), .. } = &run.purpose
            && point.moment == Moment::RunStart
            && stays(run)
        {
            returned_to.extend(last_saves.get(since).copied());
        }
        last_saves.insert(point.id.to_string(), place);
        named.extend(point.name().filter(|_| held.contains(&point.id)).map(|name| (name, place)));
    }
    let of_held = held.iter().filter_map(|point| last_saves.get(&point.to_string()).copied());
    let wanted = BTreeSet::from_iter(of_held.chain(named.into_values()).chain(returned_to));
    let (mut needed, mut has_begun) = (BTreeSet::new(), false);
    for (place, (run, _)) in marks.iter().enumerate() {
        let is_writer = writers.contains(&run.id);
        has_begun |= wanted.contains(&place) || is_writer && stays(run);
        if wanted.contains(&place) || has_begun && is_writer {
            needed.insert(run.id.clone());
        }
    }
    needed
}
