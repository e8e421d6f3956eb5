use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use hobble_policy::{Places, create_private_dir};

use crate::changes::differences;
use crate::left_out::left_out;
use crate::merge::{graft, take_back};
use crate::packs::Packs;
use crate::restore::Restore;
use crate::scan::Scan;
use crate::stat_cache::StatCache;
use crate::tree::Node;
use crate::{
    Change, Changes, Choice, LeftOut, PointId, Reversal, StoreError, UndoPlan, Workspace, patch, undo,
};

const FORMAT_NAME: &str = "hobble restore points ";
const FORMAT_VERSION: u32 = 1;

/// One workspace's restore points. Threads may share it, and other processes may open it too.
pub struct Store {
    root: PathBuf,
    /// Relative to `root`.
    own_folders: Vec<PathBuf>,
    scans_begun: AtomicU64,
    state: Mutex<State>,
}

struct State {
    packs: Packs,
    cache: StatCache,
    latest: Option<Saved>,
    /// The number of the last whole scan that `latest` includes.
    latest_scan: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
    pub point: PointId,
    /// What is too large, too deep or unreadable: neither held nor remade by a build. Absolute and sorted.
    pub not_held: Vec<PathBuf>,
}

impl Store {
    pub fn open(places: &Places, workspace: &Workspace) -> Result<Self, StoreError> {
        let root = workspace.root();
        let name = format!("{:.32}", blake3::hash(root.as_os_str().as_bytes()).to_hex().as_str());
        let dir = places.restore_points().join(name);
        let format =
            read_format(&dir, root).map_err(|cause| StoreError::Store { path: dir.clone(), cause })?;
        let line = format.split(|&byte| byte == b'\n').next().and_then(|line| str::from_utf8(line).ok());
        match line.and_then(|line| line.strip_prefix(FORMAT_NAME)?.parse().ok()) {
            Some(FORMAT_VERSION) => {}
            Some(version) if version > FORMAT_VERSION => {
                return Err(StoreError::NewerFormat { path: dir, version });
            }
            _ => return Err(StoreError::Damaged(dir)),
        }
        let own_folders = places.private().into_iter().filter_map(|own| own.strip_prefix(root).ok());
        let (cache, packs) = (StatCache::new(dir.join("stat-cache")), Packs::new(dir));
        Ok(Self {
            root: root.to_owned(),
            own_folders: own_folders.map(Path::to_owned).collect(),
            scans_begun: AtomicU64::new(0),
            state: Mutex::new(State { packs, cache, latest: None, latest_scan: 0 }),
        })
    }

    /// The point is on disk when this returns. Callers that wait together share the next scan.
    pub fn save(&self) -> Result<Saved, StoreError> {
        let begun_before_asking = self.scans_begun.load(Ordering::SeqCst);
        let mut state = self.state();
        match &state.latest {
            Some(saved) if state.latest_scan > begun_before_asking => Ok(saved.clone()),
            _ => state.transact(|state| self.save_all(state)),
        }
    }

    /// The latest point that this value saved, with only `path` brought up to date.
    pub fn save_file(&self, path: &Path) -> Result<Saved, StoreError> {
        let path = self.root.join(path);
        let is_plain = !path.components().any(|part| part == Component::ParentDir) && path != self.root;
        self.state().transact(|state| {
            let Some(latest) = state.latest.clone().filter(|_| is_plain) else { return self.save_all(state) };
            let Ok(relative) = path.strip_prefix(&self.root) else { return Ok(latest) };
            let known = state.packs.root(latest.point)?;
            let mut scan = Scan { not_held: latest.not_held, ..self.scan(state) };
            let root = scan.one_path(&known, relative)?;
            let not_held = scan.not_held;
            state.keep(&root, not_held)
        })
    }

    pub fn changes(&self, from: PointId, to: PointId) -> Result<Changes, StoreError> {
        self.state().transact(|State { packs, .. }| {
            differences(packs, "".as_ref(), Some(&packs.root(from)?), Some(&packs.root(to)?))
                .map(Changes::new)
        })
    }

    /// The files' exact bytes are in it, so it is not yet fit for a terminal.
    pub fn patch(&self, from: PointId, to: PointId, change: &Change) -> Result<Vec<u8>, StoreError> {
        self.state().transact(|State { packs, .. }| {
            let [from, to] = [from, to].map(|point| packs.find(packs.root(point)?, &change.path));
            patch::patch(packs, &change.path, from?.as_ref(), to?.as_ref())
        })
    }

