//! The six steps of a call. No action can skip one, since each step makes the type that the next one needs, and
//! only this file can make them:
//!
//! | Step | Done by | Gives |
//! |---|---|---|
//! | 1. Judge | [`Judged::new`] | a verdict that is on record |
//! | 2. Ask | [`Judged::admit`] | an [`Admitted`] call, unless the guard or the user refuses |
//! | 3. Save | [`Admitted::begin`] | a [`Running`] call, with a restore point before it |
//! | 4. Run | [`Running::spawn`] | a process in a sandbox |
//! | 5. Mask, 6. Record | [`Running::finish`] | the point after it, and its masked end on record |
//!
//! A [`Running`] call that is dropped is recorded as cut short. A CLI runs its own file tools, on the path of a
//! [`crate::Permit`], which holds such a call.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use hobble_guard::{Action, ToolLimit, Verdict};
use hobble_journal::{Answer, CallId, Event, Moment, Origin};
use hobble_logins::Logins;
use hobble_policy::{Ends, Explain, Extent, Grant, Level, Masked, Masker, Outcome, secrets_in_file};
use hobble_sandbox::{Command, Process, Sandbox, Traffic};

use crate::activity::Working;
use crate::expected::expected_writes;
use crate::open_workspace::OpenWorkspace;
use crate::secrets::SecretWriter;
use crate::stopwatch::Stopwatch;
use crate::{BrokerError, Need, Session};

/// What is known of a call once it is judged.
pub(crate) struct Call {
    pub(crate) id: CallId,
    pub(crate) verdict: Verdict,
    pub(crate) logins: Logins,
    pub(crate) action: Masked,
    pub(crate) origin: Origin,
    writes: Writes,
    is_unjudged: bool,
}

/// What a call can change in the workspaces, and so what is read for its restore points.
#[derive(PartialEq)]
enum Writes {
    Nothing,
    /// Its path inside.
    File(PathBuf),
    Anything,
}

/// Where a call will run, if that says more than its verdict.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Confinement<'a> {
    AsJudged,
    /// In a sandbox that shows the workspace read-only. The record has its text as `shown`.
    ReadOnly {
        shown: &'a str,
    },
    /// Where it can change any file with no further verdict.
    Unjudged,
}

pub(crate) struct Judged(Call);

impl Judged {
    pub(crate) fn new(
        session: &Session,
        origin: Origin,
        action: &Action,
        cwd: &Path,
        confinement: Confinement,
    ) -> Result<Self, BrokerError> {
        session.settle_secrets()?;
        let mut policy = session.policy();
        // These are for the model, and not for the CLI's own git or the hooks that a company's policy gives it.
        if origin == Origin::Runtime {
            policy.tools = ToolLimit::default();
            if policy.terms.level == Level::Careful {
                policy.terms.level = Level::Balanced;
            }
        }
        let (tool, mut text) = describe(action, session.workspace());
        if let Confinement::ReadOnly { shown } = confinement {
            // The guard takes a write to any repository for one to the workspace's, which that sandbox rules out.
            (policy.read_only, policy.terms.level, text) = (false, Level::Balanced, shown.to_owned());
        }
        let (verdict, masker) = (session.decide(&policy, action), session.masker());
        let is_read = confinement != Confinement::Unjudged
            && !verdict.may_write()
            && verdict.outcome() == Outcome::Allow;
        let writes = match confinement {
            Confinement::ReadOnly { .. } => Writes::Nothing,
            Confinement::Unjudged => Writes::Anything,
            // A command that the guard takes for a read still runs where it could write.
            _ if is_read
                && !matches!(action, Action::Shell { .. } | Action::Sh { .. } | Action::Mcp { .. }) =>
            {
                Writes::Nothing
            }
            Confinement::AsJudged => Writes::of(session, verdict.path()),
        };
        let logins = Logins::new(&session.place_of(&verdict), &verdict);
        let id = session.broker().next_call();
        let call = Call {
            id,
            verdict,
            logins,
            action: masker.mask(&text),
            origin,
            writes,
            is_unjudged: confinement == Confinement::Unjudged,
        };
        session.broker().record(Event::CallJudged {
            call: call.id,
            node: session.node().map(str::to_owned),
            origin,
            tool: masker.mask(tool),
            action: call.action.clone(),
            directory: masker.mask(&cwd.to_string_lossy()),
            outcome: call.verdict.outcome(),
            rule: call.verdict.rule().to_owned(),
            reason: masker.mask(&call.verdict.explanation().to_string()),
            is_read,
            is_remote_change: call.verdict.is_remote_change(),
        })?;
        Ok(Self(call))
    }

