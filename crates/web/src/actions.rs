//! Answering, cancelling and resuming. A run that has to be resumed for it goes on in the background.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hobble_broker::{Stop, User};
use hobble_engine::{Amendments, Decision, Delivery, EngineError, Resumption, WhichGraph};
use hobble_history::{Run, Status};
use hobble_journal::{Answer, Question, Record};
use hobble_policy::Explain;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Admitted;
use crate::background;
use crate::error::HttpError;
use crate::response::json;
use crate::server::State;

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
#[derive(Deserialize)]
struct ResumeFlags {
    #[serde(default)]
    retry_failed: bool,
    #[serde(default)]
    keep_graph: bool,
}

/// What `resume` would do, as `hobble resume --dry-run` says it.
pub(crate) fn plan_resume(state: &State, run: &Run, request: &Admitted) -> Result<Value, HttpError> {
    let ResumeFlags { retry_failed, keep_graph } = request.json()?;
    let graph = if keep_graph { WhichGraph::Stored } else { WhichGraph::Edited };
    let amendments = Amendments { graph, retry_failed, ..Amendments::default() };
    let _working = state.begin_work()?;
    let plan = Resumption::plan(&state.fresh_machine()?, &run.id, amendments)?;
    Ok(json!({"to_run": plan.to_run(), "edited": plan.edited, "undone": plan.undone, "notes": plan.notes}))
}

pub(crate) fn resume(state: &Arc<State>, run: &Run, request: &Admitted) -> Result<Response, HttpError> {
    let ResumeFlags { retry_failed, keep_graph } = request.json()?;
    if run.status == Status::Passed {
        return Err(EngineError::HasEnded(run.id.clone()).into());
    }
    let mut args = vec![run.id.as_str()];
    args.extend(retry_failed.then_some("--retry-failed"));
    args.extend(keep_graph.then_some("--keep-graph"));
    background::start(state, &run.directory, "resume", &args, "")?;
    Ok(accepted())
}

fn accepted() -> Response {
    (StatusCode::ACCEPTED, json(json!({}))).into_response()
}

/// The user, who answers on the page and not through this.
#[derive(Default)]
pub(crate) struct Page {}

impl User for Page {
    fn ask(&self, _: Option<&str>, _: &Question, _: &Stop) -> Answer {
        Answer::NobodyToAsk
    }

    fn can_be_waited_for(&self) -> bool {
        true
    }

    fn observe(&self, _: &Record) {}
}
