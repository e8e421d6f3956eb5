//! Shell commands: a ticket for the text that was judged, and its run in the work sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::PoisonError;
use std::sync::atomic::Ordering;
use std::{fmt, thread};

use hobble_guard::Action;
use hobble_journal::{Event, Origin};
use hobble_sandbox::{Command, Sandbox, Traffic};

use crate::grants::Desk;
use crate::output::{LentTerminal, Pump};
use crate::steps::{Admitted, Begun, Judged};
use crate::{BrokerError, Session, Streams, plans, random_name};

/// By its full path, since a project can put a `bash` of its own on PATH.
pub(crate) const BASH: &str = "/bin/bash";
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
    /// Its caller started `sh`, and not bash.
    pub(crate) is_for_sh: bool,
}

impl ShellCall {
    pub fn new(origin: Origin, text: impl Into<String>, cwd: impl Into<PathBuf>) -> Self {
        Self { origin, text: text.into(), cwd: cwd.into(), variables: BTreeMap::new(), is_for_sh: false }
    }
}

/// Stands for one admitted command, with its directory and its grant. It can be redeemed once, in the
/// session that issued it.
pub struct Ticket(String);

impl Ticket {
    const PREFIX: &str = "hobble-ticket-";

    /// The first ticket in `text`.
    pub fn find(text: &str) -> Option<Self> {
        let rest = text.split_once(Self::PREFIX)?.1;
        Some(Self(rest.chars().take_while(char::is_ascii_hexdigit).collect()))
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::PREFIX, self.0)
    }
}

pub(crate) struct Pending {
    pub(crate) admitted: Admitted,
    pub(crate) call: ShellCall,
    is_awaited: bool,
}

pub struct Finished {
    pub exit: i32,
    /// Where the shell was at its end, by the command's own word.
    pub directory: Option<PathBuf>,
    /// Whether other processes were still running in its sandbox.
    pub has_company: bool,
    /// Then what it printed may be the secret itself.
    pub had_grant: bool,
}

/// What is recorded of a command, also of one that could not be seen to its end.
#[derive(Default)]
struct Traces {
    last_words: Vec<u8>,
    traffic: Traffic,
}

