//! Private folders for as long as a sandbox needs them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use hobble_mounts::VAR_TMP_FOLDER;
use hobble_policy::{Explain, Places, create_private_dir, random_name, unwritable};
use hobble_workspace::remove_tree;

/// A private folder that lasts as long as this value. One that a killed hobble left behind is removed
/// when another hobble makes its first.
pub struct Scratch {
    path: PathBuf,
    _in_use: File,
}

impl Scratch {
    pub fn new(places: &Places) -> io::Result<Self> {
        let parent = places.scratch();
        Self::make_in(&parent).map_err(|cause| unwritable(cause).within(parent.display()).to_io())
    }

    /// Removes these folders of the cache, and all that was left behind. Each is moved first, so that a
    /// run which starts meanwhile finds it whole or not at all.
    pub fn discard(places: &Places, folders: impl Iterator<Item = PathBuf>) -> io::Result<()> {
        let parent = places.scratch();
        for folder in folders.filter(|folder| folder.exists()) {
            create_private_dir(&parent)?;
            fs::rename(folder, parent.join(random_name()?))?;
        }
        if parent.exists() { sweep(&parent) } else { Ok(()) }
    }

    fn make_in(parent: &Path) -> io::Result<Self> {
        create_private_dir(parent)?;
        static IS_SWEPT: AtomicBool = AtomicBool::new(false);
        if !IS_SWEPT.swap(true, Ordering::Relaxed) {
            sweep(parent)?;
        }
        // Held until the new folder is locked, or another process would take it for abandoned.
        let all = File::open(parent)?;
        all.lock_shared()?;
        let path = parent.join(random_name()?);
        create_private_dir(&path.join("tmp"))?;
        fs::create_dir(path.join(VAR_TMP_FOLDER))?;
        let in_use = File::open(&path)?;
        in_use.lock()?;
        all.unlock()?;
        Ok(Self { path, _in_use: in_use })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What a node's sandboxes share as `/tmp`.
    pub(crate) fn tmp(&self) -> PathBuf {
        self.path.join("tmp")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_tree(&self.path);
    }
}

/// Removes the folders that no one uses.
fn sweep(parent: &Path) -> io::Result<()> {
    let all = File::open(parent)?;
    all.lock()?;
    for entry in fs::read_dir(parent)? {
        let path = entry?.path();
        if File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
            remove_tree(&path);
        }
    }
    all.unlock()
}
