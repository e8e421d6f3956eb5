//! The helper's process, as hobble sees it. When hobble shuts its socket, the helper shuts its own end, but only
//! after the sandbox's last process, so once a [`Helper`] is dropped nothing of its sandbox runs.

use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{io, thread};

use hobble_policy::os;
use parking_lot::Mutex;
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::protocol::Request;
use crate::{Backend, HELPER_NAME, detach, open_files, wire};

pub(crate) struct Helper {
    process: Pid,
    pub(crate) control: Arc<Control>,
}

impl Helper {
    pub(crate) fn start(backend: Backend) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut command = Command::new(os::own_program()?);
        command.arg0(HELPER_NAME).arg(backend.to_string()).env_clear().current_dir("/");
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // Ctrl-C and a hang-up are for hobble, which ends the sandbox itself if it is to end. Until the helper has
        // left hobble's session it has hobble's handlers, so there is no moment at which they would end it.
        detach(&mut command);
        open_files::restore_limit(&mut command);
        let process = Pid::from_child(&command.spawn()?);
        Ok(Self { process, control: Arc::new(Control { socket, sending: Mutex::new(()) }) })
    }

    pub(crate) fn socket(&self) -> &UnixStream {
        &self.control.socket
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.control.hang_up();
        let process = self.process;
        let reap = move || _ = waitpid(Some(process), WaitOptions::empty());
        let has_ended = io::copy(&mut self.socket(), &mut io::sink()).is_ok();
        // The kernel takes many milliseconds more to free its namespaces, which nothing needs to wait for.
        if !has_ended || thread::Builder::new().spawn(reap).is_err() {
            reap();
        }
    }
}

/// hobble's end of the socket to a helper.
pub(crate) struct Control {
    socket: UnixStream,
    /// Keeps a message whole when several threads send one.
    sending: Mutex<()>,
}

impl Control {
    /// Sends a request, and returns the socket on which the answer will come.
    pub(crate) fn request(&self, request: &Request, fds: &[BorrowedFd]) -> io::Result<UnixStream> {
        let (answer, theirs) = UnixStream::pair()?;
        let _sending = self.sending.lock();
        wire::send(&self.socket, request, &[&[theirs.as_fd()], fds].concat())?;
        Ok(answer)
    }

    pub(crate) fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}
