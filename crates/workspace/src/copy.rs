//! Files that git does not hold, on their way from a checkout to a private one.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Component, Path};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use crate::Workspace;
use crate::folder::{Folder, file_type, mode};

impl Workspace {
    /// Copies a file, or a link as a link. What `other` has at that path already is left as it is.
    pub fn copy_to(&self, other: &Self, relative: &Path) -> io::Result<()> {
        let (from, name) = self.parent_of(relative, Folder::folder)?;
        let (to, _) = other.parent_of(relative, |folder, name| {
            match fs::mkdirat(folder, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => folder.folder(name),
                Err(error) => Err(error.into()),
            }
        })?;
        if to.stat(name).is_ok() {
            return Ok(());
        }
        if file_type(&from.stat(name)?).is_symlink() {
            return Ok(fs::symlinkat(from.link(name)?, &to, name)?);
        }
        let (mut source, stat) = from.file(name)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let copy = fs::openat(&to, name, flags, mode(&stat) & Mode::from_raw_mode(0o777))?;
        io::copy(&mut source, &mut File::from(copy)).map(drop)
    }

    /// Whether both have the same file or link at this path.
    pub fn has_same(&self, other: &Self, relative: &Path) -> bool {
        let compare = || -> io::Result<bool> {
            let (here, name) = self.parent_of(relative, Folder::folder)?;
            let (there, _) = other.parent_of(relative, Folder::folder)?;
            if let Ok(target) = here.link(name) {
                return Ok(target == there.link(name)?);
            }
            let bytes = |folder: &Folder| {
                folder.file(name).map(|(file, _)| BufReader::new(file).bytes().map(Result::ok))
            };
            Ok(bytes(&here)?.eq(bytes(&there)?))
        };
        compare().unwrap_or(false)
    }

    /// Whether this is a folder of dependencies or build output.
    pub fn is_rebuilt(&self, relative: &Path) -> bool {
        let look = || -> io::Result<bool> {
            let (parent, name) = self.parent_of(relative, Folder::folder)?;
            let inside = parent.folder(name)?.list()?;
            Ok(hobble_policy::paths::is_rebuilt_folder(name) || parent.marks_as_rebuilt(name, &inside))
        };
        look().unwrap_or(false)
    }

    fn parent_of<'a>(
        &self,
        relative: &'a Path,
        enter: impl Fn(&Folder, &OsStr) -> io::Result<Folder>,
    ) -> io::Result<(Folder, &'a OsStr)> {
        let is_plain = relative.components().all(|part| matches!(part, Component::Normal(_)));
        let mut names = relative.iter();
        let name = names.next_back().filter(|_| is_plain).ok_or(io::ErrorKind::InvalidFilename)?;
        Ok((names.try_fold(Folder::root(self.root())?, |folder, name| enter(&folder, name))?, name))
    }
}
