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
use hobble_history::Catalog;
use hobble_policy::create_private_dir;
use hobble_workspace::{Derived, Workspace, names_packages_of, remove_tree};

use crate::Result;
use crate::git::{files_between, list_others};
use crate::notes::{notes_of, read_paths, write_paths};
use crate::snapshot::{Checkout, Snapshot};

/// The notes with the paths that it had once it was set up, and copies of the files that setup made.
const GIVEN: &str = "given";
const ORIGINALS: &str = "originals";
/// The note with the files that checks have written among packages, of which nobody has an original.
const LEFT_BY_CHECKS: &str = "left-by-checks";
/// The notes that hold the strays and their paths while a check runs.
const ASIDE: &str = "aside";
const ASIDE_PATHS: &str = "aside-paths";

#[derive(Default)]
pub(crate) struct Strays {
    /// The topmost strays. Each is a file, or a folder that holds only strays.
    roots: Vec<PathBuf>,
    /// Those of `roots` that have an original, each with where that is.
    changed: Vec<(PathBuf, Workspace)>,
    /// Those of `roots` that lie among packages, and have none.
    among_packages: BTreeSet<PathBuf>,
    /// The files among packages that an earlier check has left, which are no strays.
    left_by_checks: Vec<PathBuf>,
    pub(crate) files: Vec<PathBuf>,
    /// The folders in which an installer has changed packages. These are no strays either.
    pub(crate) installed: Vec<PathBuf>,
    /// The files that it has written there.
    pub(crate) installed_files: Vec<PathBuf>,
}

/// Paths in a checkout's notes, as they were at the moment when they were noted.
struct Noted {
    paths: BTreeSet<PathBuf>,
    time: (i64, i64),
}

impl Noted {
    fn read(checkout: &Workspace, name: &str) -> Self {
        let list = notes_of(checkout).join(name);
        let time = list.metadata().map(|list| (list.ctime(), list.ctime_nsec())).unwrap_or_default();
        Self { paths: read_paths(&list).into_iter().collect(), time }
    }
}

fn in_notes(checkout: &Workspace, name: &str) -> Workspace {
    Workspace::recorded(&notes_of(checkout).join(name))
}

/// Notes what a checkout has once it is set up.
pub(crate) fn note_given(checkout: &Checkout, snapshot: &Snapshot) -> Result<()> {
    let (git, project, checkout) = (&checkout.git, &checkout.project(), checkout.workspace);
    let (originals, mut given, mut pending) =
        (in_notes(checkout, ORIGINALS), Vec::new(), uncommitted_paths(git, snapshot)?);
    create_private_dir(originals.root())?;
    while let Some(path) = pending.pop() {
        let is_whole = checkout.derived_if_ignored(&path).is_some() || checkout.has(&path.join(".git"));
        match checkout.names_in(&path) {
            Some(names) if !is_whole && !names.is_empty() => {
                pending.extend(names.iter().map(|name| path.join(name)));
                continue;
            }
            // One that cannot be copied, such as a socket, is set aside if it changes.
            None if !is_whole && !checkout.has_same(project, &path) => {
                drop(checkout.copy_to(&originals, &path))
            }
            _ => {}
        }
        given.push(path);
    }
    Ok(write_paths(&notes_of(checkout).join(GIVEN), &given)?)
}

/// What a checkout was given in these folders and no longer has. What the project has gained since is not among it.
pub(crate) fn removed_from(checkout: &Workspace, project: &Workspace, folders: &[PathBuf]) -> Vec<PathBuf> {
    let (given, mut removed) = (Noted::read(checkout, GIVEN), Vec::new());
    let mut pending = Vec::from_iter(folders.iter().filter(|folder| given.paths.contains(*folder)).cloned());
    while let Some(folder) = pending.pop() {
        let Some(left) = checkout.names_in(&folder).map(BTreeSet::from_iter) else { continue };
        for name in project.names_in(&folder).unwrap_or_default() {
            let path = folder.join(&name);
            if left.contains(&name) {
                pending.push(path);
            } else if !project.is_written_since(&path, given.time) {
                removed.push(path);
            }
        }
    }
    removed
}

