use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use hobble_journal::Answer;
use hobble_policy::{Extent, Grant, Remembered, Terms};
use hobble_workspace::{Covers, SecretWatch, Store, Workspace};

use crate::lanes::Borrowed;
use crate::placement::Placement;
use crate::plans::LatestSurroundings;
use crate::points::Points;
use crate::triggers::Triggers;
use crate::{BrokerError, Machine, Reach};

/// One of the run's workspaces.
pub(crate) struct Site {
    pub(crate) workspace: Workspace,
    /// Whose settings, grants and caches count: its own, or those of the checkout that it is a copy of.
    pub(crate) project: PathBuf,
    pub(crate) placement: Placement,
    pub(crate) borrowed: Borrowed,
    pub(crate) is_export: bool,
    pub(crate) store: Store,
    pub(crate) points: Points,
    pub(crate) triggers: Triggers,
    pub(crate) surroundings: LatestSurroundings,
    pub(crate) not_held: Mutex<Vec<PathBuf>>,
    pub(crate) terms: Mutex<Terms>,
    remembered_at: Mutex<Option<(SystemTime, u64)>>,
    /// For the workspace, and each other folder that a sandbox has been shown.
    watches: Mutex<BTreeMap<PathBuf, SecretWatch>>,
    pub(crate) secret_at_start: Vec<PathBuf>,
    /// Env files that the user has been offered.
    pub(crate) offered: Mutex<BTreeSet<PathBuf>>,
    /// What is secret now, or has been named as having become so.
    known_secret: Mutex<BTreeSet<PathBuf>>,
}

impl Site {
    /// Its sandboxes see it `at` that path. Also gives the values in its secret files.
    pub(crate) fn open(
        machine: &Machine,
        workspace: Workspace,
        at: &Path,
    ) -> Result<(Self, Vec<String>), BrokerError> {
        let placement = Placement::new(workspace.root(), at);
        let (watch, secrets) = SecretWatch::begin(workspace.root())?;
        let site = Self {
            store: Store::open(&machine.places, &workspace)?,
            triggers: Triggers::find(workspace.root(), &secrets.repositories, placement.clone(), machine),
            placement,
            points: Points::default(),
            surroundings: LatestSurroundings::default(),
            project: workspace.root().to_owned(),
            borrowed: Borrowed::default(),
            is_export: false,
            not_held: Mutex::default(),
            offered: Mutex::default(),
            terms: Mutex::default(),
            remembered_at: remembered_at(machine).into(),
            watches: BTreeMap::from([(workspace.root().to_owned(), watch)]).into(),
            known_secret: Mutex::new(secrets.hidden.iter().cloned().collect()),
            secret_at_start: secrets.hidden,
            workspace,
        };
        Ok((site, secrets.values))
    }

    /// In the workspace and in the other folders that `reach` opens.
    pub(crate) fn covers(&self, reach: &Reach) -> Result<Covers, BrokerError> {
        let mut watches = self.watches.lock().unwrap_or_else(PoisonError::into_inner);
        let mut all = Covers::default();
        let others = reach.read.iter().chain(&reach.write).map(PathBuf::as_path).filter(|path| path.is_dir());
        for root in others.chain([self.workspace.root()]) {
            let watch = match watches.entry(root.to_owned()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(SecretWatch::begin(root)?.0),
            };
            let Covers { secrets, sockets } = watch.covers()?;
            all.secrets.extend(secrets.into_iter().filter(|(path, _)| !self.placement.displaces(path)));
            all.sockets.extend(sockets.into_iter().filter(|path| !self.placement.displaces(path)));
        }
        Ok(all)
    }

    /// Those in the workspace that have not been named yet.
    pub(crate) fn newly_secret(&self, covers: &Covers) -> Vec<PathBuf> {
        let mut known = self.known_secret.lock().unwrap_or_else(PoisonError::into_inner);
        let inside = covers.secrets.keys().filter(|path| path.starts_with(self.workspace.root()));
        inside.filter(|path| known.insert((*path).clone())).cloned().collect()
    }

    /// Those of `files` that git's index names, and whose old content git can therefore show.
    pub(crate) fn tracked(&self, files: &[PathBuf]) -> Vec<PathBuf> {
        let index = Some(self.workspace.root().join(".git/index"))
            .filter(|index| !files.is_empty() && index.is_file());
        let index = index.and_then(|index| fs::read(index).ok()).unwrap_or_default();
        let is_named = |name: &Path| {
            let name = name.as_os_str().as_encoded_bytes();
            // An entry's name follows its length, and ends with a zero.
            memchr::memmem::find(&index, &[&[name.len() as u8], name, &[0]].concat()).is_some()
        };
        files
            .iter()
            .filter(|file| file.strip_prefix(self.workspace.root()).is_ok_and(is_named))
            .cloned()
            .collect()
    }

    pub(crate) fn terms(&self) -> Terms {
        self.terms.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The secret files that a standing grant shows to commands, by their paths inside.
    pub(crate) fn shown_files(&self) -> Vec<PathBuf> {
        let file = |grant: &Grant| {
            if let Grant::EnvFile(file) = grant { Some(self.placement.at().join(file)) } else { None }
        };
        self.terms().grants().filter_map(file).collect()
    }

    /// With the grants that the user has given or taken back since the run began.
    pub(crate) fn latest_terms(&self, machine: &Machine) -> Terms {
        let mut read_at = self.remembered_at.lock().unwrap_or_else(PoisonError::into_inner);
        let now = remembered_at(machine);
        if *read_at != now
            && let Ok(latest) = machine.terms(Some(&self.project))
        {
            (self.terms.lock().unwrap_or_else(PoisonError::into_inner).given, *read_at) = (latest.given, now);
        }
        self.terms()
    }

    pub(crate) fn remember(
        &self,
        machine: &Machine,
        grants: &[Grant],
        answer: Answer,
    ) -> Result<(), BrokerError> {
        let project = (answer != Answer::Everywhere).then_some(self.project.as_path());
        Remembered::change(&machine.places, |remembered| {
            grants.iter().try_for_each(|grant| remembered.allow(grant.clone(), project))
        })??;
        let extent = if project.is_some() { Extent::Project } else { Extent::Everywhere };
        self.terms.lock().unwrap_or_else(PoisonError::into_inner).give(
            grants.to_vec(),
            extent,
            "hobble allow",
        );
        Ok(())
    }

    pub(crate) fn not_held(&self) -> Vec<PathBuf> {
        self.not_held.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Changes whenever the file of standing grants does.
fn remembered_at(machine: &Machine) -> Option<(SystemTime, u64)> {
    let metadata = machine.places.remembered_file().metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}
