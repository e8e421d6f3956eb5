//! What Codex starts as `sh`, `bash` or `git`: hobble's hook, the model's commands, other hooks and its own git.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileTypeExt;

use hobble_broker::{Capture, MAX_REPLY_BYTES, RelayCall, RelayReply, Session, ShellCall, Streams};
use hobble_journal::Origin;
use serde_json::Value;

use super::calls::Calls;
use crate::AgentError;
use crate::cli::own::{self, BLOCK, HOOK};

/// A hook that cannot run blocks, unless its text is among the `advisory` ones.
pub(super) fn handle(calls: &Calls, call: RelayCall, caller: BorrowedFd, advisory: &[String]) -> RelayReply {
    let [stdin, stdout, mut stderr] = call.stdio;
    let (session, mut stdout, mut failure) = (calls.session, Capture::new(stdout), BLOCK);
    // A hook is told of its event on a pipe. With terminals off, a command has no input.
    let is_hook = stdin.metadata().is_ok_and(|stdin| stdin.file_type().is_fifo());
    let result = match call.args.as_slice() {
        [flag, script] if call.name != "git" && ["-c", "-lc"].contains(&flag.as_str()) => match is_hook {
            true if script == HOOK => answer_hook(calls, stdin, &mut stdout),
            true => {
                let hook = ShellCall::new(Origin::Runtime, script, call.cwd);
                failure = own::failure(script, advisory);
                run_hook(session, hook, stdin, &mut stdout, &mut stderr, caller, failure)
            }
            false => {
                let streams = Streams { caller: Some(caller), ..Streams::merged(&mut stdout) };
                let finished = match calls.take_ticket(script, &call.cwd) {
                    Some(ticket) => session.redeem(&ticket, streams),
                    None => session.run(ShellCall::new(Origin::Agent, script, call.cwd), streams),
                };
                finished.map(|finished| finished.exit as u8).map_err(Into::into)
            }
        },
        args => {
            let own = ShellCall::new(Origin::Runtime, own::command_line(&call.name, args), call.cwd);
            let streams =
                Streams { stderr: Some(&mut stderr), caller: Some(caller), ..Streams::merged(&mut stdout) };
            own::run(session, own, streams, failure).map_err(Into::into)
        }
    };
    own::reply(result.map(|exit| RelayReply { exit, leave: None }), &stdout, &mut stderr, failure)
}

fn answer_hook(calls: &Calls, stdin: File, stdout: &mut dyn Write) -> Result<u8, AgentError> {
    let event = BufReader::new(stdin.take(4 * MAX_REPLY_BYTES as u64));
    if let Some(answer) = calls.answer(serde_json::from_reader(event).map_err(io::Error::from)?)? {
        write!(stdout, "{answer}")?;
    }
    Ok(0)
}

/// Another hook may refuse a call but not rewrite it, as hobble would have judged the call before.
fn run_hook(
    session: &Session,
    hook: ShellCall,
    stdin: File,
    stdout: &mut dyn Write,
    stderr: &mut File,
    caller: BorrowedFd,
    failure: u8,
) -> Result<u8, AgentError> {
    let (text, mut said) = (hook.text.clone(), Capture::new(Vec::new()));
    let streams = Streams {
        stdin: Some(Box::new(stdin)),
        stderr: Some(stderr),
        caller: Some(caller),
        ..Streams::merged(&mut said)
    };
    let exit = own::run(session, hook, streams, failure)?;
    let said = String::from_utf8_lossy(&said.kept);
    let may_rewrite = match serde_json::from_str::<Value>(said.trim()) {
        Ok(reply) => reply.pointer("/hookSpecificOutput/updatedInput").is_some_and(|input| !input.is_null()),
        Err(_) => said.contains("updatedInput"),
    };
    if may_rewrite {
        let why = format!("the hook `{text}` would rewrite a call after hobble has judged it, so it blocks");
        session.notice(&why)?;
        return Err(AgentError::Failed(why));
    }
    stdout.write_all(said.as_bytes())?;
    // Codex lets the call through when a hook that blocks gives no reason.
    if exit == BLOCK {
        writeln!(stderr, "(from the hook `{text}`)")?;
    }
    Ok(exit)
}
