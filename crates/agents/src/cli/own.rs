//! What a CLI starts by itself: hooks, and git.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;

use hobble_broker::{BrokerError, Capture, RelayReply, Session, ShellCall, Streams};
use serde_json::{Value, json};

use super::{entries, items};

/// hobble's hook. No such program exists: the relay knows the name.
pub(crate) const HOOK: &str = "hobble-hook";
/// A question may stay open for a day.
pub(crate) const HOOK_TIMEOUT_SECONDS: u32 = 86_400;

/// The exit code by which a hook blocks. A company's hook that cannot run here must not wave calls through.
pub(crate) const BLOCK: u8 = 2;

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

pub(crate) fn command_line(name: &str, mut args: &[String]) -> String {
    // These switch off what a repository could run beside the login. None of it runs there now.
    while let [flag, _, rest @ ..] = args
        && (name, flag.as_str()) == ("git", "-c")
    {
        args = rest;
    }
    let quoted = args.iter().map(|arg| shlex::try_quote(arg).unwrap_or_default());
    [name.into()].into_iter().chain(quoted).collect::<Vec<_>>().join(" ")
}

pub(crate) fn run(
    session: &Session,
    call: ShellCall,
    streams: Streams,
    failure: u8,
) -> Result<u8, BrokerError> {
    let text = call.text.clone();
    match session.run(call, streams)?.exit {
        126 | 127 if failure == BLOCK && !text.starts_with("git ") => {
            session.notice(&format!(
                "the hook `{text}` cannot run in the sandbox, so it blocks; add its folder to `read`"
            ))?;
            Ok(BLOCK)
        }
        exit => Ok(exit as u8),
    }
}

/// Tells the CLI what went wrong, if anything did.
pub(crate) fn reply(
    result: Result<RelayReply, impl Display>,
    stdout: &Capture<File>,
    stderr: &mut File,
    failure: u8,
) -> RelayReply {
    if stdout.overflowed() {
        let _ = writeln!(stderr, "\nhobble: the rest of the output was dropped, as it is over 16 MiB");
    }
    result.unwrap_or_else(|error| {
        let _ = writeln!(stderr, "{error}");
        RelayReply { exit: failure, leave: None }
    })
}
