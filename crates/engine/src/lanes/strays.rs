//! The files that a private checkout has and its commit lacks.
//!
//! Those that it started with are given, and those that tools write are derived. Any other is a stray: the agent
//! made it, and no merge will bring it along. So a check runs with the strays set aside, and a checkout that
//! holds one is not removed.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use hobble_broker::OwnGit;
use hobble_policy::create_private_dir;
use hobble_workspace::{Derived, Workspace, names_packages_of, remove_tree};

use super::snapshot::Snapshot;
use super::{LaneError, list_others, notes_of, read_paths, write_paths};

/// In a checkout's notes: what it had once it was set up. The file's time is that moment.
const GIVEN: &str = "given";
/// There too, while a check runs: the strays, and their paths.
const ASIDE: &str = "aside";
const ASIDE_PATHS: &str = "aside-paths";

#[derive(Default)]
pub(super) struct Strays {
    /// Each is a file, or a folder that holds only strays.
    roots: Vec<PathBuf>,
    /// Those of `roots` that began as copies of the project's files.
    copies: Vec<PathBuf>,
    /// All their files. Also given files that have changed, and that the project has no original of.
    pub(super) files: Vec<PathBuf>,
    /// The folders in which an installer has changed packages. These are no strays.
    pub(super) installed: Vec<PathBuf>,
}

/// Notes what a checkout has once it is set up.
pub(super) fn note_given(git: &OwnGit, checkout: &Workspace, snapshot: &Snapshot) -> Result<(), LaneError> {
    let (mut given, mut pending) = (Vec::new(), uncommitted_paths(git, snapshot)?);
    while let Some(path) = pending.pop() {
        let is_whole = checkout.derived_if_ignored(&path).is_some() || checkout.has(&path.join(".git"));
        match checkout.names_in(&path).filter(|names| !is_whole && !names.is_empty()) {
            Some(names) => pending.extend(names.iter().map(|name| path.join(name))),
            None => given.push(path),
        }
    }
    create_private_dir(&notes_of(checkout))?;
    Ok(write_paths(&notes_of(checkout).join(GIVEN), &given)?)
}

fn uncommitted_paths(git: &OwnGit, snapshot: &Snapshot) -> Result<Vec<PathBuf>, LaneError> {
    let lists = snapshot
        .all()
        .into_iter()
        .map(|repository| list_others(git, &repository.at, Some(&repository.index), &[]));
    Ok(lists.collect::<Result<Vec<_>, _>>()?.concat())
}

struct Search<'a> {
    checkout: &'a Workspace,
    project: &'a Workspace,
    given: BTreeSet<PathBuf>,
    given_at: (i64, i64),
    changed: &'a [PathBuf],
    found: Strays,
}

impl Strays {
    /// `changed` are the files in which the snapshot differs from the checkout's start.
    pub(super) fn find(
        git: &OwnGit,
        checkout: &Workspace,
        project: &Workspace,
        snapshot: &Snapshot,
        changed: &[PathBuf],
    ) -> Result<Self, LaneError> {
        let list = notes_of(checkout).join(GIVEN);
        let given_at = list.metadata().map(|list| (list.ctime(), list.ctime_nsec())).unwrap_or_default();
        let given = read_paths(&list).into_iter().collect();
        let mut search = Search { checkout, project, given, given_at, changed, found: Self::default() };
        for path in uncommitted_paths(git, snapshot)? {
            search.visit(&path)?;
        }
        // Git sees a secret file as it was committed, whatever has been written to it since.
        for secret in git.hidden().filter(|file| checkout.is_written_since(file, given_at)) {
            let is_derived = secret.ancestors().skip(1).any(|folder| search.derived(folder).is_some());
            if !is_derived && !checkout.has_same(project, secret) {
                search.found.files.push(secret.to_owned());
            }
        }
        search.found.files.sort();
        search.found.files.dedup();
        Ok(search.found)
    }

