//! What Linux and macOS do differently, apart from their sandboxes.

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!(
    "hobble runs on Linux and macOS. On Windows, build and run it inside WSL 2: see docs/machines.md"
);

pub use imp::*;

#[cfg(target_os = "linux")]
mod imp {
    use std::fs::{self, File};
    use std::io;
    use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
    use std::path::PathBuf;

    use rustix::event::PollFlags;
    use rustix::fs::{MemfdFlags, OFlags, memfd_create};
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

    /// The other end of a socket will send no more.
    pub const HANG_UP: PollFlags = PollFlags::RDHUP;
    /// Opens a file only to keep hold of it.
    pub const HOLD: OFlags = OFlags::PATH;
    pub const KEEP_ACCESS_TIME: OFlags = OFlags::NOATIME;

    /// The very file that is running, even once it has been replaced.
    pub fn own_program() -> io::Result<PathBuf> {
        Ok("/proc/self/exe".into())
    }

    pub fn nameless_file() -> io::Result<File> {
        Ok(memfd_create("hobble", MemfdFlags::CLOEXEC)?.into())
    }

    /// A path that leads to what is open.
    pub fn way_to(open: BorrowedFd) -> io::Result<PathBuf> {
        Ok(format!("/proc/self/fd/{}", open.as_raw_fd()).into())
    }

    /// Where an open file is now.
    pub fn path_of(open: BorrowedFd) -> io::Result<PathBuf> {
        fs::read_link(way_to(open)?)
    }

    /// Opens a pseudo-terminal, and returns hobble's end and the program's.
    pub fn new_terminal() -> io::Result<(File, OwnedFd)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = openpt(flags)?;
        unlockpt(&ours)?;
        let theirs = ioctl_tiocgptpeer(&ours, flags)?;
        Ok((ours.into(), theirs))
    }
}

#[cfg(target_os = "macos")]
mod imp {
    pub use std::env::current_exe as own_program;
    use std::ffi::OsString;
    use std::fs::File;
    use std::io;
    use std::os::fd::{BorrowedFd, OwnedFd};
    use std::os::unix::ffi::OsStringExt;
    use std::path::PathBuf;

    pub use path_of as way_to;
    use rustix::event::PollFlags;
    use rustix::fs::{Mode, OFlags};
    use rustix::pty::{grantpt, ptsname, unlockpt};
    pub use tempfile::tempfile as nameless_file;

    pub const HANG_UP: PollFlags = PollFlags::HUP;
    pub const HOLD: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK);
    pub const KEEP_ACCESS_TIME: OFlags = OFlags::empty();

    pub fn path_of(open: BorrowedFd) -> io::Result<PathBuf> {
        Ok(OsString::from_vec(rustix::fs::getpath(open)?.into_bytes()).into())
    }

    pub fn new_terminal() -> io::Result<(File, OwnedFd)> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let ours = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
        grantpt(&ours)?;
        unlockpt(&ours)?;
        let theirs = rustix::fs::open(ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
        Ok((ours.into(), theirs))
    }
}