    /// Plans to take back the change from `before` to `after`, and to keep what changed from there to
    /// `now`. To return to a point, pass `now` as `after`.
    pub fn plan_undo(&self, before: PointId, after: PointId, now: PointId) -> Result<UndoPlan, StoreError> {
        self.plan_reversals(&[Reversal { before, after, is_certain: true }], now, &Choice::default())
    }

    /// The same for several changes, oldest first. What changed between them is kept too.
    pub fn plan_reversals(
        &self,
        reversals: &[Reversal],
        now: PointId,
        choice: &Choice,
    ) -> Result<UndoPlan, StoreError> {
        self.state().transact(|state| UndoPlan::new(&mut state.packs, reversals, now, choice))
    }

    /// The point `end` as it would be if none of these changes had been made.
    pub fn without(&self, changes: &[Reversal], end: PointId) -> Result<PointId, StoreError> {
        self.state().transact(|state| undo::without(&mut state.packs, changes, end))
    }

    /// The point `base`, with `paths` as `other` has them.
    pub fn graft(&self, base: PointId, other: PointId, paths: &[PathBuf]) -> Result<PointId, StoreError> {
        self.state().transact(|State { packs, .. }| {
            let (mut root, other) = (packs.root(base)?, packs.root(other)?);
            for path in paths {
                root = graft(packs, Some(&root), Some(&other), path)?.unwrap_or(root);
            }
            packs.put_point(&root)
        })
    }

    pub fn left_out(&self, point: PointId) -> Result<Vec<LeftOut>, StoreError> {
        self.state().transact(|State { packs, .. }| left_out(packs, "".as_ref(), &packs.root(point)?, None))
    }

    /// Does what is still to do of the plan, so it can be called again after an interruption. It stops
    /// rather than overwrite what has changed since the plan's `now`.
    pub fn apply(&self, plan: &UndoPlan) -> Result<(), StoreError> {
        self.state().transact(|state| {
            let found = self.save_all(state)?.point;
            let (planned_from, found) = (state.packs.root(plan.now)?, state.packs.root(found)?);
            // Going from `now` to the target is taking back the change from the target to `now`.
            let (target, obstacles) = take_back(&mut state.packs, &plan.target, &planned_from, &found)?;
            let changed = [obstacles.conflicts, obstacles.moved_repositories, obstacles.overruled];
            if let Some(path) = changed.into_iter().flatten().next() {
                return Err(StoreError::ChangedSince(path));
            }
            state.latest = None;
            Restore { scan: self.scan(state), planned_at: plan.now }.workspace(&found, &target)
        })
    }

    fn save_all(&self, state: &mut State) -> Result<Saved, StoreError> {
        let number = self.scans_begun.fetch_add(1, Ordering::SeqCst) + 1;
        let mut scan = self.scan(state);
        let root = scan.workspace()?;
        let not_held = scan.not_held;
        let saved = state.keep(&root, not_held)?;
        state.cache.end_scan();
        state.latest_scan = number;
        Ok(saved)
    }

    fn scan<'a>(&'a self, State { packs, cache, .. }: &'a mut State) -> Scan<'a> {
        cache.begin_scan(SystemTime::now());
        Scan { packs, cache, root: &self.root, own_folders: &self.own_folders, not_held: Vec::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        // Work that a panic cut short is rolled back when the packs are next locked.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Runs `work` with other processes shut out, and keeps what it stored only if it succeeds.
    fn transact<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let _lock = self.packs.lock()?;
        let result = work(self).and_then(|value| self.packs.commit().map(|()| value));
        if result.is_err() {
            self.packs.roll_back();
        }
        result
    }

    fn keep(&mut self, root: &Node, mut not_held: Vec<PathBuf>) -> Result<Saved, StoreError> {
        let point = self.packs.put_point(root)?;
        self.packs.commit()?;
        not_held.sort();
        Ok(self.latest.insert(Saved { point, not_held }).clone())
    }
}

/// Creates the store if there is none.
fn read_format(dir: &Path, root: &Path) -> io::Result<Vec<u8>> {
    let path = dir.join("format");
    if !path.try_exists()? {
        create_private_dir(dir)?;
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        writeln!(file, "{FORMAT_NAME}{FORMAT_VERSION}")?;
        file.write_all(root.as_os_str().as_bytes())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.error),
            _ => {}
        }
        // The store, the folder of all stores, and hobble's state.
        for folder in dir.ancestors().take(3) {
            File::open(folder)?.sync_all()?;
        }
    }
    fs::read(path)
}
