//! hobble's side of a sandbox.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Child;
use std::sync::{Arc, Mutex, PoisonError};

use crate::launch::{Launched, launch};
use crate::protocol::Request;
use crate::proxy::Proxy;
use crate::stage::Stage;
use crate::{Backend, Choice, Command, Consent, Plan, Process, Refusal, Traffic, wire};

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error("{0}")]
    Refused(Refusal),
    #[error("HOBBLE_SANDBOX={name} names no sandbox of this system\nhint: unset it, or use one of {known}")]
    UnknownBackend { name: String, known: String },
    #[error(
        "an agent CLI cannot be contained by {0}, which cannot give it a root of its own\n\
         hint: it needs Linux with user namespaces; `hobble doctor` says how to get them"
    )]
    NoOwnRoot(Backend),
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
    stage: Option<Stage>,
    proxy: Proxy,
    socket: Option<UnixListener>,
}

pub(crate) struct Helper {
    process: Option<Child>,
    control: Arc<Control>,
}

impl Helper {
    pub(crate) fn new(process: Child, socket: UnixStream) -> Self {
        Self { process: Some(process), control: Arc::new(Control { socket, sending: Mutex::new(()) }) }
    }

    pub(crate) fn socket(&self) -> &UnixStream {
        &self.control.socket
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        KillSwitch(self.control.clone()).pull();
        let Some(mut process) = self.process.take() else { return };
        // The helper closes its output once PID 1 has gone, which is after every process in its namespace.
        // What the kernel then has to tear down takes milliseconds, and need not be waited for.
        let _ = process.stdout.take().map(|mut output| io::copy(&mut output, &mut io::sink()));
        static ENDING: Mutex<Vec<Child>> = Mutex::new(Vec::new());
        let mut ending = ENDING.lock().unwrap_or_else(PoisonError::into_inner);
        ending.retain_mut(|earlier| matches!(earlier.try_wait(), Ok(None)));
        ending.push(process);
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
    pub(crate) fn tcp_socket(&self, ipv6: bool) -> io::Result<OwnedFd> {
        let ((), mut fds) = wire::receive(&self.0.request(&Request::Socket { ipv6 }, &[])?)?;
        fds.pop().ok_or(io::ErrorKind::Unsupported.into())
    }
}

impl Sandbox {
    pub fn start(plan: Plan, choice: &Choice, consent: Consent) -> Result<Self, SandboxError> {
        let Launched { helper, stage, listeners } =
            choice.try_each(plan.socket.is_some(), consent, |backend| launch(choice, backend, &plan))?;
        let mut listeners = listeners.into_iter();
        let proxy = Proxy::start(listeners.next().map(TcpListener::from), plan.hosts, plan.upstream)?;
        Ok(Self { helper, stage, proxy, socket: listeners.next().map(UnixListener::from) })
    }

    /// Starts a program in a session of its own, with `fds` as its descriptors from 0 up.
    pub fn spawn(&self, mut command: Command, fds: &[BorrowedFd]) -> io::Result<Process> {
        self.stage.iter().for_each(|stage| stage.redirect(&mut command.env));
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
