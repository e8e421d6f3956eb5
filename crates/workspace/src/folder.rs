//! An open folder. Everything in it is reached by one name at a time and no link is followed, so an agent
//! that swaps a folder for a link cannot lead hobble out of the workspace.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use hobble_policy::os;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

/// Folders nested deeper than this are not entered.
pub(crate) const MAX_DEPTH: usize = 128;
const MAX_READ_BYTES: u64 = 256 << 20;

const READ: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub(crate) struct Folder(OwnedFd);

pub(crate) type Listing = Vec<(OsString, FileType)>;

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Folder {
    /// The folders above a workspace are the user's, so its root alone is opened by path.
    pub(crate) fn root(path: &Path) -> io::Result<Self> {
        open(fs::CWD, path.as_ref(), OFlags::DIRECTORY).map(Self)
    }

    /// The folder at a path below `root`.
    pub(crate) fn at(root: &Path, relative: &Path) -> io::Result<Self> {
        relative.iter().try_fold(Self::root(root)?, |folder, name| folder.folder(name))
    }

    pub(crate) fn folder(&self, name: &OsStr) -> io::Result<Self> {
        open(self.as_fd(), name, OFlags::DIRECTORY).map(Self)
    }

    /// Opens a regular file. Whatever else has taken its place is refused without blocking.
    pub(crate) fn file(&self, name: &OsStr) -> io::Result<(File, Stat)> {
        let file = open(self.as_fd(), name, OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let stat = fs::fstat(&file)?;
        if !file_type(&stat).is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        Ok((file.into(), stat))
    }

    /// A whole file that is not expected to be large.
    pub(crate) fn read(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.file(name)?.0.take(MAX_READ_BYTES).read_to_end(&mut bytes)? as u64 {
            MAX_READ_BYTES => Err(io::ErrorKind::FileTooLarge.into()),
            _ => Ok(bytes),
        }
    }

    /// Fails if anything has that name.
    pub(crate) fn create(&self, name: &OsStr, mode: Mode) -> Result<File, Errno> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        fs::openat(self, name, flags, mode).map(File::from)
    }

    pub(crate) fn link(&self, name: &OsStr) -> io::Result<OsString> {
        Ok(OsString::from_vec(fs::readlinkat(self, name, Vec::new())?.into_bytes()))
    }

    pub(crate) fn stat(&self, name: &OsStr) -> io::Result<Stat> {
        Ok(fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.stat(name.as_ref()).is_ok()
    }

    pub(crate) fn mode(&self) -> io::Result<Mode> {
        Ok(mode(&fs::fstat(self)?))
    }

    /// Sorted by name. Some file systems give every type as unknown. Not for two threads at once.
    pub(crate) fn list(&self) -> io::Result<Listing> {
        let mut listing = Listing::new();
        // It must be possible to enter the folder, not only to read it.
        self.stat(".".as_ref())?;
        let mut entries = Dir::new(self.0.try_clone()?)?;
        entries.rewind();
        for entry in entries {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                listing.push((name.to_owned(), entry.file_type()));
            }
        }
        listing.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(listing)
    }

    /// Whether the folder `name` in this one, which lists as `inside`, is marked as made by a tool.
    pub(crate) fn marks_as_rebuilt(&self, name: &OsStr, inside: &Listing) -> bool {
        inside.iter().any(|(name, _)| name == "CACHEDIR.TAG" || name == "pyvenv.cfg")
            || name == "target" && (self.has("Cargo.toml") || self.has("pom.xml"))
    }
}

/// Reading would otherwise write each file's access time. Only its owner may prevent that.
fn open(folder: BorrowedFd, name: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    let open = |flags: OFlags| fs::openat(folder, name, READ | flags, Mode::empty());
    Ok(match open(flags | os::KEEP_ACCESS_TIME) {
        Err(Errno::PERM) => open(flags),
        opened => opened,
    }?)
}

pub(crate) fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(crate) fn mode(stat: &Stat) -> Mode {
    Mode::from_raw_mode(stat.st_mode)
}
