use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use hobble_policy::{Grant, HostRule, Level, Terms};

use super::{HOBBLE_FOLDER, outside_workspace};
use crate::{BrokerError, Machine};

/// What commands may reach beyond the workspace.
#[derive(Clone, Default)]
pub struct Reach {
    pub hosts: Vec<HostRule>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

/// Each sandbox has its own of these, which no folder of the host may replace.
const SANDBOX_FOLDERS: [&str; 5] = [HOBBLE_FOLDER, "/dev", "/etc", "/proc", "/tmp"];

impl Reach {
    /// With the standing grants added, and each folder resolved and found fit to be opened.
    pub(crate) fn checked(
        mut self,
        machine: &Machine,
        workspace: &Path,
        terms: &Terms,
    ) -> Result<Self, BrokerError> {
        for grant in terms.grants() {
            match grant {
                Grant::Host(host) => self.hosts.push(host.clone()),
                // One that has gone since it was given must not stop every run.
                Grant::Read(folder) => {
                    self.read.extend(Some(machine.places.with_home(folder)).filter(|f| f.exists()))
                }
                _ => {}
            }
        }
        // The same check as for a grant, for hosts that came as a flag or in a list.
        self.hosts.iter().try_for_each(|host| format!("host {host}").parse::<Grant>().map(drop))?;
        if terms.offline {
            self.hosts.clear();
        }
        if terms.level == Level::ReadOnly {
            self.read.append(&mut self.write);
        }
        let resolve = |paths: &[PathBuf]| -> Result<Vec<PathBuf>, BrokerError> {
            let real = paths.iter().filter_map(|path| openable_folder(machine, workspace, path).transpose());
            Ok(Vec::from_iter(real.collect::<Result<BTreeSet<_>, _>>()?))
        };
        Ok(Self { read: resolve(&self.read)?, write: resolve(&self.write)?, hosts: self.hosts })
    }
}

/// `None` if it is part of the workspace anyway.
pub fn openable_folder(
    machine: &Machine,
    workspace: &Path,
    path: &Path,
) -> Result<Option<PathBuf>, BrokerError> {
    let refuse = |why: &str| BrokerError::Folder { path: path.to_owned(), why: why.to_owned() };
    let real = path.canonicalize().map_err(|error| refuse(&error.to_string()))?;
    if real.starts_with(workspace) {
        return Ok(None);
    }
    if outside_workspace(&without_dots(&std::path::absolute(path)?), Some(workspace)).as_ref() != Some(&real)
    {
        return Err(refuse(
            "it is reached through a link that an agent could change\nhint: name its real path",
        ));
    }
    if machine.private.iter().any(|private| real.starts_with(private)) {
        return Err(refuse("it holds credentials or hobble's own files"));
    }
    if SANDBOX_FOLDERS.iter().any(|own| Path::new(own).starts_with(&real)) || real.starts_with("/proc") {
        return Err(refuse("the sandbox has its own\nhint: name the folder inside it that you need"));
    }
    Ok(Some(real))
}

/// So that `../data`, given from the workspace, does not count as passing through it.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            component => plain.push(component),
        }
    }
    plain
}
