//! Starts a command in a new session with no signal blocked, and with given descriptors from 0 up.

use std::os::fd::{OwnedFd, RawFd};
use std::{io, process};

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::Pid;

use super::sys;
use crate::Command;

pub(super) fn spawn(command: &Command, fds: &[OwnedFd]) -> io::Result<Pid> {
    // Copies above the range that they move into, so that no move overwrites a later one's source. That
    // range is taken in this process, so the pipe on which a fork reports its failure lies above it too.
    let first_free = RawFd::try_from(fds.len()).map_err(io::Error::other)?;
    let fds = fds.iter().map(|fd| fcntl_dupfd_cloexec(fd, first_free)).collect::<Result<Vec<_>, _>>()?;
    // Only a fork can give it a terminal, search its PATH, or run a script that has no `#!`.
    #[cfg(target_os = "linux")]
    if command.program.starts_with('/')
        && !fds.first().is_some_and(io::IsTerminal::is_terminal)
        && let Ok(pid) = without_a_fork(command, &fds)
    {
        return Ok(pid);
    }
    let mut process = process::Command::new(&command.program);
    process.args(&command.args).current_dir(&command.cwd).env_clear().envs(&command.env);
    sys::fork_with_fds(process, fds)
}

/// Spares a copy of this process, which a short command notices.
#[cfg(target_os = "linux")]
fn without_a_fork(Command { program, args, cwd, env }: &Command, fds: &[OwnedFd]) -> io::Result<Pid> {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;

    use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags as Flags, posix_spawn};
    use nix::sys::signal::{SigSet, Signal};

    let args = [program].into_iter().chain(args).map(|arg| CString::new(&**arg));
    let env = env.iter().map(|(name, value)| CString::new(format!("{name}={value}")));
    let (args, env) = (args.collect::<Result<Vec<_>, _>>()?, env.collect::<Result<Vec<_>, _>>()?);
    let (mut moves, mut start) = (PosixSpawnFileActions::init()?, PosixSpawnAttr::init()?);
    (0..).zip(fds).try_for_each(|(target, fd)| moves.add_dup2(fd.as_raw_fd(), target))?;
    let new_session = Flags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into());
    start.set_flags(new_session | Flags::POSIX_SPAWN_SETSIGMASK | Flags::POSIX_SPAWN_SETSIGDEF)?;
    start.set_sigmask(&SigSet::empty())?;
    // Every Rust program ignores it.
    start.set_sigdefault(&Signal::SIGPIPE.into())?;
    rustix::process::chdir(cwd)?;
    let started = posix_spawn(&**program, &moves, &start, &args, &env);
    // An error from here on would start the command a second time.
    let _ = rustix::process::chdir("/");
    Pid::from_raw(started?.as_raw()).ok_or(io::ErrorKind::InvalidData.into())
}
