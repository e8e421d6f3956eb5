//! Makes the helpers of a run that needs many, since a fork costs far less than loading the program again.
//! It is told nothing but two descriptors for each, so no sandbox inherits anything of another.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::process::{WaitOptions, setsid, wait};
use rustix::stdio::{dup2_stdin, dup2_stdout};

use super::groundwork::Groundwork;
use super::{name_this_process, namespaces, sys};
use crate::wire;

/// If this fails, hobble starts a helper in the usual way, and that one gives the cause.
pub(crate) fn fork_on_request(control: UnixStream) -> io::Result<()> {
    let mut groundwork = Groundwork::lay().map_err(|_| io::ErrorKind::Unsupported)?;
    loop {
        let ((), fds) = wire::receive(&control)?;
        let [input, output] = <[OwnedFd; 2]>::try_from(fds).map_err(|_| io::ErrorKind::InvalidData)?;
        groundwork = groundwork.renewed()?;
        if sys::fork()?.is_none() {
            drop(control);
            return serve(input.into(), output, groundwork);
        }
        drop((input, output));
        wire::send(&control, &(), &[])?;
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
}

/// With the descriptors and the session of a helper that has just been started.
fn serve(control: UnixStream, output: OwnedFd, groundwork: Groundwork) -> io::Result<()> {
    dup2_stdin(&control)?;
    dup2_stdout(output)?;
    setsid()?;
    name_this_process()?;
    namespaces::serve(&control, || Ok(groundwork))
}
