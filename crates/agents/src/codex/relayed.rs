//! What Codex starts as `sh`, `bash` or `git`: hobble's hook, the model's commands, other hooks and its own git.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileTypeExt;

use hobble_broker::{Capture, MAX_REPLY_BYTES, OwnVariables, RelayCall, RelayReply, Session, Streams};
use hobble_journal::Origin;
use serde_json::Value;

use super::calls::Calls;
use crate::AgentError;
use crate::cli::own::{self, BLOCK, HOOK};

/// Codex adds only the folders of its own helpers to PATH.
pub(super) const VARIABLES: OwnVariables = OwnVariables { plain: "CODEX_*", left_behind: "PATH" };

/// A hook that cannot run blocks, unless its text is among the `advisory` ones.
pub(super) fn handle(calls: &Calls, call: &RelayCall, caller: BorrowedFd, advisory: &[String]) -> RelayReply {
    let session = calls.session;
    if call.name == "git" {
        return own::run_git(session, call, &VARIABLES, caller);
    }
    let ([stdin, stdout, _], text) = (&call.stdio, call.text());
    let (mut stdout, mut failure) = (Capture::new(stdout), BLOCK);
    // A hook is told of its event on a pipe. With terminals off, a command has no input.
    let is_hook = stdin.metadata().is_ok_and(|stdin| stdin.file_type().is_fifo());
    let result = if is_hook && text == HOOK {
        answer_hook(calls, stdin, &mut stdout)
    } else if is_hook {
        failure = own::failure(&text, advisory);
        run_hook(session, call, &mut stdout, caller, failure)
    } else {
        let streams = Streams { caller: Some(caller), ..Streams::merged(&mut stdout) };
        let finished = match calls.take_ticket(&text, &call.cwd) {
            Some(ticket) => session.redeem_relayed(&ticket, call, &VARIABLES, streams),
            None => session
                .carry(call, &VARIABLES, Origin::Agent, &text)
                .and_then(|shell| session.run(shell, streams)),
        };
        finished.map(|finished| finished.exit as u8).map_err(Into::into)
    };
    own::reply(call, result.map(|exit| RelayReply { exit, file_to_write: None }), &stdout, failure)
}

fn answer_hook(calls: &Calls, stdin: &File, stdout: &mut dyn Write) -> Result<u8, AgentError> {
    let event = BufReader::new(stdin.take(4 * MAX_REPLY_BYTES as u64));
    if let Some(answer) = calls.answer(serde_json::from_reader(event).map_err(io::Error::from)?)? {
        write!(stdout, "{answer}")?;
    }
    Ok(0)
}

/// Another hook may refuse a call but not rewrite it, as hobble would have judged the call before.
fn run_hook(
    session: &Session,
    call: &RelayCall,
    stdout: &mut dyn Write,
    caller: BorrowedFd,
    failure: u8,
) -> Result<u8, AgentError> {
    let ([_, _, stderr], text, mut said) = (&call.stdio, call.text(), Capture::new(Vec::new()));
    let hook = session.carry(call, &VARIABLES, Origin::Runtime, &text)?;
    let exit = own::run_hook(session, call, hook, &mut said, caller, failure)?;
    let said = String::from_utf8_lossy(&said.kept);
    let may_rewrite = match serde_json::from_str::<Value>(said.trim()) {
        Ok(reply) => reply.pointer("/hookSpecificOutput/updatedInput").is_some_and(|input| !input.is_null()),
        Err(_) => said.contains("updatedInput"),
    };
    if may_rewrite {
        let why = format!("the hook `{text}` would rewrite a call after hobble has judged it, so it blocks");
        session.notice(&why)?;
        return Err(AgentError::Failed(why.into()));
    }
    stdout.write_all(said.as_bytes())?;
    // Codex lets the call through when a hook that blocks gives no reason.
    if exit == BLOCK {
        writeln!(&*stderr, "(from the hook `{text}`)")?;
    }
    Ok(exit)
}
