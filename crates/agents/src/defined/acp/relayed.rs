//! What an agent starts as `sh`, `bash` or `git`. None of it has a ticket, so each is judged here.

use std::os::fd::BorrowedFd;

use hobble_broker::{Capture, RelayCall, RelayReply, Session, ShellCall, Streams};
use hobble_journal::Origin;

use crate::cli::own;

const REFUSED: u8 = 126;

pub(super) fn handle(session: &Session, call: RelayCall, caller: BorrowedFd, gets_git: bool) -> RelayReply {
    let [_, stdout, mut stderr] = call.stdio;
    let is_flag = |flag: &String| ["-l", "--login", "--noprofile", "--norc"].contains(&flag.as_str());
    let text = match (call.name.as_str(), call.args.as_slice()) {
        ("git", _) if !gets_git => return RelayReply { exit: REFUSED, leave: None },
        ("sh" | "bash", [flags @ .., last, script])
            if flags.iter().all(is_flag) && ["-c", "-lc"].contains(&last.as_str()) =>
        {
            script.clone()
        }
        (name, args) => own::command_line(name, args),
    };
    let mut stdout = Capture::new(stdout);
    let streams = Streams { stderr: Some(&mut stderr), caller: Some(caller), ..Streams::merged(&mut stdout) };
    let finished = session.run(ShellCall::new(Origin::Agent, text, call.cwd), streams);
    let reply = finished.map(|finished| RelayReply { exit: finished.exit as u8, leave: None });
    own::reply(reply, &stdout, &mut stderr, REFUSED)
}
