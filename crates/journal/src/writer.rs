//! Writing a run's journal. One process at a time holds its lock, and only appends. The anchor, which names
//! the last record known to be on disk, never runs ahead of the file, so a crash cannot look like tampering.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;
use std::thread;

use hobble_policy::Masked;
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::chain::Chain;
use crate::error::At;
use crate::{Artifact, CallId, Event, JournalError, Record, RunId, Runs, Tail};

/// The journal of a run that this process owns. It holds the run's lock until it is dropped.
pub struct Journal {
    runs: Runs,
    id: RunId,
    file: File,
    anchor: File,
    /// The chain, and the size of the file that holds exactly it.
    end: Mutex<(Chain, u64)>,
    /// How much of the file is known to be on disk. `None` once a sync has failed.
    synced: Mutex<Option<u64>>,
    saving_artifact: Mutex<()>,
}

impl Journal {
    pub fn create(runs: &Runs) -> Result<Self, JournalError> {
        let key = runs.prepare()?;
        let id = loop {
            let id = runs.next_id()?;
            match fs::DirBuilder::new().mode(0o700).create(runs.folder(&id)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => break created.at(&runs.folder(&id)).map(|()| id)?,
            }
        };
        let chain = Chain::new(key, id.clone());
        let (path, anchor_path) = (runs.journal_file(&id), runs.anchor_file(&id));
        let file = create_private(&path).and_then(|file| file.lock().map(|()| file)).at(&path)?;
        let mut anchor = create_private(&anchor_path).at(&anchor_path)?;
        // Records without an anchor would look like tampering, so it is on disk before the first of them.
        anchor.write_all(chain.anchor().as_bytes()).and_then(|()| anchor.sync_all()).at(&anchor_path)?;
        Ok(Self::at(runs, id, file, anchor, (chain, 0)))
    }

    fn at(runs: &Runs, id: RunId, file: File, anchor: File, end: (Chain, u64)) -> Self {
        let (runs, synced) = (runs.clone(), Mutex::new(Some(end.1)));
        Self { runs, id, file, anchor, end: end.into(), synced, saving_artifact: Mutex::new(()) }
    }

