//! Workspaces, restore points and undo. `docs/store.md` describes the stored format.
//!
//! This code runs with the user's rights on files that an agent may be changing at that moment, so it
//! opens them only through `folder`, which follows no link. Only `restore`, `copy` and `mirror` write in a
//! workspace, only `refs` moves a branch outside one, and nothing here starts a process.

#![forbid(unsafe_code)]

mod bundles;
mod changes;
mod claim;
mod copy;
mod damage;
mod derived;
mod error;
mod file_diff;
mod fixtures;
mod folder;
mod git;
mod git_index;
mod git_objects;
mod identity;
mod index;
mod large;
mod lease;
mod left_out;
mod lines;
mod linked;
mod lock;
mod merge;
mod mirror;
mod moves;
mod object;
mod open_files;
mod original;
mod packs;
mod patch;
mod prune;
mod put_back;
mod ref_undo;
mod refs;
mod reftable;
mod relocation;
mod renames;
mod repository;
mod restore;
mod scan;
mod secret_notes;
mod secret_watch;
mod secrets;
mod stat_cache;
mod store;
mod stores;
#[cfg(test)]
mod tests;
mod threads;
mod tool_folders;
mod tracked;
mod tree;
mod undo;
mod view;
mod watcher;
mod workspace;

pub use changes::{Change, ChangeKind, Changes};
pub use claim::{Claim, Untracked};
pub use copy::remove_tree;
pub use damage::Damage;
pub use derived::{CACHE_FOLDERS, Derived, PackageChanges, names_packages_of};
pub use error::{StoreError, WorkspaceError};
pub use file_diff::{FileDiff, FilePair, Line, Renamed, Version};
pub use fixtures::Fixtures;
pub use left_out::{LeftOut, LostFile};
pub use linked::KeptShared;
pub use lock::LongWait;
pub use merge::{Choice, Paths};
pub use mirror::Mirroring;
pub use moves::{Move, Unheld};
pub use object::{InvalidPointId, PointId};
pub use open_files::OpenFile;
pub use prune::Retention;
pub use repository::GitChange;
pub use secret_watch::{FileVersion, HiddenPaths, SecretFile, SecretNews, SecretWatch};
pub use secrets::Secrets;
pub use store::{Begun, Checked, Quota, Saved, Store, Unprotected};
pub use tool_folders::FolderChange;
pub use undo::{GitUndo, Reversal, UndoPlan};
pub use view::{EntryKind, View, ViewError};
pub use watcher::{Changed, Feed, Watcher};
pub use workspace::Workspace;