    /// Until [`put_back`], which may be after a crash. Where the project has an original, that takes its place.
    pub(super) fn set_aside(&self, checkout: &Workspace, project: &Workspace) -> io::Result<()> {
        let aside = Workspace::recorded(&notes_of(checkout).join(ASIDE));
        create_private_dir(aside.root())?;
        write_paths(&notes_of(checkout).join(ASIDE_PATHS), &self.roots)?;
        self.roots.iter().try_for_each(|path| checkout.move_to(&aside, path))?;
        self.copies.iter().try_for_each(|path| project.copy_to(checkout, path))
    }

    /// For those that a check has made.
    pub(super) fn remove(&self, checkout: &Workspace, project: &Workspace) -> io::Result<()> {
        self.roots.iter().try_for_each(|path| checkout.remove(path))?;
        self.copies.iter().try_for_each(|path| project.copy_to(checkout, path))
    }
}

/// Returns what [`Strays::set_aside`] has taken, if anything.
pub(super) fn put_back(checkout: &Workspace) -> io::Result<()> {
    let (list, aside) =
        (notes_of(checkout).join(ASIDE_PATHS), Workspace::recorded(&notes_of(checkout).join(ASIDE)));
    if !list.exists() {
        return Ok(());
    }
    for path in read_paths(&list).iter().filter(|path| aside.has(path)) {
        checkout.remove(path)?;
        aside.move_to(checkout, path)?;
    }
    remove_tree(aside.root());
    fs::remove_file(list)
}

impl Search<'_> {
    fn is_given(&self, path: &Path) -> bool {
        path.ancestors().any(|step| self.given.contains(step))
    }

    fn derived(&self, path: &Path) -> Option<Derived> {
        let Self { checkout, .. } = self;
        let is_given = self.given.contains(path)
            || path
                .ancestors()
                .skip(1)
                .any(|step| self.given.contains(step) && checkout.derived_if_ignored(step).is_some());
        if is_given { checkout.derived_if_ignored(path) } else { checkout.derived_if_new(path, true) }
    }

    /// Gives whether all of `path` is a stray.
    fn visit(&mut self, path: &Path) -> io::Result<bool> {
        match self.derived(path) {
            Some(Derived::Output) => return Ok(false),
            Some(Derived::Packages) => return self.visit_packages(path).map(|()| false),
            None => {}
        }
        let Some(names) = self.checkout.names_in(path) else {
            let is_given = self.given.contains(path);
            let is_untouched = self.is_given(path) && !self.checkout.is_written_since(path, self.given_at);
            return Ok(!is_untouched && self.note_file(path, is_given));
        };
        if names.iter().any(|name| name == ".git") {
            return Ok(!self.is_given(path) && self.note_file(path, false));
        }
        let (first, mut is_all) = (self.found.roots.len(), !self.given.contains(path));
        for name in names {
            is_all &= self.visit(&path.join(name))?;
        }
        if is_all {
            self.found.roots.truncate(first);
            self.found.roots.push(path.to_owned());
        }
        Ok(is_all)
    }

    /// A change that an installer made, or that the commit's manifests call for, can be made again after a merge.
    fn visit_packages(&mut self, folder: &Path) -> io::Result<()> {
        let changes = self.checkout.package_changes(folder, self.given_at)?;
        let mut files = changes.files;
        files.retain(|file| !self.checkout.has_same(self.project, file));
        if files.is_empty() {
            return Ok(());
        }
        if changes.is_by_installer || self.changed.iter().any(|file| names_packages_of(file, folder)) {
            self.found.installed.push(folder.to_owned());
            return Ok(());
        }
        for file in files {
            self.note_file(&file, self.project.has(&file));
        }
        Ok(())
    }

    /// Gives whether it is a new one.
    fn note_file(&mut self, path: &Path, was_there: bool) -> bool {
        if self.checkout.has_same(self.project, path) {
            return false;
        }
        self.found.files.push(path.to_owned());
        let is_copy = was_there && self.project.has(path);
        self.found.copies.extend(is_copy.then(|| path.to_owned()));
        self.found.roots.extend((is_copy || !was_there).then(|| path.to_owned()));
        !was_there
    }
}
