//! hobble's own git in the user's repository, for a command that is no run.

use std::path::Path;

use hobble_broker::{Broker, BrokerError, Machine, OwnGit, Scratch, Stop, User};
use hobble_journal::{Journal, Runs};
use hobble_workspace::Workspace;

use crate::Result;

/// Nothing is recorded, since looking is no run, and the run that is looked at may still be writing its journal.
pub fn look_at<T>(
    machine: &Machine,
    user: &dyn User,
    root: &Path,
    look: impl FnOnce(&Broker, &OwnGit, &Workspace) -> Result<T>,
) -> Result<T> {
    let repository = Workspace::find(root, &machine.places)?;
    machine.settle_backend(Some(user), &Stop::default())?;
    let scratch = Scratch::new(&machine.places).map_err(BrokerError::from)?;
    let journal = Journal::create(&Runs::in_folder(scratch.path()))?;
    let broker = Broker::after_run(machine, user, vec![repository.clone()], journal)?;
    look(&broker, &broker.git(&repository)?, &repository)
}
