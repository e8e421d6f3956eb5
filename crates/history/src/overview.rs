//! A summary of every run, kept up to date by reading only what has been written since.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hobble_journal::{JournalError, RunId, Runs};
use hobble_policy::Places;

use crate::{HistoryError, Result, Run, Tail, UndoneRuns};

/// How long one refresh reads runs that it has not seen before.
const MAX_READING: Duration = Duration::from_millis(100);

pub struct Overview<T> {
    places: Places,
    runs: Runs,
    undone: UndoneRuns,
    known: BTreeMap<RunId, Known<T>>,
    /// The run that was last read, since a page asks several things of one. It holds while its journal has that
    /// size and a process owns it, or does not, as then.
    last_read: Option<((u64, bool), Arc<Run>)>,
}

struct Known<T> {
    /// Of its journal. `None` once an undo has outdated its summary.
    size: Option<u64>,
    live: Option<Live>,
    /// `None` before its first record.
    summary: Option<T>,
}

/// A run that a process owns, folded as far as its journal has been read.
struct Live {
    tail: Tail,
    run: Run,
}

impl<T> Overview<T> {
    pub fn new(places: &Places) -> Self {
        Self {
            places: places.clone(),
            runs: Runs::new(places),
            undone: UndoneRuns::default(),
            known: BTreeMap::new(),
            last_read: None,
        }
    }

    /// Summarises each run that is new or has changed, or whose record no longer holds up. It begins with
    /// the newest, and gives false if it has left some for the next call, so that the rest can be shown meanwhile.
    pub fn refresh(
        &mut self,
        mut summarise: impl FnMut(&RunId, Result<&Run, &JournalError>) -> T,
    ) -> Result<bool> {
        if !self.read_changed(&mut summarise)? {
            return Ok(false);
        }
        let outdated = self.undone.refresh(&self.places);
        if outdated.is_empty() {
            return Ok(true);
        }
        for (_, known) in self.known.iter_mut().filter(|(id, _)| outdated.contains(id)) {
            known.size = None;
        }
        self.read_changed(&mut summarise)
    }

    fn read_changed(
        &mut self,
        summarise: &mut impl FnMut(&RunId, Result<&Run, &JournalError>) -> T,
    ) -> Result<bool> {
        let (ids, mut reading, mut is_whole) = (self.runs.list()?, Duration::ZERO, true);
        let mut earlier = std::mem::take(&mut self.known);
        for id in ids {
            if !earlier.contains_key(&id) && reading > MAX_READING {
                is_whole = false;
                continue;
            }
            let size = Some(self.size(&id));
            let is_as_it_was = |known: &Known<T>| match known.live {
                Some(_) => self.runs.is_live(&id),
                None => known.summary.is_some(),
            };
            let known = match earlier.remove(&id) {
                Some(known) if known.size == size && is_as_it_was(&known) => known,
                known => {
                    let (began, mut live) = (Instant::now(), known.and_then(|known| known.live));
                    let mut run = self.fold(&id, &mut live).transpose();
                    if let Some(Ok(run)) = &mut run {
                        self.undone.note(run);
                        run.undone = self.undone.get(&id);
                    }
                    reading += began.elapsed();
                    Known { size, live, summary: run.map(|run| summarise(&id, run.as_ref())) }
                }
            };
            self.known.insert(id, known);
        }
        Ok(is_whole)
    }

    fn size(&self, id: &RunId) -> u64 {
        self.runs.record_size(id).unwrap_or_default()
    }

    /// The run as it is now. `live` is kept for as long as a process owns it.
    fn fold(&self, id: &RunId, live: &mut Option<Live>) -> Result<Option<Run>, JournalError> {
        let earlier = live.take();
        if !self.runs.is_live(id) {
            return Run::read(&self.runs, id);
        }
        let Live { tail, run } = live.insert(match earlier {
            Some(earlier) => earlier,
            None => Live { tail: self.runs.verify(id)?, run: Run::new(id.clone()) },
        });
        for record in tail.read_new()? {
            run.apply(record);
        }
        Ok(run.clone().settled(true))
    }

    /// Newest first.
    pub fn summaries(&self) -> impl Iterator<Item = (&RunId, &T)> {
        self.known.iter().rev().filter_map(|(id, known)| Some((id, known.summary.as_ref()?)))
    }

    pub fn live(&self) -> Vec<RunId> {
        self.known.iter().filter(|(_, known)| known.live.is_some()).map(|(id, _)| id.clone()).collect()
    }

    /// A run as it is now. `name` is a whole id, and is only ever compared with those that exist.
    pub fn read(&mut self, name: &str) -> Result<Arc<Run>> {
        let no_match = || HistoryError::NoMatch { what: "run", name: name.to_owned() };
        let id = self.runs.list()?.into_iter().find(|id| id.as_str() == name).ok_or_else(no_match)?;
        let stamp = (self.size(&id), self.runs.is_live(&id));
        if let Some((_, run)) = self.last_read.as_ref().filter(|(then, run)| *then == stamp && run.id == id) {
            return Ok(run.clone());
        }
        let mut live = self.known.get_mut(&id).and_then(|known| known.live.take());
        let (was_live, run) = (live.is_some(), self.fold(&id, &mut live));
        match (self.known.get_mut(&id), live) {
            (Some(known), Some(live)) if was_live => known.live = Some(live),
            // Its end has yet to be summarised.
            _ if was_live => drop(self.known.remove(&id)),
            _ => {}
        }
        Ok(self.last_read.insert((stamp, Arc::new(run?.ok_or_else(no_match)?))).1.clone())
    }
}
