//! What a CLI starts through the relay: the model's commands, hooks, and its own git.

use std::fs::File;
use std::io::Write;
use std::os::fd::BorrowedFd;

use hobble_broker::{
    BrokerError, Capture, Finished, OwnVariables, RelayCall, RelayReply, Session, ShellCall, Streams, Ticket,
};
use hobble_journal::Origin;
use hobble_policy::Explain;
use serde_json::{Value, json};

use super::{entries, items};

/// hobble's hook. No such program exists: the relay knows the name.
pub(crate) const HOOK: &str = "hobble-hook";
/// A question may stay open over a holiday. A JavaScript timer ends at once if it is set to 25 days.
pub(crate) const HOOK_TIMEOUT_SECONDS: u32 = 24 * 86_400;

/// The exit code by which a hook blocks. A company's hook that cannot run here must not wave calls through.
pub(crate) const BLOCK: u8 = 2;
/// git's exit code for an error. The lower ones are answers, such as "no such setting".
const GIT_FATAL: u8 = 128;

/// Of the user's hooks, each an event and a command, those that guard no call. To block a prompt or the end
/// of a turn because a chime cannot be played would make the CLI useless.
pub(crate) fn advisory(hooks: &[(&str, &str)]) -> Vec<String> {
    let advisory = hooks.iter().filter(|(_, command)| !hooks.contains(&("PreToolUse", command)));
    advisory.map(|&(_, command)| command.to_owned()).collect()
}

/// Each command in a table of hooks, with its event. Both CLIs write the table alike.
pub(crate) fn commands_in(hooks: &Value) -> Vec<(&str, &str)> {
    let mut commands = Vec::new();
    for (event, groups) in entries(Some(hooks)) {
        let hooks = items(Some(groups)).flat_map(|group| items(group.get("hooks")));
        commands.extend(hooks.filter_map(|hook| Some((event.as_str(), hook.get("command")?.as_str()?))));
    }
    commands
}

/// The exit code for a hook that cannot run.
pub(crate) fn failure(text: &str, advisory: &[String]) -> u8 {
    if advisory.iter().any(|command| command == text) { 1 } else { BLOCK }
}

pub(crate) fn denial(reason: &str) -> Value {
    json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason})
}

pub(crate) fn approval(input: crate::tools::Input) -> Value {
    json!({"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": input})
}

/// One start of the relay, with all that running it takes.
pub(crate) struct Relayed<'a> {
    pub(crate) session: &'a Session<'a>,
    pub(crate) call: &'a RelayCall,
    pub(crate) caller: BorrowedFd<'a>,
    pub(crate) variables: &'a OwnVariables,
}

impl Relayed<'_> {
    pub(crate) fn carry(&self, origin: Origin, text: &str) -> Result<ShellCall, BrokerError> {
        self.session.carry(self.call, self.variables, origin, text)
    }

    /// Hands `run` the call's input and standard error, with `stdout`, and gives the exit code.
    pub(crate) fn with_streams(
        &self,
        stdout: &mut dyn Write,
        run: impl FnOnce(Streams) -> Result<Finished, BrokerError>,
    ) -> Result<u8, BrokerError> {
        let ([_, _, stderr], stdin, caller) = (&self.call.stdio, self.call.input()?, Some(self.caller));
        Ok(run(Streams { stdin, stderr: Some(&mut &*stderr), caller, ..Streams::merged(stdout) })?.exit as u8)
    }

    /// Runs a command of the model's. Without a ticket, `text` is judged as a new action.
    pub(crate) fn run_command(
        &self,
        ticket: Option<Ticket>,
        text: &str,
        stdout: &mut dyn Write,
    ) -> Result<Finished, BrokerError> {
        let streams = Streams { caller: Some(self.caller), ..Streams::merged(stdout) };
        match ticket {
            Some(ticket) => self.session.redeem_relayed(&ticket, self.call, self.variables, streams),
            None => self.session.run(self.carry(Origin::Agent, text)?, streams),
        }
    }

    /// Runs a hook, or whatever else a CLI starts with a shell, and gives its exit code.
    pub(crate) fn run_hook(
        &self,
        mut hook: ShellCall,
        said: &mut dyn Write,
        failure: u8,
    ) -> Result<u8, BrokerError> {
        hook.server_data = self.session.server_data_of(&self.call.text());
        match self.with_streams(said, |streams| self.session.run(hook, streams))? {
            126 | 127 if failure == BLOCK => {
                let what = format!("the hook `{}` cannot run in the sandbox", self.call.text());
                self.session
                    .notice(&format!("{what}, so it blocks; add its folder to `read`"))
                    .map(|()| BLOCK)
            }
            exit => Ok(exit),
        }
    }

    /// Its output has no cap but the limit on commands, since the CLI would take a part for the whole.
    pub(crate) fn run_git(&self) -> RelayReply {
        let [_, stdout, _] = &self.call.stdio;
        let run = |streams: Streams| self.session.run_own_git(self.call, self.variables, streams);
        reply(self.call, self.with_streams(&mut &*stdout, run), GIT_FATAL)
    }

    pub(crate) fn run_pdf_tool(&self) -> RelayReply {
        self.capped(1, |stdout| {
            let shell = self.carry(Origin::Runtime, &self.call.text())?;
            self.with_streams(stdout, |streams| {
                self.session.run_read_only(self.call, &shell, &shell.text, streams)
            })
        })
    }

    /// Hands `run` the call's output, up to a limit, and replies with how it went.
    pub(crate) fn capped<E: Explain>(
        &self,
        failure: u8,
        run: impl FnOnce(&mut Capture<&File>) -> Result<u8, E>,
    ) -> RelayReply {
        let [_, stdout, stderr] = &self.call.stdio;
        let mut stdout = Capture::new(stdout);
        let result = run(&mut stdout);
        if stdout.overflowed() {
            let _ = writeln!(&*stderr, "\nhobble: the rest of the output was dropped, as it is over 16 MiB");
        }
        reply(self.call, result, failure)
    }
}

/// Tells the CLI what went wrong, if anything did.
pub(crate) fn reply(call: &RelayCall, result: Result<u8, impl Explain>, failure: u8) -> RelayReply {
    let [_, _, stderr] = &call.stdio;
    exit(result.inspect_err(|error| drop(writeln!(&*stderr, "{}", error.explain()))).unwrap_or(failure))
}

pub(crate) fn exit(exit: u8) -> RelayReply {
    RelayReply { exit, file_to_write: None }
}
