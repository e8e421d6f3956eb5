//! Answers the stand-ins of one command, for as long as that command runs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use hobble_journal::Answer;
use hobble_policy::{Grant, Level, Masker, Terms};
use hobble_sandbox::{Command, Content, Plan, Sandbox, Traffic, Use, wire};

use super::outside::Outside;
use super::stand_in::{Reply, Request};
use super::{Pass, git, tools};
use crate::network::Online;
use crate::output::Pump;
use crate::steps::Begun;
use crate::{BrokerError, Question, Session, Streams, plans};

const MAX_CALLERS: usize = 32;

pub(crate) struct Desk<'a> {
    pub(super) session: &'a Session<'a>,
    pub(super) pass: &'a Pass,
    pub(super) outside: Outside<'a>,
    pub(super) begun: &'a Begun,
    /// Where the command's text runs, and with which variables.
    pub(super) command: (&'a Sandbox, BTreeMap<String, String>),
    /// What is left of the pass.
    pub(super) unused: Mutex<Unused>,
    /// Held during a question. After one no, the command gets to ask nothing more.
    was_refused: Mutex<bool>,
    traffic: Mutex<Traffic>,
}

pub(super) struct Unused {
    pub(super) calls: Vec<usize>,
    pub(super) pushes: Vec<git::Push>,
    /// Those that the user has let this command read.
    pub(super) remotes: Vec<git::Remote>,
}

/// One start of a stand-in.
pub(super) struct Caller<'a> {
    pub(super) stdio: [File; 3],
    /// Closes if the stand-in is killed.
    pub(super) socket: BorrowedFd<'a>,
}

/// A question that arises while the command runs.
pub(super) struct Need {
    pub(super) what: &'static str,
    pub(super) gets: String,
    pub(super) undo: &'static str,
    /// The standing grant that answers it.
    pub(super) grant: Option<Grant>,
}

impl<'a> Desk<'a> {
    pub(crate) fn new(session: &'a Session<'a>, begun: &'a Begun, sandbox: &'a Sandbox) -> Self {
        let pass = begun.pass();
        let mut variables =
            plans::work_variables(session.machine(), session.workspace(), &session.site.terms());
        pass.add_variables(&mut variables);
        let unused = Unused {
            calls: (0..pass.calls.len()).collect(),
            pushes: pass.pushes.clone(),
            remotes: Vec::new(),
        };
        Self {
            session,
            pass,
            outside: Outside::new(session),
            begun,
            command: (sandbox, variables),
            unused: unused.into(),
            was_refused: Mutex::default(),
            traffic: Mutex::default(),
        }
    }

