//! oh-my-graph's routes and events, in its shapes.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hobble_broker::Machine;
use hobble_engine::Decision;
use hobble_history::{Attempt, Catalog, NodeRun, Run, Status};
use hobble_journal::{Answer, Asked, Event, Next, Origin, Outline, Record};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::HttpError;
use crate::request::Request;
use crate::response::{json, with_type};
use crate::views::{named, outline};

const SCHEMA: u32 = 3;
const MAX_DETAIL_CHARS: usize = 240;
const TRANSCRIPT_ENTRIES: usize = 30;

pub(crate) fn graph(run: &Run) -> Value {
    let node = |Outline { id, depends_on, is_gate, .. }: &Outline| json!({"id": id, "type": if *is_gate { "gate" } else { "claude-run" }, "depends_on": depends_on});
    let nodes = Value::from_iter(outline(run).iter().map(node));
    let graph =
        json!({"run_id": run.id, "available": !outline(run).is_empty(), "name": run.title(), "nodes": nodes});
    match run.status {
        Status::Abandoned => {
            with(graph, json!({"abandoned": true, "hint": format!("hobble resume {}", run.id)}))
        }
        _ => graph,
    }
}

pub(crate) fn result(machine: &Machine, run: &Run, request: &Request) -> Result<Response, HttpError> {
    let node = named(run, &request.required("node")?)?;
    let reply = Catalog::open(&machine.places)?.reply(run, node)?;
    match reply {
        Some(reply) if node.status == Status::Passed => Ok(with_type("text/plain", reply)),
        _ => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// A running node's last calls, from hobble's own record, since it does not read a CLI's transcripts.
pub(crate) fn transcript(run: &Run, request: &Request) -> Result<Response, HttpError> {
    let node = named(run, &request.required("node")?)?;
    let calls = run.calls.values().filter(|call| call.node.as_ref() == Some(&node.id));
    let calls = calls.filter(|call| call.origin == Origin::Agent);
    let entries = calls.map(|call| json!({"type": "tool_use", "name": call.tool, "text": call.action}));
    let mut entries = Vec::from_iter(entries.rev().take(TRANSCRIPT_ENTRIES));
    entries.reverse();
    if node.status != Status::Running || entries.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(json(json!({"node": node.id, "entries": entries})))
}

pub(crate) fn decision(run: &Run, request: &Request, approves: bool) -> Result<Decision, HttpError> {
    #[derive(Deserialize)]
    struct Body {
        node: String,
        #[serde(default)]
        comment: String,
    }
    let Body { node, comment } = request.json()?;
    let open =
        run.questions.open().find(|question| question.is_gate() && question.node.as_ref() == Some(&node));
    let question = open.ok_or_else(|| HttpError::new(409, "the run is not waiting at that gate"))?.id;
    Ok(Decision { question, answer: if approves { Answer::Yes } else { Answer::No }, comment })
}

/// Takes a run's next record in, and gives the events for it.
pub(crate) fn events(run: &mut Run, record: Record) -> Vec<Value> {
    run.apply(record.clone());
    let head = |name| json!({"schema": SCHEMA, "ts": record.time, "run_id": run.id, "event": name});
    translate(run, &record.event).into_iter().map(|(name, fields)| with(head(name), fields)).collect()
}

/// The names and fields for an event that the run has taken in.
fn translate(run: &Run, event: &Event) -> Vec<(&'static str, Value)> {
    let finished = |outcome: &str| vec![("run_finished", json!({"outcome": outcome}))];
    match event {
        Event::RunStarted { .. } | Event::RunResumed { .. } => vec![("run_started", json!({}))],
        Event::RunFinished { passed: true } => finished("passed"),
        Event::RunFinished { passed: false } | Event::RunCancelled => finished("failed"),
        Event::RunPaused { why } => {
            vec![("run_finished", json!({"outcome": "paused", "detail": end_of(why)}))]
        }
        Event::QuestionAsked { node: Some(node), asked: Asked::Gate { .. }, .. } => {
            ["node_started", "gate_paused"].map(|name| (name, json!({"node_id": node}))).into()
        }
        Event::QuestionClosed { question, answer: Some(answer), .. } => {
            let name = if *answer == Answer::No { "gate_rejected" } else { "gate_approved" };
            let gate = run.questions.get(*question).filter(|question| question.is_gate());
            Vec::from_iter(gate.map(|gate| (name, json!({"node_id": gate.node}))))
        }
        Event::NodeStarted { node, .. } => {
            let is_retry = matches!(attempts(run, node), [.., before, _] if is_retried(before));
            vec![(if is_retry { "node_retried" } else { "node_started" }, fields(run, node))]
        }
        Event::NodeFinished { node, basis, detail, cost_usd, tokens, next, .. } => {
            let (name, verdict) = match next {
                Next::Passed | Next::Skipped => {
                    ("node_passed", json!({"verdict": "PASS", "provenance": basis}))
                }
                Next::Failed | Next::Rejected | Next::Stopped => ("node_failed", json!({"verdict": "FAIL"})),
                Next::Round { .. } => ("node_retried", json!({})),
                Next::Retry { .. } | Next::Wait { .. } | Next::Asked => return Vec::new(),
            };
            let usage = tokens.map(|used| json!({"input_tokens": used.input, "output_tokens": used.output}));
            let spent = json!({"detail": end_of(detail), "cost_usd": cost_usd, "cost_unknown": cost_usd.is_none(), "usage": usage});
            vec![(name, with(with(fields(run, node), spent), verdict))]
        }
        _ => Vec::new(),
    }
}

fn attempts<'a>(run: &'a Run, node: &str) -> &'a [Attempt] {
    run.nodes.named(node).map_or(&[], NodeRun::current_attempts)
}

fn fields(run: &Run, node: &str) -> Value {
    let attempts = attempts(run, node);
    json!({
        "node_id": node, "session_id": attempts.last().and_then(|last| last.conversation.as_ref()),
        "retries": attempts.iter().filter(|attempt| is_retried(attempt)).count(),
        "round": run.nodes.named(node).map(|node| node.round),
    })
}

fn is_retried(attempt: &Attempt) -> bool {
    matches!(attempt.next, Some(Next::Retry { .. }))
}

/// Adds the fields of `more`, less those that are zero or empty.
fn with(mut object: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut object, more) {
        let is_empty =
            |value: &Value| value.is_null() || *value == false || *value == "" || value.as_f64() == Some(0.0);
        fields.extend(more.into_iter().filter(|(_, value)| !is_empty(value)));
    }
    object
}

fn end_of(text: &str) -> String {
    text.chars().skip(text.chars().count().saturating_sub(MAX_DETAIL_CHARS)).collect()
}
