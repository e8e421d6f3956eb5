//! Repositories and worktrees that no mount protects: those made since the run began, and those in dependency folders.
//! `git status` enters one that the index names, and an editor enters any, so its settings and hooks would run
//! outside the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hobble_mounts::{ProtectedFiles, git_config, with_modules};
use hobble_policy::{Explain, Hinted, os};
use rustix::fs::{Mode, OFlags};

use super::{identity, pointers, set_aside};

/// A file's times come from a clock that lags by up to a tick.
const TICK: Duration = Duration::from_millis(20);

pub(super) struct NewRepositories {
    /// The git folders that mounts do protect, each with the names in it that they leave open.
    protected: BTreeMap<(u64, u64), (PathBuf, &'static [&'static str])>,
    /// The git folders of worktrees that were the user's before the running commands began.
    pub(super) covered_worktrees: Vec<PathBuf>,
    /// Settings and hooks as a confirmed command left them.
    allowed: BTreeSet<(PathBuf, SystemTime)>,
}

impl NewRepositories {
    pub(super) fn besides(protected: &ProtectedFiles) -> Self {
        let with_open_names = |git: &PathBuf| {
            let is_covered = protected.paths().contains(&git.join("config.worktree"));
            let open: &[&str] = if is_covered { &["worktrees"] } else { &["config.worktree", "worktrees"] };
            Some((identity(git)?, (git.clone(), open)))
        };
        Self {
            protected: protected.all_git_folders().iter().filter_map(with_open_names).collect(),
            covered_worktrees: Vec::new(),
            allowed: BTreeSet::new(),
        }
    }

    /// Sets aside what could run a program, in each repository that changed since `began`. Gives the old and
    /// new names. Without a `walk` of the workspace, it sees only what lies in the known git folders.
    pub(super) fn disarm(
        &mut self,
        protected: &ProtectedFiles,
        walk: bool,
        began: SystemTime,
        is_granted: impl Fn(&Path) -> bool,
    ) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let root = protected.placement().folder();
        let known = Vec::from_iter(self.protected.values().map(|(git, _)| git.clone()));
        let worktrees = known.iter().flat_map(|git| fs::read_dir(git.join("worktrees"))).flatten().flatten();
        let mut within = Vec::from_iter(known.iter().flat_map(|git| with_modules(git)));
        within.extend(worktrees.map(|entry| entry.path()));
        let mut found = if walk { checkouts(root, began)? } else { Vec::new() };
        found.extend(within.into_iter().map(|git| (git, None)));
        let common = Vec::from_iter(found.iter().filter_map(|(git, _)| {
            let named = git_config::read(&git.join("commondir"))?;
            Some((git.join(named.trim_end_matches(['\r', '\n'])), None))
        }));
        let mut renamed = Vec::new();
        for checkout in found.iter().filter_map(|(_, checkout)| checkout.as_ref()) {
            renamed.extend(pointers::disarm(protected, checkout, began)?);
        }
        for (git, checkout) in common.into_iter().chain(found) {
            // Held open, since what a command left running could swap in a link to a folder outside.
            let Ok(held) =
                rustix::fs::open(&git, os::HOLD | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
            else {
                continue;
            };
            let held = File::from(held);
            let (git, way, folder) =
                (os::path_of(held.as_fd())?, os::way_to(held.as_fd())?, held.metadata()?);
            let is_writable = git.starts_with(root) || known.iter().any(|known| git.starts_with(known));
            let names: &[&str] = match self.protected.get(&(folder.dev(), folder.ino())) {
                _ if !is_writable || self.covered_worktrees.contains(&git) => continue,
                Some((_, open)) => open,
                None => &["commondir", "config", "config.worktree", "hooks"],
            };
            for name in names {
                let (path, reached) = (git.join(name), way.join(name));
                let strays =
                    *name == "config" && checkout.as_ref().is_some_and(|top| writes_elsewhere(&way, top));
                let changed =
                    if strays { Some(SystemTime::now()) } else { last_change_if_armed(&reached, &git) };
                let Some(changed) = changed else { continue };
                if is_granted(&path) {
                    self.allowed.insert((path, changed));
                } else if changed.max(last_change(&folder)) + TICK >= began
                    && !self.allowed.contains(&(path.clone(), changed))
                {
                    let aside = set_aside(&reached)?;
                    renamed.push((path, git.join(aside.file_name().unwrap_or_default())));
                }
            }
        }
        Ok(renamed)
    }
}

