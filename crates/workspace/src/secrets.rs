//! Finds what the sandboxes hide. No folder is skipped, as an agent can move a secret's folder anywhere.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use hobble_policy::os;
use hobble_policy::paths::{self, Secrecy};
use hobble_policy::secrets_in_file;
use rustix::fs::FileType;

use crate::folder::{Folder, Listing, MAX_DEPTH, file_type};

/// Leaves room for a file's name and a sandbox's prefix in a path that the kernel still accepts.
const MAX_FOLDER_PATH_BYTES: usize = 3 << 10;
const MAX_VALUE_BYTES_PER_FILE: u64 = 256 << 10;
const MAX_VALUE_BYTES: u64 = 4 << 20;

/// Not `Debug`, so that the values cannot end up in a message.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Secret files, and folders that could not be searched. Absolute, sorted, and none inside another.
    pub hidden: Vec<PathBuf>,
    /// What to mask: the secret values in each of those files that lie outside dependency folders.
    pub values: BTreeMap<PathBuf, Vec<String>>,
    /// Sockets that some program listens on, which would be a way out.
    pub sockets: Vec<PathBuf>,
    /// Each `.git` file or folder outside dependency folders.
    pub repositories: Vec<PathBuf>,
    /// The config files of every repository, also of a bare one or a submodule.
    pub(crate) git_configs: Vec<PathBuf>,
    /// Those of `hidden` that lie outside dependency folders.
    pub(crate) own: Vec<PathBuf>,
}

/// Whether a link with a secret's name makes its target secret. Once an agent has run it does not, or the
/// agent could have any file emptied, a failing test for one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Links {
    Count,
    Ignore,
}

pub(crate) fn find(root: &Path, links: Links) -> io::Result<Secrets> {
    let folder = Folder::root(root)?;
    let mut search = Search { root, links, found: Secrets::default(), unread: MAX_VALUE_BYTES };
    search.entries(&folder, root, folder.list()?, Place { depth: 1, in_dependencies: false });
    let mut found = search.found;
    found.hidden.sort();
    found.hidden.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(found)
}

pub(crate) fn values_at_the_top(root: &Path) -> io::Result<Vec<String>> {
    let folder = Folder::root(root)?;
    let mut search =
        Search { root, links: Links::Ignore, found: Secrets::default(), unread: MAX_VALUE_BYTES };
    let files = folder.list()?.into_iter().filter(|(_, kind)| *kind == FileType::RegularFile).collect();
    search.entries(&folder, root, files, Place { depth: 1, in_dependencies: false });
    Ok(search.found.values.into_values().flatten().collect())
}

pub(crate) fn is_secret_at(root: &Path, path: &Path) -> bool {
    let secrecy = paths::secrecy(path.file_name().unwrap_or_default());
    let mut search = Search { root, links: Links::Ignore, found: Secrets::default(), unread: 0 };
    let mut look = || search.link_target(secrecy, path, Place { depth: 1, in_dependencies: true });
    secrecy != Secrecy::Ordinary && look().unwrap_or_else(|error| error.kind() != ErrorKind::NotFound)
}

/// Whether a regular file is secret, by its name or by the start of its content.
pub(crate) fn is_secret(secrecy: Secrecy, folder: &Folder, name: &OsStr) -> io::Result<bool> {
    Ok(match secrecy {
        Secrecy::Ordinary => false,
        Secrecy::DependsOnContent => paths::holds_secret(&start(folder, name, paths::SECRET_PROBE_BYTES)?),
        Secrecy::Secret => true,
    })
}

/// A datagram socket asks without making a connection. A stale socket stays in sight, to be replaced.
fn has_listener(folder: &Folder, name: &OsStr) -> bool {
    let answer = os::way_to(folder.as_fd()).and_then(|way| UnixDatagram::unbound()?.connect(way.join(name)));
    !answer.is_err_and(|error| matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound))
}

fn start(folder: &Folder, name: &OsStr, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    folder.file(name)?.0.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

struct Search<'a> {
    root: &'a Path,
    links: Links,
    found: Secrets,
    /// How much more may be read for values.
    unread: u64,
}

