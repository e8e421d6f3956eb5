//! The user's git, as it is set up when a run begins.

use std::io;
use std::path::Path;

use hobble_journal::Head;
use hobble_logins::{GitShim, HostPrograms, Signer};
use hobble_mounts::GitSettings;
use hobble_sandbox::Mount;

use crate::{Machine, Scratch};

impl Machine {
    /// What is checked out in `project`, unless it has no commit. It takes no sandbox.
    pub fn head(&self, project: &Path) -> Option<Head> {
        let (programs, git) =
            (HostPrograms::new(self.host(), self.writable_from(project)), project.join(".git"));
        Some(Head { commit: programs.head_commit(&git)?, branch: programs.branch(&git) })
    }
}

#[derive(Default)]
pub(crate) struct UsersGit {
    pub(crate) settings: GitSettings,
    /// Leads to git and its filters, and to no program of the project's.
    pub(crate) search_path: String,
    /// The shim in front of it.
    pub(crate) shim: GitShim,
    signer: Option<(Signer, Scratch)>,
}

impl UsersGit {
    pub(crate) fn load(machine: &Machine, project: &Path) -> io::Result<Self> {
        let programs = HostPrograms::new(machine.host(), machine.writable_from(project));
        let (settings, folder) =
            (programs.git_settings(&project.join(".git"))?, Scratch::new(&machine.places)?);
        let signer = Signer::start(&programs, &settings, folder.path())?.map(|signer| (signer, folder));
        let search_path = programs.search_path().to_string_lossy().into_owned();
        Ok(Self { settings, search_path, shim: GitShim::new(&programs)?, signer })
    }

    /// For a workspace that is added to `project`.
    pub(crate) fn only_settings(machine: &Machine, added: &Path, project: &Path) -> io::Result<Self> {
        let programs = HostPrograms::new(machine.host(), machine.writable_from(project));
        Ok(Self { settings: programs.git_settings(&added.join(".git"))?, ..Self::default() })
    }

    /// What has been signed since this was last asked.
    pub(crate) fn take_signed(&self) -> Vec<String> {
        self.signer.as_ref().map(|(signer, _)| signer.take_signed()).unwrap_or_default()
    }

    pub(crate) fn signer(&self) -> &[Mount] {
        self.signer.as_ref().map_or(&[], |(signer, _)| signer.mounts())
    }
}