    pub(crate) fn verdict(&self) -> &Verdict {
        &self.0.verdict
    }

    pub(crate) fn refuse(self, session: &Session, reason: &str) -> BrokerError {
        self.0.refuse(session, reason)
    }

    /// The user has said yes already. What the guard denies stays denied.
    pub(crate) fn admit_confirmed(mut self, session: &Session) -> Result<Admitted, BrokerError> {
        if self.0.verdict.outcome() == Outcome::Deny {
            return self.admit(session);
        }
        self.0.logins.confirm();
        self.0.record_answer(session, Answer::Yes, &[], &self.0.logins.names())?;
        Ok(Admitted(self.0))
    }

    pub(crate) fn admit(self, session: &Session) -> Result<Admitted, BrokerError> {
        let Self(call) = self;
        let why = match call.verdict.outcome() {
            Outcome::Allow | Outcome::Snapshot => {
                if !call.verdict.given().is_empty() {
                    call.record_answer(session, Answer::Ahead, call.verdict.given(), &call.logins.names())?;
                }
                return Ok(Admitted(call));
            }
            Outcome::Deny => "Refused by hobble",
            Outcome::Confirm => match call.confirm(session)? {
                Answer::Yes | Answer::Always | Answer::Everywhere | Answer::Ahead => {
                    return Ok(Admitted(call));
                }
                Answer::No => "The user said no",
                Answer::NobodyToAsk => {
                    "Refused, as it needs the user's yes and there is no terminal to ask on"
                }
            },
        };
        let mut reason = format!("{why}. {}", call.verdict.explanation().refusal());
        if call.origin != Origin::Runtime {
            session.keep_first_refusal(&reason);
        }
        for grant in call.verdict.offer() {
            if grant.fits(Extent::Project) {
                reason += &format!(" The user can allow it ahead with `hobble allow {grant}`.");
            } else {
                reason += &format!(" The user can allow it for a run with `--allow {grant}`.");
            }
        }
        Err(call.refuse(session, &reason))
    }
}

pub(crate) struct Admitted(Call);

impl Admitted {
    pub(crate) fn refuse(self, session: &Session, reason: &str) -> BrokerError {
        self.0.refuse(session, reason)
    }

    /// The call is on record as started before it starts.
    pub(crate) fn begin<'s>(self, session: &'s Session<'s>) -> Result<Running<'s>, BrokerError> {
        let (Self(call), broker) = (self, session.broker());
        if let Some(reason) = session.stop().reason() {
            return Err(BrokerError::Stopped(reason));
        }
        let working = broker.activity().begin_call(call.id, call.origin)?;
        if call.writes == Writes::Nothing {
            working.release();
        }
        // Time may have passed in a question.
        session.settle_secrets()?;
        session.open_workspaces().try_for_each(|open| broker.review_git_logins(open))?;
        session.open_workspaces().try_for_each(|open| broker.copy_new_hard_links(open))?;
        for (open, file) in call.writes.to_save(session) {
            let writes = expected_writes(session, open, &call.verdict, file);
            let before = Moment::BeforeCall { call: call.id, file: file.map(Path::to_owned), writes };
            if let Err(error) = broker.save(open, file, || before) {
                let reason = format!("No restore point could be saved: {}", error.explain());
                return Err(call.refuse(session, &reason));
            }
        }
        let must_not_repeat = call.verdict.outcome() > Outcome::Snapshot
            || call.writes != Writes::Nothing
                && (call.verdict.may_write() || call.verdict.outcome() > Outcome::Allow);
        broker.record_as(Event::CallStarted { call: call.id }, must_not_repeat)?;
        // A CLI's own git and hooks run beside the agent's calls, and what the user saves meanwhile is not theirs.
        let can_claim = call.is_unjudged || call.origin != Origin::Runtime && !session.is_read_only();
        let (verdict, stopwatch) = ((!call.is_unjudged).then_some(&call.verdict), Stopwatch::start());
        let secrets = SecretWriter::begin(session, call.id, verdict, can_claim, &stopwatch);
        Ok(Running { session, working, call: call.into(), secrets, stopwatch, is_finished: false })
    }
}

