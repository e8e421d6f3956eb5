//! Which of the files that git does not hold are a tool's: installed packages, build output and caches.
//!
//! A private checkout starts with the project's, and they are no part of its work. All else that is new there
//! and not in the commit is the agent's. Paths are relative to the workspace.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use hobble_policy::is_among;
use hobble_policy::paths::is_rebuilt_folder;
use rustix::fs::Stat;

use crate::Workspace;
use crate::folder::{Folder, MAX_DEPTH, file_type};

const MANIFESTS: &str = "package.json pyproject.toml setup.py setup.cfg requirements* Pipfile Cargo.toml go.mod \
    pom.xml build.gradle* Gemfile composer.json mix.exs CMakeLists.txt meson.build Makefile Package.swift Podfile \
    pubspec.yaml build.zig *.cabal *.csproj *.fsproj";
const LOCK_FILES: &str = "Cargo.lock Gemfile.lock Pipfile.lock bun.lock composer.lock package-lock.json \
    pnpm-lock.yaml poetry.lock pubspec.lock uv.lock yarn.lock";
/// What an installer writes among the packages at each install.
const INSTALL_RECORDS: &str =
    ".package-lock.json .modules.yaml .yarn-integrity .yarn-state.yml RECORD pyvenv.cfg";
/// Nobody writes these by hand.
const BUILD_MARKS: &str = ".ninja_log CACHEDIR.TAG CMakeCache.txt conda-meta";
/// Folders that only tools make, wherever they lie.
pub const CACHE_FOLDERS: &str = ".gradle .hypothesis .mypy_cache .next .nox .nuxt .nyc_output .parcel-cache \
    .pytest_cache .ruff_cache .svelte-kit .tox .turbo __pycache__";
/// These are a tool's where git ignores them, or what is in them.
const BUILD_FOLDERS: &str = "*.egg-info .angular .build .dart_tool .eggs .output .pixi .stack-work .yarn \
    .zig-cache Pods __pypackages__ _build bower_components build coverage dist dist-newstyle elm-stuff htmlcov target vendor zig-out";
/// Projects also keep source under these names, so the user must have one that git ignores whole.
const MAYBE_BUILD_FOLDERS: &str =
    "__generated__ bin build-* cjs cmake-build-* deps es esm gen generated lib obj out";
const BUILD_FILES: &str = "*.a *.class *.d *.dylib *.lo *.node *.o *.pyc *.pyd *.so *.tsbuildinfo .coverage \
    .eslintcache .pnp.* .python-version _version.py coverage.xml";
/// Under these, a folder with a tool's name is as likely a fixture.
const TEST_FOLDERS: &str = "__tests__ spec test tests";
/// Under these it is one, whatever marks it has.
const FIXTURE_FOLDERS: &str = "*fixture* __mocks__ testdata";

fn is_fixture(path: &Path) -> bool {
    path.iter().any(|name| is_among(FIXTURE_FOLDERS, name))
}

