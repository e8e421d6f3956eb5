//! What the user has told hobble to remember. hobble writes this file, and never the user's own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::mem::take;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::file::{FORMAT_VERSION, Source};
use super::{ProjectFile, SettingsError};
use crate::git_folders::project_of;
use crate::grant::Anywhere;
use crate::{Extent, Grant, Hinted, InvalidGrant, Level, Move, Places, create_private_dir, unwritable};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Remembered {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_landlock: bool,
    /// The model that was chosen for the built-in agent.
    pub model: Option<String>,
    pub(super) everywhere: Vec<Anywhere>,
    projects: BTreeMap<PathBuf, Project>,
    /// The SHA-256 of each file as it was when it was trusted.
    trusted: BTreeMap<PathBuf, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Project {
    pub(super) level: Option<Level>,
    pub(super) allow: Vec<Grant>,
    /// What was asked ahead, whatever the answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    offered: Vec<Grant>,
    /// By the folder that it is run in, from the project's top. An empty one means that there is none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    verify_cmd: BTreeMap<PathBuf, String>,
}

impl Remembered {
    pub fn load(places: &Places) -> Result<Self, SettingsError> {
        Source::read(places.remembered_file())?.parse(None)
    }

    /// Changes the file under a lock, so that two runs which remember at once both do.
    pub fn change<T>(places: &Places, change: impl FnOnce(&mut Self) -> T) -> Result<T, SettingsError> {
        let path = places.remembered_file();
        let folder = path.with_file_name("");
        let failed = |error: io::Error| SettingsError::new(&path, unwritable(error));
        let lock = create_private_dir(&folder).and_then(|()| File::open(&folder)).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let mut remembered = Self::load(places)?;
        let result = change(&mut remembered);
        let text = toml::to_string(&remembered).map_err(|error| {
            SettingsError::new(&path, Hinted::new(error.to_string(), "rename the project's folder"))
        })?;
        Self::write(&text, &folder, &path).and_then(|()| lock.sync_all()).map_err(failed)?;
        Ok(result)
    }

    fn write(text: &str, folder: &Path, path: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "# Written by `hobble allow`, `level`, `setup`, `trust` and `chat`.")?;
        write!(file, "version = {FORMAT_VERSION}\n{text}")?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|error| error.error)
    }

    /// Remembers a grant for one project with all its worktrees or, with none, for all.
    pub fn allow(&mut self, grant: Grant, project: Option<&Path>) -> Result<(), InvalidGrant> {
        match project {
            Some(_) if !grant.fits(Extent::Project) => return Err(InvalidGrant::TooWide(grant)),
            Some(project) => add(&mut self.projects.entry(project_of(project)).or_default().allow, grant),
            None => add(&mut self.everywhere, Anywhere::new(grant)?),
        }
        Ok(())
    }

    /// Takes a grant back, and says whether it had been given, for this project or for all.
    pub fn take_back(&mut self, grant: &Grant, project: Option<&Path>) -> bool {
        let mut here = 0;
        for root in project.into_iter().flat_map(roots) {
            if let Some(project) = self.projects.get_mut(&root) {
                here += project.allow.extract_if(.., |given| given == grant).count();
            }
        }
        here + self.everywhere.extract_if(.., |given| given.0 == *grant).count() > 0
    }

    /// What was said in this workspace and then, for a linked worktree, in its project.
    pub(super) fn of(&self, workspace: &Path) -> Vec<&Project> {
        roots(workspace).iter().filter_map(|root| self.projects.get(root)).collect()
    }

    /// The projects and the trusted files that anything is remembered of.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.projects.keys().chain(self.trusted.keys())
    }

    /// The projects that anything is remembered of.
    pub fn projects(&self) -> impl Iterator<Item = &PathBuf> {
        self.projects.keys()
    }

    /// Has grants, levels and trust follow a folder, and other projects' grants of that folder too.
    pub fn follow(&mut self, moved: &Move) {
        let place = |path: PathBuf| moved.of(&path).unwrap_or(path);
        self.projects = take(&mut self.projects).into_iter().map(|(root, it)| (place(root), it)).collect();
        self.trusted = take(&mut self.trusted).into_iter().map(|(file, it)| (place(file), it)).collect();
        for grant in self.projects.values_mut().flat_map(|project| &mut project.allow) {
            moved.apply_to_grant(grant);
        }
    }

    pub fn choose_level(&mut self, project: &Path, level: Level) {
        self.projects.entry(project.into()).or_default().level = Some(level);
    }

    pub fn offered(&self, workspace: &Path) -> &[Grant] {
        self.projects.get(&project_of(workspace)).map_or(&[], |project| &project.offered)
    }

    pub fn note_offered(&mut self, workspace: &Path, grant: Grant) {
        add(&mut self.projects.entry(project_of(workspace)).or_default().offered, grant);
    }

    /// For work that is started in `directory`. It is empty if the user has said that there is none.
    pub fn verify_command(&self, workspace: &Path, directory: &Path) -> Option<&str> {
        let project = self.projects.get(&project_of(workspace))?;
        project.verify_cmd.get(&folder_in(workspace, directory)).map(String::as_str)
    }

    pub fn choose_verify_command(&mut self, workspace: &Path, directory: &Path, command: &str) {
        let project = self.projects.entry(project_of(workspace)).or_default();
        project.verify_cmd.insert(folder_in(workspace, directory), command.to_owned());
    }

    /// Has the verify command asked for again, and each grant that is not given.
    pub fn forget_answers(&mut self, workspace: &Path) {
        if let Some(project) = self.projects.get_mut(&project_of(workspace)) {
            project.offered.clear();
            project.verify_cmd.clear();
        }
    }

    pub fn trust(&mut self, file: &ProjectFile) {
        self.trusted.insert(file.path.clone(), file.digest());
    }

    /// Trusts a file whose meaning depends on all of `texts`.
    pub fn trust_texts<'a>(&mut self, file: PathBuf, texts: impl Iterator<Item = &'a str>) {
        self.trusted.insert(file, digest(texts));
    }

    pub fn trusts_texts<'a>(&self, file: &Path, texts: impl Iterator<Item = &'a str>) -> bool {
        self.trusted.get(file) == Some(&digest(texts))
    }

    pub fn distrust(&mut self, file: &Path) {
        for root in file.parent().into_iter().flat_map(roots) {
            self.trusted.remove(&root.join(file.file_name().unwrap_or_default()));
        }
    }

    pub(super) fn trusts(&self, file: &ProjectFile) -> bool {
        let (Some(workspace), Some(name)) = (file.path.parent(), file.path.file_name()) else { return false };
        roots(workspace).iter().any(|root| self.trusted.get(&root.join(name)) == Some(&file.digest()))
    }
}

fn folder_in(workspace: &Path, directory: &Path) -> PathBuf {
    Path::new(".").iter().chain(directory.strip_prefix(workspace).into_iter().flatten()).collect()
}

fn roots(workspace: &Path) -> Vec<PathBuf> {
    let mut roots = vec![workspace.to_owned(), project_of(workspace)];
    roots.dedup();
    roots
}

fn digest<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    hex::encode(texts.fold(Sha256::new(), |all, text| all.chain_update(Sha256::digest(text))).finalize())
}

fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
