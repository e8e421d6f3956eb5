//! Reading a journal back, which is also checking it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use hobble_policy::Places;

use crate::chain::Chain;
use crate::error::At;
use crate::{JournalError, Record, RunId, Runs};

/// A journal that is authentic as far as it has been read, and may still grow. Each record is given out once.
pub struct Tail {
    /// A crash tore its last line, which is left out.
    pub was_torn: bool,
    path: PathBuf,
    pub(crate) unread: Vec<Record>,
    pub(crate) chain: Chain,
    /// Of the lines that have been checked.
    pub(crate) size: u64,
}

impl Tail {
    pub fn open(places: &Places, run: &RunId) -> Result<Self, JournalError> {
        Runs::new(places).verify(run)
    }

    /// The records since the last call, and at first all of them. The artifacts of later ones are not checked.
    pub fn read_new(&mut self) -> Result<Vec<Record>, JournalError> {
        let path = &self.path;
        let (mut file, mut line) = (BufReader::new(File::open(path).at(path)?), Vec::new());
        file.seek(SeekFrom::Start(self.size)).at(path)?;
        while file.read_until(b'\n', &mut line).at(path)? > 0 && line.ends_with(b"\n") && !line.contains(&0) {
            self.unread.push(self.chain.open(&line)?);
            self.size += line.len() as u64;
            line.clear();
        }
        Ok(std::mem::take(&mut self.unread))
    }
}

impl Runs {
    /// Checks all of a run's records and artifacts.
    pub fn verify(&self, run: &RunId) -> Result<Tail, JournalError> {
        let mut unread = Vec::new();
        let tail = self.read(run, |record| unread.push(record))?;
        for artifact in unread.iter().filter_map(|record| record.event.artifact()) {
            self.read_artifact(run, artifact)?;
        }
        Ok(Tail { unread, ..tail })
    }

    /// Gives each record to `take`, so that a long journal is never held whole. They count only if this succeeds.
    /// A run's artifacts are checked as they are read.
    pub fn read(&self, run: &RunId, mut take: impl FnMut(Record)) -> Result<Tail, JournalError> {
        let tampered =
            |problem: &str| JournalError::Tampered { run: run.clone(), problem: problem.to_owned() };
        let (path, anchor_path) = (self.journal_file(run), self.anchor_file(run));
        let key = self.key()?;
        let chain = Chain::new(key, run.clone());
        let mut read = Tail { was_torn: false, path: path.clone(), unread: Vec::new(), chain, size: 0 };
        // The anchor is made before the first line and moved after its own, hence the order of these looks.
        let has_begun = path.metadata().is_ok_and(|file| file.len() > 0);
        let anchor = if_present(fs::read(&anchor_path)).at(&anchor_path)?.unwrap_or_default();
        if anchor.is_empty() {
            return if has_begun { Err(tampered("its anchor is missing")) } else { Ok(read) };
        }
        if anchor == crate::removal::mark(&key, run) {
            return Ok(read);
        }
        let file = if_present(File::open(&path)).at(&path)?.ok_or_else(|| tampered("it was removed"))?;
        let (mut file, mut line) = (BufReader::new(file), Vec::new());
        let (mut anchored, moves) = (read.chain.is_at(&anchor), self.moves(run)?);
        while file.read_until(b'\n', &mut line).at(&path)? > 0 {
            // A power cut can leave zeros in the place of what had not been synced.
            if !line.ends_with(b"\n") || anchored && line.contains(&0) {
                read.was_torn = true;
                break;
            }
            let mut record = read.chain.open(&line)?;
            moves.apply(read.size, &mut record.event);
            take(record);
            read.size += line.len() as u64;
            anchored = anchored || read.chain.is_at(&anchor);
            line.clear();
        }
        match anchored {
            true => Ok(read),
            false => Err(tampered("records are missing from its end, or it is an older copy")),
        }
    }
}

pub(crate) fn if_present<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    match found {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}
