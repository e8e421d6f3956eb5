//! Restore points on both sides of whatever may write, so that the record tells what changed while a call
//! ran from what changed in between.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use hobble_journal::{CallId, Event, Moment};
use hobble_workspace::{PointId, Saved};

use crate::site::Site;
use crate::steps::Begun;
use crate::{Broker, BrokerError, Session};

/// Keeps a workspace's points in the journal in the order in which they were saved.
#[derive(Default)]
pub(crate) struct Points {
    scans_begun: AtomicU64,
    /// With the number of the last whole scan that it includes.
    latest: Mutex<Option<(u64, Saved)>>,
}

/// How much of the workspace is read around a call.
#[derive(Clone)]
pub(crate) enum Watch {
    Nothing,
    /// Relative to the workspace.
    File(PathBuf),
    Everything,
}

impl Watch {
    fn file(&self) -> Option<PathBuf> {
        if let Self::File(file) = self { Some(file.clone()) } else { None }
    }
}

impl Broker<'_> {
    pub(crate) fn save(&self, site: &Site, moment: Moment) -> Result<PointId, BrokerError> {
        self.save_watching(site, None, || moment)
    }

    /// With a `file`, only that is read again. Callers that wait together share the next scan.
    fn save_watching(
        &self,
        site: &Site,
        file: Option<&Path>,
        moment: impl FnOnce() -> Moment,
    ) -> Result<PointId, BrokerError> {
        let Points { scans_begun, latest } = &site.points;
        let asked_after = scans_begun.load(Ordering::SeqCst);
        let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
        let (scan, saved) = match (file, latest.clone()) {
            (Some(file), Some((scan, _))) => (scan, site.store.save_file(file)?),
            (None, Some((scan, saved))) if scan > asked_after => (scan, saved),
            _ => (scans_begun.fetch_add(1, Ordering::SeqCst) + 1, site.store.save()?),
        };
        let sequence = Some(saved.sequence);
        let point = saved.point;
        site.not_held.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&saved.not_held);
        *latest = Some((scan, saved));
        let workspace = site.workspace.root().to_owned();
        self.record(Event::PointSaved { workspace, point: point.to_string(), sequence, moment: moment() })?;
        if let pruned @ 1.. = site.store.take_pruned() {
            self.notice(None, &format!("old restore points were pruned to stay within the quota: {pruned}"))?;
        }
        Ok(point)
    }
}

impl Session<'_> {
    /// For a call that may write, to `path` if it has one.
    pub(crate) fn watch(&self, path: Option<&Path>) -> Watch {
        let can_be_recorded = |file: &Path| {
            file.to_str().is_some_and(|name| !name.is_empty() && *self.masker().mask(name) == *name)
        };
        match path.map(|path| path.strip_prefix(self.workspace())) {
            _ if self.scope.read_only => Watch::Nothing,
            Some(Err(_)) => Watch::Nothing,
            Some(Ok(file)) if can_be_recorded(file) => Watch::File(file.to_owned()),
            _ => Watch::Everything,
        }
    }

    pub(crate) fn save_before(&self, call: CallId, watch: &Watch) -> Result<(), BrokerError> {
        if matches!(watch, Watch::Nothing) {
            return Ok(());
        }
        let moment = || Moment::BeforeCall { call, file: watch.file() };
        self.broker.save_watching(&self.site, watch.file().as_deref(), moment).map(drop)
    }

    /// For a call that goes on beside the others, and beside the user's own edits.
    pub(crate) fn leave_running(&self, begun: &Begun) -> Result<(), BrokerError> {
        if matches!(begun.watch(), Watch::Nothing) {
            return Ok(());
        }
        self.broker.save(&self.site, Moment::LeftRunning { call: begun.call() }).map(drop)
    }

    /// The call has run by now, so a point that cannot be saved is only announced.
    pub(crate) fn save_after(&self, begun: &Begun) -> Result<(), BrokerError> {
        let watch = begun.watch();
        if matches!(watch, Watch::Nothing) {
            return Ok(());
        }
        let moment = || Moment::AfterCall {
            call: begun.call(),
            file: watch.file(),
            has_company: self.has_processes_left.load(Ordering::SeqCst),
        };
        self.broker.save_watching(&self.site, watch.file().as_deref(), moment).map(drop).or_else(|error| {
            self.notice(&format!("an undo will take your edits from now on for the agent's: {error}"))
        })
    }
}
