//! Which restore points are worth their space. Only the journals know their order, their names and their age.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use hobble_journal::Asked;
use hobble_policy::{Explain, Places};
use hobble_workspace::{PointId, Retention};

use crate::Catalog;
use crate::attribution::in_order;

/// Sorts the points that a store holds. Those that have a name or that an open gate shows always stay, and the
/// rest go oldest first by the record's order. Those last saved at `since` or earlier have expired.
pub fn retention(
    places: &Places,
    root: &Path,
    stored: &[PointId],
    since: SystemTime,
) -> io::Result<Retention> {
    let catalog = Catalog::open(places).map_err(|error| error.to_io())?;
    let runs = catalog.oldest_first(root);
    let (mut last_saves, mut named) = (HashMap::new(), HashMap::new());
    for (place, (_, point)) in in_order(&runs, root).into_iter().enumerate() {
        last_saves.insert(point.id, (place, point.time));
        if let Some(name) = point.name() {
            named.insert(name, point.id);
        }
    }
    let mut always = Vec::from_iter(named.into_values());
    for question in runs.iter().flat_map(|run| run.questions.open()) {
        let Asked::Gate { shown, .. } = &question.asked else { continue };
        let ends =
            shown.iter().filter(|shown| shown.workspace == root).flat_map(|shown| [&shown.from, &shown.to]);
        always.extend(ends.filter_map(|point| point.parse::<PointId>().ok()));
    }
    let mut known = stored.to_vec();
    // A record that cannot be read may be the one that knows a point.
    if catalog.newest_skipped().is_none() {
        known.retain(|point| last_saves.contains_key(point));
    }
    known.sort_by_key(|point| std::cmp::Reverse(last_saves.get(point)));
    let last_saved = |point: &PointId| SystemTime::try_from(last_saves.get(point)?.1).ok();
    let is_expired = |point: &PointId| last_saved(point).is_some_and(|time| time <= since);
    let (expired, newest_first) = known.into_iter().partition(is_expired);
    Ok(Retention { always, newest_first, expired })
}