/// Whether the git folder names another checkout than the one that leads to it.
fn writes_elsewhere(git: &Path, checkout: &Path) -> bool {
    let config = git_config::read(&git.join("config")).unwrap_or_default();
    git_config::checkouts(&config).any(|named| identity(&git.join(named)) != identity(checkout))
}

/// Wherever a `.git` under `root` leads git, each with the folder of that `.git`.
fn checkouts(root: &Path, began: SystemTime) -> io::Result<Vec<(PathBuf, Option<PathBuf>)>> {
    let (mut found, mut pending) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && hides(&folder, began) => {
                let cause = format!("{} cannot be searched for a new repository", folder.display());
                return Err(Hinted::new(cause.to_string(), "make it readable, and look inside").to_io());
            }
            entries => entries.into_iter().flatten().flatten(),
        };
        for entry in entries {
            if entry.file_name().eq_ignore_ascii_case(".git") {
                let pointer = git_config::read(&entry.path());
                let named = pointer.as_deref().and_then(|text| text.strip_prefix("gitdir: "));
                let own =
                    named.map_or(entry.path(), |named| folder.join(named.trim_end_matches(['\r', '\n'])));
                found.push((own, Some(folder.clone())));
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            }
        }
    }
    Ok(found)
}

/// Whether a command has made a folder that git can pass through and hobble cannot list.
fn hides(folder: &Path, began: SystemTime) -> bool {
    folder.symlink_metadata().is_ok_and(|metadata| {
        metadata.uid() == rustix::process::getuid().as_raw()
            && metadata.mode() & 0o100 != 0
            && has_changed_since(&metadata, began)
    })
}

/// `None` if what is at `path` in the folder `git` can run nothing, and leads git nowhere else.
fn last_change_if_armed(path: &Path, git: &Path) -> Option<SystemTime> {
    let own = path.symlink_metadata().ok()?;
    let text = || git_config::read(path).filter(|_| own.is_file());
    let is_inert = match path.file_name()?.to_str()? {
        "hooks" if let (true, Ok(hooks)) = (own.is_dir(), fs::read_dir(path)) => {
            let real = hooks.flatten().filter(|hook| !is_inert_hook(&hook.path()));
            let newest = real.filter_map(|hook| hook.metadata().ok()).map(|hook| last_change(&hook)).max()?;
            return Some(newest.max(last_change(&own)));
        }
        "commondir" => {
            let is_worktree = git.parent().is_some_and(|list| list.ends_with("worktrees"));
            is_worktree && text().is_some_and(|text| text.trim_end() == "../..")
        }
        "config.worktree" => text().is_some_and(|text| git_config::holds_only_preferences(&text)),
        "worktrees" => own.is_dir(),
        _ => text().is_some_and(|text| git_config::is_inert(&text)),
    };
    (!is_inert).then(|| last_change(&own))
}

fn is_inert_hook(hook: &Path) -> bool {
    let is_lfs = |text: String| git_config::is_lfs_hook(hook.file_name().unwrap_or_default(), &text);
    hook.extension().is_some_and(|end| end == "sample")
        || !hook.is_symlink() && git_config::read(hook).is_some_and(is_lfs)
}

pub(crate) fn has_changed_since(metadata: &Metadata, began: SystemTime) -> bool {
    last_change(metadata) + TICK >= began
}

/// Unlike the time of modification, no command can set this.
fn last_change(metadata: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32)
}
