//! All of hobble's `unsafe`: the calls that rustix leaves out or cannot make safe. Everything here runs
//! in the helper, which never has a second thread.

#![expect(unsafe_code, reason = "this module is the fence around it")]

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, mem, ptr};

use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked<T: Into<i64> + Copy>(result: T) -> io::Result<T> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub(super) fn close_inherited_fds() -> io::Result<()> {
    // SAFETY: this is the helper's first act, so no value owns a descriptor above the standard three.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

pub(super) fn unshare_everything() -> io::Result<()> {
    let namespaces = UnshareFlags::NEWUSER
        | UnshareFlags::NEWNS
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWNET
        | UnshareFlags::NEWIPC
        | UnshareFlags::NEWUTS
        | UnshareFlags::NEWCGROUP;
    // SAFETY: only `FILES` can invalidate a descriptor, and it is not among the flags.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

/// The child's id in the parent, and `None` in the child.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with a single thread, the child inherits no lock that another thread holds.
    checked(unsafe { libc::fork() }).map(Pid::from_raw)
}

/// Makes this process the parent of every descendant that loses its own.
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

pub(super) fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut name = [0; libc::IFNAMSIZ];
    [name[0], name[1]] = [b'l', b'o'].map(|letter| letter as libc::c_char);
    // SAFETY: `ifreq` holds only integers and a nullable pointer, for which zero is valid.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name = name;
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// Adds restrictions to a mount and, if `recursive`, to all below it.
pub(super) fn restrict_mount(mount: BorrowedFd, add: MountAttrFlags, recursive: bool) -> io::Result<()> {
    let attributes =
        libc::mount_attr { attr_set: add.bits().into(), attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let size = mem::size_of_val(&attributes);
    // SAFETY: the kernel reads an empty C string and `size` bytes of `attributes`, and keeps neither.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount.as_raw_fd(), c"".as_ptr(), flags, &attributes, size)
    };
    checked(result).map(drop)
}

fn signal_set(signals: &[libc::c_int]) -> libc::sigset_t {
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

/// A descriptor that becomes readable whenever a child has ended.
pub(super) fn child_signals() -> io::Result<OwnedFd> {
    let set = signal_set(&[libc::SIGCHLD]);
    // SAFETY: both calls only read `set`, and the descriptor is new, so nothing else owns it.
    unsafe {
        checked(libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut()))?;
        checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC)).map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

/// Starts `command` in a new session with no signal blocked, and with `fds` as its descriptors from 0 up.
pub(super) fn spawn_with_fds(mut command: Command, fds: &[OwnedFd]) -> io::Result<Pid> {
    // Copies above the range that they move into, so that no move overwrites a later one's source. That
    // range is taken in this process, so the pipe on which `spawn` learns of a failure lies above it too.
    let first_free = RawFd::try_from(fds.len()).map_err(io::Error::other)?;
    let copies = fds
        .iter()
        .map(|fd| rustix::io::fcntl_dupfd_cloexec(fd, first_free))
        .collect::<Result<Vec<_>, _>>()?;
    let unblocked = signal_set(&[]);
    // SAFETY: between fork and exec this makes only system calls, and the descriptors that it replaces
    // belong to values that the child never uses or drops.
    unsafe {
        command.pre_exec(move || {
            checked(libc::setsid())?;
            // A terminal on its input becomes its own, for Ctrl-C and resizing. Anything else refuses.
            let _ = copies.first().map(rustix::process::ioctl_tiocsctty);
            checked(libc::sigprocmask(libc::SIG_SETMASK, &unblocked, ptr::null_mut()))?;
            (0..)
                .zip(&copies)
                .try_for_each(|(target, fd)| checked(libc::dup2(fd.as_raw_fd(), target)).map(drop))
        });
    }
    Ok(Pid::from_child(&command.spawn()?))
}
