//! With `linux/sys.rs`, all of hobble's `unsafe`: the calls that rustix leaves out or cannot make safe. Everything here runs
//! in the helper, which never has a second thread.

#![expect(unsafe_code, reason = "this module is the fence around it")]

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, mem, ptr};

use rustix::process::Pid;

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

/// Each of `fds` must lie above the number that it moves to.
pub(super) fn fork_with_fds(mut command: Command, fds: Vec<OwnedFd>) -> io::Result<Pid> {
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
