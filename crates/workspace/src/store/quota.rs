//! Keeps a store within its quota: when old points are pruned, and which.

use std::io;
use std::sync::atomic::Ordering;

use super::{State, Store};
use crate::lease::leased;
use crate::object::Kind;
use crate::prune::Selection;
use crate::{PointId, Retention, StoreError};

pub struct Quota {
    pub bytes: u64,
    /// Asked only when a save does not fit.
    pub retention: Box<Retain>,
}

/// Is given the points that the store holds.
type Retain = dyn Fn(&[PointId]) -> io::Result<Retention> + Send + Sync;

impl Store {
    /// Without one a save never prunes and is never too large, which is what an undo needs.
    pub fn set_quota(&mut self, quota: Quota) {
        self.quota = Some(quota);
    }

    /// How many points the quota has cost since this was last asked.
    pub fn take_pruned(&self) -> usize {
        self.pruned.swap(0, Ordering::Relaxed)
    }

    /// The points that it holds.
    pub fn points(&self) -> Result<Vec<PointId>, StoreError> {
        self.transact(|state| Ok(state.packs.all(Kind::Point)?.into_iter().map(PointId).collect()))
    }

    /// Drops the points that `retention` does not list, and the oldest of those that it does until the
    /// rest fit in `bytes`. Returns how many went. `retention` is asked once no one can save.
    pub fn prune(
        &self,
        bytes: u64,
        retention: impl FnOnce(&[PointId]) -> io::Result<Retention>,
    ) -> Result<usize, StoreError> {
        self.transact(|state| {
            let retention = self.with_leases(state, retention)?;
            Ok(state.prune(&retention, u64::MAX, bytes)?.unwrap_or_default())
        })
    }

    /// Dependencies never keep a save from fitting. Each time that they have grown by the quota, old points go.
    pub(super) fn within_quota<T>(
        &self,
        state: &mut State,
        save: impl Fn(&mut State) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let (before, was_damaged) = state.packs.check_bundles()?;
        if was_damaged {
            state.latest = None;
        }
        let saved = self.fit_packs(state, save)?;
        let after = before + state.packs.in_bundles(|bundles| Ok(bundles.take_added_bytes()))?;
        if let Some(Quota { bytes, retention }) = &self.quota
            && after.checked_div(*bytes) > before.checked_div(*bytes)
        {
            state.packs.set_quota(u64::MAX);
            let retention = self.with_leases(state, retention)?;
            let pruned = state.prune(&retention, u64::MAX, bytes / 4 * 3)?;
            self.pruned.fetch_add(pruned.unwrap_or_default(), Ordering::Relaxed);
        }
        Ok(saved)
    }

    /// Nothing is pruned for a save that would not fit anyway, so filling the workspace erases no history.
    fn fit_packs<T>(
        &self,
        state: &mut State,
        save: impl Fn(&mut State) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let Some(Quota { bytes, retention }) = &self.quota else { return save(state) };
        if state.packs.size()? > *bytes {
            self.drop_unrecorded(state, retention)?;
        }
        state.packs.set_quota(*bytes);
        let (needed, refusal) = match save(state) {
            Err(refusal @ StoreError::OverQuota { needed, .. }) if needed < *bytes => (needed, refusal),
            result => return result,
        };
        state.packs.roll_back();
        state.packs.set_quota(u64::MAX);
        if self.drop_unrecorded(state, retention)? {
            return self.fit_packs(state, save);
        }
        let mut retention = self.with_leases(state, retention)?;
        // The save counted on what it shares with the last one.
        retention.always.extend(state.cache.point.or(retention.newest_first.first().copied()));
        // Room to spare, so that pruning is rare.
        let wanted = (bytes / 4 * 3).saturating_sub(needed);
        let pruned = state.prune(&retention, bytes - needed, wanted)?.ok_or(refusal)?;
        self.pruned.fetch_add(pruned, Ordering::Relaxed);
        state.packs.set_quota(*bytes);
        save(state)
    }

    /// If the last point is one that nobody was told of, as that of a diff, which no quota binds, drops all such
    /// points and says so. That costs no history.
    fn drop_unrecorded(&self, state: &mut State, retention: &Retain) -> Result<bool, StoreError> {
        state.cache.begin_scan(state.packs.mark());
        let Some(last) = state.cache.point else { return Ok(false) };
        let retention = self.with_leases(state, retention)?;
        if retention.always.contains(&last) || retention.newest_first.contains(&last) {
            return Ok(false);
        }
        state.cache.delete();
        state.prune(&retention, u64::MAX, u64::MAX).map(|_| true)
    }

    /// The leases are read first, since a run records its points before it lets go of them.
    fn with_leases(
        &self,
        State { packs, .. }: &State,
        retention: impl FnOnce(&[PointId]) -> io::Result<Retention>,
    ) -> Result<Retention, StoreError> {
        let leased = leased(&self.dir).map_err(|cause| packs.failed(cause))?;
        let held = Vec::from_iter(packs.all(Kind::Point)?.into_iter().map(PointId));
        let mut retention = retention(&held).map_err(|cause| packs.failed(cause))?;
        retention.always.extend(leased);
        Ok(retention)
    }
}

impl State {
    fn prune(&mut self, retention: &Retention, most: u64, wanted: u64) -> Result<Option<usize>, StoreError> {
        let Some(selection) = Selection::choose(&self.packs, retention, most, wanted)? else {
            return Ok(None);
        };
        // The cache will not count afterwards, and on a full disk its space is what the new index is written to.
        selection.drop_all_else(|| self.cache.delete())?;
        let listed = retention.newest_first.iter().chain(&retention.expired);
        Ok(Some(listed.filter(|point| !selection.holds(point)).count()))
    }
}