#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    in_dependencies: bool,
}

impl Search<'_> {
    fn entries(&mut self, folder: &Folder, path: &Path, listing: Listing, place: Place) {
        let is_git_folder = listing.iter().any(|(name, _)| name == "HEAD");
        for (name, kind) in listing {
            let is_file = matches!(kind, FileType::RegularFile | FileType::Unknown);
            if is_git_folder && is_file && (name == "config" || name == "config.worktree") {
                self.found.git_configs.push(path.join(&name));
            }
            if name == ".git" && kind != FileType::Symlink && !place.in_dependencies {
                self.found.repositories.push(path.join(&name));
            }
            let is_secret = self.entry(folder, path, &name, kind, place);
            self.hide_unless_cleared(is_secret, place, || path.join(&name));
        }
    }

    /// What could not be examined is hidden, unless it is gone.
    fn hide_unless_cleared(
        &mut self,
        is_secret: io::Result<bool>,
        place: Place,
        path: impl FnOnce() -> PathBuf,
    ) {
        if is_secret.unwrap_or_else(|error| error.kind() != ErrorKind::NotFound) {
            let path = path();
            self.found.own.extend((!place.in_dependencies).then(|| path.clone()));
            self.found.hidden.push(path);
        }
    }

    /// Whether the entry itself is to be hidden.
    fn entry(
        &mut self,
        folder: &Folder,
        at: &Path,
        name: &OsStr,
        kind: FileType,
        place: Place,
    ) -> io::Result<bool> {
        match if kind == FileType::Unknown { file_type(&folder.stat(name)?) } else { kind } {
            FileType::Directory => {
                let path = at.join(name);
                if place.depth > MAX_DEPTH || path.as_os_str().len() > MAX_FOLDER_PATH_BYTES {
                    return Ok(true);
                }
                let inner = folder.folder(name)?;
                let listing = inner.list()?;
                let in_dependencies = place.in_dependencies
                    || paths::is_rebuilt_folder(name)
                    || folder.marks_as_rebuilt(name, &listing);
                self.entries(&inner, &path, listing, Place { depth: place.depth + 1, in_dependencies });
                Ok(false)
            }
            FileType::RegularFile if paths::secrecy(name) == Secrecy::Ordinary => Ok(false),
            FileType::RegularFile => self.file(paths::secrecy(name), folder, &at.join(name), place),
            FileType::Socket => {
                self.found.sockets.extend(has_listener(folder, name).then(|| at.join(name)));
                Ok(false)
            }
            FileType::Symlink if self.links == Links::Count && !place.in_dependencies => {
                let secrecy = paths::secrecy(name);
                if secrecy != Secrecy::Ordinary
                    && let Ok(target) = at.join(name).canonicalize()
                {
                    let is_secret = self.link_target(secrecy, &target, place);
                    self.hide_unless_cleared(is_secret, place, || target);
                }
                Ok(false)
            }
            _ => Ok(false),
        }
    }

    /// The link was resolved only to learn a path. The file is opened from the root, a name at a time.
    fn link_target(&mut self, secrecy: Secrecy, target: &Path, place: Place) -> io::Result<bool> {
        let Ok(relative) = target.strip_prefix(self.root) else { return Ok(false) };
        let mut names = relative.iter();
        let Some(name) = names.next_back() else { return Ok(false) };
        let folder = names.try_fold(Folder::root(self.root)?, |folder, name| folder.folder(name))?;
        Ok(file_type(&folder.stat(name)?).is_file() && self.file(secrecy, &folder, target, place)?)
    }

    fn file(&mut self, secrecy: Secrecy, folder: &Folder, path: &Path, place: Place) -> io::Result<bool> {
        let name = path.file_name().unwrap_or_default();
        let is_secret = is_secret(secrecy, folder, name)?;
        if is_secret && !place.in_dependencies {
            let content = start(folder, name, self.unread.min(MAX_VALUE_BYTES_PER_FILE))?;
            self.unread -= content.len() as u64;
            self.found.values.insert(path.to_owned(), secrets_in_file(&content));
        }
        Ok(is_secret)
    }
}
