//! What the runs of one batch share while they are live in this process. They have the same login and settings, so
//! what one of them has found out holds for all.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Weak};

use hobble_broker::Survey;
use hobble_graph::Time;
use hobble_policy::RuntimeName;
use hobble_workspace::Workspace;
use parking_lot::Mutex;

use crate::EngineError;

static LIVE: Mutex<BTreeMap<String, Weak<Batch>>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub(super) struct Batch {
    /// When each runtime's usage limit ends.
    pub(super) limits: Mutex<BTreeMap<RuntimeName, Time>>,
    /// For the workspaces that a queued run has found fit, along with its runtimes.
    surveys: Mutex<BTreeMap<Vec<Workspace>, Survey>>,
}

impl Batch {
    /// A run with no batch has one to itself.
    pub(super) fn join(name: Option<&String>) -> Arc<Self> {
        let mut live = LIVE.lock();
        live.retain(|_, batch| batch.strong_count() > 0);
        let batch = name.and_then(|name| live.get(name)?.upgrade()).unwrap_or_default();
        live.extend(name.map(|name| (name.clone(), Arc::downgrade(&batch))));
        batch
    }

    pub(super) fn survey(
        &self,
        workspaces: &[Workspace],
        take: impl FnOnce() -> Result<Survey, EngineError>,
    ) -> Result<Survey, EngineError> {
        Ok(match self.surveys.lock().entry(workspaces.to_vec()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(entry) => entry.insert(take()?).clone(),
        })
    }
}
