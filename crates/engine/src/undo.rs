use std::path::Path;

use hobble_broker::{Broker, Machine, User};
use hobble_journal::Task;
use hobble_workspace::{PointId, Store, UndoPlan, Workspace};

use crate::prepare::find_workspace;
use crate::{Catalog, EngineError, Span, span};

/// An undo that has been worked out, to be shown before it is applied.
pub struct Undo {
    pub span: Span,
    pub plan: UndoPlan,
    /// How things stand before it, and so the way back.
    pub now: PointId,
    workspace: Workspace,
    store: Store,
}

impl Undo {
    pub fn plan(
        machine: &Machine,
        catalog: &Catalog,
        directory: &Path,
        name: Option<&str>,
    ) -> Result<Self, EngineError> {
        let workspace = find_workspace(machine, directory)?;
        catalog.require_idle(&workspace, None)?;
        let store = Store::open(&machine.places, &workspace)?;
        let now = store.save()?.point;
        let span = span(catalog, &store, &workspace, name, now)?;
        Ok(Self { plan: store.plan_undo(span.from, span.to, now)?, span, now, workspace, store })
    }

    /// An undo is a run, with a restore point before it, so it can itself be undone.
    pub fn apply(&self, machine: &Machine, user: &dyn User) -> Result<(), EngineError> {
        let of = self.span.run.as_ref().map_or_else(|| self.span.from.short(), |run| run.id.to_string());
        let broker =
            Broker::begin(machine, user, self.workspace.root(), vec![self.workspace.clone()], |_| {
                Task::Undo { of }
            })?;
        // A run may have started while the user was reading the plan.
        let applied = Catalog::open(&machine.places)
            .and_then(|catalog| catalog.require_idle(&self.workspace, Some(broker.journal().id())))
            .and_then(|()| Ok(self.store.apply(&self.plan)?));
        broker.end(applied.is_ok())?;
        applied
    }
}