#[must_use]
pub(crate) struct Running<'s> {
    session: &'s Session<'s>,
    call: Box<Call>,
    working: Working<'s>,
    secrets: SecretWriter,
    stopwatch: Stopwatch,
    is_finished: bool,
}

/// How a call has ended. Nothing in it is masked yet.
#[derive(Default)]
pub(crate) struct CallEnd {
    /// `None` if it was cut short.
    pub(crate) exit: Option<i32>,
    pub(crate) traffic: Traffic,
    pub(crate) output: Ends,
}

impl<'s> Running<'s> {
    pub(crate) fn call(&self) -> &Call {
        &self.call
    }

    pub(crate) fn session(&self) -> &'s Session<'s> {
        self.session
    }

    /// For a call that nothing waits for. It goes on beside the others, and beside the user's own edits.
    pub(crate) fn leave_running(&self) -> Result<(), BrokerError> {
        self.secrets.leave_running();
        for (open, _) in self.call.writes.to_save(self.session) {
            self.session.broker().save(open, None, || Moment::LeftRunning { call: self.call.id })?;
        }
        self.working.release();
        Ok(())
    }

    /// It takes `self`, since only a running call may start a process.
    pub(crate) fn spawn(
        &self,
        sandbox: &Sandbox,
        command: Command,
        fds: &[BorrowedFd],
    ) -> io::Result<Process> {
        self.stopwatch.note_busy();
        sandbox.spawn(command, fds)
    }

    /// Asks what has come up since it started, records the answer, and remembers it if it is to last.
    pub(crate) fn ask(&self, need: Need) -> Result<bool, BrokerError> {
        self.ask_about(&self.call.action, need)
    }

    /// The same, where the user is to see another `action` than the call's own.
    pub(crate) fn ask_about(&self, action: &str, need: Need) -> Result<bool, BrokerError> {
        let session = self.session;
        self.stopwatch.note_busy();
        let question = need.question(action, session.masker());
        let answer = session.ask(&question)?;
        session.broker().record(Event::CallAsked { call: self.call.id, about: question.target, answer })?;
        match answer {
            Answer::No | Answer::NobodyToAsk => return Ok(false),
            Answer::Yes | Answer::Ahead if question.is_for_once => {}
            _ => session.open_workspace().remember(session.machine(), &question.offer, answer)?,
        }
        Ok(true)
    }

    pub(crate) fn finish(mut self, end: CallEnd) -> Result<(), BrokerError> {
        let is_brief = self.stopwatch.is_brief();
        self.secrets.finish(self.session)?;
        for (open, file) in self.call.writes.to_save(self.session) {
            self.session.broker().review_git_logins(open)?;
            self.session.broker().save_after(open, file, || Moment::AfterCall {
                call: self.call.id,
                file: file.map(Path::to_owned),
                has_background_processes: self.session.has_background_processes(),
                is_brief,
            })?;
        }
        self.record_end(end)
    }

    fn record_end(&mut self, CallEnd { exit, traffic, output }: CallEnd) -> Result<(), BrokerError> {
        self.is_finished = true;
        let mask = |text: &String| self.session.masker().mask(text);
        self.session.broker().record(Event::CallFinished {
            call: self.call.id,
            exit,
            hosts: traffic.reached.iter().map(mask).collect(),
            refused_hosts: traffic.refused.iter().map(mask).collect(),
            output: self.session.broker().excerpts().of(&output, exit != Some(0), self.session.masker()),
        })
    }
}

/// Nobody knows when it ended, so it gets no point of its own. What has changed since is in dispute.
impl Drop for Running<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            let _ = self.record_end(CallEnd::default());
        }
    }
}

impl Call {
    fn confirm(&self, session: &Session) -> Result<Answer, BrokerError> {
        let (verdict, mut gets) = (&self.verdict, self.logins.names());
        let question = Need::Confirmation { verdict, gets: &gets }.question(&self.action, session.masker());
        let answer = session.ask(&question)?;
        gets.extend(verdict.access().iter().map(|access| access.path().display().to_string()));
        match answer {
            Answer::No | Answer::NobodyToAsk => self.record_answer(session, answer, &[], &[])?,
            Answer::Yes | Answer::Ahead => self.record_answer(session, answer, verdict.given(), &gets)?,
            Answer::Always | Answer::Everywhere => {
                session.open_workspace().remember(session.machine(), &question.offer, answer)?;
                self.record_answer(session, answer, &[verdict.given(), &question.offer].concat(), &gets)?;
            }
        }
        Ok(answer)
    }

