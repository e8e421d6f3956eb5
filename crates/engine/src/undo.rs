//! Applying an undo that `hobble_history` has worked out. It needs an idle project and keeps it so, and once begun
//! no signal stops it.

use hobble_broker::{BrokerError, End, Machine, Start, User, with_run};
use hobble_history::{Catalog, HistoryError, Idle, Undo};
use hobble_journal::Moment;
use hobble_policy::Masker;
use hobble_workspace::PointId;

use crate::{EngineError, caches_to_empty, empty_caches};

/// An undo is a run, with a restore point before it. Gives that point, which is the way back.
pub fn apply_undo(machine: &Machine, user: &dyn User, undo: &Undo) -> Result<PointId, EngineError> {
    let (workspace, (from, _)) = (undo.workspace(), undo.plan.ends());
    let _exit = hobble_checkouts::exit::defer();
    // A run may have started while the user was reading the plan. The second look is for one that
    // starts at the same moment.
    let mut idle = Idle::default();
    Catalog::open(&machine.places)?.keep_idle(workspace, None, &mut idle)?;
    let purpose = |_: &Masker| undo.purpose();
    with_run(machine, user, Start::new(workspace.root(), workspace), purpose, |broker| {
        let (id, catalog) = (broker.journal().id(), Catalog::open(&machine.places)?);
        catalog.keep_idle(workspace, Some(id), &mut idle)?;
        let start = catalog.read(id)?.points.into_iter().find(|point| point.moment == Moment::RunStart);
        let caches = caches_to_empty(&machine.places, undo)?;
        match &caches.used_by {
            None => empty_caches(&machine.places, &caches)?,
            Some(run) => {
                let names = caches.changed.names.join(", ");
                let text = format!(
                    "these caches are not emptied, since run {run} uses them: {names}. \
                     `hobble clean --caches` empties them once it has ended"
                );
                broker.notice(None, &text)?;
            }
        }
        let merged_again = hobble_checkouts::reopen_tasks(machine, &catalog, undo, id)?;
        hobble_checkouts::release_killed_merge(workspace).map_err(BrokerError::from)?;
        undo.store().apply(&undo.plan).map_err(HistoryError::from)?;
        merged_again.close(machine)?;
        Ok((start.map_or(from, |start| start.id), End::Passed))
    })
}
