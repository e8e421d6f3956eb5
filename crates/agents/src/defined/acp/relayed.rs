//! What an agent starts as `sh`, `bash` or `git`. None of it has a ticket, so each is judged here.

use std::os::fd::BorrowedFd;

use hobble_broker::{Capture, OwnVariables, RelayCall, RelayReply, Session, Streams};
use hobble_journal::Origin;
use hobble_policy::Hinted;

use crate::cli::own;

const REFUSED: u8 = 126;
const VARIABLES: OwnVariables =
    OwnVariables { plain: "OPENCODE OPENCODE_CLIENT", left_behind: "OPENCODE_PID" };

pub(super) fn handle(session: &Session, call: &RelayCall, caller: BorrowedFd, gets_git: bool) -> RelayReply {
    let [_, stdout, stderr] = &call.stdio;
    let (mut stdout, mut stderr) = (Capture::new(stdout), stderr);
    if call.name == "git" && !gets_git {
        return own::reply(
            call,
            Err(Hinted::from("hobble gives this agent no git but through a shell")),
            &stdout,
            REFUSED,
        );
    }
    let finished = session.carry(call, &VARIABLES, Origin::Agent, &call.text()).and_then(|shell| {
        let (stdin, caller) = (call.input()?, Some(caller));
        session
            .run(shell, Streams { stdin, stderr: Some(&mut stderr), caller, ..Streams::merged(&mut stdout) })
    });
    let reply = finished.map(|finished| {
        // An agent that reads git's output would take a part for the whole.
        let exit = if call.name == "git" && stdout.overflowed() { REFUSED } else { finished.exit as u8 };
        RelayReply { exit, file_to_write: None }
    });
    own::reply(call, reply, &stdout, REFUSED)
}
