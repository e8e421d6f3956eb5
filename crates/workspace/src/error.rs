use std::io;
use std::path::{Path, PathBuf};

use hobble_policy::printable_line;

use crate::PointId;

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("the folder {} does not exist\nhint: check the path", shown(.0))]
    Missing(PathBuf),
    #[error("{} cannot be a workspace: {why}\nhint: start hobble in a project's own folder", shown(.path))]
    Refused { path: PathBuf, why: &'static str },
    #[error("cannot read the folder {}: {cause}\nhint: check its permissions", shown(.path))]
    Unreadable { path: PathBuf, cause: io::Error },
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "cannot use the restore points in {}: {cause}\nhint: check the folder's permissions and free space",
        shown(.path)
    )]
    Store { path: PathBuf, cause: io::Error },
    #[error(
        "the restore points in {} have format {version}, which is newer than this hobble\nhint: upgrade hobble",
        shown(.path)
    )]
    NewerFormat { path: PathBuf, version: u32 },
    #[error(
        "the restore points in {} are damaged\nhint: try another point, or move that folder away to start afresh",
        shown(.0)
    )]
    Damaged(PathBuf),
    #[error("this workspace has no restore point {}\nhint: `hobble history` lists them", .0.short())]
    UnknownPoint(PointId),
    #[error("cannot read {}: {cause}\nhint: check that it exists and that you may read it", shown(.path))]
    Read { path: PathBuf, cause: io::Error },
    #[error(
        "cannot restore {}: {cause}\nhint: check permissions and free space, then run the undo again",
        shown(.path)
    )]
    Restore { path: PathBuf, cause: io::Error },
    #[error(
        "{} changed after the undo was planned, so the undo stopped\nhint: run the undo again",
        shown(.0)
    )]
    ChangedSince(PathBuf),
}

/// An agent chooses file names, and errors end up on a terminal.
fn shown(path: &Path) -> String {
    printable_line(&path.to_string_lossy())
}
