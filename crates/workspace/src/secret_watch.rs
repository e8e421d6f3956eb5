//! Keeps track of a folder's secret files while agents work in it. A file that was secret once stays so,
//! wherever it is moved and whatever becomes of the link that named it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hobble_policy::os;
use rustix::fs::{Mode, OFlags};

use crate::WorkspaceError;
use crate::secrets::{self, Links, Secrets};

/// Each takes a descriptor. Any further ones are found by name, as those in dependency folders are.
const MAX_FOLLOWED: usize = 200;

/// A file's device and inode.
type Identity = (u64, u64);

pub struct SecretWatch {
    root: PathBuf,
    followed: BTreeMap<Identity, File>,
    /// The first scan, which is current until it has been used.
    unused: Option<Secrets>,
    git_configs: Vec<PathBuf>,
}

/// What a sandbox that starts now must cover.
#[derive(Clone, Default)]
pub struct HiddenPaths {
    /// Each with the identity that the file at that path must still have.
    pub secrets: BTreeMap<PathBuf, Option<Identity>>,
    pub sockets: Vec<PathBuf>,
}

impl SecretWatch {
    /// Also gives what is there now. `root` has no link in it.
    pub fn begin(root: &Path) -> Result<(Self, Secrets), WorkspaceError> {
        let mut watch =
            Self { root: root.to_owned(), followed: BTreeMap::new(), unused: None, git_configs: Vec::new() };
        let found = watch.scan(Links::Count)?;
        watch.unused = Some(found.clone());
        Ok((watch, found))
    }

    pub fn hidden_paths(&mut self) -> Result<HiddenPaths, WorkspaceError> {
        let found = self.unused.take().map_or_else(|| self.scan(Links::Ignore), Ok)?;
        let mut secrets: BTreeMap<_, _> = found.hidden.into_iter().map(|path| (path, None)).collect();
        for (identity, file) in &self.followed {
            let path = whereabouts(file).map_err(|cause| self.unreadable(cause))?;
            secrets
                .extend(path.filter(|path| path.starts_with(&self.root)).map(|path| (path, Some(*identity))));
        }
        Ok(HiddenPaths { secrets, sockets: found.sockets })
    }

    /// The repositories' config files, as of the last scan.
    pub fn git_configs(&self) -> &[PathBuf] {
        &self.git_configs
    }

    fn scan(&mut self, links: Links) -> Result<Secrets, WorkspaceError> {
        let found = secrets::find(&self.root, links).map_err(|cause| self.unreadable(cause))?;
        for path in found.own.iter().take(MAX_FOLLOWED.saturating_sub(self.followed.len())) {
            let opened = rustix::fs::open(path, os::HOLD | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
            if let Ok(file) = opened.map(File::from)
                && let Some(metadata) = file.metadata().ok().filter(fs::Metadata::is_file)
                // Otherwise a link was swapped in on the way to it.
                && whereabouts(&file).is_ok_and(|real| real.as_ref() == Some(path))
            {
                self.followed.entry((metadata.dev(), metadata.ino())).or_insert(file);
            }
        }
        self.git_configs.clone_from(&found.git_configs);
        Ok(found)
    }

    fn unreadable(&self, cause: io::Error) -> WorkspaceError {
        WorkspaceError::Unreadable { path: self.root.clone(), cause }
    }
}

/// `None` once it has been deleted.
fn whereabouts(file: &File) -> io::Result<Option<PathBuf>> {
    let path = os::path_of(file.as_fd())?;
    Ok((file.metadata()?.nlink() > 0 && !path.as_os_str().as_encoded_bytes().ends_with(b" (deleted)"))
        .then_some(path))
}
