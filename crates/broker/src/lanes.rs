//! Workspaces that appear during a run: private checkouts and exported trees.

use std::path::PathBuf;
use std::sync::PoisonError;

use hobble_policy::WorktreeSettings;
use hobble_sandbox::{Content, Mount, Use};
use hobble_workspace::Workspace;

use crate::site::Site;
use crate::{Broker, BrokerError};

impl Broker<'_> {
    /// Makes `lane` one of the run's workspaces, or looks at it afresh. The terms are those of `project`,
    /// so a `hobble.toml` on the lane's branch has no say. An export is read-only, and borrows no objects.
    pub fn open_lane(
        &self,
        lane: &Workspace,
        project: &Workspace,
        is_export: bool,
    ) -> Result<(), BrokerError> {
        let borrow = |source: PathBuf| {
            Mount::new(source.clone(), Content::Host { source, writable: false, usage: Use::DataOnly })
        };
        let stores = if is_export { Vec::new() } else { self.object_stores(project)? };
        let (mut site, _) = Site::open(self.machine, lane.clone())?;
        site.terms = self.site(project)?.terms().into();
        site.project = project.root().to_owned();
        site.borrowed = stores.into_iter().map(borrow).collect();
        site.is_export = is_export;
        site.store.set_quota(self.machine.quota(lane));
        self.close_lane(lane);
        self.lanes.lock().unwrap_or_else(PoisonError::into_inner).push(site.into());
        Ok(())
    }

    pub fn close_lane(&self, lane: &Workspace) {
        self.lanes.lock().unwrap_or_else(PoisonError::into_inner).retain(|site| site.workspace != *lane);
    }

    /// The repository's own comes first, and then those of its submodules. None if it is no repository.
    pub fn object_stores(&self, project: &Workspace) -> Result<Vec<PathBuf>, BrokerError> {
        Ok(self.site(project)?.triggers.object_stores().into_iter().filter(|store| store.is_dir()).collect())
    }

    pub fn worktree_settings(&self, project: &Workspace) -> Result<WorktreeSettings, BrokerError> {
        Ok(self.site(project)?.terms().worktree)
    }
}
