//! Reads the workspace into the store, and decides what is left out.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hobble_policy::paths;
use rustix::fs::{FileType, Stat};
use rustix::io::Errno;

use crate::folder::{Folder, Listing, MAX_DEPTH, file_type, mode};
use crate::object::Kind;
use crate::packs::Packs;
use crate::secrets::is_secret;
use crate::stat_cache::StatCache;
use crate::tree::{Node, Reason, Tree};
use crate::{StoreError, git};

pub(crate) const MAX_FILE_BYTES: u64 = 100 << 20;
pub(crate) const CHUNK_BYTES: u64 = 1 << 20;

/// Paths are relative to the workspace, unless said otherwise.
pub(crate) struct Scan<'a> {
    pub(crate) packs: &'a mut Packs,
    pub(crate) cache: &'a mut StatCache,
    pub(crate) root: &'a Path,
    pub(crate) own_folders: &'a [PathBuf],
    /// Absolute.
    pub(crate) not_held: Vec<PathBuf>,
}

/// A failure to read leaves one entry out. A failure to store ends the scan.
enum Failure {
    Read(io::Error),
    Store(StoreError),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Read(error)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Scan<'_> {
    pub(crate) fn workspace(&mut self) -> Result<Node, StoreError> {
        self.at_root(|scan, root| scan.entries(root, "".as_ref(), root.list()?))
    }

    /// The tree `known`, with only `path` read afresh.
    pub(crate) fn one_path(&mut self, known: &Node, path: &Path) -> Result<Node, StoreError> {
        self.at_root(|scan, root| scan.towards(root, "".as_ref(), known, path))
    }

    /// What `name` in `parent` is now, if it exists.
    pub(crate) fn entry(
        &mut self,
        parent: &Folder,
        name: &OsStr,
        path: &Path,
    ) -> Result<Option<Node>, StoreError> {
        let node = match self.read(parent, name, path) {
            Ok(node) => node,
            Err(Failure::Store(error)) => return Err(error),
            Err(Failure::Read(cause)) => match Errno::from_io_error(&cause) {
                Some(Errno::NOENT) => return Ok(None),
                // These say nothing about the file, and would leave out everything after it too.
                Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM) => {
                    return Err(StoreError::Read { path: self.root.join(path), cause });
                }
                _ => Node::LeftOut(Reason::Unreadable),
            },
        };
        if matches!(node, Node::LeftOut(reason) if reason.is_unprotected()) {
            self.not_held.push(self.root.join(path));
        }
        Ok(Some(node))
    }

    fn at_root(
        &mut self,
        read: impl FnOnce(&mut Self, &Folder) -> Result<Node, Failure>,
    ) -> Result<Node, StoreError> {
        let node = Folder::root(self.root).map_err(Failure::Read).and_then(|root| read(self, &root));
        node.map_err(|failure| match failure {
            Failure::Read(cause) => StoreError::Read { path: self.root.to_owned(), cause },
            Failure::Store(error) => error,
        })
    }

    fn towards(&mut self, folder: &Folder, at: &Path, known: &Node, rest: &Path) -> Result<Node, Failure> {
        let mut names = rest.iter();
        let Some(name) = names.next() else { return Ok(known.clone()) };
        let (path, rest) = (at.join(name), names.as_path());
        let mut tree = self.packs.entries(Some(known))?;
        let on_the_way = tree.remove(name).filter(|known| known.is_folder() && rest != Path::new(""));
        let node = if let Some(known) = on_the_way
            && let Ok(inner) = folder.folder(name)
        {
            Some(self.towards(&inner, &path, &known, rest)?)
        } else {
            let absolute = self.root.join(&path);
            self.not_held.retain(|other| !other.starts_with(&absolute));
            self.entry(folder, name, &path)?
        };
        tree.extend(node.map(|node| (name.to_owned(), node)));
        self.hold(folder, at, &tree)
    }

    fn read(&mut self, parent: &Folder, name: &OsStr, path: &Path) -> Result<Node, Failure> {
        let stat = parent.stat(name)?;
        match file_type(&stat) {
            FileType::RegularFile => self.file(parent, name, path, &stat),
            FileType::Directory => self.folder(parent, name, path),
            FileType::Symlink => Ok(Node::Link { target: parent.link(name)? }),
            _ => Ok(Node::LeftOut(Reason::Special)),
        }
    }

    fn folder(&mut self, parent: &Folder, name: &OsStr, path: &Path) -> Result<Node, Failure> {
        let in_git = git::is_metadata(path);
        if self.own_folders.iter().any(|own| own == path) {
            return Ok(Node::LeftOut(Reason::HobblesOwn));
        } else if in_git && git::is_object_store(parent, path) {
            return Ok(Node::LeftOut(Reason::GitObjects));
        } else if !in_git && paths::is_rebuilt_folder(name) {
            return Ok(Node::LeftOut(Reason::Rebuilt));
        } else if path.iter().count() > MAX_DEPTH {
            return Ok(Node::LeftOut(Reason::TooDeep));
        }
        let folder = parent.folder(name)?;
        let listing = folder.list()?;
        // An agent can plant a marker, so none counts on a folder whose content has ever been held.
        if !in_git
            && parent.marks_as_rebuilt(name, &listing)
            && !self.packs.has(&Kind::HeldFolder.id(path.as_os_str().as_bytes()))
        {
            return Ok(Node::LeftOut(Reason::Rebuilt));
        }
        self.entries(&folder, path, listing)
    }

    fn entries(&mut self, folder: &Folder, path: &Path, listing: Listing) -> Result<Node, Failure> {
        let mut tree = Tree::new();
        for (name, _) in listing {
            if let Some(node) = self.entry(folder, &name, &path.join(&name))? {
                tree.insert(name, node);
            }
        }
        self.hold(folder, path, &tree)
    }

    fn hold(&mut self, folder: &Folder, path: &Path, tree: &Tree) -> Result<Node, Failure> {
        if !tree.values().all(Node::is_left_out) {
            self.packs.put(Kind::HeldFolder, path.as_os_str().as_bytes())?;
        }
        Ok(self.packs.put_folder(folder.mode()?, tree)?)
    }

    fn file(&mut self, parent: &Folder, name: &OsStr, path: &Path, stat: &Stat) -> Result<Node, Failure> {
        let size = stat.st_size.unsigned_abs();
        if is_secret(paths::secrecy(name), parent, name)? {
            return Ok(Node::LeftOut(Reason::Secret));
        } else if git::is_lock(path) {
            return Ok(Node::LeftOut(Reason::GitLock));
        } else if size > MAX_FILE_BYTES {
            return Ok(Node::LeftOut(Reason::Large));
        } else if let Some(content) = self.cache.content(stat).filter(|content| self.packs.has(content)) {
            self.cache.note(stat, content);
            return Ok(Node::File { mode: mode(stat), size, content });
        }
        let mut chunk = Vec::with_capacity(size.min(CHUNK_BYTES) as usize + 1);
        let (file, stat) = parent.file(name)?;
        let (mut chunks, mut size) = (Vec::new(), 0);
        while (&file).take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
            size += chunk.len() as u64;
            if size > MAX_FILE_BYTES {
                return Ok(Node::LeftOut(Reason::Large));
            }
            chunks.push(self.packs.put(Kind::Chunk, &chunk)?);
            // Only a file's last chunk is short, however slowly someone is adding to it.
            if size % CHUNK_BYTES != 0 {
                break;
            }
            chunk.clear();
        }
        let content = self.packs.join(&chunks)?;
        self.cache.note(&stat, content);
        Ok(Node::File { mode: mode(&stat), size, content })
    }
}
