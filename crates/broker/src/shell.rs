//! Shell commands: a ticket for the text that was judged, and its run in the work sandbox.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, thread};

use hobble_guard::Action;
use hobble_journal::Origin;
use hobble_logins::{GitDrafts, Server};
use hobble_mounts::{BASH, work_variables};
use hobble_policy::{Ends, Limit, random_name};
use hobble_sandbox::{Command, Gap, Mount, Sandbox};
use parking_lot::Mutex;

use crate::call::{Admitted, CallEnd, Confinement, Judged, Running};
use crate::command_sandbox::CommandSandbox;
use crate::failure::explain_failure;
use crate::network::{Online, describe_refusals};
use crate::output::{Pump, SandboxTerminal, TAIL_BYTES};
use crate::quarantine::Remains;
use crate::{BrokerError, Session, Streams};

/// Reads the text from descriptor 3, since it may be too long for an argument, and writes the directory
/// in which it ended to 4. The text itself sees neither.
const RUN_TEXT: &str = r#"IFS= read -r -d '' hobble_text <&3; exec 3<&-; { eval "unset hobble_text; $hobble_text"; } 4>&-
{ hobble_status=$?; builtin pwd -P >&4; exit $hobble_status; } 2>/dev/null"#;
/// The same for a text that is meant for `sh`, which on many systems is not bash.
const RUN_TEXT_IN_SH: &str =
    r#"IFS= read -r -d '' hobble_text <&3; exec /bin/sh -c "$hobble_text" 3<&- 4>&-"#;

pub struct ShellCall {
    pub origin: Origin,
    pub text: String,
    pub cwd: PathBuf,
    /// On top of the work sandbox's own.
    pub variables: BTreeMap<String, String>,
    /// Otherwise it runs beside the user's own work, so what changes meanwhile may as well be theirs.
    pub is_awaited: bool,
    /// With any, it runs in a sandbox of its own, and takes no cache or search path that commands can write.
    pub server_data: Vec<Mount>,
    /// The agent's own limit. Like the others, it leaves out the time for which a question is open.
    pub time_limit: Option<Duration>,
    /// Its caller started `sh`, and not bash.
    pub(crate) is_for_sh: bool,
    pub(crate) is_confirmed: bool,
}

impl ShellCall {
    pub fn new(origin: Origin, text: impl Into<String>, cwd: impl Into<PathBuf>) -> Self {
        Self {
            origin,
            text: text.into(),
            cwd: cwd.into(),
            variables: BTreeMap::new(),
            is_awaited: true,
            server_data: Vec::new(),
            time_limit: None,
            is_for_sh: false,
            is_confirmed: false,
        }
    }

    /// A text of hobble's own, for which the user's command is the yes. It must start no code of the project's,
    /// which could use that yes in its place.
    pub fn confirmed(text: impl Into<String>, cwd: impl Into<PathBuf>) -> Self {
        Self { is_confirmed: true, ..Self::new(Origin::User, text, cwd) }
    }

    /// Whether it holds something that a program from the project or its caches must not get.
    fn shuns_project_code(&self) -> bool {
        self.is_confirmed || !self.server_data.is_empty()
    }

    /// A hook is run as its author wrote it, also where `sh` makes something else of it.
    pub(crate) fn action(&self) -> Action<'_> {
        let (text, cwd) = (self.text.as_str(), self.cwd.as_path());
        if self.is_for_sh && self.origin != Origin::Runtime {
            Action::Sh { text, cwd }
        } else {
            Action::Shell { text, cwd }
        }
    }
}

/// Stands for one admitted command, with its directory and its grant. It can be redeemed once, in the
/// session that issued it.
pub struct Ticket(String);

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::PREFIX, self.0)
    }
}

impl Ticket {
    const PREFIX: &str = "hobble-ticket-";

    /// The first ticket in `text`.
    pub fn find(text: &str) -> Option<Self> {
        let rest = text.split_once(Self::PREFIX)?.1;
        Some(Self(rest.chars().take_while(char::is_ascii_hexdigit).collect()))
    }
}

