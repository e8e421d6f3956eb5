//! Answers the shims of one command, for as long as that command runs. A shim is not trusted: a login is used only
//! for a call that was judged, and that a yes or a standing grant covers.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use hobble_guard::Verdict;
use hobble_mounts::{Additions, work_variables};
use hobble_policy::{Grant, HostRule, Level, Masker, Terms};
use hobble_sandbox::{Command, Sandbox, Traffic, wire};
use parking_lot::{Mutex, MutexGuard};

use crate::shim::{Reply, Request};
use crate::{HostPrograms, Logins, git, tools};

const MAX_CALLERS: usize = 32;

/// The broker, as one running command's logins see it.
pub trait Broker: Sync {
    /// As they stand.
    fn terms(&self) -> Terms;
    /// Those that the command reaches with no question.
    fn hosts(&self) -> Vec<HostRule>;
    /// Its path inside.
    fn workspace(&self) -> &Path;
    fn masker(&self) -> &Masker;
    /// A verdict that is not recorded, with no limit on tools.
    fn judge(&self, text: &str, cwd: &Path) -> Verdict;
    /// Puts it to the user, and records the answer.
    fn ask(&self, need: &Need) -> io::Result<bool>;
    /// Records that its standing grant has answered.
    fn record_granted(&self, need: &Need) -> io::Result<()>;
    /// One for a program and its login, which reaches only the hosts that it adds.
    fn start_sandbox(&self, additions: &Additions, runs_project_code: bool) -> io::Result<Sandbox>;
    /// Runs a program on the caller's descriptors, and keeps `secrets` out of what it prints. If it `may_go_online`,
    /// it gets the allowed hosts and a question about any other.
    fn run(
        &self,
        sandbox: &Sandbox,
        command: Command,
        caller: Caller,
        secrets: &[String],
        may_go_online: bool,
    ) -> io::Result<u8>;
}

/// One start of a shim.
pub struct Caller<'a> {
    pub stdio: [File; 3],
    /// Closes if the shim is killed.
    pub socket: BorrowedFd<'a>,
}

/// A use of a login that the command's own question did not cover.
pub struct Need {
    pub what: &'static str,
    pub gets: String,
    pub undo: &'static str,
    /// The standing grant that answers it.
    pub grant: Option<Grant>,
}

pub struct Server<'a> {
    pub(crate) broker: &'a dyn Broker,
    pub(crate) logins: &'a Logins,
    pub(crate) programs: &'a HostPrograms<'a>,
    /// Where the command's text runs.
    pub(crate) sandbox: &'a Sandbox,
    unused: Mutex<Unused>,
    /// Held during a question. After one no, the command gets to ask nothing more.
    was_refused: Mutex<bool>,
    traffic: Mutex<Traffic>,
}

/// What is left of a command's logins.
pub(crate) struct Unused {
    pub(crate) calls: Vec<usize>,
    pub(crate) pushes: Vec<git::Push>,
    /// Those that the user has let this command read.
    pub(crate) remotes: Vec<git::Remote>,
}

impl<'a> Server<'a> {
    pub fn new(
        broker: &'a dyn Broker,
        logins: &'a Logins,
        programs: &'a HostPrograms<'a>,
        sandbox: &'a Sandbox,
    ) -> Self {
        let unused = Unused {
            calls: (0..logins.calls.len()).collect(),
            pushes: logins.pushes.clone(),
            remotes: Vec::new(),
        };
        Self {
            broker,
            logins,
            programs,
            sandbox,
            unused: unused.into(),
            was_refused: Mutex::default(),
            traffic: Mutex::default(),
        }
    }

    /// Ends the command's sandbox once `work` is done. Also gives the hosts that were asked for with a login.
    pub fn serve<T>(self, listener: &UnixListener, work: impl FnOnce() -> T) -> (T, Traffic) {
        let result =
            self.listen(listener, self.sandbox, |request, caller| self.answer(request, caller), work);
        (result, self.traffic.into_inner())
    }