fn uncommitted_paths(git: &OwnGit, snapshot: &Snapshot) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for Snapshot { at, index, overlooked, .. } in snapshot.all() {
        paths.extend(list_others(git, at, Some(index), &[])?);
        paths.extend_from_slice(overlooked);
    }
    Ok(paths)
}

impl Checkout<'_> {
    fn project(&self) -> Workspace {
        Workspace::recorded(&self.record.repository)
    }

    /// The files that agents have written here with their file tools. No build or install made those.
    fn written_by_hand(&self) -> Result<BTreeSet<PathBuf>> {
        let run = Catalog::open(self.places)?.read(self.run)?;
        let here = run.points.iter().filter(|point| point.workspace == self.workspace.root());
        Ok(here.filter_map(|point| point.moment.file()).map(Path::to_owned).collect())
    }

    pub(crate) fn look(&self) -> Result<(Snapshot, Strays)> {
        let snapshot = self.snapshot()?;
        self.strays(&snapshot, &snapshot.commit).map(|strays| (snapshot, strays))
    }

    /// Finds the strays beside `snapshot`. `work` is the commit that has the agent's changes.
    pub(crate) fn strays(&self, snapshot: &Snapshot, work: &str) -> Result<Strays> {
        let (git, checkout) = (&self.git, self.workspace);
        let mut search = Search {
            checkout,
            sources: [in_notes(checkout, ORIGINALS), self.project()],
            given: Noted::read(checkout, GIVEN),
            left_by_checks: Noted::read(checkout, LEFT_BY_CHECKS),
            by_hand: &self.written_by_hand()?,
            changed: &files_between(git, &self.record.base, work)?,
            found: Strays::default(),
        };
        for path in uncommitted_paths(git, snapshot)? {
            search.visit(&path)?;
        }
        // Git sees a secret file as it was committed, whatever has been written to it since.
        for secret in git.hidden().filter(|file| checkout.is_written_since(file, search.given.time)) {
            let is_derived = secret.ancestors().skip(1).any(|folder| search.derived(folder).is_some());
            if !is_derived && !search.is_as_original(secret) {
                search.found.files.push(secret.to_owned());
            }
        }
        search.found.files.sort();
        search.found.files.dedup();
        Ok(search.found)
    }
}

impl Strays {
    /// Moves the strays out of the checkout until [`put_back`], which may be after a crash. An original takes
    /// its copy's place.
    pub(crate) fn set_aside(&self, checkout: &Workspace) -> io::Result<()> {
        let aside = in_notes(checkout, ASIDE);
        create_private_dir(aside.root())?;
        write_paths(&notes_of(checkout).join(ASIDE_PATHS), &self.roots)?;
        self.roots.iter().try_for_each(|path| checkout.move_to(&aside, path))?;
        self.changed.iter().try_for_each(|(path, source)| source.copy_to(checkout, path))
    }

    /// Removes the strays that a check made while the agent's were `set_aside`. A file among packages may be
    /// one that setup installed, so it stays.
    pub(crate) fn remove(&self, checkout: &Workspace, set_aside: &Self) -> io::Result<()> {
        for path in self.roots.iter().filter(|path| !self.among_packages.contains(*path)) {
            checkout.remove(path)?;
        }
        self.changed.iter().try_for_each(|(path, source)| source.copy_to(checkout, path))?;
        let left = self.among_packages.difference(&set_aside.among_packages).chain(&self.left_by_checks);
        write_paths(&notes_of(checkout).join(LEFT_BY_CHECKS), &Vec::from_iter(left.cloned()))
    }
}

