//! A summary of every run, kept up to date by reading only what has been written since.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hobble_journal::{JournalError, Record, RunId, Runs, Verified};
use hobble_policy::Places;

use crate::{HistoryError, Run};

const ONE_GO: Duration = Duration::from_millis(100);

/// A journal that may still grow.
pub struct Tail {
    runs: Runs,
    id: RunId,
    journal: Verified,
}

impl Tail {
    pub fn open(places: &Places, id: &RunId) -> Result<Self, HistoryError> {
        Ok(Self::of(&Runs::new(places), id)?)
    }

    fn of(runs: &Runs, id: &RunId) -> Result<Self, JournalError> {
        Ok(Self { runs: runs.clone(), id: id.clone(), journal: runs.verify(id)? })
    }

    /// From the first to the newest.
    pub fn records(&mut self) -> Result<&[Record], JournalError> {
        self.runs.read_on(&self.id, &mut self.journal)?;
        Ok(&self.journal.records)
    }
}

pub struct Overview<T> {
    runs: Runs,
    known: BTreeMap<RunId, Known<T>>,
    /// A page asks several things of one run. With its journal's size, and whether a process owned it.
    last_read: Option<((u64, bool), Arc<Run>)>,
}

struct Known<T> {
    size: u64,
    /// While a process owns the run.
    tail: Option<Tail>,
    /// `None` before its first record.
    summary: Option<T>,
}

impl<T> Overview<T> {
    pub fn new(places: &Places) -> Self {
        Self { runs: Runs::new(places), known: BTreeMap::new(), last_read: None }
    }

    /// Summarises each run that is new or has changed, or whose record no longer holds up. It begins with
    /// the newest, and gives false if it has left some for the next call, so that the rest can be shown meanwhile.
    pub fn refresh(
        &mut self,
        mut summarise: impl FnMut(&RunId, Result<&Run, &JournalError>) -> T,
    ) -> Result<bool, HistoryError> {
        let (ids, mut reading, mut is_whole) = (self.runs.list()?, Duration::ZERO, true);
        let mut earlier = std::mem::take(&mut self.known);
        for id in ids {
            if !earlier.contains_key(&id) && reading > ONE_GO {
                is_whole = false;
                continue;
            }
            let size = self.size(&id);
            let is_as_it_was = |known: &Known<T>| match known.tail {
                Some(_) => self.runs.is_live(&id),
                None => known.summary.is_some(),
            };
            let known = match earlier.remove(&id) {
                Some(known) if known.size == size && is_as_it_was(&known) => known,
                known => {
                    let (began, mut tail) = (Instant::now(), known.and_then(|known| known.tail));
                    let run = self.fold(&id, &mut tail).transpose();
                    reading += began.elapsed();
                    Known { size, tail, summary: run.map(|run| summarise(&id, run.as_ref())) }
                }
            };
            self.known.insert(id, known);
        }
        Ok(is_whole)
    }

    fn size(&self, id: &RunId) -> u64 {
        self.runs.journal_file(id).metadata().map_or(0, |file| file.len())
    }

    fn fold(&self, id: &RunId, tail: &mut Option<Tail>) -> Result<Option<Run>, JournalError> {
        // Asked first, so that a run which ends meanwhile is not taken for abandoned.
        let (is_live, earlier) = (self.runs.is_live(id), tail.take());
        let records = match is_live {
            true => tail.insert(earlier.map_or_else(|| Tail::of(&self.runs, id), Ok)?).records()?.to_vec(),
            false => self.runs.read(id)?,
        };
        Ok(Run::fold(id.clone(), records, is_live))
    }

    /// Newest first.
    pub fn summaries(&self) -> impl Iterator<Item = (&RunId, &T)> {
        self.known.iter().rev().filter_map(|(id, known)| Some((id, known.summary.as_ref()?)))
    }

    pub fn live(&self) -> Vec<RunId> {
        self.known.iter().filter(|(_, known)| known.tail.is_some()).map(|(id, _)| id.clone()).collect()
    }

    /// As it is now. `name` is a whole id, and is only ever compared with those that exist.
    pub fn read(&mut self, name: &str) -> Result<Arc<Run>, HistoryError> {
        let no_match = || HistoryError::NoMatch { what: "run", name: name.to_owned() };
        let id = self.runs.list()?.into_iter().find(|id| id.as_str() == name).ok_or_else(no_match)?;
        let stamp = (self.size(&id), self.runs.is_live(&id));
        if let Some((_, run)) = self.last_read.as_ref().filter(|(then, run)| *then == stamp && run.id == id) {
            return Ok(run.clone());
        }
        let mut tail = self.known.get_mut(&id).and_then(|known| known.tail.take());
        let (was_live, run) = (tail.is_some(), self.fold(&id, &mut tail));
        match (self.known.get_mut(&id), tail) {
            (Some(known), Some(tail)) if was_live => known.tail = Some(tail),
            // Its end has yet to be summarised.
            _ if was_live => drop(self.known.remove(&id)),
            _ => {}
        }
        Ok(self.last_read.insert((stamp, Arc::new(run?.ok_or_else(no_match)?))).1.clone())
    }
}
