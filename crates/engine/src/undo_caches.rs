//! An undo's part in the project's caches, which no restore point holds.

use std::path::Path;
use std::time::Duration;

use hobble_broker::{ChangedCaches, Scratch};
use hobble_history::{Catalog, HistoryError, Subject, Undo};
use hobble_journal::{Purpose, RunId, Undone};
use hobble_policy::Places;

use crate::EngineError;
use crate::graph_run::convert;

pub struct CachesToEmpty {
    pub changed: ChangedCaches,
    /// A run in private checkouts, which shares them. They cannot be emptied under it.
    pub used_by: Option<RunId>,
}

impl CachesToEmpty {
    fn of(places: &Places, project: &Path, changed: ChangedCaches) -> Result<Self, EngineError> {
        let used_by = if changed.names.is_empty() {
            None
        } else {
            Catalog::open(places)?.live_in_worktrees(project)?
        };
        Ok(Self { changed, used_by })
    }
}

/// The caches that have been written since the work that `undo` takes back began. An undo of chosen paths has none.
pub fn caches_to_empty(places: &Places, undo: &Undo) -> Result<CachesToEmpty, EngineError> {
    let own = undo.workspace().root();
    // Commands in a second workspace have the caches of the project that it was added to.
    let added = undo.subject.run().and_then(|run| run.added.iter().find(|(added, _)| added == own));
    let root = added.map_or(own, |(_, project)| project);
    let since = match &undo.subject {
        _ if matches!(undo.purpose(), Purpose::Undo { undone: Undone::SomePaths, .. }) => None,
        // A merge only moves files. What has been put in the caches since is the work of tasks and their checks.
        Subject::Work { run, .. } if matches!(run.purpose, Purpose::Integrate { .. }) => None,
        Subject::Work { run, .. } => Some(run.started),
        Subject::Point(id) => {
            let catalog = Catalog::open(places)?;
            let points = catalog.of(root).flat_map(|run| run.points);
            points.filter(|point| point.id == *id).map(|point| point.time).min()
        }
        // They are emptied before the first file is touched.
        Subject::Interrupted { .. } => None,
    };
    let changed = since.map(|time| ChangedCaches::since(places, root, convert::time(time)));
    CachesToEmpty::of(places, root, changed.unwrap_or_default())
}

/// With no change to a file left to take back, all that runs have written in the project's caches.
pub fn all_caches(places: &Places, project: &Path) -> Result<CachesToEmpty, EngineError> {
    CachesToEmpty::of(places, project, ChangedCaches::since(places, project, Duration::ZERO))
}

pub fn empty_caches(
    places: &Places,
    CachesToEmpty { changed: caches, used_by }: &CachesToEmpty,
) -> Result<(), EngineError> {
    if let Some(run) = used_by {
        return Err(HistoryError::StillWorking(run.clone()).into());
    }
    let emptied = caches.mark_undone().and_then(|()| {
        if caches.names.is_empty() { Ok(()) } else { caches.empty(Scratch::new(places)?.path()) }
    });
    emptied.map_err(|cause| EngineError::NotFreed { path: places.scratch(), cause })
}
