//! hobble's side of a sandbox.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use crate::plan::in_mount_order;
use crate::proof::Canaries;
use crate::protocol::{Ceilings, Failure, Ready, Request, Setup};
use crate::proxy::Proxy;
use crate::{Command, Content, HELPER_NAME, Mount, Plan, Process, Traffic, wire};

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
    proxy: Proxy,
    socket: Option<UnixListener>,
}

struct Helper {
    process: Option<Child>,
    control: Arc<Control>,
}

impl Drop for Helper {
    fn drop(&mut self) {
        KillSwitch(self.control.clone()).pull();
        let Some(mut process) = self.process.take() else { return };
        // The helper closes its output once PID 1 has gone, which is after every process in its namespace.
        // What the kernel then has to tear down takes milliseconds, and need not be waited for.
        let _ = process.stdout.take().map(|mut output| io::copy(&mut output, &mut io::sink()));
        let _ = thread::Builder::new().spawn(move || process.wait());
    }
}

struct Control {
    socket: UnixStream,
    /// Keeps a message whole when several threads send one.
    sending: Mutex<()>,
}

impl Control {
    /// Gives the socket on which the answer will come.
    fn request(&self, request: &Request, fds: &[BorrowedFd]) -> io::Result<UnixStream> {
        let (answer, theirs) = UnixStream::pair()?;
        let _sending = self.sending.lock().unwrap_or_else(PoisonError::into_inner);
        wire::send(&self.socket, request, &[&[theirs.as_fd()], fds].concat())?;
        Ok(answer)
    }
}

/// Ends a sandbox and everything in it, from any thread.
#[derive(Clone)]
pub struct KillSwitch(Arc<Control>);

impl KillSwitch {
    pub fn pull(&self) {
        let _ = self.0.socket.shutdown(Shutdown::Write);
    }
}

/// Makes sockets that belong to a sandbox's network, for hobble to bind or connect.
#[derive(Clone)]
pub struct InnerNetwork(Arc<Control>);

impl InnerNetwork {
    pub fn tcp_socket(&self, ipv6: bool) -> io::Result<OwnedFd> {
        let ((), mut fds) = wire::receive(&self.0.request(&Request::Socket { ipv6 }, &[])?)?;
        fds.pop().ok_or(io::ErrorKind::Unsupported.into())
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
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let helper = Helper {
            process: Some(process),
            control: Arc::new(Control { socket: control, sending: Mutex::new(()) }),
        };

        let (canaries, challenge) = Canaries::plant(&plan.tmp)?;
        plan.mounts.push(Mount::new(
            "/tmp",
            Content::Host { source: plan.tmp, writable: true, usage: plan.tmp_use },
        ));
        let ceilings = Ceilings {
            memory: plan.limits.memory(),
            processes: plan.limits.processes(),
            tmp: plan.limits.tmp(),
        };
        let setup = Setup { mounts: in_mount_order(plan.mounts), socket: plan.socket, challenge, ceilings };
        wire::send(&helper.control.socket, &setup, &[])?;
        let (ready, fds) = wire::receive::<Ready>(&helper.control.socket)?;
        ready.map_err(|failure| match failure {
            Failure::NoNamespaces(cause) => SandboxError::NoNamespaces(cause),
            Failure::Step(cause) => SandboxError::Setup(cause),
        })?;
        canaries.inspect().map_err(SandboxError::Proof)?;

        let mut fds = fds.into_iter();
        let listener = TcpListener::from(fds.next().ok_or(SandboxError::Proof("it has no proxy"))?);
        let proxy = Proxy::start(listener, plan.hosts, plan.upstream)?;
        Ok(Self { helper, proxy, socket: fds.next().map(UnixListener::from) })
    }

    /// Starts a program in a session of its own, with `fds` as its descriptors from 0 up.
    pub fn spawn(&self, mut command: Command, fds: &[BorrowedFd]) -> io::Result<Process> {
        command.env = self.proxy.variables().into_iter().chain(command.env).collect::<BTreeMap<_, _>>();
        self.helper.control.request(&Request::Run(command), fds).map(Process)
    }

    pub fn inner_network(&self) -> InnerNetwork {
        InnerNetwork(self.helper.control.clone())
    }

    /// The listener of the plan's socket.
    pub fn take_socket(&mut self) -> Option<UnixListener> {
        self.socket.take()
    }

    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    /// The hosts asked for since the last call.
    pub fn take_traffic(&self) -> Traffic {
        self.proxy.take_traffic()
    }

    pub fn kill_switch(&self) -> KillSwitch {
        KillSwitch(self.helper.control.clone())
    }
}
