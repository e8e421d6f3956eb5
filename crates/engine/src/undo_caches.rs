//! An undo's part in the project's caches, which no restore point holds.

use std::path::Path;
use std::time::Duration;

use hobble_broker::{ChangedCaches, Scratch};
use hobble_history::{Catalog, Subject, Undo};
use hobble_journal::{Purpose, Undone};
use hobble_policy::Places;

use crate::EngineError;
use crate::graph_run::convert;

/// The caches that have been written since the work that `undo` takes back began. An undo of chosen paths has none.
pub fn caches_to_empty(places: &Places, undo: &Undo) -> Result<ChangedCaches, EngineError> {
    let own = undo.workspace().root();
    // Commands in a second workspace have the caches of the project that it was added to.
    let added = undo.subject.run().and_then(|run| run.added.iter().find(|(added, _)| added == own));
    let root = added.map_or(own, |(_, project)| project);
    let since = match &undo.subject {
        _ if matches!(undo.purpose(), Purpose::Undo { undone: Undone::SomePaths, .. }) => None,
        Subject::Work { run, .. } => Some(run.started),
        Subject::Point(id) => {
            let catalog = Catalog::open(places)?;
            let points = catalog.of(root).flat_map(|run| run.points);
            points.filter(|point| point.id == *id).map(|point| point.time).min()
        }
        // They are emptied before the first file is touched.
        Subject::Interrupted { .. } => None,
    };
    Ok(since.map(|time| ChangedCaches::since(places, root, convert::time(time))).unwrap_or_default())
}

/// With no change to a file left to take back, all that runs have written in the project's caches.
pub fn all_caches(places: &Places, project: &Path) -> ChangedCaches {
    ChangedCaches::since(places, project, Duration::ZERO)
}

pub fn empty_caches(places: &Places, caches: &ChangedCaches) -> Result<(), EngineError> {
    let emptied = caches.mark_undone().and_then(|()| {
        if caches.names.is_empty() { Ok(()) } else { caches.empty(Scratch::new(places)?.path()) }
    });
    emptied.map_err(|cause| EngineError::NotFreed { path: places.scratch(), cause })
}