/// The commands that have been admitted and have not begun.
pub(crate) type Tickets = Mutex<HashMap<String, Pending>>;

pub(crate) struct Pending {
    pub(crate) admitted: Admitted,
    pub(crate) call: ShellCall,
}

pub struct Finished {
    pub exit: i32,
    /// Where the shell was at its end, by the command's own word.
    pub directory: Option<PathBuf>,
    /// Whether other processes were still running in its sandbox.
    pub has_background_processes: bool,
    /// It was given a secret or a login, so what it printed may be that secret.
    pub had_grant: bool,
    pub has_timed_out: bool,
}

impl Session<'_> {
    pub fn run(&self, call: ShellCall, streams: Streams) -> Result<Finished, BrokerError> {
        self.redeem(&self.issue_ticket(call)?, streams)
    }

    pub fn issue_ticket(&self, call: ShellCall) -> Result<Ticket, BrokerError> {
        let pending = Pending { admitted: self.admit_shell(&call, Confinement::AsJudged)?, call };
        let ticket = Ticket(random_name()?);
        self.tickets().lock().insert(ticket.0.clone(), pending);
        Ok(ticket)
    }

    pub(crate) fn admit_shell(
        &self,
        call: &ShellCall,
        confinement: Confinement,
    ) -> Result<Admitted, BrokerError> {
        let judged = Judged::new(self, call.origin, &call.action(), &call.cwd, confinement)?;
        if call.text.contains('\0') {
            return Err(judged.refuse(self, "A command cannot hold a NUL character."));
        }
        if call.is_confirmed { judged.admit_confirmed(self) } else { judged.admit(self) }
    }

    /// The command will run in the background.
    pub fn expect_no_wait(&self, ticket: &Ticket) {
        if let Some(pending) = self.tickets().lock().get_mut(&ticket.0) {
            pending.call.is_awaited = false;
        }
    }

    pub fn limit_time(&self, ticket: &Ticket, limit: Duration) {
        if let Some(pending) = self.tickets().lock().get_mut(&ticket.0) {
            pending.call.time_limit = Some(limit);
        }
    }

    /// Records why a ticket will not be redeemed, unless it has been.
    pub fn withdraw(&self, ticket: &Ticket, reason: &str) {
        if let Some(pending) = self.take(ticket) {
            pending.admitted.refuse(self, reason);
        }
    }

    pub(crate) fn take(&self, ticket: &Ticket) -> Option<Pending> {
        self.tickets().lock().remove(&ticket.0)
    }

    pub fn redeem(&self, ticket: &Ticket, streams: Streams) -> Result<Finished, BrokerError> {
        self.run_pending(self.take(ticket).ok_or(BrokerError::Ticket)?, streams)
    }

    pub(crate) fn run_pending(&self, pending: Pending, streams: Streams) -> Result<Finished, BrokerError> {
        let running = pending.admitted.begin(self)?;
        if !pending.call.is_awaited {
            running.leave_running()?;
        }
        run_command(running, &pending.call, None, streams)
    }
}

/// Runs a command to its end, and finishes its call. It gets the `read_only` sandbox if there is one, a fresh one if
/// a yes has opened something for it, and otherwise the work sandbox.
pub(crate) fn run_command(
    running: Running,
    call: &ShellCall,
    read_only: Option<&Sandbox>,
    mut streams: Streams,
) -> Result<Finished, BrokerError> {
    let (session, mut end) = (running.session(), CallEnd::default());
    let folders = running.ask_to_read(running.call().verdict.reads())?;
    // What the user makes while hobble only looks is theirs, and must not be set aside.
    let only_looks = read_only.is_some() || call.is_confirmed && session.is_read_only();
    let shell = Shell { running: &running, call, can_write: !only_looks, folders };
    let finished = match read_only {
        Some(sandbox) => shell.run(sandbox, &[], &mut streams, &mut end),
        None if shell.has_own_sandbox() => shell.run_confirmed(&mut streams, &mut end),
        None => shell.run_in_work_sandbox(&mut streams, &mut end),
    };
    if let Some(refusals) = describe_refusals(session, &end.traffic) {
        let _ = writeln!(streams.errors(), "hobble: {refusals}");
    }
    end.exit = finished.as_ref().ok().map(|finished| finished.exit);
    running.finish(end)?;
    finished.map_err(|error| session.stop().reason().map_or(error, BrokerError::Stopped))
}

