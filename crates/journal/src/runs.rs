//! The folder of all runs.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hobble_policy::{Places, create_private_dir};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::chain::Key;
use crate::error::At;
use crate::reader::if_present;
use crate::{Artifact, JournalError, RunId};

#[derive(Clone)]
pub struct Runs {
    root: PathBuf,
}

impl Runs {
    pub fn new(places: &Places) -> Self {
        Self::in_folder(places.journals())
    }

    /// Apart from the user's runs.
    pub fn in_folder(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    /// Newest first.
    pub fn list(&self) -> Result<Vec<RunId>, JournalError> {
        self.named_in("runs")
    }

    /// An id that sorts after every run's, even one that was removed or has no anchor yet.
    pub(crate) fn next_id(&self) -> Result<RunId, JournalError> {
        Ok(RunId::after(self.list()?.iter().chain(&self.named_in("anchors")?), Timestamp::now()))
    }

    /// The runs of which only the anchor is left, though hobble did not remove them.
    pub fn removed(&self) -> Result<Vec<RunId>, JournalError> {
        let is_missing = |run: &RunId| !self.folder(run).is_dir() && !self.is_marked_removed(run);
        Ok(self.named_in("anchors")?.into_iter().filter(is_missing).collect())
    }

    pub(crate) fn named_in(&self, folder: &str) -> Result<Vec<RunId>, JournalError> {
        let folder = self.root.join(folder);
        let entries = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = if_present(entries).at(&folder)?.unwrap_or_default();
        let mut ids: Vec<RunId> =
            entries.iter().filter_map(|entry| RunId::from_folder_name(entry.file_name().to_str()?)).collect();
        ids.sort_by(|a, b| b.cmp(a));
        Ok(ids)
    }

    /// Whether the process that owns the run is still there.
    pub fn is_live(&self, run: &RunId) -> bool {
        File::open(self.journal_file(run))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Keeps other processes from naming a task, until the file is dropped.
    pub fn lock_task_names(&self) -> Result<File, JournalError> {
        let path = self.root.join("task-names.lock");
        File::create(&path).and_then(|file| file.lock().map(|()| file)).at(&path)
    }

    pub fn artifact_file(&self, run: &RunId, artifact: &Artifact) -> PathBuf {
        self.folder(run).join(&artifact.file)
    }

    pub fn read_artifact(&self, run: &RunId, artifact: &Artifact) -> Result<String, JournalError> {
        let path = self.artifact_file(run, artifact);
        let problem = match if_present(fs::read(&path)).at(&path)? {
            Some(bytes) if hex::encode(Sha256::digest(&bytes)) == artifact.sha256 => {
                return Ok(String::from_utf8_lossy(&bytes).into_owned());
            }
            Some(_) => format!("{} was changed", artifact.file),
            None => format!("{} was removed", artifact.file),
        };
        Err(JournalError::Tampered { run: run.clone(), problem })
    }

    pub fn folder(&self, run: &RunId) -> PathBuf {
        self.root.join("runs").join(run.as_str())
    }

    /// Holds what a node's agent is saying, while its attempt lasts.
    pub fn live_reply_file(&self, run: &RunId, node: &str) -> PathBuf {
        self.folder(run).join("live").join(format!("{}.md", node.replace('/', "~")))
    }

    pub fn journal_file(&self, run: &RunId) -> PathBuf {
        self.folder(run).join("journal.jsonl")
    }

    /// Of its journal and its list of moves. They only grow, so this tells whether they have changed.
    pub fn record_size(&self, run: &RunId) -> Option<u64> {
        self.journal_file(run).metadata().ok().map(|file| file.len() + self.moves_size(run))
    }

    pub(crate) fn batches(&self) -> PathBuf {
        self.root.join("batches")
    }

    pub(crate) fn index_file(&self) -> PathBuf {
        self.root.join("index")
    }

    pub fn anchor_file(&self, run: &RunId) -> PathBuf {
        self.root.join("anchors").join(run.as_str())
    }

    pub(crate) fn key(&self) -> Result<Key, JournalError> {
        let path = self.root.join("key");
        let key =
            fs::read(&path).and_then(|bytes| Key::try_from(bytes).map_err(|_| io::Error::other("not a key")));
        key.at(&path)
    }

    /// Makes the folders and the key at the first run.
    pub(crate) fn prepare(&self) -> Result<Key, JournalError> {
        for folder in ["runs", "anchors"].map(|name| self.root.join(name)) {
            create_private_dir(&folder).at(&folder)?;
        }
        let path = self.root.join("key");
        if !path.exists() {
            create_key(&self.root, &path).at(&path)?;
        }
        self.key()
    }
}

fn create_key(folder: &Path, path: &Path) -> io::Result<()> {
    let mut key: Key = [0; _];
    getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&key)?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        // Two first runs at once: the other one's key stands.
        Err(error) if error.error.kind() != io::ErrorKind::AlreadyExists => Err(error.error),
        _ => File::open(folder)?.sync_all(),
    }
}
