//! Reading a journal that may still grow. Each record is checked, and is given out once.

use hobble_journal::{JournalError, Record, RunId, Runs, Verified};
use hobble_policy::Places;

pub struct Tail {
    runs: Runs,
    id: RunId,
    journal: Verified,
}

impl Tail {
    pub fn open(places: &Places, id: &RunId) -> Result<Self, JournalError> {
        Self::of(&Runs::new(places), id)
    }

    pub(crate) fn of(runs: &Runs, id: &RunId) -> Result<Self, JournalError> {
        Ok(Self { runs: runs.clone(), id: id.clone(), journal: runs.verify(id)? })
    }

    /// The records since the last call, and at first all of them.
    pub fn read_new(&mut self) -> Result<Vec<Record>, JournalError> {
        self.runs.read_on(&self.id, &mut self.journal)?;
        Ok(std::mem::take(&mut self.journal.records))
    }
}
