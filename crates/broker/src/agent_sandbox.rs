//! The sandbox that holds a CLI and its login, and no other program but the relay.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use hobble_policy::HostRule;
use hobble_sandbox::{Command, Mount, Process, Sandbox, Traffic};

use crate::plans;
use crate::relay::Relay;
use crate::session::start_covered;
use crate::{BrokerError, Machine, RelayCall, RelayReply, Scratch, Session, Stop};

/// Private, in memory, and gone with the sandbox.
pub const AGENT_HOME: &str = "/run/hobble/home";
pub(crate) const AGENT_PROGRAM: &str = "/run/hobble/agent";

/// What a runtime needs in its sandbox.
#[derive(Clone)]
pub struct AgentNeeds {
    /// A native executable on the host.
    pub program: PathBuf,
    pub mounts: Vec<Mount>,
    pub hosts: Vec<HostRule>,
    pub variables: BTreeMap<String, String>,
}

pub struct AgentSandbox {
    pub(crate) sandbox: Sandbox,
    relay: Option<UnixListener>,
    calls: Arc<Relay>,
    program: String,
    variables: BTreeMap<String, String>,
    traffic: Mutex<Traffic>,
}

impl Session<'_> {
    /// `own_files` is a folder inside the sandbox where the CLI keeps what its file tools may read back.
    pub fn start_agent_sandbox(
        &mut self,
        needs: AgentNeeds,
        own_files: &Path,
    ) -> Result<AgentSandbox, BrokerError> {
        self.policy.readable.push(own_files.to_owned());
        let mut variables = BTreeMap::new();
        let (sandbox, _) =
            start_covered(self.broker, &self.scope, self.policy.terms.limits, self.stop, |layout| {
                let plan;
                (plan, variables) =
                    plans::agent(self.machine(), Some(&layout), needs.clone(), self.scratch.tmp())?;
                Ok(plan)
            })?;
        Ok(AgentSandbox::new(sandbox, variables))
    }
}

impl AgentSandbox {
    pub(crate) fn new(mut sandbox: Sandbox, variables: BTreeMap<String, String>) -> Self {
        let (relay, program) = (sandbox.take_socket(), AGENT_PROGRAM.to_owned());
        Self {
            sandbox,
            relay,
            calls: Relay::new(variables.clone()),
            program,
            variables,
            traffic: Mutex::default(),
        }
    }

    /// For a program that is shown at its own path.
    pub(crate) fn starting(self, program: &Path) -> Self {
        Self { program: program.to_string_lossy().into_owned(), ..self }
    }

    /// With no workspace and a relay that leads nowhere, for asking the CLI about itself.
    pub fn alone(
        machine: &Machine,
        needs: AgentNeeds,
        scratch: &Scratch,
        stop: &Stop,
    ) -> Result<Self, BrokerError> {
        let (plan, variables) = plans::agent(machine, None, needs, scratch.tmp())?;
        Ok(Self { relay: None, ..Self::new(machine.start_sandbox(plan, None, stop)?, variables) })
    }

    /// Starts the CLI, and gives its standard input, output and error.
    pub fn spawn(
        &self,
        args: Vec<String>,
        cwd: &Path,
    ) -> io::Result<(Process, PipeWriter, PipeReader, PipeReader)> {
        let ((stdin, feed), (output, stdout), (errors, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let process = self.spawn_on(args, cwd, [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()])?;
        Ok((process, feed, output, errors))
    }

    pub(crate) fn spawn_on(
        &self,
        args: Vec<String>,
        cwd: &Path,
        stdio: [BorrowedFd; 3],
    ) -> io::Result<Process> {
        self.calls.note_own_input(stdio[0])?;
        let env = self.variables.clone();
        self.sandbox.spawn(Command { program: self.program.clone(), args, cwd: cwd.into(), env }, &stdio)
    }

    /// Answers the relay while `work` runs, then ends the sandbox. `handle` also gets a socket that closes
    /// if the relay is killed.
    pub fn serve_relay<T>(
        &self,
        handle: impl Fn(RelayCall, BorrowedFd) -> RelayReply + Sync,
        work: impl FnOnce() -> T,
    ) -> T {
        thread::scope(|scope| {
            let handle = &handle;
            if let Some(listener) = &self.relay {
                scope.spawn(move || {
                    while let Ok((socket, _)) = listener.accept() {
                        let _ = thread::Builder::new()
                            .spawn_scoped(scope, move || self.calls.clone().answer(&socket, handle));
                    }
                });
            }
            let result = work();
            self.end();
            if let Some(listener) = &self.relay {
                let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
            }
            result
        })
    }

    pub fn end(&self) {
        self.sandbox.kill_switch().pull();
    }

    /// The hosts that the CLI asked for and did not get.
    pub fn refused_hosts(&self) -> Vec<String> {
        self.traffic().refused.iter().cloned().collect()
    }

    pub fn has_reached_a_host(&self) -> bool {
        !self.traffic().reached.is_empty()
    }

    /// Since it started.
    pub(crate) fn traffic(&self) -> MutexGuard<'_, Traffic> {
        let mut traffic = self.traffic.lock().unwrap_or_else(PoisonError::into_inner);
        traffic.add(self.sandbox.take_traffic());
        traffic
    }
}
