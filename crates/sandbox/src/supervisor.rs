//! hobble's side of a sandbox.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use crate::plan::in_mount_order;
use crate::proof::Canaries;
use crate::protocol::{Exit, Failure, Ready, Setup};
use crate::proxy::Proxy;
use crate::{Command, Content, HELPER_NAME, Mount, Plan, Traffic, wire};

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error(
        "this machine does not let hobble make a sandbox ({0})\n\
         hint: hobble needs Linux 5.12 or later with unprivileged user namespaces. Ubuntu 24.04 and later \
         grant them by an AppArmor profile, and a container must be started with them allowed; \
         see docs/sandbox.md"
    )]
    NoNamespaces(String),
    #[error("the sandbox could not be set up: {0}")]
    Setup(String),
    #[error("the sandbox failed its proof: {0}")]
    Proof(&'static str),
    #[error("the sandbox could not be started: {0}")]
    Io(#[from] io::Error),
}

/// A running, proved sandbox. Once it is dropped, none of its processes is left.
pub struct Sandbox {
    helper: Helper,
    /// Keeps one command's message whole when several threads start one.
    sending: Mutex<()>,
    proxy: Proxy,
    socket: Option<UnixListener>,
}

struct Helper {
    process: Child,
    control: KillSwitch,
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.control.pull();
        // The helper exits only after PID 1, and PID 1 only after every process in its namespace.
        let _ = self.process.wait();
    }
}

/// Ends a sandbox and everything in it, from any thread.
#[derive(Clone)]
pub struct KillSwitch(Arc<UnixStream>);

impl KillSwitch {
    pub fn pull(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Sandbox {
    pub fn start(mut plan: Plan) -> Result<Self, SandboxError> {
        let (control, theirs) = UnixStream::pair()?;
        let process = process::Command::new("/proc/self/exe")
            .arg0(HELPER_NAME)
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let helper = Helper { process, control: KillSwitch(Arc::new(control)) };

        let (canaries, challenge) = Canaries::plant(&plan.tmp)?;
        plan.mounts.push(Mount::new(
            "/tmp",
            Content::Host { source: plan.tmp, writable: true, usage: plan.tmp_use },
        ));
        let setup = Setup { mounts: in_mount_order(plan.mounts), socket: plan.socket, challenge };
        wire::send(&helper.control.0, &setup, &[])?;
        let (ready, fds) = wire::receive::<Ready>(&helper.control.0)?;
        ready.map_err(|failure| match failure {
            Failure::NoNamespaces(cause) => SandboxError::NoNamespaces(cause),
            Failure::Step(cause) => SandboxError::Setup(cause),
        })?;
        canaries.inspect().map_err(SandboxError::Proof)?;

        let mut fds = fds.into_iter();
        let listener = TcpListener::from(fds.next().ok_or(SandboxError::Proof("it has no proxy"))?);
        let proxy = Proxy::start(listener, plan.hosts, plan.upstream)?;
        Ok(Self { helper, sending: Mutex::new(()), proxy, socket: fds.next().map(UnixListener::from) })
    }

    /// Starts a program in a session of its own, with `fds` as its descriptors from 0 up.
    pub fn spawn(&self, mut command: Command, fds: &[BorrowedFd]) -> io::Result<Process> {
        let (status, theirs) = UnixStream::pair()?;
        command.env = self.proxy.variables().into_iter().chain(command.env).collect::<BTreeMap<_, _>>();
        let _sending = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        wire::send(&self.helper.control.0, &command, &[&[theirs.as_fd()], fds].concat())?;
        Ok(Process(status))
    }

    /// The listener of the plan's socket.
    pub fn take_socket(&mut self) -> Option<UnixListener> {
        self.socket.take()
    }

    /// The hosts asked for since the last call.
    pub fn take_traffic(&self) -> Traffic {
        self.proxy.take_traffic()
    }

    pub fn kill_switch(&self) -> KillSwitch {
        self.helper.control.clone()
    }
}

/// A program in a sandbox. Its descriptor becomes readable when it has ended. Dropping it before then
/// kills its process group.
pub struct Process(UnixStream);

impl Process {
    /// The exit code as a shell reports it.
    pub fn wait(self) -> io::Result<i32> {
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
