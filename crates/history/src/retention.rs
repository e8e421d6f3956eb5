//! Which restore points are worth their space. Only the journals know their times and names.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use hobble_journal::{Asked, Event, Moment, Record, Runs};
use hobble_policy::Places;
use hobble_workspace::{PointId, Retention};

/// Of the points `held`, those that have a name or that an open gate shows, and those last saved after `since`.
pub fn retention(places: &Places, root: &Path, held: &[PointId], since: SystemTime) -> io::Result<Retention> {
    let runs = Runs::new(places);
    let (mut named, mut saved_at, mut knows_all) = (HashMap::new(), HashMap::new(), true);
    let mut at_gates = Vec::new();
    for run in runs.list().map_err(io::Error::other)? {
        let records = runs.read(&run).inspect_err(|_| knows_all = false).unwrap_or_default();
        at_gates.extend(shown_at_open_gates(&records, root));
        for Record { time, event } in records {
            if let Event::PointSaved { workspace, point, moment, .. } = event
                && workspace == root
                && let Ok(point) = point.parse::<PointId>()
            {
                let last = saved_at.entry(point).or_insert(time);
                *last = time.max(*last);
                if let Moment::Saved { name: Some(name) } = moment {
                    // Runs come newest first, and a name means the last point that was given it.
                    named.entry(name).or_insert(point);
                }
            }
        }
    }
    // A record that cannot be read may be the one that knows a point.
    let mut known = Vec::from_iter(held.iter().filter(|point| saved_at.contains_key(point) || !knows_all));
    known.sort_by_key(|point| std::cmp::Reverse(saved_at.get(point)));
    let is_expired = |point: &&PointId| {
        saved_at.get(point).is_some_and(|time| SystemTime::try_from(*time).is_ok_and(|time| time <= since))
    };
    let (expired, newest_first) = known.into_iter().partition(is_expired);
    Ok(Retention { always: named.into_values().chain(at_gates).collect(), newest_first, expired })
}

fn shown_at_open_gates(records: &[Record], root: &Path) -> Vec<PointId> {
    let mut open = HashMap::new();
    for Record { event, .. } in records {
        match event {
            Event::QuestionAsked { question, asked: Asked::Gate { shown, .. }, .. } => {
                open.insert(question, shown);
            }
            Event::QuestionClosed { question, .. } => _ = open.remove(question),
            Event::RunCancelled | Event::RunFinished { .. } => open.clear(),
            _ => {}
        }
    }
    let shown = open.into_values().flatten().filter(|shown| shown.workspace == root);
    shown.flat_map(|shown| [&shown.from, &shown.to]).filter_map(|point| point.parse().ok()).collect()
}
