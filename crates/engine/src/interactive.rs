//! The user's own interactive CLI, as a run.

use std::path::Path;

use hobble_agents::{AgentError, Interactive};
use hobble_broker::{BrokerError, End, Machine, Scope, Session, Start, Stop, User, with_run};
use hobble_journal::{Purpose, RunId};
use hobble_policy::Masker;
use hobble_workspace::Workspace;

use crate::{EngineError, control};

const INTERRUPTED: i32 = 130;

/// Gives the run, and how the CLI ended. An error means that it never started.
pub fn interactive(
    machine: &Machine,
    user: &dyn User,
    directory: &Path,
    cli: &dyn Interactive,
    stop: &Stop,
) -> Result<(RunId, Result<i32, EngineError>), EngineError> {
    let workspace = Workspace::find_for_run(directory, &machine.places)?;
    let mut scope = Scope::new(None, &workspace);
    cli.widen(&mut scope);
    scope.accept_images(&machine.places).map_err(BrokerError::from)?;
    let purpose = |_: &Masker| Purpose::Interactive { cli: cli.name().to_owned() };
    with_run(machine, user, Start::new(directory, &workspace), purpose, |broker| {
        broker.allow_undo_when_idle()?;
        broker.announce_hidden_files()?;
        let session = Session::open(broker, scope, stop).map_err(AgentError::from);
        let interact = || session.and_then(|mut session| cli.interact(&mut session, directory, None));
        let exit = match control::serve(machine, broker, stop, &control::no_gates, interact) {
            Err(AgentError::Broker(BrokerError::Stopped(_))) => Ok(INTERRUPTED),
            exit => exit.map_err(EngineError::from),
        };
        let end = End::passed_if(matches!(exit, Ok(0)));
        Ok(((broker.journal().id().clone(), exit), end))
    })
}
