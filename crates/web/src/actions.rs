//! Answering, cancelling and resuming. A run that has to be resumed for it goes on in the background.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hobble_broker::{Stop, User};
use hobble_engine::{Amendments, Decision, Delivery, EngineError, Resumption, WhichGraph};
use hobble_history::{Run, Status};
use hobble_journal::{Answer, JournalError, Question, Record};
use hobble_policy::Explain;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Admitted;
use crate::background;
use crate::error::HttpError;
use crate::response::json;
use crate::server::State;

/// A run is shown as ended a moment before its process lets go of it.
const LETTING_GO: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(25);

pub(crate) fn answer(state: &Arc<State>, run: &Run, decision: &Decision) -> Result<Response, HttpError> {
    // The plan holds the run's lock, so only its refusal is kept.
    let stale = match hobble_engine::answer(&state.fresh_machine()?, &run.id, decision)? {
        Delivery::Taken => return Ok(accepted()),
        Delivery::ByResuming(plan) => plan.stale.first().map(|refusal| HttpError(409, refusal.explain())),
    };
    // With its sign, the number cannot be taken for a node's name.
    let number = format!("+{}", decision.question);
    let flag = if decision.answer == Answer::Yes { "--yes" } else { "--no" };
    let args = [run.id.as_str(), &number, flag, "--comment", "-"];
    background::start(state, &run.directory, "answer", &args, &decision.comment)?;
    stale.map_or_else(|| Ok(accepted()), Err)
}

pub(crate) fn cancel(state: &State, run: &Run) -> Result<Value, HttpError> {
    hobble_engine::cancel(&state.machine, &run.id)?;
    Ok(json!({}))
}

/// The flags of `hobble resume`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ResumeFlags {
    retry_failed: bool,
    again: Vec<String>,
}

/// What `resume` would do, as `hobble resume --dry-run` says it. If only a rejected gate keeps the run from going
/// on, that is the plan for asking there `again`.
pub(crate) fn plan_resume(state: &State, run: &Run, request: &Admitted) -> Result<Value, HttpError> {
    let ResumeFlags { retry_failed, mut again } = request.json()?;
    let (_working, machine) = (state.begin_work()?, state.fresh_machine()?);
    let began = Instant::now();
    loop {
        let amendments = Amendments {
            graph: WhichGraph::Edited,
            retry_failed,
            again: again.clone(),
            ..Amendments::default()
        };
        match Resumption::plan(&machine, &run.id, amendments) {
            Err(EngineError::Rejected { gate, .. }) if !again.contains(&gate) => again.push(gate),
            Err(EngineError::Journal(JournalError::Busy(_)))
                if run.status != Status::Running && began.elapsed() < LETTING_GO =>
            {
                thread::sleep(LOOK_AGAIN)
            }
            plan => {
                let Resumption { edited, undone, notes, .. } = plan?;
                return Ok(json!({"again": again, "edited": edited, "undone": undone, "notes": notes}));
            }
        }
    }
}

pub(crate) fn resume(state: &Arc<State>, run: &Run, request: &Admitted) -> Result<Response, HttpError> {
    let ResumeFlags { retry_failed, again } = request.json()?;
    if run.status == Status::Passed {
        return Err(EngineError::HasEnded(run.id.clone()).into());
    }
    let again = Vec::from_iter(again.iter().map(|node| format!("--again={node}")));
    let mut args = vec![run.id.as_str()];
    args.extend(retry_failed.then_some("--retry-failed"));
    args.extend(again.iter().map(String::as_str));
    background::start(state, &run.directory, "resume", &args, "")?;
    Ok(accepted())
}

fn accepted() -> Response {
    (StatusCode::ACCEPTED, json(json!({}))).into_response()
}

/// The user, who answers on the page and not through this.
pub(crate) struct Page;

impl User for Page {
    fn ask(&self, _: Option<&str>, _: &Question, _: &Stop) -> Answer {
        Answer::NobodyToAsk
    }

    fn can_be_waited_for(&self) -> bool {
        true
    }

    fn observe(&self, _: &Record) {}
}
