//! Answering, cancelling and resuming. A resumed run belongs to the server and not to the request: it goes on
//! when the page is closed, and is stopped when the server is.

use std::sync::{Arc, mpsc};
use std::thread;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hobble_broker::{Stop, StopReason, User};
use hobble_engine::{Amendments, Decision, Delivery, EngineError, Resumption};
use hobble_history::{Run, Status};
use hobble_journal::{Answer, Question, Record};
use hobble_policy::Explain;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Admitted;
use crate::error::HttpError;
use crate::response::json;
use crate::server::{STACK_BYTES, State};

pub(crate) fn answer(state: &Arc<State>, run: &Run, decision: &Decision) -> Result<Response, HttpError> {
    match hobble_engine::answer(&state.fresh_machine()?, &run.id, decision)? {
        Delivery::Taken => Ok(accepted()),
        Delivery::ByResuming(resumption) => carry_out(state.clone(), *resumption),
    }
}

pub(crate) fn cancel(state: &State, run: &Run) -> Result<Value, HttpError> {
    hobble_engine::cancel(&state.machine, &run.id)?;
    Ok(json!({}))
}

/// Resumes with the stored graph: the page has not shown what was edited.
pub(crate) fn resume(state: &Arc<State>, run: &Run, request: &Admitted) -> Result<Response, HttpError> {
    #[derive(Deserialize)]
    struct Body {
        #[serde(default)]
        retry_failed: bool,
    }
    let amendments =
        Amendments { retry_failed: request.json::<Body>()?.retry_failed, ..Amendments::default() };
    if run.status == Status::Passed {
        return Err(EngineError::HasEnded(run.id.clone()).into());
    }
    carry_out(state.clone(), Resumption::plan(&state.fresh_machine()?, &run.id, amendments)?)
}

fn accepted() -> Response {
    (StatusCode::ACCEPTED, json(json!({}))).into_response()
}

/// Resumes the run on a thread of its own. The request is answered at the first record, so that the page hears
/// of a run that cannot start.
fn carry_out(state: Arc<State>, resumption: Resumption) -> Result<Response, HttpError> {
    let stale = resumption.stale.first().map(|refusal| HttpError(409, refusal.explain()));
    let (started, first_record) = mpsc::channel();
    let run = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let _working = state.begin_work()?;
        let stop = Stop::default();
        let with_the_server = stop.clone();
        state.stop.on_trigger(move || with_the_server.trigger(StopReason::Cancelled));
        resumption.run(&Page { started: Some(started) }, &stop)?;
        Ok::<_, HttpError>(())
    })?;
    if first_record.recv().is_err() {
        run.join().map_err(|_| HttpError::new(500, "the run could not be resumed"))??;
    }
    stale.map_or_else(|| Ok(accepted()), Err)
}

/// The user, who answers on the page and not through this.
#[derive(Default)]
pub(crate) struct Page {
    /// Told of each record, for the request that waits for the first.
    started: Option<mpsc::Sender<()>>,
}

impl User for Page {
    fn ask(&self, _: Option<&str>, _: &Question, _: &Stop) -> Answer {
        Answer::NobodyToAsk
    }

    fn can_be_waited_for(&self) -> bool {
        true
    }

    fn observe(&self, _: &Record) {
        if let Some(started) = &self.started {
            let _ = started.send(());
        }
    }
}
