//! Reading a journal back, which is also checking it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};

use crate::chain::Chain;
use crate::error::At;
use crate::{JournalError, Record, RunId, Runs};

/// A journal whose records and artifacts are all authentic. Only [`Runs::verify`] makes one.
pub struct Verified {
    pub records: Vec<Record>,
    /// A crash tore its last line, which is left out.
    pub was_torn: bool,
    pub(crate) chain: Chain,
    /// Of the lines that hold `records`.
    pub(crate) size: u64,
}

impl Runs {
    /// A run's records, only if all of them are authentic. Its artifacts are checked as they are read.
    pub fn read(&self, run: &RunId) -> Result<Vec<Record>, JournalError> {
        Ok(self.read_chain(run)?.records)
    }

    pub fn verify(&self, run: &RunId) -> Result<Verified, JournalError> {
        let journal = self.read_chain(run)?;
        for artifact in journal.records.iter().filter_map(|record| record.event.artifact()) {
            self.read_artifact(run, artifact)?;
        }
        Ok(journal)
    }

    /// Adds the whole lines that have been written since `journal` was read. Their artifacts are not checked.
    pub fn read_on(&self, run: &RunId, journal: &mut Verified) -> Result<(), JournalError> {
        let path = self.journal_file(run);
        let (mut file, mut line) = (BufReader::new(File::open(&path).at(&path)?), Vec::new());
        file.seek(SeekFrom::Start(journal.size)).at(&path)?;
        while file.read_until(b'\n', &mut line).at(&path)? > 0 && line.ends_with(b"\n") && !line.contains(&0)
        {
            journal.records.push(journal.chain.open(&line)?);
            journal.size += line.len() as u64;
            line.clear();
        }
        Ok(())
    }

    pub(crate) fn read_chain(&self, run: &RunId) -> Result<Verified, JournalError> {
        let tampered =
            |problem: &str| JournalError::Tampered { run: run.clone(), problem: problem.to_owned() };
        let (path, anchor_path) = (self.journal_file(run), self.anchor_file(run));
        let chain = Chain::new(self.key()?, run.clone());
        let mut read = Verified { records: Vec::new(), was_torn: false, chain, size: 0 };
        // The anchor is made before the first line and moved after its own, hence the order of these looks.
        let has_begun = path.metadata().is_ok_and(|file| file.len() > 0);
        let anchor = if_present(fs::read(&anchor_path)).at(&anchor_path)?.unwrap_or_default();
        if anchor.is_empty() {
            return if has_begun { Err(tampered("its anchor is missing")) } else { Ok(read) };
        }
        let file = if_present(File::open(&path)).at(&path)?.ok_or_else(|| tampered("it was removed"))?;
        let (mut file, mut line) = (BufReader::new(file), Vec::new());
        let mut anchored = read.chain.is_at(&anchor);
        while file.read_until(b'\n', &mut line).at(&path)? > 0 {
            // A power cut can leave zeros in the place of what had not been synced.
            if !line.ends_with(b"\n") || anchored && line.contains(&0) {
                read.was_torn = true;
                break;
            }
            read.records.push(read.chain.open(&line)?);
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
