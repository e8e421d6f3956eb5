//! Where a workspace's files lie on the host, and where its sandboxes see them.
//!
//! The two differ for a private checkout, which stands in its project's place. What an agent, a command or the
//! guard says is a path inside. What hobble itself opens is a path on the host.

use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Placement {
    folder: PathBuf,
    at: PathBuf,
}

impl Placement {
    pub fn new(folder: &Path, at: &Path) -> Self {
        Self { folder: folder.to_owned(), at: at.to_owned() }
    }

    /// The workspace's folder on the host.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The workspace's path inside.
    pub fn at(&self) -> &Path {
        &self.at
    }

    pub fn inside(&self, on_host: &Path) -> PathBuf {
        moved(on_host, &self.folder, &self.at)
    }

    pub fn on_host(&self, inside: &Path) -> PathBuf {
        moved(inside, &self.at, &self.folder)
    }

    /// Whether the workspace takes the place of this path of the host, which no sandbox can then see.
    pub fn displaces(&self, on_host: &Path) -> bool {
        on_host.starts_with(&self.at) && !on_host.starts_with(&self.folder)
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        Ok(rest) => to.iter().chain(rest).collect(),
        Err(_) => path.to_owned(),
    }
}
