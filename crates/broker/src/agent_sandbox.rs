//! The sandbox that holds a CLI and its login, and no other program but the relay.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::thread;

use hobble_mounts::{AGENT_PROGRAM, Additions, Agent, Role, agent_variables};
use hobble_policy::HostRule;
use hobble_sandbox::{Amendment, Command, Content, Mount, Process, Sandbox, Traffic};
use parking_lot::{Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use crate::relay::Relay;
use crate::session::CliFolders;
use crate::{BrokerError, Machine, RelayCall, RelayReply, Scratch, Session, Stop};

/// What a runtime needs in its sandbox.
#[derive(Clone)]
pub struct AgentNeeds {
    /// A native executable on the host.
    pub program: PathBuf,
    pub mounts: Vec<Mount>,
    pub hosts: Vec<HostRule>,
    pub variables: BTreeMap<String, String>,
}

impl AgentNeeds {
    /// What the plan is made from, and the sandbox's variables. `workspace` is its path inside.
    pub(crate) fn resolve(
        self,
        machine: &Machine,
        workspace: Option<&Path>,
    ) -> io::Result<(Agent, BTreeMap<String, String>)> {
        let relay = std::env::current_exe()?;
        let libraries = [libraries(&self.program)?, libraries(&relay)?].concat();
        let additions = Additions { mounts: self.mounts, hosts: self.hosts, ..Additions::default() };
        let mut variables = agent_variables(machine.host(), workspace);
        variables.extend(self.variables);
        Ok((Agent { cli: self.program, relay, libraries, additions }, variables))
    }
}

/// The shared libraries that a program needs.
fn libraries(program: &Path) -> io::Result<Vec<PathBuf>> {
    let mut ldd = std::process::Command::new("/usr/bin/ldd");
    hobble_sandbox::detach(&mut ldd);
    let listing = ldd.arg(program).env_clear().current_dir("/").stdin(Stdio::null()).output();
    let listing =
        listing.map_err(|cause| io::Error::other(format!("cannot run /usr/bin/ldd: {cause}")))?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    Ok(listing.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect())
}

pub struct AgentSandbox {
    pub(crate) sandbox: Sandbox,
    relay: Option<UnixListener>,
    calls: Arc<Relay>,
    program: String,
    traffic: Mutex<Traffic>,
}

impl Session<'_> {
    /// `own_files` is a folder inside the sandbox where the CLI keeps what its file tools may read back.
    pub fn start_agent_sandbox(
        &mut self,
        needs: AgentNeeds,
        own_files: &Path,
    ) -> Result<AgentSandbox, BrokerError> {
        let ((agent, variables), granted) =
            (needs.resolve(self.machine(), Some(self.workspace()))?, self.granted());
        let (sandbox, _) = self.sandboxes().start(Role::Agent(&agent), &granted)?;
        self.set_cli(CliFolders { own: own_files.to_owned(), reach: granted.reach });
        Ok(AgentSandbox::new(sandbox, AGENT_PROGRAM.as_ref(), variables))
    }
}

impl AgentSandbox {
    /// `program` is where the sandbox shows the CLI.
    pub(crate) fn new(mut sandbox: Sandbox, program: &Path, variables: BTreeMap<String, String>) -> Self {
        let (relay, program) = (sandbox.take_socket(), program.to_string_lossy().into_owned());
        Self { sandbox, relay, calls: Relay::new(variables), program, traffic: Mutex::default() }
    }

    /// With no workspace and a relay that leads nowhere, for asking the CLI about itself.
    pub fn alone(
        machine: &Machine,
        needs: AgentNeeds,
        scratch: &Scratch,
        stop: &Stop,
    ) -> Result<Self, BrokerError> {
        let (agent, variables) = needs.resolve(machine, None)?;
        let sandbox = machine.start_sandbox(Role::Agent(&agent), None, scratch, None, stop)?;
        Ok(Self { relay: None, ..Self::new(sandbox, AGENT_PROGRAM.as_ref(), variables) })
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
        let env = self.calls.started_with.clone();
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

    /// See [`Sandbox::open_folder`].
    pub fn open_folder(&self, at: &Path) -> io::Result<OwnedFd> {
        self.sandbox.open_folder(at)
    }

    /// Makes a file empty and read-only to the CLI alone. False if the back end cannot.
    pub fn cover(&self, file: &Path) -> bool {
        self.sandbox.live().amend(&[Amendment::Mount(Mount::new(file, Content::HiddenIfPresent))])
    }

    /// Bytes pass between the CLI and a host only while `is_open` says so.
    pub fn gate_traffic(&self, is_open: impl Fn() -> bool + Send + Sync + 'static) {
        self.sandbox.proxy().gate(is_open);
    }

    /// Runs `work`. The first time that the CLI wants a host that is closed, it waits while `find` names more to open.
    pub fn with_hosts_on_demand<T>(
        &self,
        find: impl FnOnce() -> Vec<HostRule> + Send,
        work: impl FnOnce() -> T,
    ) -> io::Result<T> {
        let (proxy, (ended, working)) = (self.sandbox.proxy(), io::pipe()?);
        let (questions, _) = proxy.questions()?;
        thread::scope(|scope| {
            // When `questions` is dropped, what has waited goes by the rules as they then are.
            thread::Builder::new().spawn_scoped(scope, move || {
                let mut watched =
                    [PollFd::new(&questions, PollFlags::IN), PollFd::new(&ended, PollFlags::IN)];
                if retry_on_intr(|| poll(&mut watched, None)).is_ok() && watched[1].revents().is_empty() {
                    find().iter().for_each(|rule| proxy.allow(rule));
                }
            })?;
            let _working = working;
            Ok(work())
        })
    }

    pub fn end(&self) {
        self.sandbox.kill_switch().pull();
    }

    /// The hosts that the CLI asked for and did not get.
    pub fn refused_hosts(&self) -> Vec<String> {
        self.traffic().refused.iter().cloned().collect()
    }

    /// Those that it was let through to, each as `host:port`. They need not have answered.
    pub fn tried_hosts(&self) -> Vec<String> {
        self.traffic().reached.iter().cloned().collect()
    }

    /// The hosts that the CLI may reach and that did not answer, each with the cause.
    pub fn failed_hosts(&self) -> Vec<String> {
        self.traffic().failures.iter().cloned().collect()
    }

    pub fn has_reached_a_host(&self) -> bool {
        !self.traffic().reached.is_empty()
    }

    /// Since it started.
    pub(crate) fn traffic(&self) -> MutexGuard<'_, Traffic> {
        let mut traffic = self.traffic.lock();
        traffic.add(self.sandbox.take_traffic());
        traffic
    }
}
