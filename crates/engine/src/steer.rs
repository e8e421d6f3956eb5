//! Answering, commenting on and cancelling a run from another process. A live run is asked through its socket, and any other
//! is taken over through its journal's lock, so a journal never has two writers.

use std::thread;
use std::time::{Duration, Instant};

use hobble_broker::Machine;
use hobble_checkouts::{Task, TaskState, Tasks};
use hobble_history::{Catalog, Question, Questions, Run, Status};
use hobble_journal::{Answer, Event, Journal, JournalError, RunId, Runs};

use crate::control::{self, Decision, DecisionError, Request};
use crate::{Amendments, EngineError, Resumption, Revision, RevisionError};

/// How long to wait for an invocation to start listening, or to end.
const TIMEOUT: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(25);

pub enum Delivery {
    Taken,
    /// No process holds the run. The decision takes effect when this is run.
    ByResuming(Box<Resumption>),
}

pub fn answer(machine: &Machine, id: &RunId, decision: &Decision) -> Result<Delivery, EngineError> {
    answer_with(machine, id, decision, &Amendments::default())
}

/// The user's comment on a task: the answer if its agent has asked a question, and otherwise a revision.
pub fn comment(
    machine: &Machine,
    task: &Task,
    text: &str,
    amendments: Amendments,
) -> Result<Delivery, EngineError> {
    let revision = Revision::comment(text);
    revision.require_fit(task)?;
    // A task is ready once one try has passed, and the comment is then about that one.
    let asked =
        task.questions().into_iter().filter(|asked| asked.is_agents() && task.state != TaskState::Ready);
    match Vec::from_iter(asked)[..] {
        [] => Ok(Delivery::ByResuming(Resumption::revise(machine, task, revision, amendments)?.into())),
        [only] => {
            let decision = Decision { question: only.id, answer: Answer::Yes, comment: text.to_owned() };
            answer_with(machine, &task.run.id, &decision, &amendments)
        }
        _ => Err(RevisionError::SeveralQuestions(task.name().to_owned()).into()),
    }
}

/// `amendments` hold if the run has to be resumed.
fn answer_with(
    machine: &Machine,
    id: &RunId,
    decision: &Decision,
    amendments: &Amendments,
) -> Result<Delivery, EngineError> {
    let runs = Runs::new(&machine.places);
    persist(id, || {
        let run = Catalog::open(&machine.places)?.read(id)?;
        require_open(&run.questions, decision)?;
        require_open_task(run, decision)?;
        if !runs.is_live(id) {
            let amendments = Amendments { decisions: vec![decision.clone()], ..amendments.clone() };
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

/// A try may still have a question when another has been merged. Its agent is not to work on.
fn require_open_task(run: Run, decision: &Decision) -> Result<(), RevisionError> {
    let is_it = |asked: &&Question| asked.id == decision.question && asked.is_agents();
    match Tasks::of_run(&run.into()).iter().find(|task| task.questions().iter().any(is_it)) {
        Some(task) if task.state.is_closed() => {
            Err(RevisionError::Closed(task.name().to_owned(), task.state))
        }
        _ => Ok(()),
    }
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
        match Run::fold(id.clone(), records, false).map(|run| run.status) {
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
