//! Restore points on both sides of whatever may write, so that the record tells what changed while a call ran
//! from what changed in between. A point is recorded only if its scan began after it was asked for.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use hobble_journal::{Event, Moment};
use hobble_workspace::{Begun, Checked, PointId, Quota, Saved, Store, StoreError, Workspace};
use parking_lot::Mutex;

use crate::first_save::FirstSave;
use crate::open_workspace::OpenWorkspace;
use crate::{Broker, BrokerError};

pub(crate) struct Points {
    store: Store,
    scans_begun: AtomicU64,
    /// The last point, with the number of the last scan that it includes. It is locked from a save to its
    /// record, so the journal has the points in the order in which they were saved.
    latest: Mutex<Option<(u64, Saved)>>,
    not_held: Mutex<Vec<PathBuf>>,
    only_linked: Mutex<Vec<PathBuf>>,
    /// Until it is on record. It is locked after `latest`.
    first: Mutex<Option<FirstSave>>,
    /// The project of a private checkout, if the run saves no point of that.
    unsaved_origin: OnceLock<Arc<OpenWorkspace>>,
}

impl Points {
    pub(crate) fn new(store: Store) -> Self {
        Self {
            store,
            scans_begun: AtomicU64::new(0),
            latest: Mutex::default(),
            not_held: Mutex::default(),
            only_linked: Mutex::default(),
            first: Mutex::default(),
            unsaved_origin: OnceLock::new(),
        }
    }

    /// A first save with dependencies to read. They are read in the project, once for all its checkouts.
    pub(crate) fn save_with_dependencies(&self) -> Result<Saved, StoreError> {
        if let Some(project) = self.unsaved_origin.get() {
            // A failure costs only time.
            let _ = project.points().store.save();
        }
        self.store.save()
    }

    pub(crate) fn set_quota(&mut self, quota: Quota) {
        self.store.set_quota(quota);
    }

    /// What the last point left out for its size, or could not read.
    pub(crate) fn not_held(&self) -> Vec<PathBuf> {
        self.not_held.lock().clone()
    }

    /// The large files that the last point holds only by a hard link.
    pub(crate) fn only_linked(&self) -> Vec<PathBuf> {
        self.only_linked.lock().clone()
    }
}

