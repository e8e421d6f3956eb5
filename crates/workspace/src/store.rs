//! One workspace's restore points. Processes take turns on it, and a point is on disk before it is reported.

mod quota;
mod saving;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use hobble_policy::{GitFolders, Places};
use parking_lot::Mutex;

pub use self::quota::Quota;
pub use self::saving::{Begun, Checked, Saved, Unprotected};
use crate::bundles::pool;
use crate::changes::differences;
use crate::lease::Lease;
use crate::left_out::left_out;
use crate::merge::{Obstacles, graft, take_back};
use crate::open_files::among_changed;
use crate::original::Origin;
use crate::packs::Packs;
use crate::repository::git_changes;
use crate::restore::Restore;
use crate::stat_cache::{SETTLING_TIME, StatCache};
use crate::tool_folders::ToolFolders;
use crate::tracked::Tracked;
use crate::{
    Changes, Choice, Damage, Feed, Fixtures, LeftOut, OpenFile, Paths, PointId, Reversal, StoreError,
    UndoPlan, Workspace, linked, stores, undo,
};

/// One workspace's restore points. Threads may share it, and other processes may open it too.
pub struct Store {
    pub(crate) dir: PathBuf,
    pub(crate) root: PathBuf,
    /// The git folders, if they lie outside `root`.
    linked: Option<GitFolders>,
    /// Relative to `root`.
    own_folders: Vec<PathBuf>,
    fixtures: Fixtures,
    pub(crate) settling_time: Duration,
    quota: Option<Quota>,
    feed: Option<Feed>,
    origin: OnceLock<Origin>,
    pruned: AtomicUsize,
    state: Mutex<State>,
}

struct State {
    packs: Packs,
    cache: StatCache,
    tracked: Tracked,
    lease: Lease,
    latest: Option<Saved>,
}

impl Store {
    pub fn open(places: &Places, workspace: &Workspace) -> Result<Self, StoreError> {
        let root = workspace.root();
        let dir = stores::prepare(places, root)?;
        let own_folders = places.private().into_iter().filter_map(|own| own.strip_prefix(root).ok());
        let is_open = |git: &GitFolders| {
            let mut closed = places.credentials.iter().map(PathBuf::as_path).chain(places.private());
            !closed.any(|folder| git.common.starts_with(folder))
        };
        let (cache, packs) = (StatCache::new(&dir), Packs::new(dir.clone(), pool(places)));
        Ok(Self {
            dir,
            root: root.to_owned(),
            linked: GitFolders::linked(root).filter(is_open),
            own_folders: own_folders.map(Path::to_owned).collect(),
            fixtures: Fixtures::of(places, workspace),
            settling_time: SETTLING_TIME,
            quota: None,
            feed: None,
            origin: OnceLock::new(),
            pruned: AtomicUsize::new(0),
            state: Mutex::new(State {
                packs,
                cache,
                tracked: Tracked::default(),
                lease: Lease::default(),
                latest: None,
            }),
        })
    }

    /// What damage has cost, once it is mended and unless someone has been told.
    pub fn take_damage(&self) -> Option<Damage> {
        Damage::take(&self.dir)
    }

    pub fn changes(&self, from: PointId, to: PointId) -> Result<Changes, StoreError> {
        self.changes_in(from, to, &Paths::all())
    }

    /// The changes at these paths. A dependency or build folder that they name, or lie in, is listed file by file.
    pub fn changes_in(&self, from: PointId, to: PointId, only: &Paths) -> Result<Changes, StoreError> {
        self.transact(|State { packs, .. }| {
            let (from, to) = (packs.root(from)?, packs.root(to)?);
            let found = differences(packs, "".as_ref(), Some(&from), Some(&to))?;
            let mut git = git_changes(packs, [&from, &to], &found)?;
            git.retain(|change| only.hold(&change.checkout.join(".git")));
            let mut changes = Changes::new(found, &mut ToolFolders::new(packs, &from, &to), only)?;
            changes.files.retain(|change| only.hold(&change.path));
            changes.folders.retain(|change| only.hold(&change.path));
            changes.git_moved &= only.hold(".git".as_ref());
            Ok(Changes { git, ..changes })
        })
    }

