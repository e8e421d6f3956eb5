//! The project's dependency and build folders, in a private checkout.
//!
//! They are copies, so nothing that happens there reaches the real ones. When a checkout is removed its copies
//! go to the project's cache, and the next checkout copies only the files that differ from them.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use hobble_broker::OwnGit;
use hobble_journal::{RunId, Worktree};
use hobble_policy::create_private_dir;
use hobble_workspace::{Mirroring, Store, Workspace, remove_tree};

use crate::git::list_others;
use crate::notes::{notes_of, read_paths, write_paths};
use crate::snapshot::Checkout;
use crate::strays::removed_from;
use crate::submodules::Repository;
use crate::worktrees::checkout_of;
use crate::{CheckoutError, Checkouts, Result, WorktreeKind, named};

/// The folder of the copies. It is in the project's cache, or in a checkout's notes while the checkout has
/// the copies.
const COPIES: &str = "dependencies";
/// What that folder holds: the copies, which paths they are, and the mirror's receipts.
const FILES: &str = "files";
const PATHS: &str = "paths";
const RECEIPTS: &str = "receipts";

impl Checkouts<'_> {
    /// Copies in the dependencies of each of the checkout's `repositories`, and returns the paths that it has
    /// gained.
    pub(crate) fn copy_dependencies(
        &self,
        name: &str,
        users: Repository,
        checkout: &Workspace,
        repositories: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let (project, is_in_place) = (users.workspace, self.broker.mounts_checkouts_in_place());
        let mut paths = derived_in_project(users, repositories)?;
        paths.retain(|path| {
            !checkout.has(path) && path.parent().is_some_and(|parent| checkout.names_in(parent).is_some())
        });
        let left_out =
            Vec::from_iter(paths.extract_if(.., |path| !is_in_place && project.names_its_own_path(path)));
        if !left_out.is_empty() {
            let why =
                "this sandbox cannot mount it at the project's path, so they would run your checkout's code";
            self.notice(name, &format!("starts without {}: {why}", named(&left_out)))?;
        }
        if !paths.is_empty() {
            // What is secret only because a link leads to it would be in plain sight in a copy.
            let would_show = |path: &&Path| !project.is_secret_file(&project.root().join(path));
            let skipped = users.git.hidden().filter(would_show).map(Path::to_owned).collect();
            let spare = self.places.project_cache(project.root()).join(COPIES);
            let how = Mirroring { skipped, moves_links: !is_in_place, receipts: Vec::new() };
            mirror(project, checkout, &paths, how, &spare)
                .map_err(|cause| CheckoutError::Dependencies { paths: named(&paths), cause })?;
        }
        Ok(paths)
    }

    /// A worktree's checkout, with the folders in which packages were installed there. Work that builds on the
    /// worktree's may need them.
    pub(crate) fn installed_in(&self, name: &str) -> Result<Option<(Workspace, Vec<PathBuf>)>> {
        let (spec, state) = self.spec(name)?;
        let Some(record) = state.record.as_ref().filter(|_| spec.kind == WorktreeKind::Branch) else {
            return Ok(None);
        };
        let Some(workspace) = checkout_of(record) else { return Ok(None) };
        let (_, strays) = self.visit(&workspace, record)?.look()?;
        Ok((!strays.installed.is_empty()).then_some((workspace, strays.installed)))
    }

    /// Lays the packages that were installed in another run's worktree over those in `checkout`, if that worktree's
    /// checkout is still there. They go file by file, so the installs of several add up, and what the installer
    /// removed goes too.
    pub fn add_installs(&self, run: &RunId, from: &Worktree, checkout: &Workspace) -> Result<()> {
        let Some(source) = checkout_of(from) else { return Ok(()) };
        self.broker.open_checkout(&source, &Workspace::recorded(&from.repository), false)?;
        let looked = self.visit(&source, from).and_then(|visited| Checkout { run, ..visited }.look());
        self.broker.close_checkout(&source);
        let (_, strays) = looked?;
        for path in removed_from(&source, &Workspace::recorded(&from.repository), &strays.installed) {
            checkout.remove(&path)?;
        }
        let mut files = strays.installed_files;
        files.retain(|file| !strays.files.contains(file));
        Ok(source.update(checkout, &files)?)
    }

    /// Moves the copies to the project's cache, from a checkout that is about to be removed. A failure costs
    /// only the next checkout's time.
    pub(crate) fn keep_dependencies(&self, project: &Workspace, checkout: &Workspace) {
        Store::forget_last_scan(&self.places, checkout.root());
        let (own, cache) = (notes_of(checkout).join(COPIES), self.places.project_cache(project.root()));
        let paths = read_paths(&own.join(PATHS));
        if !paths.is_empty() && create_private_dir(&own.join(FILES)).is_ok() {
            let files = Workspace::recorded(&own.join(FILES));
            for path in &paths {
                let _ = checkout.move_to(&files, path);
            }
            // It fails if another checkout has left its copies there, and one set is enough.
            let _ = create_private_dir(&cache).and_then(|()| fs::rename(&own, cache.join(COPIES)));
        }
    }
}