impl Session<'_> {
    pub fn run(&self, call: ShellCall, streams: Streams) -> Result<Finished, BrokerError> {
        self.redeem(&self.issue_ticket(call)?, streams)
    }

    pub fn issue_ticket(&self, call: ShellCall) -> Result<Ticket, BrokerError> {
        let pending = Pending { admitted: self.admit_shell(&call)?, call, is_awaited: true };
        let ticket = Ticket(random_name()?);
        self.tickets.lock().unwrap_or_else(PoisonError::into_inner).insert(ticket.0.clone(), pending);
        Ok(ticket)
    }

    /// Steps 1 and 2.
    pub(crate) fn admit_shell(&self, call: &ShellCall) -> Result<Admitted, BrokerError> {
        let action = Action::Shell { text: &call.text, cwd: &call.cwd };
        self.admit_text(self.judge(call.origin, &action, &call.cwd)?, &call.text)
    }

    fn admit_text(&self, judged: Judged, text: &str) -> Result<Admitted, BrokerError> {
        if text.contains('\0') {
            return Err(self.refuse(judged.call, "A command cannot hold a NUL character."));
        }
        self.admit(judged)
    }

    /// The command will run in the background, so what changes meanwhile may as well be the user's doing.
    pub fn expect_no_wait(&self, ticket: &Ticket) {
        let mut tickets = self.tickets.lock().unwrap_or_else(PoisonError::into_inner);
        tickets.get_mut(&ticket.0).into_iter().for_each(|pending| pending.is_awaited = false);
    }

    /// Records why a ticket will not be redeemed, unless it has been.
    pub fn withdraw(&self, ticket: &Ticket, reason: &str) {
        if let Some(pending) = self.take(ticket) {
            self.refuse(pending.admitted.call(), reason);
        }
    }

    pub(crate) fn take(&self, ticket: &Ticket) -> Option<Pending> {
        self.tickets.lock().unwrap_or_else(PoisonError::into_inner).remove(&ticket.0)
    }

    /// Steps 3 to 6.
    pub fn redeem(&self, ticket: &Ticket, streams: Streams) -> Result<Finished, BrokerError> {
        self.run_pending(self.take(ticket).ok_or(BrokerError::Ticket)?, streams)
    }

    pub(crate) fn run_pending(&self, pending: Pending, streams: Streams) -> Result<Finished, BrokerError> {
        let Pending { admitted, call, is_awaited } = pending;
        let begun = self.begin(admitted)?;
        if !is_awaited {
            self.leave_running(&begun)?;
        }
        let finished = self.run_begun(&begun, call, streams);
        self.save_after(&begun)?;
        finished
    }

    /// All six steps, in a sandbox that shows the workspace read-only. The record has the command as `shown`.
    pub(crate) fn run_read_only(
        &self,
        sandbox: &Sandbox,
        call: ShellCall,
        shown: &str,
        mut streams: Streams,
    ) -> Result<Finished, BrokerError> {
        let begun = self.begin(self.admit_text(self.judge_read_only(&call, shown)?, &call.text)?)?;
        let mut traces = Traces::default();
        let finished = self.run_text(sandbox, &begun, call, &mut streams, &mut traces);
        traces.traffic.add(sandbox.take_traffic());
        self.record_end(&begun, finished, &traces, &mut streams)
    }

    pub(crate) fn run_begun(
        &self,
        begun: &Begun,
        call: ShellCall,
        mut streams: Streams,
    ) -> Result<Finished, BrokerError> {
        let access = begun.verdict().access();
        if let Some(remark) = self.renew_work()? {
            self.remark(call.origin, remark, &mut streams)?;
        }
        let fresh = || self.sandbox_granting(access, |plan| begun.pass().add_to(plan));
        let mut granted = (!access.is_empty() || begun.pass().needs_own_sandbox()).then(fresh).transpose()?;
        let stand_ins = granted.as_mut().and_then(Sandbox::take_socket);
        let work = self.work.sandbox();
        let sandbox = granted.as_ref().unwrap_or(&work);

        let mut traces = Traces::default();
        let run = || self.run_text(sandbox, begun, call, &mut streams, &mut traces);
        let (finished, traffic) = match &stand_ins {
            Some(listener) => Desk::new(self, begun, sandbox).serve(listener, run),
            None => (run(), Traffic::default()),
        };
        if granted.is_none() {
            let has_company = finished.as_ref().map_or(true, |finished| finished.has_company);
            self.has_processes_left.store(has_company, Ordering::SeqCst);
        }
        traces.traffic.add(traffic);
        traces.traffic.add(sandbox.take_traffic());
        // What a command with a grant prints may be the secret itself.
        if granted.is_some() {
            traces.last_words.clear();
        }
        self.record_end(begun, finished, &traces, &mut streams)
    }

    fn record_end(
        &self,
        begun: &Begun,
        finished: Result<Finished, BrokerError>,
        Traces { last_words, traffic }: &Traces,
        streams: &mut Streams,
    ) -> Result<Finished, BrokerError> {
        if let Some(refusals) = self.refusals(traffic) {
            let _ = writeln!(streams.errors(), "hobble: {refusals}");
        }
        let mask = |text: &String| self.masker().mask(text);
        self.broker.record(Event::CallFinished {
            call: begun.call(),
            exit: finished.as_ref().ok().map(|finished| finished.exit),
            hosts: traffic.reached.iter().map(mask).collect(),
            refused_hosts: traffic.refused.iter().map(mask).collect(),
            output: mask(&String::from_utf8_lossy(last_words).into()),
        })?;
        finished.map_err(|error| self.stop.reason().map_or(error, BrokerError::Stopped))
    }

    fn remark(&self, origin: Origin, text: &str, streams: &mut Streams) -> Result<(), BrokerError> {
        // The user reads notices, and an agent only the command's output.
        if origin == Origin::Agent {
            let _ = writeln!(streams.errors(), "hobble: {text}");
        }
        self.notice(text)
    }

    fn run_text(
        &self,
        sandbox: &Sandbox,
        begun: &Begun,
        call: ShellCall,
        streams: &mut Streams,
        traces: &mut Traces,
    ) -> Result<Finished, BrokerError> {
        let (text, mut directory) = (memory_file(call.text.as_bytes())?, memory_file(&[])?);
        let online = self.go_online(sandbox, begun.call(), &call.text)?;
        let mut env = online.variables.clone();
        env.extend(plans::work_variables(self.machine(), self.workspace(), &self.site.terms()));
        env.extend(call.variables.clone());
        begun.pass().add_variables(&mut env);
        let runner = if call.is_for_sh { RUN_TEXT_IN_SH } else { RUN_TEXT };
        let args = ["--norc", "-c", runner, "bash"].map(str::to_owned).to_vec();
        let command = Command { program: BASH.to_owned(), args, cwd: call.cwd.clone(), env };

        // The command gets pipes and never the caller's own descriptors, which it could reopen for writing.
        let (stdin, mut feed) = io::pipe()?;
        match streams.stdin.take() {
            Some(mut source) => drop(thread::Builder::new().spawn(move || io::copy(&mut source, &mut feed))?),
            None => drop(feed),
        }
        let (mut pump, [stdout, stderr]) = Pump::new(self.masker(), streams.stderr.is_some())?;
        let stdio = streams
            .terminal
            .map_or([stdin.as_fd(), stdout.as_fd(), stderr.as_fd()], |lent| [lent.as_fd(); 3]);
        let fds = [&stdio[..], &[text.as_fd(), directory.as_fd()]].concat();
        let working = (!begun.is_read_only())
            .then(|| self.site.triggers.begin(Some(begun.verdict()), &self.has_company));
        let process = sandbox.spawn(command, &fds)?;
        drop((stdin, stdout, stderr));
        let limits = &self.policy.terms.limits;
        let hit = pump.until_exit(&process, streams, &mut traces.last_words, limits, Some(&online))?;
        traces.traffic = online.close();
        let ended = process.wait()?;
        let exit = ended.code;
        let mut remarks = Vec::from_iter(hit.or(ended.limit).map(|limit| limits.report(limit)));
        if let Some(working) = working {
            remarks.extend(working.finish(ended.has_company)?);
        }
        remarks.extend(begun.pass().finish(self));
        remarks.iter().try_for_each(|remark| self.remark(call.origin, remark, streams))?;
        if exit != 0 && call.origin != Origin::Runtime && hit.is_none() {
            let tail = streams.terminal.map_or_else(|| pump.tail(), LentTerminal::tail);
            let hints = self.explain_failure(begun, &call, &tail)?;
            for hint in hints.iter().filter(|_| call.origin == Origin::Agent) {
                let _ = writeln!(streams.errors(), "hobble: {hint}");
            }
        }
        pump.divert(|| self.broker.journal().late_output_log(begun.call()))?;

        let mut path = Vec::new();
        directory.rewind()?;
        directory.take(4096).read_to_end(&mut path)?;
        Ok(Finished {
            exit,
            has_company: ended.has_company,
            had_grant: !begun.verdict().access().is_empty() || begun.pass().needs_own_sandbox(),
            directory: path.pop_if(|end| *end == b'\n').map(|_| OsString::from_vec(path).into()),
        })
    }
}

pub(crate) fn memory_file(content: &[u8]) -> io::Result<File> {
    let mut file = hobble_policy::os::nameless_file()?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}
