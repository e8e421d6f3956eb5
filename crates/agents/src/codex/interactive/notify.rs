//! The user's `notify` command, which Codex starts with no shell when a turn ends. It runs in the work sandbox.

use std::io;
use std::sync::Once;

use hobble_broker::{RelayCall, RelayReply, Session, Streams};
use hobble_journal::Origin;

use crate::codex::relayed::VARIABLES;

const MARK: &str = "hobble-notify";
/// Put before the command's words, these bring it to the relay.
pub(super) const STAND_IN: [&str; 2] = ["/bin/sh", MARK];

pub(super) fn is_started_by(call: &RelayCall) -> bool {
    call.args.first().is_some_and(|first| first == MARK)
}

/// Runs the command. Codex shows no failure, so the user hears of the first from hobble.
pub(super) fn run(session: &Session, call: &RelayCall, first_failure: &Once) -> RelayReply {
    let text = shlex::try_join(call.args.iter().skip(1).map(String::as_str)).unwrap_or_default();
    let finished = session
        .carry(call, &VARIABLES, Origin::Runtime, &text)
        .and_then(|shell| session.run(shell, Streams::merged(&mut io::sink())));
    let exit = finished.map_or(1, |finished| finished.exit as u8);
    if exit != 0 {
        first_failure.call_once(|| {
            let _ =
                session.notice("your `notify` command failed in the sandbox; `hobble audit --all` lists it");
        });
    }
    RelayReply { exit, file_to_write: None }
}