struct Shell<'a> {
    running: &'a Running<'a>,
    call: &'a ShellCall,
    can_write: bool,
    /// Those outside that a yes has opened for this command.
    folders: Vec<PathBuf>,
}

impl Shell<'_> {
    fn has_grant(&self) -> bool {
        !self.running.call().verdict.access().is_empty() || self.running.call().logins.needs_own_sandbox()
    }

    fn has_own_sandbox(&self) -> bool {
        self.has_grant() || !self.folders.is_empty() || !self.call.server_data.is_empty()
    }

    fn run_in_work_sandbox(&self, streams: &mut Streams, end: &mut CallEnd) -> Result<Finished, BrokerError> {
        let session = self.running.session();
        let work = session.work_sandbox()?;
        if session.take_renewal() {
            self.remark("the sandbox was started anew for a change in what it may see, so start again what ran in the background.", streams)?;
        }
        let finished = self.run(&work.sandbox, work.drafts(), streams, end);
        session
            .note_command_ended(finished.as_ref().map_or(true, |finished| finished.has_background_processes));
        finished
    }

    fn run_confirmed(&self, streams: &mut Streams, end: &mut CallEnd) -> Result<Finished, BrokerError> {
        let (session, call) = (self.running.session(), self.running.call());
        let (files, mut additions) = (call.verdict.access(), call.logins.additions()?);
        additions.mounts.extend_from_slice(&self.call.server_data);
        additions.without_caches = self.call.shuns_project_code();
        let mut granted = session.granted();
        granted.reach.read.extend_from_slice(&self.folders);
        let mut own = CommandSandbox::start(session.sandboxes(), &granted, files, additions)?;
        let finished = match own.sandbox.take_socket() {
            Some(shims) => {
                let programs = session.place_for_logins().programs;
                let server = Server::new(self.running, &call.logins, &programs, &own.sandbox);
                let (finished, with_logins) =
                    server.serve(&shims, || self.run(&own.sandbox, own.drafts(), streams, end));
                end.traffic.add(with_logins);
                finished
            }
            None => self.run(&own.sandbox, own.drafts(), streams, end),
        };
        // What it printed may be the secret itself.
        end.output = Ends::default();
        finished
    }

    /// Fills in `end` also for a command that cannot be seen to its end.
    fn run(
        &self,
        sandbox: &Sandbox,
        drafts: &[GitDrafts],
        streams: &mut Streams,
        end: &mut CallEnd,
    ) -> Result<Finished, BrokerError> {
        let online = Online::new(self.running, sandbox)?;
        let (session, judged, call) = (self.running.session(), self.running.call(), self.call);
        let (text, mut directory) = (memory_file(call.text.as_bytes())?, memory_file(&[])?);
        let (terms, mut env) = (session.granted().terms, online.variables.clone());
        env.extend(work_variables(session.machine().host(), session.workspace(), &terms));
        for folder in &session.scope().programs {
            env.entry("PATH".into()).or_default().push_str(&format!(":{}", folder.display()));
        }
        env.extend(call.variables.clone());
        if call.shuns_project_code() {
            session.drop_writable_search_paths(&mut env);
        }
        session.scope().put_programs_on_path(&mut env);
        if !session.machine().has_gap(Gap::OwnRoot) {
            session.open_workspace().git().shim.add_variables(&mut env);
        }
        judged.logins.add_variables(&mut env);
        for drafts in drafts {
            drafts.refresh()?;
            if session.machine().has_gap(Gap::Remounting) {
                GitDrafts::add_wrapper(&mut env);
            }
        }
        let runner = if call.is_for_sh { RUN_TEXT_IN_SH } else { RUN_TEXT };
        let args = ["--norc", "-c", runner, "bash"].map(str::to_owned).to_vec();
        let command = Command { program: BASH.to_owned(), args, cwd: call.cwd.clone(), env };

        // The command gets pipes and never the caller's own descriptors, which it could reopen for writing.
        let (stdin, mut feed) = io::pipe()?;
        match streams.stdin.take() {
            Some(mut source) => drop(thread::Builder::new().spawn(move || io::copy(&mut source, &mut feed))?),
            None => drop(feed),
        }
        let learn = || session.learn_new_secrets();
        let (mut pump, [stdout, stderr]) = Pump::new(session.masker(), &learn, streams.stderr.is_some())?;
        let stdio = streams
            .terminal
            .map_or([stdin.as_fd(), stdout.as_fd(), stderr.as_fd()], |terminal| [terminal.as_fd(); 3]);
        let fds = [&stdio[..], &[text.as_fd(), directory.as_fd()]].concat();
        let writer = self.can_write.then(|| session.watch(Some(&judged.verdict))).transpose()?;
        let process = self.running.spawn(sandbox, command, &fds)?;
        drop((stdin, stdout, stderr));
        let own_limit = call.time_limit.filter(|limit| *limit < terms.limits.time());
        let limits = own_limit.map_or(terms.limits, |limit| terms.limits.with_time(limit));
        let hit = pump.until_exit(&process, streams, &limits, Some(&online));
        end.traffic.add(online.close());
        end.traffic.add(sandbox.take_traffic());
        end.output = pump.take_printed();
        let (hit, ended) = (hit?, process.wait()?);
        let mut remarks = Vec::new();
        match (hit.or(ended.limit), own_limit) {
            (Some(Limit::Time), Some(limit)) => {
                self.tell_agent(&format!("timed out after {limit:?}."), streams)
            }
            (Some(limit), _) => remarks.push(limits.report(limit)),
            (None, _) => {}
        }
        if let Some(writer) = writer {
            let remains = match (self.has_own_sandbox(), ended.has_background_processes) {
                (_, true) => Remains::Processes,
                (true, false) => Remains::NothingOfItsOwn,
                (false, false) => Remains::Nothing,
            };
            writer.finish(remains)?.iter().for_each(|text| self.tell_agent(text, streams));
        }
        remarks
            .extend(drafts.iter().flat_map(|drafts| drafts.take_over(&session.place_for_logins().programs)));
        remarks.iter().try_for_each(|remark| self.remark(remark, streams))?;
        if ended.code != 0 && call.origin != Origin::Runtime && hit.is_none() {
            let tail = streams.terminal.map_or_else(|| end.output.tail(TAIL_BYTES), SandboxTerminal::tail);
            for hint in explain_failure(self.running, sandbox, call, &tail)? {
                self.tell_agent(&hint, streams);
            }
        }
        pump.divert(|| session.broker().journal().late_output_log(judged.id))?;

        let mut path = Vec::new();
        directory.rewind()?;
        directory.take(4096).read_to_end(&mut path)?;
        Ok(Finished {
            exit: ended.code,
            has_background_processes: ended.has_background_processes,
            had_grant: self.has_grant(),
            has_timed_out: hit == Some(Limit::Time),
            directory: path.pop_if(|end| *end == b'\n').map(|_| OsString::from_vec(path).into()),
        })
    }

    fn remark(&self, text: &str, streams: &mut Streams) -> Result<(), BrokerError> {
        self.tell_agent(text, streams);
        self.running.session().notice(text)
    }

    /// The user reads notices, and an agent only the command's output.
    fn tell_agent(&self, text: &str, streams: &mut Streams) {
        if self.call.origin == Origin::Agent {
            let _ = writeln!(streams.errors(), "hobble: {text}");
        }
    }
}

pub(crate) fn memory_file(content: &[u8]) -> io::Result<File> {
    let mut file = hobble_policy::os::nameless_file()?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}
