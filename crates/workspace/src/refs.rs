//! Reading and moving the branches in a git folder that other worktrees use too, under git's own locks.
//! See gitrepository-layout(5). No link is followed.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode};

use crate::folder::{Folder, MAX_DEPTH, file_type};
use crate::{Workspace, reftable};

pub(crate) const BRANCH: &str = "refs/heads/";
/// Comes before the name that a symbolic ref leads to.
pub(crate) const SYMBOLIC: &str = "ref: ";
const PACKED: &str = "packed-refs";

/// Each ref's value, as its loose file would have it.
pub(crate) type Refs = BTreeMap<String, String>;

/// HEAD, the branches, the tags and the stash, and perhaps other refs.
pub(crate) fn read(git: &Path) -> io::Result<Refs> {
    let (folder, mut loose) = (Folder::root(git)?, Refs::new());
    if let Some(stack) = reftable::stack(&folder) {
        // Git may merge tables meanwhile.
        return reftable::read(&stack).or_else(|_| reftable::read(&stack));
    }
    // The loose ones first, since git packs a ref before it removes its file.
    read_loose(&folder, "HEAD", &mut loose)?;
    if let Ok(refs) = folder.folder("refs".as_ref()) {
        for name in ["refs/heads", "refs/tags", "refs/stash"] {
            read_loose(&refs, name, &mut loose)?;
        }
    }
    let packed = String::from_utf8_lossy(&read_packed(&folder)?).into_owned();
    let packed = packed.lines().filter_map(|line| line.split_once(' '));
    Ok(packed.map(|(id, name)| (name.to_owned(), id.to_owned())).chain(loose).collect())
}

/// `name` ends with an entry of `parent`.
fn read_loose(parent: &Folder, name: &str, found: &mut Refs) -> io::Result<()> {
    let entry = Path::new(name).file_name().unwrap_or_default();
    let mut read = || {
        let kind = file_type(&parent.stat(entry)?);
        if kind.is_file() && !name.ends_with(".lock") {
            found
                .insert(name.to_owned(), String::from_utf8_lossy(&parent.read(entry)?).trim_end().to_owned());
        } else if kind.is_dir() && name.matches('/').count() < MAX_DEPTH {
            let folder = parent.folder(entry)?;
            for inner in folder.list()?.iter().filter_map(|(inner, _)| inner.to_str()) {
                read_loose(&folder, &format!("{name}/{inner}"), found)?;
            }
        }
        Ok(())
    };
    unless_missing(read())
}

fn read_packed(git: &Folder) -> io::Result<Vec<u8>> {
    unless_missing(git.read(PACKED.as_ref()))
}

fn unless_missing<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

/// Moves a branch that is still at `from`. `None` is for one that does not exist.
pub(crate) fn update(git: &Path, name: &str, from: Option<&str>, to: Option<&str>) -> io::Result<()> {
    let is_unmoved = || match read(git)?.get(name).filter(|id| crate::git_objects::is_hex(id, &[40, 64])) {
        now if now.map(String::as_str) == from => Ok(()),
        _ => Err(io::Error::other(format!("{name} has moved meanwhile"))),
    };
    let (top, files) = (Folder::root(git)?, Workspace::recorded(git));
    if let Some(stack) = reftable::stack(&top) {
        let lock = Lock::take(&stack, reftable::LIST.as_ref())?;
        is_unmoved()?;
        return lock.commit(&reftable::add_table(&stack, name, to)?);
    }
    let (parent, file) = files.make_parent_of(name.as_ref())?;
    let lock = Lock::take(&parent, file)?;
    is_unmoved()?;
    remove_empty_folders(&parent, file, 0);
    if let Some(id) = to {
        return lock.commit(format!("{id}\n").as_bytes());
    }
    let (packed_lock, packed) = (Lock::take(&top, PACKED.as_ref())?, read_packed(&top)?);
    let ending = format!(" {name}\n");
    let lines = packed.split_inclusive(|byte| *byte == b'\n');
    let kept = Vec::from_iter(lines.filter(|line| !line.ends_with(ending.as_bytes()))).concat();
    if kept != packed {
        packed_lock.commit(&kept)?;
    }
    if let Ok((logs, log)) = files.parent_of(&Path::new("logs").join(name)) {
        let _ = fs::unlinkat(logs, log, AtFlags::empty());
    }
    unless_missing(fs::unlinkat(&parent, file, AtFlags::empty()).map_err(io::Error::from))
}

/// They are left behind by the branches that were below this name.
fn remove_empty_folders(parent: &Folder, name: &OsStr, depth: usize) {
    if let Some(folder) = parent.folder(name).ok().filter(|_| depth < MAX_DEPTH) {
        for (inner, _) in folder.list().unwrap_or_default() {
            remove_empty_folders(&folder, &inner, depth + 1);
        }
        let _ = fs::unlinkat(parent, name, AtFlags::REMOVEDIR);
    }
}

/// A file's lock, which becomes its new content or is removed.
struct Lock<'a> {
    folder: &'a Folder,
    target: &'a OsStr,
    /// `None` once it has been renamed.
    name: Option<OsString>,
    file: std::fs::File,
}

impl<'a> Lock<'a> {
    fn take(folder: &'a Folder, target: &'a OsStr) -> io::Result<Self> {
        let name = OsString::from(Path::new(target).with_added_extension("lock"));
        let file = folder.create(&name, Mode::from_raw_mode(0o666)).map_err(|error| {
            io::Error::other(format!("git's {} cannot be taken: {error}", name.display()))
        })?;
        Ok(Self { folder, target, name: Some(name), file })
    }

    fn commit(mut self, content: &[u8]) -> io::Result<()> {
        self.file.write_all(content)?;
        self.file.sync_data()?;
        fs::renameat(self.folder, self.name.as_deref().unwrap_or_default(), self.folder, self.target)?;
        self.name = None;
        Ok(())
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            let _ = fs::unlinkat(self.folder, name, AtFlags::empty());
        }
    }
}
