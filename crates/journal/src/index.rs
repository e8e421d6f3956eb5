//! Which folders each run worked in, so that a project's runs are found without reading all the others.
//!
//! The index can only rule a run out, and the list of runs never comes from it. An entry counts only if its
//! HMAC holds and the journal still has the size that it had then. A run with no such entry is read, and gets
//! one. So an index that is lost, torn, edited or out of date costs time, and hides no run.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::chain::{self, Key};
use crate::{Event, Purpose, Remains, RunId, Runs, TaskChange};

/// The index as it was when it was read.
pub struct Index<'a> {
    runs: &'a Runs,
    entries: HashMap<String, Entry>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    run: String,
    /// The run's [`Runs::record_size`] when `folders` were taken from it.
    size: u64,
    pub(crate) folders: BTreeSet<PathBuf>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_tasks: bool,
    /// Something is left of one of them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_remains: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    batch: Option<String>,
    /// It has passed, failed or been cancelled. Older entries do not say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_ended: bool,
}

impl Runs {
    pub fn index(&self) -> Index<'_> {
        let mut entries = HashMap::new();
        if let (Ok(key), Ok(bytes)) = (self.key(), fs::read(self.index_file())) {
            for line in String::from_utf8_lossy(&bytes).lines() {
                if let Some((given, json)) = line.split_once(' ')
                    && given == mac(&key, json)
                    && let Ok(entry) = serde_json::from_str::<Entry>(json)
                {
                    entries.insert(entry.run.clone(), entry);
                }
            }
        }
        Index { runs: self, entries }
    }

    /// Enters a run whose last record has been written. If that fails, the next reader does it.
    pub(crate) fn add_to_index(&self, run: &RunId) {
        if let Some(entry) = self.entry_from_journal(run) {
            self.append_entry(&entry);
        }
    }

    pub(crate) fn entry_from_journal(&self, run: &RunId) -> Option<Entry> {
        let (mut folders, mut tasks, moves) = (BTreeSet::new(), 0, self.moves_size(run));
        let (mut removed, mut batch, mut has_ended) = (BTreeSet::new(), None, false);
        let journal = self.read(run, |record| match record.event {
            Event::RunStarted { directory, workspaces, purpose, .. } => {
                if let Purpose::Graph(source) = purpose {
                    batch = source.batch;
                }
                folders.extend([directory].into_iter().chain(workspaces))
            }
            Event::RunResumed { workspaces, .. } => {
                has_ended = false;
                removed.clear();
                folders.extend(workspaces);
            }
            Event::RunFinished { .. } | Event::RunCancelled => has_ended = true,
            Event::PointSaved { workspace, .. } => _ = folders.insert(workspace),
            Event::TaskOpened(_) => {
                tasks += 1;
            }
            Event::TaskChanged { name, change: TaskChange::Restored } => _ = removed.remove(&name),
            Event::TaskChanged { name, change: TaskChange::Tidied { remains: Remains::Nothing } } => {
                removed.insert(name);
            }
            _ => {}
        });
        let (size, has_tasks, has_remains) = (journal.ok()?.size + moves, tasks > 0, tasks > removed.len());
        Some(Entry { run: run.to_string(), size, folders, has_tasks, has_remains, batch, has_ended })
    }

    /// One write, so that the lines of two processes do not mix.
    fn append_entry(&self, entry: &Entry) {
        let file = File::options().append(true).create(true).mode(0o600).open(self.index_file());
        if let (Ok(key), Ok(json), Ok(mut file)) = (self.key(), serde_json::to_string(entry), file) {
            let _ = file.write_all(format!("{} {json}\n", mac(&key, &json)).as_bytes());
        }
    }
}

