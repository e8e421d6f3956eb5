use std::path::Path;

use hobble_broker::{Broker, Machine, Reach, Scope, Session, ShellCall, Stop, Streams, User};
use hobble_journal::{Origin, Task};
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
    let broker = Broker::begin(machine, user, directory, vec![workspace], |masker| Task::Exec {
        command: masker.mask(text),
    })?;
    let finished = control::serve(machine, &broker, stop, &control::no_gates, || {
        Session::open(&broker, scope, stop)?
            .run_attended(ShellCall::new(Origin::User, text, directory), streams)
    });
    broker.end(finished.as_ref().is_ok_and(|finished| finished.exit == 0))?;
    Ok(finished?.exit)
}
