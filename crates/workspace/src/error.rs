use std::io;
use std::path::{Path, PathBuf};

use hobble_policy::{human_size, printable_line};

use crate::PointId;

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("the path {} is not UTF-8, which hobble's record needs\nhint: rename the folder", .0.display())]
    NotUtf8(PathBuf),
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
        "cannot use the restore points in {}: {cause}\nhint: check the folder's permissions and free space. \
         `hobble clean` shows what can be freed, and HOBBLE_HOME chooses another folder",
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
    #[error(
        "the restore point {} has been pruned to free space\nhint: `hobble history` shows which are still held",
        .0.short()
    )]
    Pruned(PointId),
    #[error(
        "a restore point does not fit in the quota of {}, even without the old ones\n\
         hint: raise `quota` under [store] in config.toml, move large files out of the project, or \
         drop its named points too with `hobble clean --all`",
        human_size(*quota)
    )]
    OverQuota { quota: u64, needed: u64 },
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