impl Index<'_> {
    /// False only if `run` is known to have been started in no wanted folder, and to have worked in none.
    pub fn may_concern(&self, run: &RunId, is_wanted: impl Fn(&Path) -> bool) -> bool {
        self.may_fit(run, |entry| entry.folders.iter().any(|folder| is_wanted(folder)))
    }

    /// False only if `run` is known to have no task in `project`.
    pub fn may_have_tasks(&self, run: &RunId, project: &Path) -> bool {
        self.may_fit(run, |entry| entry.has_tasks && entry.folders.contains(project))
    }

    /// False only if `run` is known to have no task in `project` of which something is left.
    pub fn may_have_remains(&self, run: &RunId, project: &Path) -> bool {
        self.may_fit(run, |entry| entry.has_remains && entry.folders.contains(project))
    }

    /// False only if `run` is known to have ended, or to be another project's.
    pub fn may_wait(&self, run: &RunId, project: &Path) -> bool {
        self.may_fit(run, |entry| !entry.has_ended && entry.folders.contains(project))
    }

    /// False only if `run` is known to be of none of these batches.
    pub fn may_be_of(&self, run: &RunId, batches: &BTreeSet<&str>) -> bool {
        self.may_fit(run, |entry| entry.batch.as_deref().is_some_and(|batch| batches.contains(batch)))
    }

    fn may_fit(&self, run: &RunId, fits: impl Fn(&Entry) -> bool) -> bool {
        let known = self.entries.get(run.as_str());
        if let Some(entry) = known
            && self.runs.record_size(run) == Some(entry.size)
        {
            return fits(entry);
        }
        if self.runs.is_live(run) {
            return true;
        }
        let Some(entry) = self.runs.entry_from_journal(run) else { return true };
        // A journal with a torn last line never has its entry's size.
        if known != Some(&entry) {
            self.runs.append_entry(&entry);
        }
        fits(&entry)
    }
}

fn mac(key: &Key, json: &str) -> String {
    hex::encode(chain::mac(key, &[b"index entry ", json.as_bytes()]))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::{Journal, Purpose, Redo};

    fn finished_run_in(folder: &str) -> (TempDir, Runs, RunId) {
        let state = tempfile::tempdir().unwrap();
        let runs = Runs::in_folder(state.path());
        let journal = Journal::create(&runs).unwrap();
        let (hobble, directory, workspaces) = (String::new(), folder.into(), vec![]);
        journal.append(Event::RunStarted { hobble, directory, workspaces, purpose: Purpose::Save }).unwrap();
        journal.append_durably(Event::RunFinished { passed: true }).unwrap();
        (state, runs, journal.id().clone())
    }

    fn may_concern(runs: &Runs, run: &RunId, wanted: &str) -> bool {
        runs.index().may_concern(run, |folder| folder == wanted)
    }

    fn replace(file: PathBuf, old: &str, new: &str) {
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(old, new)).unwrap();
    }

    #[test]
    fn another_projects_journal_is_not_read() {
        let (_state, runs, run) = finished_run_in("/other");
        replace(runs.journal_file(&run), "mac", "xyz");
        assert!(!may_concern(&runs, &run, "/mine"));
    }

    #[test]
    fn a_missing_index_is_made_on_first_use() {
        let (_state, runs, run) = finished_run_in("/mine");
        let written = fs::read(runs.index_file()).unwrap();
        fs::remove_file(runs.index_file()).unwrap();
        assert!(may_concern(&runs, &run, "/mine"));
        assert_eq!(fs::read(runs.index_file()).unwrap(), written);
    }

    #[test]
    fn an_edited_entry_hides_no_run() {
        let (_state, runs, run) = finished_run_in("/mine");
        replace(runs.index_file(), "/mine", "/else");
        assert!(may_concern(&runs, &run, "/mine"));
    }

    #[test]
    fn a_run_is_found_in_a_folder_that_it_took_up_after_its_entry() {
        let (_state, runs, run) = finished_run_in("/other");
        let (hobble, workspaces) = (String::new(), vec!["/mine".into()]);
        let resumed = Event::RunResumed { hobble, workspaces, purpose: Purpose::Save, redo: Redo::default() };
        Journal::reopen(&runs, &run).unwrap().0.append(resumed).unwrap();
        assert!(may_concern(&runs, &run, "/mine"));
    }

    #[test]
    fn a_journal_that_cannot_be_read_and_fits_no_entry_may_be_any_projects() {
        let (_state, runs, run) = finished_run_in("/other");
        replace(runs.journal_file(&run), "/other", "/elsewhere");
        assert!(may_concern(&runs, &run, "/mine"));
    }
}
