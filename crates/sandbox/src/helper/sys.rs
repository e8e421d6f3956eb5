//! With `linux/sys.rs`, all of hobble's `unsafe`: the calls that rustix leaves out or cannot make safe. Those
//! that only this folder can call run in the helper, which never has a second thread.

#![expect(unsafe_code, reason = "this module is the fence around it")]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io, mem, ptr};

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Pid, Resource, Rlimit, setrlimit};

pub(super) fn checked<T: Into<i64> + Copy>(result: T) -> io::Result<T> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

#[cfg(target_os = "macos")]
pub(super) fn close_inherited_fds() -> io::Result<()> {
    // SAFETY: this is the helper's first act, so no value owns a descriptor above the standard three.
    unsafe { (3..checked(libc::getdtablesize())?).for_each(|fd| _ = libc::close(fd)) };
    Ok(())
}

pub(super) fn signal_set(signals: &[libc::c_int]) -> libc::sigset_t {
    // SAFETY: a `sigset_t` is plain integers, and both calls write only to the set that they are given.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Makes `command` start in a session of its own. It then has no terminal, so it can neither read the user's nor be
/// stopped for trying.
pub fn detach(command: &mut Command) {
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// Takes the descriptors above the standard three that this process was started with, and keeps them from its
/// children. It must be called first thing.
pub fn take_inherited_fds() -> io::Result<Vec<OwnedFd>> {
    let listed = fs::read_dir("/dev/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let numbers: Vec<RawFd> = listed.filter(|fd| *fd > 2).collect();
    // SAFETY: all that hobble opens is closed on exec, so an open descriptor that is not has no owner here. It is
    // marked before it gets one, so it never gets a second.
    let take = |fd| unsafe {
        let is_inherited = libc::fcntl(fd, libc::F_GETFD) == 0;
        (is_inherited && libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) == 0)
            .then(|| OwnedFd::from_raw_fd(fd))
    };
    Ok(numbers.into_iter().filter_map(take).collect())
}

/// Makes `command` start with `limit` on its open files.
pub(crate) fn limit_open_files(command: &mut Command, limit: Rlimit) {
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
}

/// Starts `command` in a new session with no signal blocked, and with `fds` as its descriptors from 0 up.
pub(super) fn spawn(mut command: Command, fds: &[OwnedFd]) -> io::Result<Pid> {
    // Copies above the range that they move into, so that no move overwrites a later one's source. That
    // range is taken in this process, so the pipe on which a fork reports its failure lies above it too.
    let first_free = RawFd::try_from(fds.len()).map_err(io::Error::other)?;
    let fds = fds.iter().map(|fd| fcntl_dupfd_cloexec(fd, first_free)).collect::<Result<Vec<_>, _>>()?;
    let unblocked = signal_set(&[]);
    // SAFETY: between fork and exec this makes only system calls, and the descriptors that it replaces
    // belong to values that the child never uses or drops.
    unsafe {
        command.pre_exec(move || {
            checked(libc::setsid())?;
            // A terminal on its input becomes its own, for Ctrl-C and resizing. Anything else refuses.
            let _ = fds.first().map(rustix::process::ioctl_tiocsctty);
            checked(libc::sigprocmask(libc::SIG_SETMASK, &unblocked, ptr::null_mut()))?;
            (0..).zip(&fds).try_for_each(|(target, fd)| checked(libc::dup2(fd.as_raw_fd(), target)).map(drop))
        });
    }
    Ok(Pid::from_child(&command.spawn()?))
}