impl Broker<'_> {
    /// From a whole scan. The workspaces that were added to it get a point too.
    pub fn save_point(&self, workspace: &Workspace, moment: Moment) -> Result<PointId, BrokerError> {
        let point = self.save_whole(&*self.open(workspace)?, moment.clone())?;
        for added in self.added_to(workspace)? {
            self.save_whole(&*self.open(&added)?, moment.clone())?;
        }
        Ok(point)
    }

    /// What the watcher has missed could have been written at any time, so it gets a point of its own.
    pub(crate) fn save_whole(&self, open: &OpenWorkspace, moment: Moment) -> Result<PointId, BrokerError> {
        let Points { store, scans_begun, latest, first, .. } = open.points();
        open.learn_new_secrets();
        let mut latest = latest.lock();
        self.record_first(open, &mut first.lock(), &mut latest)?;
        let scan = scans_begun.fetch_add(1, Ordering::SeqCst) + 1;
        let Checked { whole, as_reported } = store.save_checked(open.watcher())?;
        *latest = Some((scan, whole.clone()));
        match as_reported {
            None => self.record_point(open, &whole, moment)?,
            Some(as_reported) => {
                self.record_point(open, &as_reported, moment)?;
                self.record_point(open, &whole, Moment::Unwatched)?;
            }
        }
        Ok(whole.point)
    }

    /// Before work, which must not begin if this fails. Each call waits for its own point, so a slow first one need not be waited for.
    pub fn mark_point(&self, workspace: &Workspace, moment: Moment) -> Result<(), BrokerError> {
        self.open_with_added(workspace)?.iter().try_for_each(|open| self.mark(open, moment.clone()))
    }

    pub(crate) fn mark(&self, open: &Arc<OpenWorkspace>, moment: Moment) -> Result<(), BrokerError> {
        let Points { store, latest, first, not_held, only_linked, .. } = open.points();
        let (mut latest, mut first) = (latest.lock(), first.lock());
        if latest.is_none() && first.is_none() {
            match store.save_unless_slow()? {
                Begun::Saved(saved) => return self.record_point(open, &latest.insert((0, saved)).1, moment),
                Begun::Slow(outside) => {
                    (*not_held.lock(), *only_linked.lock()) = (outside.not_held, outside.only_linked)
                }
            }
            let goes_on = first.insert(FirstSave::start(open, moment)?).goes_on();
            return if goes_on { Ok(()) } else { self.record_first(open, &mut first, &mut latest) };
        }
        if let Some(save) = &mut *first
            && save.goes_on()
        {
            save.stand_for(moment);
            return Ok(());
        }
        drop((first, latest));
        self.save(open, None, || moment).map(drop)
    }

    /// Waits for the first save, if it is not on record yet.
    fn record_first(
        &self,
        open: &OpenWorkspace,
        first: &mut Option<FirstSave>,
        latest: &mut Option<(u64, Saved)>,
    ) -> Result<(), BrokerError> {
        if first.as_mut().is_some_and(FirstSave::is_long_wait) {
            self.notice_once("waiting for a restore point, which reads new dependencies once")?;
        }
        let Some((saved, moments)) = first.take().map(FirstSave::finish).transpose()? else { return Ok(()) };
        *latest = Some((0, saved.clone()));
        moments.into_iter().try_for_each(|moment| self.record_point(open, &saved, moment))
    }

    /// Lets a private checkout's first point take the content of its dependencies from the project's.
    pub fn set_origin(
        &self,
        checkout: &Workspace,
        project: &Workspace,
        receipts: PathBuf,
    ) -> Result<(), BrokerError> {
        let (open, origin) = (self.open(checkout)?, self.open(project)?);
        open.points().store.set_origin(&self.machine().places, project, receipts);
        if !self.works_in(&origin) {
            open.points().unsaved_origin.get_or_init(|| origin);
        }
        Ok(())
    }

    /// After work. That has run by now, so a point that cannot be saved is only announced.
    pub fn save_point_after(&self, workspace: &Workspace, moment: Moment) -> Result<(), BrokerError> {
        self.open_with_added(workspace)?
            .iter()
            .try_for_each(|open| self.save_after(open, None, || moment.clone()))
    }

    pub(crate) fn save_after(
        &self,
        open: &OpenWorkspace,
        file: Option<&Path>,
        moment: impl FnOnce() -> Moment,
    ) -> Result<(), BrokerError> {
        self.save(open, file, moment).map(drop).or_else(|cause| self.announce_lost_point(&cause))
    }

    /// With a `file`, which is relative to the workspace, only that is read again. Callers that wait together
    /// share the next scan. The `moment` is made under the lock, so it is never older than an earlier record's.
    pub(crate) fn save(
        &self,
        open: &OpenWorkspace,
        file: Option<&Path>,
        moment: impl FnOnce() -> Moment,
    ) -> Result<PointId, BrokerError> {
        let Points { store, scans_begun, latest, first, .. } = open.points();
        open.learn_new_secrets();
        let asked_after = scans_begun.load(Ordering::SeqCst);
        let mut latest = latest.lock();
        self.record_first(open, &mut first.lock(), &mut latest)?;
        let (scan, saved) = match (file, latest.clone()) {
            (Some(file), Some((scan, _))) => (scan, store.save_file(file)?),
            (None, Some((scan, saved))) if scan > asked_after => (scan, saved),
            _ => (scans_begun.fetch_add(1, Ordering::SeqCst) + 1, store.save_changes()?),
        };
        *latest = Some((scan, saved.clone()));
        self.record_point(open, &saved, moment()).map(|()| saved.point)
    }

    fn record_point(&self, open: &OpenWorkspace, saved: &Saved, moment: Moment) -> Result<(), BrokerError> {
        let Points { store, not_held, only_linked, .. } = open.points();
        not_held.lock().clone_from(&saved.not_held);
        only_linked.lock().clone_from(&saved.only_linked);
        let (workspace, is_start) = (open.workspace().root().to_owned(), moment == Moment::RunStart);
        let (point, sequence) = (saved.point.to_string(), Some(saved.sequence));
        let beside = store.other_holders()?;
        self.record(Event::PointSaved { workspace, point, sequence, beside, moment })?;
        if let Some(damage) = store.take_damage() {
            self.notice(None, &damage.to_string())?;
        }
        if let pruned @ 1.. = store.take_pruned() {
            self.notice(None, &format!("old restore points were pruned to stay within the quota: {pruned}"))?;
        }
        if is_start { self.announce_not_held(open) } else { Ok(()) }
    }
}
