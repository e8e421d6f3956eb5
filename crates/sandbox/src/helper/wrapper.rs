//! A program of the system's makes the sandbox, and starts the helper again inside it.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use super::{open_for_commands, platform};
use crate::protocol::Setup;
use crate::wire;

/// The argument that starts the helper as [`take_over`].
pub(super) const INSIDE: &str = "inside";

/// Returns once the sandbox has ended. If it never began, gives what `wrapper` said.
pub(super) fn hand_over(
    mut wrapper: Command,
    control: &UnixStream,
    setup: &Setup,
    listeners: &[BorrowedFd],
) -> io::Result<Option<String>> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut child = wrapper.stdin(OwnedFd::from(theirs)).stderr(Stdio::piped()).spawn()?;
    drop(wrapper);
    let began = wire::send(&ours, setup, &[&[control.as_fd()], listeners].concat())
        .and_then(|()| wire::receive::<()>(&ours));
    let mut complaint = Vec::new();
    child.stderr.take().map(|mut errors| errors.read_to_end(&mut complaint)).transpose()?;
    child.wait()?;
    Ok(began.is_err().then(|| String::from_utf8_lossy(&complaint).trim().to_owned()))
}

/// `fds` are the socket to hobble, then the listeners that were made outside.
pub(super) fn take_over(outer: &UnixStream, setup: &Setup, fds: Vec<OwnedFd>) -> io::Result<()> {
    let mut fds = fds.into_iter();
    let control = UnixStream::from(fds.next().ok_or(io::ErrorKind::InvalidData)?);
    wire::send(outer, &(), &[])?;
    open_for_commands(&control, setup, platform::confine_inside(setup, fds.collect()))
}