    /// Plans to take back these changes, oldest first, and to keep what changed between them and from the
    /// last to `now`. To return to a point, pass one change that ends at `now`.
    pub fn plan_reversals(
        &self,
        reversals: &[Reversal],
        now: PointId,
        choice: &Choice,
    ) -> Result<UndoPlan, StoreError> {
        self.transact(|state| {
            let mut plan = UndoPlan::new(&state.packs, reversals, now, choice)?;
            plan.add_unheld(&state.packs, &self.root, reversals, choice)?;
            // So that nothing it needs is pruned while the user reads it.
            self.lease(state, plan.ends().1).map(|()| plan)
        })
    }

    /// The point `end` as it would be if none of these changes had been made.
    pub fn without(&self, changes: &[Reversal], end: PointId) -> Result<PointId, StoreError> {
        self.transact(|state| undo::without(&state.packs, changes, end))
    }

    /// The point `base`, with `paths` as `other` has them.
    pub fn graft(&self, base: PointId, other: PointId, paths: &[PathBuf]) -> Result<PointId, StoreError> {
        self.transact(|State { packs, .. }| {
            let (mut root, other) = (packs.root(base)?, packs.root(other)?);
            for path in paths {
                root = graft(packs, Some(&root), Some(&other), path)?.unwrap_or(root);
            }
            packs.put_point(&root)
        })
    }

    pub fn left_out(&self, point: PointId) -> Result<Vec<LeftOut>, StoreError> {
        self.transact(|State { packs, .. }| left_out(packs, "".as_ref(), &packs.root(point)?, None))
    }

    /// The files that the plan would change, and that a program has open for writing. They stop [`Self::apply`].
    pub fn open_files(&self, plan: &UndoPlan) -> Result<Vec<OpenFile>, StoreError> {
        self.transact(|State { packs, .. }| {
            among_changed(packs, &self.root, [&packs.root(plan.now)?, &plan.target], &plan.unheld.moves)
        })
    }

    /// Does what is still to do of the plan, so it can be called again after an interruption. It stops
    /// rather than overwrite what has changed since the plan's `now`.
    pub fn apply(&self, plan: &UndoPlan) -> Result<(), StoreError> {
        self.transact(|state| {
            let found = self.save_all(state)?.point;
            let (moves, [planned_from, found]) = plan.after_moves(&state.packs, found)?;
            // Going from `now` to the target is taking back the change from the target to `now`.
            let (versions, mut obstacles) = ([&plan.target, &planned_from, &found], Obstacles::default());
            let target = take_back(&state.packs, versions, &Choice::default(), &mut obstacles)?;
            let changed = [obstacles.conflicts, obstacles.moved_repositories, obstacles.merged];
            if let Some(path) = changed.into_iter().flatten().next() {
                return Err(StoreError::ChangedSince(path));
            }
            linked::require_room(&state.packs, &found, &target)?;
            let open = among_changed(&state.packs, &self.root, [&found, &target], &moves)?;
            if !open.is_empty() {
                return Err(StoreError::OpenForWriting(open));
            }
            state.latest = None;
            Restore::new(self.scan(state), plan.now).workspace(&moves, &found, &target)
        })
    }

    fn lease(&self, state: &mut State, point: PointId) -> Result<(), StoreError> {
        state.lease.add(&self.dir, point).map_err(|cause| state.packs.failed(cause))
    }

    /// The first point of each other holder of this store, by which a run that is still alive can be known.
    pub fn other_holders(&self) -> Result<Vec<String>, StoreError> {
        self.transact(|state| {
            let points = state.lease.others(&self.dir).map_err(|cause| state.packs.failed(cause))?;
            Ok(points.iter().map(PointId::to_string).collect())
        })
    }

    pub(crate) fn with_packs<T>(
        &self,
        work: impl FnOnce(&Packs) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.transact(|state| work(&state.packs))
    }

    /// Runs `work` with other processes shut out, and keeps what it stored only if it succeeds.
    fn transact<T>(&self, work: impl FnOnce(&mut State) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let mut state = self.state.lock();
        let (known, _lock) = (state.packs.mark(), state.packs.lock()?);
        if !state.packs.mark().includes(known) {
            // Damage may have taken a part of it.
            state.latest = None;
        }
        let result = work(&mut state).and_then(|value| state.packs.commit().map(|()| value));
        result.inspect_err(|_| state.packs.roll_back())
    }
}