/// Returns what [`Strays::set_aside`] has taken, if anything.
pub(crate) fn put_back(checkout: &Workspace) -> io::Result<()> {
    let (list, aside) = (notes_of(checkout).join(ASIDE_PATHS), in_notes(checkout, ASIDE));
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

struct Search<'a> {
    checkout: &'a Workspace,
    /// Where a file's original may be, in order.
    sources: [Workspace; 2],
    given: Noted,
    left_by_checks: Noted,
    by_hand: &'a BTreeSet<PathBuf>,
    changed: &'a [PathBuf],
    found: Strays,
}

impl Search<'_> {
    fn is_given(&self, path: &Path) -> bool {
        path.ancestors().any(|step| self.given.paths.contains(step))
    }

    fn derived(&self, path: &Path) -> Option<Derived> {
        let is_given =
            |step: &Path| self.given.paths.contains(step) && self.checkout.derived_if_ignored(step).is_some();
        if path.ancestors().any(is_given) {
            self.checkout.derived_if_ignored(path)
        } else {
            self.checkout.derived_if_new(path, true)
        }
    }

    fn original(&self, path: &Path) -> Option<&Workspace> {
        self.sources.iter().find(|source| source.has(path))
    }

    fn is_as_original(&self, path: &Path) -> bool {
        self.original(path).is_some_and(|source| self.checkout.has_same(source, path))
    }

    /// Gives whether all of `path` is new and a stray.
    fn visit(&mut self, path: &Path) -> io::Result<bool> {
        match self.derived(path) {
            Some(Derived::Output) => {
                self.note_written_by_hand(path);
                return Ok(false);
            }
            Some(Derived::Packages) => return self.visit_packages(path).map(|()| false),
            None => {}
        }
        let is_new = !self.given.paths.contains(path);
        let Some(names) =
            self.checkout.names_in(path).filter(|names| names.iter().all(|name| name != ".git"))
        else {
            let is_repository = self.checkout.has(&path.join(".git"));
            let is_untouched = is_repository || !self.checkout.is_written_since(path, self.given.time);
            if self.is_given(path) && is_untouched || !is_repository && self.is_as_original(path) {
                return Ok(false);
            }
            let original = if is_new { None } else { self.original(path).cloned() };
            self.note(path, original);
            return Ok(is_new);
        };
        let (first, mut is_all) = (self.found.roots.len(), is_new);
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
        let changes = self.checkout.package_changes(folder, self.given.time)?;
        let (Noted { paths, time }, mut files) = (&self.left_by_checks, changes.files);
        let is_left_by_check =
            |file: &mut PathBuf| paths.contains(file) && !self.checkout.is_written_since(file, *time);
        self.found.left_by_checks.extend(files.extract_if(.., is_left_by_check));
        files.retain(|file| !self.is_as_original(file));
        if files.is_empty() {
            return Ok(());
        }
        if changes.is_by_installer || self.changed.iter().any(|file| names_packages_of(file, folder)) {
            self.found.installed.push(folder.to_owned());
            self.found.installed_files.extend(files);
            // An install makes an edit again if the commit has it as a patch.
            if !self.changed.iter().any(|file| file.extension().is_some_and(|it| it == "patch")) {
                self.note_written_by_hand(folder);
            }
            return Ok(());
        }
        for file in files {
            let original = self.original(&file).cloned();
            self.found.among_packages.extend(original.is_none().then(|| file.clone()));
            self.note(&file, original);
        }
        Ok(())
    }

    fn note_written_by_hand(&mut self, derived: &Path) {
        for file in self.by_hand.iter().filter(|file| file.starts_with(derived)) {
            let is_file = self.checkout.names_in(file).is_none();
            if is_file && self.checkout.is_written_since(file, self.given.time) && !self.is_as_original(file)
            {
                self.note(file, self.original(file).cloned());
            }
        }
    }

    fn note(&mut self, path: &Path, original: Option<Workspace>) {
        self.found.files.push(path.to_owned());
        self.found.roots.push(path.to_owned());
        self.found.changed.extend(original.map(|source| (path.to_owned(), source)));
    }
}
