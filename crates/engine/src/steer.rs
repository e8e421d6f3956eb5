//! Answering and cancelling a run from another process. A live run is asked through its socket, and any other
//! is taken over through its journal's lock, so a journal never has two writers.

use std::thread;
use std::time::{Duration, Instant};

use hobble_broker::Machine;
use hobble_history::{Catalog, Questions, Status};
use hobble_journal::{Event, Journal, JournalError, RunId, Runs};

use crate::control::{self, Decision, DecisionError, Request};
use crate::{Amendments, EngineError, Resumption};

/// How long to wait for an invocation to start listening, or to end.
const TIMEOUT: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(25);

pub enum Delivery {
    Taken,
    /// No process holds the run. The decision takes effect when this is run.
    ByResuming(Box<Resumption>),
}

pub fn answer(machine: &Machine, id: &RunId, decision: &Decision) -> Result<Delivery, EngineError> {
    let runs = Runs::new(&machine.places);
    persist(id, || {
        require_open(&Catalog::open(&machine.places)?.read(id)?.questions, decision)?;
        if !runs.is_live(id) {
            let amendments = Amendments { decisions: vec![decision.clone()], ..Amendments::default() };
            return Ok(Some(Delivery::ByResuming(Resumption::plan(machine, id, amendments)?.into())));
        }
        match control::send(&runs.folder(id), Request::Decide(decision.clone())) {
            Ok(Ok(())) => Ok(Some(Delivery::Taken)),
            // For `NotOpen`, the journal is about to say what became of it.
            Err(_) | Ok(Err(DecisionError::Ending | DecisionError::NotOpen)) => Ok(None),
            Ok(Err(refusal)) => Err(refusal.into()),
        }
    })
}

pub(crate) fn require_open(questions: &Questions, decision: &Decision) -> Result<(), DecisionError> {
    match questions.get(decision.question).ok_or(DecisionError::NotOpen)? {
        question if question.is_open => Ok(()),
        question if question.answer.is_some() => Err(DecisionError::Answered),
        _ => Err(DecisionError::Withdrawn),
    }
}

/// Returns once the run has ended. It can still be resumed.
pub fn cancel(machine: &Machine, id: &RunId) -> Result<(), EngineError> {
    let (runs, mut was_told) = (Runs::new(&machine.places), false);
    persist(id, || {
        if runs.is_live(id) {
            was_told = was_told || matches!(control::send(&runs.folder(id), Request::Cancel), Ok(Ok(())));
            return Ok(None);
        }
        let (journal, records) = Journal::reopen(&runs, id)?;
        match hobble_history::Run::fold(id.clone(), records, false).map(|run| run.status) {
            Some(Status::Paused | Status::Abandoned) => drop(journal.append_durably(Event::RunCancelled)?),
            _ if was_told => {}
            _ => return Err(EngineError::HasEnded(id.clone())),
        }
        Ok(Some(()))
    })
}

fn persist<T>(
    id: &RunId,
    mut attempt: impl FnMut() -> Result<Option<T>, EngineError>,
) -> Result<T, EngineError> {
    let began = Instant::now();
    while began.elapsed() < TIMEOUT {
        match attempt() {
            Ok(Some(done)) => return Ok(done),
            Ok(None) | Err(EngineError::Journal(JournalError::Busy(_))) => thread::sleep(LOOK_AGAIN),
            Err(error) => return Err(error),
        }
    }
    Err(EngineError::NoResponse(id.clone()))
}