/// Whether `file` says which packages belong in `folder`, as a manifest or a lock file beside or above it does.
pub fn names_packages_of(file: &Path, folder: &Path) -> bool {
    let is_manifest =
        file.file_name().is_some_and(|name| is_among(MANIFESTS, name) || is_among(LOCK_FILES, name));
    is_manifest && !is_fixture(folder) && file.parent().is_some_and(|parent| folder.starts_with(parent))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Derived {
    /// A `node_modules` or a Python environment, which only an installer should change.
    Packages,
    /// Whatever else a tool writes.
    Output,
}

/// What has been written among installed packages.
#[derive(Debug, Default)]
pub struct PackageChanges {
    pub files: Vec<PathBuf>,
    pub is_by_installer: bool,
}

impl Workspace {
    /// What something that the user has, and that git ignores, is.
    pub fn derived_if_ignored(&self, path: &Path) -> Option<Derived> {
        let name = path.file_name()?;
        let holds_only_output = |name: &OsStr| is_among(BUILD_FOLDERS, name) || is_rebuilt_folder(name);
        if self.holds_packages(path) || path.iter().any(|name| name == "node_modules") {
            return Some(Derived::Packages);
        }
        let is_output = match self.names_in(path) {
            Some(inside) => {
                is_among(MAYBE_BUILD_FOLDERS, name) || inside.iter().any(|name| is_among(BUILD_MARKS, name))
            }
            None => is_among(BUILD_FILES, name) || is_among(LOCK_FILES, name),
        };
        (is_output || is_among(CACHE_FOLDERS, name) || path.iter().any(holds_only_output))
            .then_some(Derived::Output)
    }

    /// The same for something new, where a name alone could be an agent's choice. It must be marked by its
    /// tool, or lie where its tool would put it.
    pub fn derived_if_new(&self, path: &Path, is_ignored: bool) -> Option<Derived> {
        let (name, parent) = (path.file_name()?, path.parent()?);
        let has = |folder: &Path, list| {
            self.names_in(folder).is_some_and(|all| all.iter().any(|name| is_among(list, name)))
        };
        let is_among_tests = parent.iter().any(|name| is_among(TEST_FOLDERS, name));
        if is_among(CACHE_FOLDERS, name) {
            return Some(Derived::Output);
        }
        if is_fixture(path) || is_among_tests && !is_ignored {
            return None;
        }
        let is_marked = has(path, INSTALL_RECORDS) || has(path, BUILD_MARKS);
        let is_in_its_place = match self.names_in(path) {
            _ if is_among_tests => false,
            Some(_) if is_rebuilt_folder(name) => parent == "" || has(parent, MANIFESTS),
            Some(_) => {
                is_ignored
                    && is_among(BUILD_FOLDERS, name)
                    && (has(parent, MANIFESTS) || name.to_string_lossy().ends_with(".egg-info"))
            }
            None => is_ignored && (is_among(BUILD_FILES, name) || is_among(LOCK_FILES, name)),
        };
        if is_marked || is_in_its_place { self.derived_if_ignored(path) } else { None }
    }

    /// Whether a folder works only at the path where it was made, as a Python environment and CMake's do.
    pub fn names_its_own_path(&self, path: &Path) -> bool {
        ["pyvenv.cfg", "conda-meta", "CMakeCache.txt"].iter().any(|mark| self.has(&path.join(mark)))
    }

    fn holds_packages(&self, path: &Path) -> bool {
        path.ends_with("node_modules") || self.has(&path.join("pyvenv.cfg"))
    }

    /// The names in a folder. `None` for anything else.
    pub fn names_in(&self, path: &Path) -> Option<Vec<OsString>> {
        Some(Folder::at(self.root(), path).ok()?.list().ok()?.into_iter().map(|(name, _)| name).collect())
    }

    /// Whether a file has been written after `since`, a status-change time in seconds and nanoseconds.
    pub fn is_written_since(&self, path: &Path, since: (i64, i64)) -> bool {
        self.stat(path).is_ok_and(|stat| is_later(&stat, since))
    }

    /// The same for all in a folder of packages, apart from the caches that tools keep there.
    pub fn package_changes(&self, path: &Path, since: (i64, i64)) -> io::Result<PackageChanges> {
        let ((parent, name), mut found) = (self.parent_of(path)?, PackageChanges::default());
        find_changes(&parent, name, path, since, &mut found)?;
        Ok(found)
    }
}

fn find_changes(
    parent: &Folder,
    name: &OsStr,
    path: &Path,
    since: (i64, i64),
    found: &mut PackageChanges,
) -> io::Result<()> {
    let stat = parent.stat(name)?;
    if !file_type(&stat).is_dir() {
        if is_later(&stat, since) {
            found.is_by_installer |= is_among(INSTALL_RECORDS, name);
            found.files.push(path.to_owned());
        }
        return Ok(());
    }
    let is_tools_own = path.parent().is_some_and(|parent| parent.ends_with("node_modules"))
        && is_among(".*", name)
        && !is_among(".bin .pnpm", name);
    if is_tools_own || is_among(CACHE_FOLDERS, name) || path.iter().count() > MAX_DEPTH {
        return Ok(());
    }
    let folder = parent.folder(name)?;
    for (name, _) in folder.list()? {
        find_changes(&folder, &name, &path.join(&name), since, found)?;
    }
    Ok(())
}

fn is_later(stat: &Stat, since: (i64, i64)) -> bool {
    (stat.st_ctime, stat.st_ctime_nsec as i64) > since
}
