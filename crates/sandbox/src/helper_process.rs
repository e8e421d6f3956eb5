//! Starts a helper, which then waits for its plan, and ends it.

use std::io::{self, PipeReader, PipeWriter};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hobble_policy::os;

use crate::protocol::Request;
use crate::{HELPER_NAME, wire};

/// Every sandbox of the run waits meanwhile.
const FORK_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Helper {
    /// None if it is another helper's child.
    process: Option<Child>,
    output: PipeReader,
    pub(crate) control: Arc<Control>,
}

impl Helper {
    pub(crate) fn start(role: &str) -> io::Result<Self> {
        Self::around(|input, output| {
            let mut command = Command::new(os::own_program()?);
            command.arg0(HELPER_NAME).arg(role).env_clear().current_dir("/");
            command.stdin(OwnedFd::from(input)).stdout(output).stderr(Stdio::null()).spawn().map(Some)
        })
    }

    /// Of one that was started as the forker. It is killed at its first failure.
    pub(crate) fn fork(&mut self) -> io::Result<Self> {
        let forked = Self::around(|input, output| {
            self.socket().set_read_timeout(Some(FORK_PATIENCE))?;
            wire::send(self.socket(), &(), &[input.as_fd(), output.as_fd()])?;
            wire::receive::<()>(self.socket()).map(|_| None)
        });
        forked.inspect_err(|_| drop(self.process.as_mut().map(Child::kill)))
    }

    fn around(start: impl FnOnce(UnixStream, PipeWriter) -> io::Result<Option<Child>>) -> io::Result<Self> {
        let ((socket, their_input), (output, their_output)) = (UnixStream::pair()?, io::pipe()?);
        let process = start(their_input, their_output)?;
        Ok(Self { process, output, control: Arc::new(Control { socket, sending: Mutex::new(()) }) })
    }

    pub(crate) fn socket(&self) -> &UnixStream {
        &self.control.socket
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.control.hang_up();
        // The helper closes its output once PID 1 has gone, which is after every process in its namespace.
        // What the kernel then has to tear down takes milliseconds, and need not be waited for.
        let _ = io::copy(&mut self.output, &mut io::sink());
        static ENDING: Mutex<Vec<Child>> = Mutex::new(Vec::new());
        let mut ending = ENDING.lock().unwrap_or_else(PoisonError::into_inner);
        ending.retain_mut(|earlier| matches!(earlier.try_wait(), Ok(None)));
        ending.extend(self.process.take());
    }
}

pub(crate) struct Control {
    socket: UnixStream,
    /// Keeps a message whole when several threads send one.
    sending: Mutex<()>,
}

impl Control {
    /// Gives the socket on which the answer will come.
    pub(crate) fn request(&self, request: &Request, fds: &[BorrowedFd]) -> io::Result<UnixStream> {
        let (answer, theirs) = UnixStream::pair()?;
        let _sending = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        wire::send(&self.socket, request, &[&[theirs.as_fd()], fds].concat())?;
        Ok(answer)
    }

    pub(crate) fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}
