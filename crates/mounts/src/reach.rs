//! The hosts and folders that a sandbox gets beyond its workspace, from the grants and the run's own flags.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use hobble_policy::{Grant, Hinted, HostRule, Level, Terms};

use crate::{HOBBLE_FOLDER, Host, outside_workspace};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{} cannot be opened to commands: {why}", path.display())]
#[diagnostic(forward(why))]
pub struct FolderError {
    pub path: PathBuf,
    pub why: Hinted,
}

/// What commands may reach beyond the workspace.
#[derive(Clone, Default, PartialEq)]
pub struct Reach {
    pub hosts: Vec<HostRule>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Further workspaces, which have been found fit.
    pub added: Vec<PathBuf>,
}

/// Each sandbox has its own of these, which no folder of the host may replace.
const SANDBOX_FOLDERS: [&str; 5] = [HOBBLE_FOLDER, "/dev", "/etc", "/proc", "/tmp"];

impl Reach {
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.read.iter().chain(&self.write).chain(&self.added).map(PathBuf::as_path)
    }

    /// With the standing grants added, and each folder resolved and found fit to be opened.
    pub fn with_grants(self, host: Host, workspace: &Path, terms: &Terms) -> Result<Self, FolderError> {
        let (reach, unfit) = self.with_fit_grants(host, workspace, terms);
        unfit.map_or(Ok(reach), Err)
    }

    /// The same, without the folders that are unfit. Also gives why the first of them is.
    pub fn with_fit_grants(
        mut self,
        host: Host,
        workspace: &Path,
        terms: &Terms,
    ) -> (Self, Option<FolderError>) {
        for grant in terms.grants() {
            match grant {
                Grant::Host(rule) => self.hosts.push(rule.clone()),
                // One that has gone since it was given must not stop every run.
                Grant::Read(folder) => {
                    self.read.extend(Some(host.places.with_home(folder)).filter(|f| f.exists()))
                }
                _ => {}
            }
        }
        if terms.offline {
            self.hosts.clear();
        }
        if terms.level == Level::ReadOnly {
            self.read.append(&mut self.write);
        }
        let mut unfit = None;
        let mut resolve = |paths: &[PathBuf]| {
            let real = paths.iter().filter_map(|path| {
                let mut real = openable_folder(host, workspace, path);
                for added in &self.added {
                    real = real.and_then(|real| Ok(real.and(openable_folder(host, added, path)?)));
                }
                real.map_err(|error| _ = unfit.get_or_insert(error)).ok()?
            });
            Vec::from_iter(BTreeSet::from_iter(real))
        };
        (Self { read: resolve(&self.read), write: resolve(&self.write), ..self }, unfit)
    }
}

/// `None` if it is part of the workspace anyway.
pub fn openable_folder(host: Host, workspace: &Path, path: &Path) -> Result<Option<PathBuf>, FolderError> {
    let refuse = |why: Hinted| FolderError { path: path.to_owned(), why };
    let real = path.canonicalize().map_err(|error| refuse(error.into()))?;
    if real.starts_with(workspace) {
        return Ok(None);
    }
    let absolute = std::path::absolute(path).map_err(|error| refuse(error.into()))?;
    if outside_workspace(&without_dots(&absolute), Some(workspace)).as_ref() != Some(&real) {
        return Err(refuse(Hinted::new(
            "it is reached through a link that an agent could change",
            "name its real path",
        )));
    }
    if host.private.iter().any(|private| real.starts_with(private)) {
        return Err(refuse("it holds credentials or hobble's own files".into()));
    }
    if SANDBOX_FOLDERS.iter().any(|own| Path::new(own).starts_with(&real)) || real.starts_with("/proc") {
        return Err(refuse(Hinted::new(
            "the sandbox has its own",
            "name the folder inside it that you need",
        )));
    }
    Ok(Some(real))
}

/// So that `../data`, given from the workspace, does not count as passing through it.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            component => plain.push(component),
        }
    }
    plain
}
