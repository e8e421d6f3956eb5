//! What an agent starts as `sh`, `bash` or `git`. None of it has a ticket, so each is judged here.

use std::os::fd::BorrowedFd;

use hobble_broker::{OwnVariables, RelayCall, RelayReply, Session};
use hobble_journal::Origin;
use hobble_policy::Hinted;

use crate::cli::own::{self, Relayed};

const REFUSED: u8 = 126;
const VARIABLES: OwnVariables =
    OwnVariables { plain: "OPENCODE OPENCODE_CLIENT", left_behind: "OPENCODE_PID" };

pub(super) fn handle(session: &Session, call: &RelayCall, caller: BorrowedFd, gets_git: bool) -> RelayReply {
    if call.name == "git" && !gets_git {
        return own::reply(
            call,
            Err(Hinted::from("hobble gives this agent no git but through a shell")),
            REFUSED,
        );
    }
    let relayed = Relayed { session, call, caller, variables: &VARIABLES };
    relayed.capped(REFUSED, |stdout| {
        let shell = relayed.carry(Origin::Agent, &call.text())?;
        let exit = relayed.with_streams(stdout, |streams| session.run(shell, streams));
        // An agent that reads git's output would take a part for the whole.
        exit.map(|exit| if call.name == "git" && stdout.overflowed() { REFUSED } else { exit })
    })
}
