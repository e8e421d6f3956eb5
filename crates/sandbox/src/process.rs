//! A command that runs in a sandbox, as hobble holds it: a socket on which the helper reports its end.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use crate::protocol::Exit;
use crate::{Ended, wire};

/// A program in a sandbox. Its descriptor becomes readable when it has ended. Dropping it before then
/// kills its process group.
pub struct Process(pub(crate) UnixStream);

impl Process {
    pub fn wait(self) -> io::Result<Ended> {
        let (exit, _) =
            wire::receive::<Exit>(&self.0).map_err(|_| io::Error::other("the sandbox has ended"))?;
        exit.map_err(io::Error::other)
    }

    pub fn kill(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