    fn answer(&self, request: Request, caller: Caller) -> io::Result<Reply> {
        match request {
            Request::Run { name, arguments, cwd } => tools::run(self, &name, arguments, &cwd, caller),
            Request::MayRead { url } => git::may_read(self, &url),
            Request::Fetch { url } => git::fetch(self, &url, caller),
            Request::Lfs { url, operation } => git::carry_lfs(self, &url, operation, caller),
            Request::Push { url, repository } => git::push(self, &url, &repository, caller),
        }
    }

    pub(crate) fn unused(&self) -> MutexGuard<'_, Unused> {
        self.unused.lock()
    }

    pub(crate) fn is_granted(&self, grant: &Grant) -> bool {
        let terms = self.broker.terms();
        terms.level != Level::Careful && terms.grants().any(|given| given == grant)
    }

    /// Fails unless a standing grant or the user says yes.
    pub(crate) fn require(&self, mut need: Need) -> io::Result<()> {
        let mut was_refused = self.was_refused.lock();
        if self.broker.terms().level == Level::Careful {
            need.grant = None;
        }
        if need.grant.as_ref().is_some_and(|grant| self.is_granted(grant)) {
            return self.broker.record_granted(&need);
        }
        if !*was_refused && self.broker.ask(&need)? {
            return Ok(());
        }
        *was_refused = true;
        let Need { what, gets, grant, .. } = need;
        let ahead = grant.map(|grant| format!(" The user can allow it ahead with `hobble allow {grant}`."));
        Err(io::Error::other(format!(
            "refused to {what}: it needs the user's yes for {gets}.{}",
            ahead.unwrap_or_default()
        )))
    }

    /// Those of the command's own text.
    pub(crate) fn command_variables(&self) -> BTreeMap<String, String> {
        let mut variables = work_variables(self.programs.host, self.broker.workspace(), &self.broker.terms());
        self.logins.add_variables(&mut variables);
        variables
    }

    /// None of these leads a program to the project's code.
    pub(crate) fn login_variables(&self) -> BTreeMap<String, String> {
        let mut variables = work_variables(self.programs.host, self.broker.workspace(), &Terms::default());
        variables.retain(|name, _| !["MISE_TRUSTED_CONFIG_PATHS", "PYTHONPATH"].contains(&name.as_str()));
        variables.insert("PATH".into(), self.programs.search_path().to_string_lossy().into());
        variables
    }

    pub(crate) fn note(&self, traffic: Traffic) {
        self.traffic.lock().add(traffic);
    }

    /// Answers the shims of a sandbox while `work` runs, then ends that sandbox.
    pub(crate) fn listen<T>(
        &self,
        listener: &UnixListener,
        sandbox: &Sandbox,
        answer: impl Fn(Request, Caller) -> io::Result<Reply> + Sync,
        work: impl FnOnce() -> T,
    ) -> T {
        let serve_caller = |socket: UnixStream| -> io::Result<()> {
            let (request, fds) = wire::receive(&socket)?;
            let stdio = <[_; 3]>::try_from(fds).map_err(|_| io::ErrorKind::InvalidData)?.map(File::from);
            let reply = answer(request, Caller { stdio, socket: socket.as_fd() });
            wire::send(
                &socket,
                &reply.unwrap_or_else(|error| {
                    Reply::Refused(self.broker.masker().mask(&error.to_string()).to_string())
                }),
                &[],
            )
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                let seats = Arc::new(());
                while let Ok((socket, _)) = listener.accept() {
                    if Arc::strong_count(&seats) <= MAX_CALLERS {
                        let (seat, serve_caller) = (seats.clone(), &serve_caller);
                        let _ = thread::Builder::new().spawn_scoped(scope, move || {
                            let _seat = seat;
                            serve_caller(socket)
                        });
                    }
                }
            });
            let result = work();
            sandbox.kill_switch().pull();
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
            result
        })
    }
}
