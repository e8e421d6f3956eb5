//! What a CLI starts by itself: hooks, and git.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::os::fd::BorrowedFd;

use hobble_broker::{BrokerError, Capture, OwnVariables, RelayCall, RelayReply, Session, ShellCall, Streams};
use hobble_policy::Explain;
use serde_json::{Value, json};

use super::{entries, items};

/// hobble's hook. No such program exists: the relay knows the name.
pub(crate) const HOOK: &str = "hobble-hook";
/// A question may stay open for a day.
pub(crate) const HOOK_TIMEOUT_SECONDS: u32 = 86_400;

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

/// Runs a hook, or whatever else a CLI starts with a shell, and gives its exit code.
pub(crate) fn run_hook(
    session: &Session,
    call: &RelayCall,
    shell: ShellCall,
    said: &mut dyn Write,
    caller: BorrowedFd,
    failure: u8,
) -> Result<u8, BrokerError> {
    let [_, _, stderr] = &call.stdio;
    let streams = Streams {
        stdin: call.input()?,
        stderr: Some(&mut &*stderr),
        caller: Some(caller),
        ..Streams::merged(said)
    };
    match session.run(shell, streams)?.exit {
        126 | 127 if failure == BLOCK => {
            session.notice(&format!(
                "the hook `{}` cannot run in the sandbox, so it blocks; add its folder to `read`",
                call.text()
            ))?;
            Ok(BLOCK)
        }
        exit => Ok(exit as u8),
    }
}

/// Its output has no cap but the limit on commands, since the CLI would take a part for the whole.
pub(crate) fn run_git(
    session: &Session,
    call: &RelayCall,
    variables: &OwnVariables,
    caller: BorrowedFd,
) -> RelayReply {
    let [_, stdout, stderr] = &call.stdio;
    let (mut stdout, mut stderr) = (stdout, stderr);
    let finished = call.input().map_err(Into::into).and_then(|stdin| {
        let streams = Streams {
            stdin,
            stderr: Some(&mut stderr),
            caller: Some(caller),
            ..Streams::merged(&mut stdout)
        };
        session.run_own_git(call, variables, streams)
    });
    let exit =
        finished.map_or_else(|error| fail(call, error.explain(), GIT_FATAL), |finished| finished.exit as u8);
    RelayReply { exit, file_to_write: None }
}

/// Tells the CLI what went wrong, if anything did.
pub(crate) fn reply(
    call: &RelayCall,
    result: Result<RelayReply, impl Explain>,
    stdout: &Capture<&File>,
    failure: u8,
) -> RelayReply {
    let [_, _, stderr] = &call.stdio;
    if stdout.overflowed() {
        let _ = writeln!(&*stderr, "\nhobble: the rest of the output was dropped, as it is over 16 MiB");
    }
    result.unwrap_or_else(|error| RelayReply {
        exit: fail(call, error.explain(), failure),
        file_to_write: None,
    })
}

fn fail(call: &RelayCall, error: impl Display, exit: u8) -> u8 {
    let [_, _, stderr] = &call.stdio;
    let _ = writeln!(&*stderr, "{error}");
    exit
}