/// The file that says which of the project's files a checkout's copies were made from.
pub(crate) fn receipts_of(checkout: &Workspace) -> PathBuf {
    notes_of(checkout).join(COPIES).join(RECEIPTS)
}

fn derived_in_project(users: Repository, repositories: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (project, mut paths) = (users.workspace, Vec::new());
    for at in repositories.iter().filter(|at| Repository { at, ..users }.is_checked_out()) {
        let ignored = list_others(users.git, at, None, &["--ignored", "--exclude-standard"])?;
        // Husky keeps its hooks in a folder that git ignores.
        let hooks =
            users.call(&["config", "core.hooksPath"]).within(at).answer()?.map(|hooks| at.join(hooks));
        let is_wanted =
            |path: &PathBuf| project.derived_if_ignored(path).is_some() || hooks.as_ref() == Some(path);
        paths.extend(ignored.into_iter().filter(is_wanted));
        let untracked = list_others(users.git, at, None, &["--exclude-standard"])?;
        paths.extend(untracked.into_iter().filter(|path| project.derived_if_new(path, false).is_some()));
    }
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(paths)
}

fn mirror(
    project: &Workspace,
    checkout: &Workspace,
    paths: &[PathBuf],
    how: Mirroring,
    spare: &Path,
) -> io::Result<()> {
    let own = notes_of(checkout).join(COPIES);
    // Whoever renames it has it alone.
    if fs::rename(spare, &own).is_err() {
        create_private_dir(&own)?;
    }
    let files = Workspace::recorded(&own.join(FILES));
    for path in paths {
        let _ = files.move_to(checkout, path);
    }
    remove_tree(files.root());
    let receipts = fs::read(own.join(RECEIPTS)).unwrap_or_default();
    fs::write(own.join(RECEIPTS), project.mirror_to(checkout, paths, &Mirroring { receipts, ..how })?)?;
    write_paths(&own.join(PATHS), paths)
}

/// Gives the tracked files of the repository `at` that path the project's times, so that a warm build stays warm.
/// It comes after the copying, so that whatever differs from the project is newer than all that was built there.
pub(crate) fn date_files(git: &OwnGit, project: &Workspace, checkout: &Workspace, at: &Path) -> Result<()> {
    let files =
        Vec::from_iter(git.call(&["ls-files", "-z"]).within(at).paths()?.iter().map(|file| at.join(file)));
    let with_folders = files.iter().flat_map(|file| file.ancestors()).filter(|path| *path != "");
    for path in BTreeSet::from_iter(with_folders) {
        match checkout.date_as(project, path) {
            // It lies outside a sparse checkout.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            dated => dated?,
        }
    }
    git.call(&["update-index", "-q", "--refresh"]).within(at).output()?;
    Ok(())
}