    /// Takes over a run that no process owns, and gives its records. This is the only way to add to an
    /// earlier run, so one that fails [`Runs::verify`] is never continued. A torn last line is dropped.
    pub fn reopen(runs: &Runs, id: &RunId) -> Result<(Self, Vec<Record>), JournalError> {
        let (path, anchor_path) = (runs.journal_file(id), runs.anchor_file(id));
        let file = File::options().write(true).open(&path).at(&path)?;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(cause) => return Err(cause).at(&path),
                TryLockError::WouldBlock if runs.is_live(id) => return Err(JournalError::Busy(id.clone())),
                // A reader is looking whether the run is live.
                TryLockError::WouldBlock => thread::yield_now(),
            }
        }
        let Tail { unread: records, chain, size, .. } = runs.verify(id)?;
        let anchor = File::options().write(true).open(&anchor_path).at(&anchor_path)?;
        file.set_len(size).and_then(|()| file.sync_data()).at(&path)?;
        anchor.write_all_at(chain.anchor().as_bytes(), 0).at(&anchor_path)?;
        Ok((Self::at(runs, id.clone(), file, anchor, (chain, size)), records))
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Appends a record, which then outlasts this process. After an error the journal is as it was before.
    pub fn append(&self, event: Event) -> Result<Record, JournalError> {
        self.write(event).map(|(record, _)| record).at(&self.runs.journal_file(&self.id))
    }

    /// Appends a record so that it, and all before it, outlast a power cut. If only the sync fails, it stays.
    pub fn append_durably(&self, event: Event) -> Result<Record, JournalError> {
        let stored = self.write(event).and_then(|(record, size)| self.sync_to(size).map(|()| record));
        if stored.as_ref().is_ok_and(|record| record.event.ends_invocation()) {
            self.runs.add_to_index(&self.id);
        }
        stored.at(&self.runs.journal_file(&self.id))
    }

    fn write(&self, event: Event) -> io::Result<(Record, u64)> {
        let mut end = self.end.lock();
        let (mut chain, size) = end.clone();
        let record = Record { time: Timestamp::now(), event };
        let line = chain.seal(&record).map_err(io::Error::other)?;
        self.file.write_all_at(&line, size).inspect_err(|_| drop(self.file.set_len(size)))?;
        *end = (chain, size + line.len() as u64);
        Ok((record, end.1))
    }

    /// Writers that wait together share the next sync, and the others go on writing meanwhile.
    fn sync_to(&self, wanted: u64) -> io::Result<()> {
        let mut synced = self.synced.lock();
        // The kernel reports lost writes once, so a later sync that succeeds would prove nothing.
        if synced.ok_or_else(|| io::Error::other("an earlier write did not reach the disk"))? < wanted {
            let (chain, size) = self.end.lock().clone();
            self.file.sync_data().inspect_err(|_| *synced = None)?;
            // The anchor never runs ahead of the disk, or a power cut would look like tampering.
            self.anchor.write_all_at(chain.anchor().as_bytes(), 0)?;
            *synced = Some(size);
        }
        Ok(())
    }

    /// Stores a reply under the name of its content, for a record to refer to.
    pub fn save_artifact(&self, text: &Masked) -> Result<Artifact, JournalError> {
        let sha256 = hex::encode(Sha256::digest(text.as_bytes()));
        let artifact = Artifact { file: format!("{sha256}.out"), sha256 };
        let path = self.runs.artifact_file(&self.id, &artifact);
        let _one_writer = self.saving_artifact.lock();
        if self.runs.read_artifact(&self.id, &artifact).is_err() {
            create_durably(&path, text.as_bytes()).at(&path)?;
        }
        Ok(artifact)
    }

    /// A file for what a call's background processes print after the call has ended.
    pub fn late_output_log(&self, call: CallId) -> Result<File, JournalError> {
        let path = self.runs.folder(&self.id).join(format!("call-{call}.log"));
        create_private(&path).at(&path)
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

fn create_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = create_private(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use hobble_policy::Masker;
    use serde_json::json;

    use super::*;

    fn three_records() -> (tempfile::TempDir, Runs, Journal) {
        let home = tempfile::tempdir().unwrap();
        let runs = Runs::in_folder(home.path());
        let journal = Journal::create(&runs).unwrap();
        for call in 1..=3 {
            journal.append_durably(Event::CallStarted { call }).unwrap();
        }
        (home, runs, journal)
    }

    fn read_after(change: impl Fn(Vec<&str>) -> String) -> Result<usize, String> {
        let (_home, runs, journal) = three_records();
        let path = runs.journal_file(journal.id());
        let text = fs::read_to_string(&path).unwrap();
        fs::write(&path, change(text.split_inclusive('\n').collect())).unwrap();
        runs.verify(journal.id()).map(|tail| tail.unread.len()).map_err(|error| error.to_string())
    }

    #[test]
    fn an_untouched_journal_reads_whole_even_with_a_torn_last_line() {
        assert_eq!(read_after(|lines| lines.concat()), Ok(3));
        assert_eq!(read_after(|lines| lines.concat() + "{\"v\":1,\"ma"), Ok(3));
        assert_eq!(read_after(|lines| lines.concat() + "\0\0\0\"call\":5}}\n"), Ok(3));
    }

    #[test]
    fn every_kind_of_change_is_seen() {
        let fails = |result: Result<usize, String>, expected: &str| {
            assert!(result.as_ref().is_err_and(|error| error.contains(expected)), "{result:?}");
        };
        fails(read_after(|lines| lines.concat().replace("\"call\":2", "\"call\":7")), "line 2 was changed");
        fails(read_after(|lines| [lines[0], lines[2]].concat()), "line 2 was changed");
        fails(read_after(|lines| [lines[1], lines[0], lines[2]].concat()), "line 1 was changed");
        fails(read_after(|lines| lines[..2].concat()), "missing from its end");
        fails(read_after(|lines| [lines[0], "\0", lines[1], lines[2]].concat()), "line 2 was changed");
        fails(read_after(|_| String::new()), "missing from its end");
        fails(read_after(|lines| lines.concat().replace("\"v\":1", "\"v\":2")), "newer hobble");
    }

    #[test]
    fn one_run_cannot_stand_in_for_another() {
        let (_home, runs, first) = three_records();
        let second = Journal::create(&runs).unwrap();
        fs::copy(runs.journal_file(first.id()), runs.journal_file(second.id())).unwrap();
        fs::copy(runs.anchor_file(first.id()), runs.anchor_file(second.id())).unwrap();
        assert!(matches!(runs.read(second.id(), drop), Err(JournalError::Tampered { .. })));
        assert_eq!(runs.list().unwrap(), [second.id().clone(), first.id().clone()]);
    }

    #[test]
    fn a_cut_journal_cannot_be_given_an_anchor_without_the_key() {
        let (_home, runs, journal) = three_records();
        let text = fs::read_to_string(runs.journal_file(journal.id())).unwrap();
        let first = text.split_inclusive('\n').next().unwrap();
        let mac = serde_json::from_str::<serde_json::Value>(first).unwrap()["mac"].take();
        fs::write(runs.journal_file(journal.id()), first).unwrap();
        fs::write(runs.anchor_file(journal.id()), format!("1 {:020} {}\n", 1, mac.as_str().unwrap()))
            .unwrap();
        assert!(matches!(runs.read(journal.id(), drop), Err(JournalError::Tampered { .. })));
    }

    #[test]
    fn a_run_that_was_killed_as_it_began_is_empty_and_not_tampered_with() {
        let (_home, runs, _) = three_records();
        let id = Journal::create(&runs).unwrap().id().clone();
        fs::remove_file(runs.anchor_file(&id)).unwrap();
        assert!(runs.verify(&id).unwrap().unread.is_empty());
    }

    #[test]
    fn only_a_free_and_verified_run_is_reopened() {
        let (_home, runs, journal) = three_records();
        let (id, path) = (journal.id().clone(), runs.journal_file(journal.id()));
        let reply = journal.save_artifact(&Masker::default().mask("reply")).unwrap();
        assert_eq!(runs.read_artifact(&id, &reply).unwrap(), "reply");
        let reply_file = runs.artifact_file(&id, &reply);
        let finished = json!({"event": "node_finished", "node": "a", "detail": "", "reply": reply, "next": {"is": "failed"}});
        journal.append(serde_json::from_value(finished).unwrap()).unwrap();
        assert!(matches!(Journal::reopen(&runs, &id), Err(JournalError::Busy(_))));
        drop(journal);

        let older = fs::read_to_string(&path).unwrap();
        fs::write(&path, older.clone() + &"torn".repeat(200)).unwrap();
        assert!(runs.verify(&id).unwrap().was_torn);
        let (journal, records) = Journal::reopen(&runs, &id).unwrap();
        journal.append_durably(Event::RunFinished { passed: true }).unwrap();
        drop(journal);
        let verified = runs.verify(&id).unwrap();
        assert_eq!((records.len(), verified.unread.len(), verified.was_torn), (4, 5, false));

        for (file, content) in [(&reply_file, "other"), (&path, &older)] {
            let whole = fs::read(file).unwrap();
            fs::write(file, content).unwrap();
            assert!(matches!(Journal::reopen(&runs, &id), Err(JournalError::Tampered { .. })));
            assert_eq!(fs::read_to_string(file).unwrap(), content);
            fs::write(file, whole).unwrap();
        }
    }

    #[test]
    fn a_run_is_live_while_its_journal_is_open() {
        let (_home, runs, journal) = three_records();
        let id = journal.id().clone();
        assert!(runs.is_live(&id));
        drop(journal);
        assert!(!runs.is_live(&id));
    }
}
