//! Answering, cancelling and resuming.

use std::net::{Shutdown, TcpStream};
use std::sync::Mutex;

use hobble_broker::{Stop, StopReason, User};
use hobble_engine::{Amendments, Decision, Delivery, EngineError, Resumption};
use hobble_history::{Run, Status};
use hobble_journal::{Answer, Question, Record};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Admitted;
use crate::error::Failure;
use crate::http::Response;
use crate::routes::Handled;
use crate::server::State;

pub(crate) fn answer(state: &State, run: &Run, decision: &Decision, stream: &TcpStream) -> Handled {
    match hobble_engine::answer(&state.fresh_machine()?, &run.id, decision)? {
        Delivery::Taken => Ok(Some(accepted())),
        Delivery::ByResuming(resumption) => carry_out(state, *resumption, stream),
    }
}

pub(crate) fn cancel(state: &State, run: &Run) -> Result<Value, Failure> {
    hobble_engine::cancel(&state.machine, &run.id)?;
    Ok(json!({}))
}

/// With the stored graph: the page has not shown what was edited.
pub(crate) fn resume(state: &State, run: &Run, request: &Admitted, stream: &TcpStream) -> Handled {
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
    carry_out(state, Resumption::plan(&state.fresh_machine()?, &run.id, amendments)?, stream)
}

fn accepted() -> Response {
    Response::json(202, &json!({}))
}

/// The leg runs on this connection's thread. The request is answered once the leg is on record, so that the
/// page hears of one that cannot start.
fn carry_out(state: &State, resumption: Resumption, stream: &TcpStream) -> Handled {
    let (_working, stop) = (state.begin_work()?, Stop::default());
    let with_the_server = stop.clone();
    state.stop.on_trigger(move || with_the_server.trigger(StopReason::Cancelled));
    let stale = resumption.stale.first().map(|refusal| Failure(409, refusal.to_string()).into());
    let page = Page { pending: Mutex::new(Some((stream, stale.unwrap_or_else(accepted)))) };
    let ended = resumption.run(&page, &stop);
    match page.pending.into_inner() {
        Ok(Some((_, response))) => Ok(ended.map(|_| Some(response))?),
        _ => Ok(None),
    }
}

/// The user, who answers on the page and not through this.
#[derive(Default)]
pub(crate) struct Page<'a> {
    pending: Mutex<Option<(&'a TcpStream, Response)>>,
}

impl User for Page<'_> {
    fn ask(&self, _: Option<&str>, _: &Question, _: &Stop) -> Answer {
        Answer::NobodyToAsk
    }

    fn can_be_waited_for(&self) -> bool {
        true
    }

    fn observe(&self, _: &Record) {
        if let Some((stream, response)) = self.pending.lock().ok().and_then(|mut pending| pending.take()) {
            let _ = response.send(stream).and_then(|()| stream.shutdown(Shutdown::Both));
        }
    }
}
