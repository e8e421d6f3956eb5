//! A folder's names, modes, contents and link texts as one hash. Nothing in it is run, and no link is followed.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};

const CEILINGS: Ceilings = Ceilings { files: 200_000, bytes: 16 << 30, time: Duration::from_secs(120) };
const MAX_DEPTH: usize = 128;
/// Without `NONBLOCK`, a file that has just become a pipe would hang the walk.
const OPEN: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

struct Ceilings {
    files: usize,
    bytes: usize,
    time: Duration,
}

struct Walk {
    hasher: blake3::Hasher,
    left: Ceilings,
    started: Instant,
    buffer: Vec<u8>,
}

pub(crate) fn fingerprint(root: &Path, folder: &Path) -> io::Result<blake3::Hash> {
    within(CEILINGS, root, folder)
}

fn within(left: Ceilings, root: &Path, folder: &Path) -> io::Result<blake3::Hash> {
    let mut at = OwnedFd::from(File::open(root)?);
    for name in folder {
        at = fs::openat(&at, name, OPEN | OFlags::DIRECTORY, Mode::empty())?;
    }
    let mut walk =
        Walk { hasher: blake3::Hasher::new(), left, started: Instant::now(), buffer: vec![0; 1 << 16] };
    walk.folder(&at, 0)?;
    Ok(walk.hasher.finalize())
}

impl Walk {
    fn folder(&mut self, folder: &OwnedFd, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(over("depth"));
        }
        let mut names: Vec<CString> = Vec::new();
        for entry in Dir::read_from(folder)? {
            let name = entry?.file_name().to_owned();
            if !matches!(name.to_bytes(), b"." | b"..") {
                self.left.files = self.left.files.checked_sub(1).ok_or_else(|| over("files"))?;
                names.push(name);
            }
        }
        names.sort();
        self.hasher.update(&names.len().to_le_bytes());
        for name in names.iter().map(CString::as_c_str) {
            self.mind_the_time()?;
            let mode = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
            self.hasher.update(name.to_bytes_with_nul()).update(&mode.to_le_bytes());
            let open = || fs::openat(folder, name, OPEN, Mode::empty());
            match FileType::from_raw_mode(mode) {
                FileType::Directory => self.folder(&open()?, depth + 1)?,
                FileType::RegularFile => self.file(open()?.into())?,
                FileType::Symlink => {
                    self.hasher.update(fs::readlinkat(folder, name, Vec::new())?.as_bytes_with_nul());
                }
                _ => return Err(io::Error::other("it holds a pipe, a socket or a device")),
            }
        }
        Ok(())
    }

    fn file(&mut self, mut file: File) -> io::Result<()> {
        let mut content = blake3::Hasher::new();
        while let count @ 1.. = file.read(&mut self.buffer)? {
            self.left.bytes = self.left.bytes.checked_sub(count).ok_or_else(|| over("bytes"))?;
            self.mind_the_time()?;
            content.update(self.buffer.get(..count).unwrap_or_default());
        }
        self.hasher.update(content.finalize().as_bytes());
        Ok(())
    }

    fn mind_the_time(&self) -> io::Result<()> {
        if self.started.elapsed() < self.left.time { Ok(()) } else { Err(over("time")) }
    }
}

fn over(what: &str) -> io::Error {
    io::Error::other(format!("it is over the ceiling on {what}"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_change_shows_a_link_is_not_followed_and_each_ceiling_holds() {
        let scratch = tempfile::tempdir().unwrap();
        let (root, env) = (scratch.path(), Path::new("env"));
        std::fs::create_dir_all(root.join("env/lib")).unwrap();
        std::fs::write(root.join("env/lib/a"), "one").unwrap();
        symlink("../outside", root.join("env/link")).unwrap();
        symlink("env", root.join("alias")).unwrap();
        let before = fingerprint(root, env).unwrap();
        std::fs::write(root.join("outside"), "new").unwrap();
        assert_eq!(fingerprint(root, env).unwrap(), before);
        std::fs::write(root.join("env/lib/a"), "two").unwrap();
        assert_ne!(fingerprint(root, env).unwrap(), before);
        assert!(["alias", "alias/lib"].iter().all(|linked| fingerprint(root, linked.as_ref()).is_err()));

        assert!(within(Ceilings { files: 3, bytes: 3, ..CEILINGS }, root, env).is_ok());
        for (ceilings, word) in [
            (Ceilings { files: 2, ..CEILINGS }, "files"),
            (Ceilings { bytes: 2, ..CEILINGS }, "bytes"),
            (Ceilings { time: Duration::ZERO, ..CEILINGS }, "time"),
        ] {
            assert!(within(ceilings, root, env).unwrap_err().to_string().ends_with(word));
        }
    }
}