    pub(crate) fn record_answer(
        &self,
        session: &Session,
        answer: Answer,
        grants: &[Grant],
        gets: &[String],
    ) -> Result<(), BrokerError> {
        let granted = gets.iter().cloned().chain(grants.iter().map(Grant::to_string));
        let granted = granted.map(|text| session.masker().mask(&text)).collect();
        session.broker().record(Event::CallAnswered { call: self.id, answer, granted })
    }

    fn refuse(&self, session: &Session, reason: &str) -> BrokerError {
        let reason = session.masker().mask(reason);
        let recorded = session.broker().record(Event::CallRefused { call: self.id, reason: reason.clone() });
        recorded.err().unwrap_or(BrokerError::Refused(reason))
    }
}

impl Writes {
    /// For a call that may write, to `path` if it has one.
    fn of(session: &Session, path: Option<&Path>) -> Self {
        let can_be_recorded = |file: &Path| {
            file.to_str().is_some_and(|name| !name.is_empty() && *session.masker().mask(name) == *name)
        };
        let inside = |path| session.open_workspaces().find_map(|open| relative(open, path));
        match path.map(|path| (path, inside(path))) {
            _ if session.is_read_only() => Self::Nothing,
            Some((_, None)) => Self::Nothing,
            Some((path, Some(file))) if can_be_recorded(file) => Self::File(path.to_owned()),
            _ => Self::Anything,
        }
    }

    /// The workspaces that get a point, each with the only file to read if there is one.
    fn to_save<'a>(
        &'a self,
        session: &'a Session,
    ) -> impl Iterator<Item = (&'a OpenWorkspace, Option<&'a Path>)> {
        session.open_workspaces().filter_map(move |open| match self {
            Self::Nothing => None,
            Self::File(path) => Some((open, Some(relative(open, path)?))),
            Self::Anything => Some((open, None)),
        })
    }
}

fn relative<'a>(open: &OpenWorkspace, inside: &'a Path) -> Option<&'a Path> {
    inside.strip_prefix(open.placement().at()).ok()
}

/// The tool's name, and the action as the record has it.
fn describe<'a>(action: &Action<'a>, workspace: &Path) -> (&'a str, String) {
    match *action {
        Action::Shell { text, .. } | Action::Sh { text, .. } => ("Bash", without_exported_secrets(text)),
        Action::Read { tool, path } | Action::Write { tool, path, .. } => {
            let inside = path.strip_prefix(workspace).unwrap_or(path);
            (tool, if inside == "" { ".".into() } else { inside.to_string_lossy().into_owned() })
        }
        Action::Patch { tool, text, .. }
        | Action::Fetch { tool, url: text }
        | Action::Search { tool, query: text }
        | Action::Mcp { tool, input: text }
        | Action::Unknown { tool, input: text, .. } => (tool, text.into()),
        Action::Subagent { tool } | Action::Inert { tool } => (tool, String::new()),
    }
}

/// A hook may export a secret that hobble does not know. Only a plain word is masked, and only on its own line, so
/// that no part of a command can hide from the user as one.
fn without_exported_secrets(text: &str) -> String {
    let is_plain =
        |value: &str| value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+=".contains(&byte));
    let masked = |line: &str| {
        let Some(export) = line.strip_prefix("export ") else { return line.to_owned() };
        let is_one_word = shlex::split(line).is_some_and(|words| words.len() == 2);
        let secrets = secrets_in_file(export.as_bytes()).into_iter();
        Masker::new(secrets.filter(|secret| is_one_word && is_plain(secret))).mask(line).to_string()
    };
    text.split_inclusive('\n').map(masked).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exported_secret_is_masked_and_a_command_never_is() {
        let shown = without_exported_secrets("export API_TOKEN='canary-1234567890'\nls");
        assert_eq!(shown, "export API_TOKEN='[masked]'\nls");
        for text in [
            "export API_TOKEN=a$(rm${IFS}-rf${IFS}src)",
            "export API_TOKEN=canary-1234567890; rm -rf src",
            "export MODE=production",
        ] {
            assert_eq!(without_exported_secrets(text), text);
        }
    }
}
