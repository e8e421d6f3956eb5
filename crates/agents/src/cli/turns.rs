//! The turns of an interactive CLI. Its hooks tell of a turn's start, and of an ordinary end. None tells of a turn
//! that the user interrupts or that fails, so the CLI's own files are watched for that.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use hobble_broker::{BrokerError, Session, Undos};
use hobble_policy::Explain;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::poll::poll_during;
use super::task::OnTask;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Whether the CLI's own files show that the turn is over.
pub(crate) type HasEnded = Box<dyn FnMut() -> bool + Send>;

pub(crate) struct Turns<'a> {
    session: &'a Session<'a>,
    undos: Mutex<Undos>,
    /// Set during a turn.
    open: Mutex<Option<HasEnded>>,
    task: Option<OnTask<'a>>,
    /// Until the first turn.
    briefing: Mutex<Option<&'a str>>,
}

impl<'a> Turns<'a> {
    pub(crate) fn new(session: &'a Session<'a>, task: Option<OnTask<'a>>) -> Result<Self, BrokerError> {
        let undos = Undos::from_now(&session.machine().places).map_err(|error| error.hinted())?;
        let briefing = task.and_then(|task| task.briefing).into();
        Ok(Self { session, undos: undos.into(), open: Mutex::default(), task, briefing })
    }

    /// Gives the hook's answer, which both CLIs read alike.
    pub(crate) fn begin(
        &self,
        prompt: &str,
        transcript: Option<&Path>,
        has_ended: HasEnded,
    ) -> Result<Value, BrokerError> {
        let mut open = self.open.lock();
        if let Some(task) = self.task {
            task.observer.begun(prompt)?;
            transcript.map(|file| task.conversation.set_current(file)).transpose()?;
        }
        let taken_back = self.session.begin_turn(prompt, &mut self.undos.lock())?;
        *open = Some(has_ended);
        let news = String::from_iter(self.briefing.lock().take().into_iter().chain(taken_back.as_deref()));
        if news.is_empty() {
            return Ok(json!({}));
        }
        Ok(json!({"hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": news}}))
    }

    pub(crate) fn end(&self, reply: Option<&str>) -> Result<(), BrokerError> {
        let mut open = self.open.lock();
        *open = None;
        self.close(reply)
    }

    fn close(&self, reply: Option<&str>) -> Result<(), BrokerError> {
        if let Some(task) = self.task {
            task.observer.ended(reply);
        }
        self.session.end_turn()
    }

    /// For as long as `work` lasts, ends each turn that has stopped with no hook.
    pub(crate) fn watch_during<T>(&self, work: impl FnOnce() -> T) -> T {
        let end_if_stopped = || {
            let mut open = self.open.lock();
            if open.take_if(|has_ended| has_ended()).is_some()
                && let Err(error) = self.close(None)
            {
                let _ = self.session.notice(&format!("no restore point was saved: {}", error.explain()));
            }
            ControlFlow::Continue(())
        };
        poll_during(POLL_INTERVAL, end_if_stopped, work)
    }
}
