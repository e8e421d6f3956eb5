//! `hobble exec`: one command as a run of its own, which passes only if the command exits with 0.

use std::path::Path;

use hobble_broker::{End, Machine, Reach, Scope, Session, ShellCall, Start, Stop, Streams, User, with_run};
use hobble_journal::{Origin, Purpose};
use hobble_policy::Masker;
use hobble_workspace::Workspace;

use crate::{EngineError, control};

/// One command through the broker, as a run of its own. Returns the command's exit code.
pub fn exec(
    machine: &Machine,
    user: &dyn User,
    text: &str,
    directory: &Path,
    reach: Reach,
    streams: Streams,
    stop: &Stop,
) -> Result<i32, EngineError> {
    let workspace = Workspace::find_for_run(directory, &machine.places)?;
    let scope = Scope { reach, ..Scope::new(None, &workspace) };
    let purpose = |masker: &Masker| Purpose::Exec { command: masker.mask(text) };
    with_run(machine, user, Start::new(directory, &workspace), purpose, |broker| {
        let finished = control::serve(machine, broker, stop, &control::no_gates, || {
            Session::open(broker, scope, stop)?
                .run_on_terminal(ShellCall::new(Origin::User, text, directory), streams)
        })?;
        Ok((finished.exit, End::passed_if(finished.exit == 0)))
    })
}
