//! Fixtures: files with a secret's name whose content is no secret, since git has it committed or an agent wrote it.
//!
//! The store notes each such content by a digest, so that every later scan holds that content, and no other.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use hobble_policy::{Places, create_private_dir};

use crate::folder::Folder;
use crate::packs::private_file;
use crate::scan::CHUNK_BYTES;
use crate::{Store, Workspace};

/// Those of one workspace. Paths are relative to it.
#[derive(Clone)]
pub struct Fixtures {
    root: PathBuf,
    /// Holds an empty file for each digest.
    folder: PathBuf,
}

impl Fixtures {
    pub fn of(places: &Places, workspace: &Workspace) -> Self {
        let root = workspace.root().to_owned();
        Self { folder: Store::folder(places, &root).join("fixtures"), root }
    }

    /// The file at `path`, if it is small and no link leads to it.
    pub fn read(&self, path: &Path) -> Option<(Vec<u8>, Metadata)> {
        let mut names = path.iter();
        let name = names.next_back()?;
        let folder =
            names.try_fold(Folder::root(&self.root).ok()?, |folder, name| folder.folder(name)).ok()?;
        let file = folder.file(name).ok()?.0;
        Some((small_content(&file)?, file.metadata().ok()?))
    }

    pub fn has(&self, path: &Path, content: &[u8]) -> bool {
        self.note(path, content).exists()
    }

    pub fn add(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        create_private_dir(&self.folder)?;
        private_file().open(self.note(path, content)).map(drop)
    }

    fn note(&self, path: &Path, content: &[u8]) -> PathBuf {
        let digest = blake3::hash(&[path.as_os_str().as_encoded_bytes(), b"\0", content].concat());
        self.folder.join(digest.to_hex().as_str())
    }
}

/// `None` unless it is shorter than one chunk.
pub(crate) fn small_content(file: &File) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    let size = file.take(CHUNK_BYTES).read_to_end(&mut content).ok()?;
    ((size as u64) < CHUNK_BYTES).then_some(content)
}
