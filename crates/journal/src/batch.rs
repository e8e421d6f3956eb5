//! A batch is the runs that one command begins. That command holds a lock while it may begin more, so that another
//! process can tell a gap between two runs from the end.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use hobble_policy::{create_private_dir, random_name};

use crate::error::At;
use crate::{JournalError, Runs};

/// A batch that this process may add runs to, until it is dropped.
pub struct OpenBatch {
    name: String,
    path: PathBuf,
    _lock: File,
}

impl OpenBatch {
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for OpenBatch {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Runs {
    pub fn open_batch(&self) -> Result<OpenBatch, JournalError> {
        let folder = self.batches();
        let name = create_private_dir(&folder).and_then(|()| random_name()).at(&folder)?;
        let path = folder.join(&name);
        let lock = File::create(&path).and_then(|file| file.lock().map(|()| file)).at(&path)?;
        Ok(OpenBatch { name, path, _lock: lock })
    }

    /// Removes the lock that a killed command has left.
    pub fn forget_batch(&self, name: &str) {
        if !self.is_batch_open(name) {
            let _ = fs::remove_file(self.batches().join(name));
        }
    }

    /// Whether the command that began a batch is still there.
    pub fn is_batch_open(&self, name: &str) -> bool {
        File::open(self.batches().join(name))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
