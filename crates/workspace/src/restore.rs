//! Turns the workspace from one tree into another. The only code here that writes in the project.
//!
//! A file is written beside its place and renamed, so nothing is written through a link of either kind,
//! and an interruption leaves the old file or the new one.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode};
use rustix::io::Errno;

use crate::folder::{Folder, file_type};
use crate::scan::Scan;
use crate::tree::{Node, names};
use crate::undo::kept_name;
use crate::{PointId, StoreError, git, linked};

const DRAFT: &str = ".hobble-undo-";

pub(crate) struct Restore<'a> {
    pub(crate) scan: Scan<'a>,
    pub(crate) planned_at: PointId,
}

/// One name in an open folder.
#[derive(Clone, Copy)]
struct Place<'a> {
    parent: &'a Folder,
    name: &'a OsStr,
    path: &'a Path,
}

fn failed<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> StoreError {
    |cause| StoreError::Restore { path: Path::new(".").join(&*path), cause: cause.into() }
}

impl Restore<'_> {
    pub(crate) fn workspace(&mut self, from: &Node, to: &Node) -> Result<(), StoreError> {
        let root = Folder::root(self.scan.root).map_err(failed(self.scan.root))?;
        self.folder(&root, "".as_ref(), Some(from), Some(to))
    }

    fn entry(&mut self, place: Place, from: Option<&Node>, to: Option<&Node>) -> Result<(), StoreError> {
        let Place { parent, name, path } = place;
        if from == to || to.is_some_and(Node::is_left_out) {
            return Ok(());
        }
        if name.as_encoded_bytes().ends_with(b"/") {
            return self.linked(place, from, to);
        }
        // First clear the place, unless a rename or the same folder will do.
        let remains = match from {
            Some(Node::Folder { .. }) => {
                self.folder(&parent.folder(name).map_err(failed(path))?, path, from, to)?;
                if to.is_some_and(Node::is_folder) {
                    return Ok(());
                }
                match fs::unlinkat(parent, name, AtFlags::REMOVEDIR) {
                    Err(Errno::NOTEMPTY | Errno::EXIST) => true,
                    removed => removed.map(|()| false).map_err(failed(path))?,
                }
            }
            Some(Node::LeftOut(_)) => true,
            Some(_) if to.is_some_and(Node::is_file_or_link) => return self.replace(place, from, to),
            Some(_) => {
                self.expect(place, from)?;
                fs::unlinkat(parent, name, AtFlags::empty()).map_err(failed(path))?;
                false
            }
            None => false,
        };
        if remains && to.is_some() {
            self.set_aside(place).map_err(failed(path))?;
        }
        if to.is_some_and(Node::is_folder) {
            fs::mkdirat(parent, name, Mode::RWXU).map_err(failed(path))?;
            self.folder(&parent.folder(name).map_err(failed(path))?, path, None, to)
        } else {
            self.replace(place, None, to)
        }
    }

    /// One of the entries that stand for a git folder outside the workspace.
    fn linked(&mut self, place: Place, from: Option<&Node>, to: Option<&Node>) -> Result<(), StoreError> {
        let (Place { name, path, .. }, packs) = (place, self.scan.packs);
        let Some(git) = self.scan.linked.filter(|_| !linked::is_apart(path, from, to)) else { return Ok(()) };
        if name == linked::GIT {
            self.folder(&Folder::root(&git.own).map_err(failed(&git.own))?, path, from, to)
        } else if name == linked::OBJECTS {
            let parent = &Folder::root(&git.common).map_err(failed(&git.common))?;
            self.entry(Place { parent, name: "objects".as_ref(), path }, from, to)
        } else {
            linked::restore_branches(git, &packs.entries(from)?, &packs.entries(to)?)
                .map_err(failed(&git.common))
        }
    }

    fn folder(
        &mut self,
        folder: &Folder,
        path: &Path,
        from: Option<&Node>,
        to: Option<&Node>,
    ) -> Result<(), StoreError> {
        let (mut old, mut new) = (self.scan.packs.entries(from)?, self.scan.packs.entries(to)?);
        let found = folder.mode().map_err(failed(path))?;
        let is_opened_up = !found.contains(Mode::RWXU) && fs::fchmod(folder, found | Mode::RWXU).is_ok();
        // A point can hold the draft of an undo that was killed. That is cleared away, and never brought back.
        let is_draft = |name: &OsString, node: &mut Node| node.is_file_or_link() && is_draft_name(name);
        for (draft, _) in old.extract_if(.., is_draft).chain(new.extract_if(.., is_draft)) {
            let _ = fs::unlinkat(folder, draft, AtFlags::empty());
        }
        let restored = names(&old, &new).into_iter().try_for_each(|name| {
            self.entry(Place { parent: folder, name, path: &path.join(name) }, old.get(name), new.get(name))
        });
        let wanted = if let Some(Node::Folder { mode, .. }) = to { *mode } else { found };
        let closed = if is_opened_up || wanted != found { fs::fchmod(folder, wanted) } else { Ok(()) };
        restored.and(closed.map_err(failed(path)))
    }

    /// Puts `to` in the place of `from`, if it is a file or a link.
    fn replace(&mut self, place: Place, from: Option<&Node>, to: Option<&Node>) -> Result<(), StoreError> {
        let Place { parent, name, path } = place;
        let (draft, written) = match to.map(Node::as_restored) {
            Some(Node::File { mode, content, .. }) => {
                let create = |draft: &str| parent.create(draft.as_ref(), Mode::RUSR);
                let (draft, mut file) = create_draft(parent, create).map_err(failed(path))?;
                let written =
                    self.scan.packs.each_chunk(&content, |c| file.write_all(c).map_err(failed(path)));
                (draft, written.and_then(|()| fs::fchmod(&file, mode).map_err(failed(path))))
            }
            Some(Node::Link { target }) => {
                let create = |draft: &str| fs::symlinkat(&target, parent, draft);
                (create_draft(parent, create).map_err(failed(path))?.0, Ok(()))
            }
            Some(Node::Folder { .. } | Node::Branch { .. } | Node::LeftOut(_)) | None => return Ok(()),
        };
        let replaced = written
            .and_then(|()| self.expect(place, from))
            .and_then(|()| fs::renameat(parent, &draft, parent, name).map_err(failed(path)));
        if replaced.is_err() {
            let _ = fs::unlinkat(parent, &draft, AtFlags::empty());
        }
        replaced
    }

    /// The last look before something is deleted or replaced.
    fn expect(&mut self, place: Place, expected: Option<&Node>) -> Result<(), StoreError> {
        let found = self.scan.entry(place.parent, place.name, place.path)?;
        if found.as_ref() == expected
            || git::is_refresh(self.scan.packs, place.path, expected, found.as_ref())?
        {
            Ok(())
        } else {
            Err(StoreError::ChangedSince(place.path.to_owned()))
        }
    }

    /// A file keeps its name, and with it its secrecy. A folder is only renamed, which works even if it
    /// may not be written to.
    fn set_aside(&self, Place { parent, name, path }: Place) -> io::Result<()> {
        let kept = kept_name(self.planned_at, path);
        if file_type(&parent.stat(name)?).is_dir() {
            return Ok(fs::renameat(parent, name, parent, &kept)?);
        }
        // An interrupted undo may have left it, empty.
        let _ = fs::unlinkat(parent, &kept, AtFlags::REMOVEDIR);
        fs::mkdirat(parent, &kept, Mode::RWXU)?;
        Ok(fs::renameat(parent, name, parent.folder(kept.as_ref())?, name)?)
    }
}

fn is_draft_name(name: &OsStr) -> bool {
    name.to_str()
        .and_then(|name| name.strip_prefix(DRAFT))
        .is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Clears away the draft of an interrupted undo, and steps past names that an agent has blocked.
fn create_draft<T>(parent: &Folder, create: impl Fn(&str) -> Result<T, Errno>) -> Result<(String, T), Errno> {
    for number in 0..u32::MAX {
        let draft = format!("{DRAFT}{number}");
        let _ = fs::unlinkat(parent, &draft, AtFlags::empty());
        match create(&draft) {
            Err(Errno::EXIST) => {}
            created => return Ok((draft, created?)),
        }
    }
    Err(Errno::EXIST)
}
