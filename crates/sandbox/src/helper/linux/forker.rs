//! Makes the helpers of a run that needs many, since a fork costs far less than loading the program again.
//! It is told nothing but two descriptors for each, so no sandbox inherits anything of another.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::process::{WaitOptions, wait};
use rustix::stdio::{dup2_stdin, dup2_stdout};

use super::sys;
use crate::wire;

/// Succeeds only in a child, whose input and output are then those of a helper that has just been started.
pub(crate) fn fork_on_request(control: UnixStream) -> io::Result<()> {
    loop {
        let ((), fds) = wire::receive(&control)?;
        let [input, output] = <[OwnedFd; 2]>::try_from(fds).map_err(|_| io::ErrorKind::InvalidData)?;
        if sys::fork()?.is_none() {
            return Ok(dup2_stdin(input).and_then(|()| dup2_stdout(output))?);
        }
        drop((input, output));
        wire::send(&control, &(), &[])?;
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
}