    /// Ends the command's sandbox once `work` is done. Also gives the hosts that were asked for with a login.
    pub(crate) fn serve<T>(self, listener: &UnixListener, work: impl FnOnce() -> T) -> (T, Traffic) {
        let result = serve(listener, self.command.0, |request, caller| self.answer(request, caller), work);
        (result, self.traffic.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    fn answer(&self, request: Request, caller: Caller) -> Result<Reply, BrokerError> {
        match request {
            Request::Run { name, arguments, cwd } => tools::run(self, &name, arguments, &cwd, caller),
            Request::MayRead { url } => git::may_read(self, &url),
            Request::Fetch { url } => git::fetch(self, &url, caller),
            Request::Push { url, repository } => git::push(self, &url, &repository, caller),
        }
    }

    pub(super) fn unused(&self) -> MutexGuard<'_, Unused> {
        self.unused.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn refusal(&self, reason: &str) -> BrokerError {
        BrokerError::Refused(self.session.masker().mask(reason))
    }

    pub(super) fn stands(&self, grant: &Grant) -> bool {
        let terms = self.session.site.terms();
        terms.level != Level::Careful && terms.grants().any(|given| given == grant)
    }

    /// Fails unless a standing grant or the user says yes.
    pub(super) fn require(&self, Need { what, gets, undo, grant }: Need) -> Result<(), BrokerError> {
        let Session { site, scope, .. } = self.session;
        let mut was_refused = self.was_refused.lock().unwrap_or_else(PoisonError::into_inner);
        let offer = Vec::from_iter(grant.filter(|_| site.terms().level != Level::Careful));
        if offer.iter().any(|grant| self.stands(grant)) {
            return self.session.record_answer(self.begun.call(), Answer::Ahead, &offer, &[gets]);
        }
        let parts = [format!("A running command wants to {what}"), format!("It gets {gets}"), undo.into()];
        let [asked, target, undo] = parts.map(|text| self.session.masker().mask(&text));
        let (node, action) = (scope.node.as_deref(), self.begun.action());
        let question = Question { node, what: asked, target, undo, action, offer: &offer, is_for_once: true };
        if !*was_refused && self.session.ask_during(self.begun.call(), &question)? {
            return Ok(());
        }
        *was_refused = true;
        let ahead =
            offer.iter().map(|grant| format!(" The user can allow it ahead with `hobble allow {grant}`."));
        Err(self.refusal(&format!(
            "refused to {what}: it needs the user's yes for {gets}.{}",
            ahead.collect::<String>()
        )))
    }

    /// A sandbox for one program and its login. It reaches no host but those that `fit` adds.
    pub(super) fn login_sandbox(
        &self,
        fit: impl Fn(&mut Plan) -> io::Result<()>,
    ) -> Result<Sandbox, BrokerError> {
        self.session.sandbox_granting(self.begun.verdict().access(), |plan| {
            plan.hosts.clear();
            fit(plan)
        })
    }

    /// None of these leads a program to the project's code.
    pub(super) fn login_variables(&self) -> BTreeMap<String, String> {
        let mut variables =
            plans::work_variables(self.session.machine(), self.session.workspace(), &Terms::default());
        variables.retain(|name, _| !["MISE_TRUSTED_CONFIG_PATHS", "PYTHONPATH"].contains(&name.as_str()));
        variables.insert("PATH".into(), self.outside.search_path().to_string_lossy().into());
        variables
    }

    /// In all that a command can write, nothing can be executed and no link is followed.
    pub(super) fn keep_project_as_data(plan: &mut Plan, session: &Session) {
        plan.tmp_use = Use::DataOnly;
        for mount in &mut plan.mounts {
            if let Content::Host { writable, usage, .. } = &mut mount.content
                && (*writable || mount.at.starts_with(session.workspace()))
            {
                *usage = Use::DataOnly;
            }
        }
    }

    /// Runs a program on the caller's descriptors, keeping `secrets` out of what it prints.
    pub(super) fn run_for(
        &self,
        Caller { stdio: [stdin, mut stdout, mut stderr], socket }: Caller,
        sandbox: &Sandbox,
        command: Command,
        secrets: &[String],
        online: Option<Online>,
    ) -> Result<u8, BrokerError> {
        let masker = Masker::new(secrets.to_vec());
        let (mut pump, [output, errors]) = Pump::new(&masker, true)?;
        let process = sandbox.spawn(command, &[stdin.as_fd(), output.as_fd(), errors.as_fd()])?;
        drop((output, errors));
        let mut streams = Streams {
            stdin: None,
            stdout: &mut stdout,
            stderr: Some(&mut stderr),
            caller: Some(socket),
            terminal: None,
        };
        pump.until_exit(
            &process,
            &mut streams,
            &mut Vec::new(),
            &self.session.policy.terms.limits,
            online.as_ref(),
        )?;
        Ok(process.wait()?.code as u8)
    }

    pub(super) fn note(&self, traffic: Traffic) {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner).add(traffic);
    }
}

/// Answers the stand-ins of a sandbox while `work` runs, then ends that sandbox.
pub(super) fn serve<T>(
    listener: &UnixListener,
    sandbox: &Sandbox,
    answer: impl Fn(Request, Caller) -> Result<Reply, BrokerError> + Sync,
    work: impl FnOnce() -> T,
) -> T {
    let attend = |socket: UnixStream| -> io::Result<()> {
        let (request, fds) = wire::receive(&socket)?;
        let stdio = <[_; 3]>::try_from(fds).map_err(|_| io::ErrorKind::InvalidData)?.map(File::from);
        let reply = answer(request, Caller { stdio, socket: socket.as_fd() });
        wire::send(&socket, &reply.unwrap_or_else(|error| Reply::Refused(error.to_string())), &[])
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            let seats = Arc::new(());
            while let Ok((socket, _)) = listener.accept() {
                if Arc::strong_count(&seats) <= MAX_CALLERS {
                    let (seat, attend) = (seats.clone(), &attend);
                    let _ = thread::Builder::new().spawn_scoped(scope, move || {
                        let _seat = seat;
                        attend(socket)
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
