//! The space that hobble takes, and freeing it. The restore points and caches of a run that is still working
//! always stay.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hobble_broker::{Machine, Scratch};
use hobble_history::{Catalog, HistoryError, retention};
use hobble_journal::RunId;
use hobble_policy::Places;
use hobble_workspace::{Retention, Store, Workspace};
use serde::Serialize;

use crate::EngineError;

/// Which of a project's restore points go. Those of a working run never do.
#[derive(Clone, Copy)]
pub enum Prune {
    OverQuota,
    UnnamedBefore(SystemTime),
    All,
}

/// The space that hobble takes, in bytes on disk.
#[derive(Serialize)]
pub struct Space {
    pub projects: Vec<ProjectSpace>,
    pub records: u64,
    /// Private checkouts that are in use, or hold work.
    pub worktrees: u64,
    /// The `/tmp` of each working node, and what a killed hobble left.
    pub temporary: u64,
}

#[derive(Serialize)]
pub struct ProjectSpace {
    pub path: PathBuf,
    pub exists: bool,
    pub restore_points: u64,
    pub caches: u64,
}

#[derive(Default, Serialize)]
pub struct Cleaned {
    pub pruned_points: usize,
    /// The runs that are still working, whose points and whose projects' caches were left.
    pub working_runs: Vec<RunId>,
}

impl Space {
    pub fn measure(places: &Places) -> Self {
        let project = |workspace: Workspace| ProjectSpace {
            path: workspace.root().to_owned(),
            exists: workspace.root().is_dir(),
            restore_points: size(&Store::folder(places, workspace.root())),
            caches: size(&places.project_cache(workspace.root())),
        };
        Self {
            projects: Store::workspaces(places).into_iter().map(project).collect(),
            records: size(&places.journals().join("runs")),
            worktrees: size(places.worktrees()),
            temporary: size(&places.scratch()),
        }
    }

    pub fn total(&self) -> u64 {
        let projects = self.projects.iter().map(|project| project.restore_points + project.caches);
        projects.sum::<u64>() + self.records + self.worktrees + self.temporary
    }
}

/// Frees space in these projects. The stores come last, since pruning needs a little free space.
pub fn clean(
    machine: &Machine,
    projects: &[Workspace],
    prune: Prune,
    caches: bool,
) -> Result<Cleaned, EngineError> {
    let (places, mut cleaned) = (&machine.places, Cleaned::default());
    let catalog = Catalog::open(places)?;
    let mut idle = Vec::new();
    for workspace in projects {
        match catalog.require_unused(workspace) {
            Err(HistoryError::StillWorking(run)) => cleaned.working_runs.push(run),
            checked => idle.push(checked.map(|()| workspace.root())?),
        }
    }
    // What is left of the private checkouts of runs that have removed them all.
    let mut spent = Store::workspaces(places);
    spent.retain(|checkout| {
        let run =
            checkout.root().strip_prefix(places.worktrees()).ok().and_then(|inside| inside.iter().next());
        run.is_some_and(|run| !places.worktrees().join(run).exists())
    });
    let uncached = idle.iter().copied().filter(|_| caches).chain(spent.iter().map(Workspace::root));
    let discarded = uncached.map(|root| places.project_cache(root));
    Scratch::discard(places, discarded)
        .map_err(|cause| EngineError::NotFreed { path: places.scratch(), cause })?;
    spent.iter().try_for_each(|checkout| remove_store(places, checkout.root()))?;
    for workspace in projects.iter().filter(|workspace| Store::folder(places, workspace.root()).exists()) {
        let root = workspace.root();
        cleaned.pruned_points +=
            Store::open(places, workspace)?.prune(machine.settings.store.quota(), |held| match prune {
                Prune::OverQuota => retention(places, root, held, SystemTime::UNIX_EPOCH),
                Prune::UnnamedBefore(time) => retention(places, root, held, time),
                Prune::All => retention(places, root, held, SystemTime::UNIX_EPOCH)
                    .map(|known| Retention { expired: known.newest_first, ..Retention::default() }),
            })?;
        // Nothing can save there any more, so the store need not stay to be locked.
        if matches!(prune, Prune::All) && !root.exists() && idle.contains(&root) {
            remove_store(places, root)?;
        }
    }
    Store::free_unshared(places)
        .map_err(|cause| EngineError::NotFreed { path: places.restore_points(), cause })?;
    Ok(cleaned)
}

fn remove_store(places: &Places, root: &Path) -> Result<(), EngineError> {
    let path = Store::folder(places, root);
    fs::remove_dir_all(&path).map_err(|cause| EngineError::NotFreed { path, cause })
}

/// A folder's size on disk. It follows no link. What cannot be read counts as nothing, and so does a file that
/// has a name elsewhere too, as a large file of the project has. What stores share is split among them.
fn size(root: &Path) -> u64 {
    let (mut bytes, mut folders, mut unseen_names) = (0, vec![root.to_owned()], HashMap::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            let unseen =
                unseen_names.entry(found.ino()).or_insert(if found.is_dir() { 1 } else { found.nlink() });
            *unseen = unseen.saturating_sub(1);
            if let Some(stores) = Store::sharers(&entry.path(), &found) {
                bytes += found.blocks() * 512 / stores;
            } else if *unseen == 0 {
                bytes += found.blocks() * 512;
            }
            folders.extend(found.is_dir().then(|| entry.path()));
        }
    }
    bytes
}
