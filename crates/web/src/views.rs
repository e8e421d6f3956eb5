//! What the page reads of a run, as JSON.

use std::collections::HashMap;
use std::path::Path;

use hobble_broker::Machine;
use hobble_history::{Attempt, Call, CallResult, Catalog, Fate, FileRole, NodeRun, Run, RunStep, Status};
use hobble_journal::{Answer, Asked, Fault, Next, Origin, Outline, Purpose};
use hobble_workspace::{Change, ChangeKind, Changes, EntryKind, FolderChange, View};
use serde_json::{Value, json};

use crate::error::HttpError;
use crate::request::Request;
use crate::task::{is_agent, markdown};

const CALLS_AT_FIRST: usize = 200;

pub(crate) fn outline(run: &Run) -> &[Outline] {
    if let Purpose::Graph(source) = &run.purpose { &source.nodes } else { &[] }
}

pub(crate) fn named<'a>(run: &'a Run, name: &str) -> Result<&'a NodeRun, HttpError> {
    run.nodes.named(name).ok_or_else(|| HttpError::new(404, "this run has no such node"))
}

pub(crate) fn run(run: &Run) -> Value {
    let outlines: HashMap<&str, &Outline> =
        outline(run).iter().map(|node| (node.id.as_str(), node)).collect();
    let nodes = run.nodes.iter().map(|node| row(node, outlines.get(node.id.as_str()).copied()));
    let tasks = run.tasks.iter().map(
        |task| json!({"name": task.spec.name, "goal": task.spec.goal, "worktrees": task.spec.worktrees}),
    );
    json!({
        "tasks": Value::from_iter(tasks),
        "nodes": Value::from_iter(nodes), "notices": run.notices, "workspaces": run.workspaces,
        "folders": Vec::from_iter(run.folders()), "worktrees": Vec::from_iter(run.worktrees.values()),
    })
}

fn row(node: &NodeRun, outline: Option<&Outline>) -> Value {
    let span = |attempt: &Attempt| {
        let ending = match (&attempt.next, attempt.fault) {
            (None, _) => None,
            (Some(Next::Stopped), _) | (_, Some(Fault::Cancelled)) => Some("stopped"),
            (Some(Next::Asked | Next::Wait { .. }), _) | (_, Some(Fault::UsageLimit | Fault::Outage)) => {
                Some("waiting")
            }
            (_, Some(_)) => Some("failed"),
            (_, None) => Some("passed"),
        };
        json!([attempt.started.as_millisecond(), attempt.seconds, ending])
    };
    let status = match node.status {
        Status::Failed if node.is_stopped => json!("stopped"),
        Status::Waiting if node.is_queued => json!("queued"),
        status => json!(status),
    };
    let wait = (node.status == Status::Waiting).then(|| {
        let fault = node.attempts.last().and_then(|last| last.fault).filter(|_| !node.is_queued);
        json!({"why": node.detail, "until": node.waits_until, "fault": fault})
    });
    json!({
        "id": node.id, "status": status, "wait": wait, "basis": node.basis, "runtime": node.runtime, "item": node.item,
        "seconds": node.seconds, "cost_usd": node.cost_usd, "calls": node.calls, "refused": node.refused,
        "depends_on": outline.map_or(&[][..], |outline| &outline.depends_on),
        "is_gate": outline.is_some_and(|outline| outline.is_gate),
        "spans": Value::from_iter(node.attempts.iter().map(span)),
        "instances": Value::from_iter(node.instances.iter().map(|instance| row(instance, None))),
    })
}

pub(crate) fn node(machine: &Machine, run: &Run, name: &str) -> Result<Value, HttpError> {
    let (node, catalog) = (named(run, name)?, Catalog::open(&machine.places)?);
    let replies = node.attempts.iter().map(|attempt| catalog.text(run, attempt.reply.as_ref()));
    let replies = replies.collect::<Result<Vec<_>, _>>()?;
    let prose = replies.iter().map(|reply| reply.as_deref().filter(|_| is_agent(node)));
    let bodies = Vec::from_iter(prose.map(|reply| reply.and_then(markdown::parse_if_marked_up)));
    let asked = run.questions.closed().filter(|question| question.node.as_deref() == Some(name));
    Ok(json!({
        "detail": node.detail, "attempts": node.attempts,
        "replies": replies, "bodies": bodies, "questions": Vec::from_iter(asked),
    }))
}

/// The last of the run's calls that fit `only` and `text`, oldest first, and how many fit each value of `only`. The
/// CLI's own calls are left out unless they were refused.
pub(crate) fn calls(run: &Run, request: &Request) -> Value {
    let (node, text) =
        (request.parameter("node"), request.parameter("text").unwrap_or_default().to_lowercase());
    let last = request.parameter("last").and_then(|count| count.parse().ok()).unwrap_or(CALLS_AT_FIRST);
    let is_refused =
        |call: &Call| run.result_of(call) == CallResult::Refused || !call.refused_hosts.is_empty();
    let has_failed = |call: &Call| matches!(run.result_of(call), CallResult::Failed | CallResult::CutShort);
    let is_shown = |call: &&Call| {
        node.as_ref().is_none_or(|name| call.is_of_node(name))
            && (call.origin != Origin::Runtime || run.result_of(call) == CallResult::Refused)
            && (text.is_empty() || has_words(call, &text))
    };
    let mut calls = Vec::from_iter(run.calls.values().filter(is_shown));
    let counts = json!({
        "all": calls.len(), "refused": calls.iter().filter(|call| is_refused(call)).count(),
        "failed": calls.iter().filter(|call| has_failed(call)).count(),
    });
    match request.parameter("only").as_deref() {
        Some("refused") => calls.retain(|call| is_refused(call)),
        Some("failed") => calls.retain(|call| has_failed(call)),
        _ => {}
    }
    let earlier = calls.len().saturating_sub(last);
    let shown = calls.into_iter().skip(earlier).map(|call| (call, run.result_of(call)));
    json!({"earlier": earlier, "counts": counts, "calls": Vec::from_iter(shown)})
}

/// Whether each of these lower-case words is in something that the page shows of a call.
fn has_words(call: &Call, words: &str) -> bool {
    let texts = [&call.tool, &call.action, &call.reason, &call.output]
        .into_iter()
        .chain(&call.hosts)
        .chain(&call.refused_hosts);
    let texts = texts.map(|text| &**text).chain([call.rule.as_str()]).chain(call.node.as_deref());
    let text = Vec::from_iter(texts).join("\n").to_lowercase();
    words.split_whitespace().all(|word| text.contains(word))
}

/// What a card leaves out of a question.
pub(crate) fn question(run: &Run, request: &Request) -> Result<Value, HttpError> {
    let question = request.required("id")?.parse().ok().and_then(|id| run.questions.get(id));
    let question = question.ok_or_else(|| HttpError::new(404, "this run has asked no such question"))?;
    let check = |node: &NodeRun| {
        let command = node.attempts.last().and_then(|last| last.check.as_ref()).map(|check| &check.command);
        json!({"id": node.id, "status": node.status, "basis": node.basis, "runtime": node.runtime, "command": command})
    };
    let (checks, may_spread) = match &question.asked {
        Asked::Gate { checks, .. } => {
            (checks.iter().filter_map(|id| run.nodes.named(id)).map(check).collect(), false)
        }
        Asked::Agent { .. } => (Vec::new(), false),
        Asked::Call(call) => (Vec::new(), call.takes(Answer::Everywhere)),
    };
    Ok(json!({"checks": checks, "may_spread": may_spread}))
}

/// The files, and one entry for each dependency or build folder.
fn files(changes: &Changes) -> Value {
    let word = |kind: ChangeKind| match kind {
        ChangeKind::Added => "added",
        ChangeKind::Modified => "modified",
        ChangeKind::Deleted => "deleted",
    };
    let file = |Change { path, kind }: &Change| json!({"path": path.to_string_lossy(), "change": word(*kind), "role": FileRole::of(path)});
    let folder = |folder: &FolderChange| json!({"path": folder.path.to_string_lossy(), "change": word(folder.kind), "role": null, "summary": folder.to_string()});
    changes.files.iter().map(file).chain(changes.folders.iter().map(folder)).collect()
}

pub(crate) fn steps(machine: &Machine, run: &Run) -> Result<Value, HttpError> {
    let call =
        |call: &Call| json!({"call": call.call, "node": call.node, "tool": call.tool, "action": call.action});
    let step = |RunStep { workspace, time, before, calls, changes, fate }: RunStep| {
        json!({
            "workspace": workspace, "time": time, "point": before.to_string(), "is_undone": fate == Fate::Undone,
            "calls": Value::from_iter(calls.iter().filter_map(|id| run.calls.get(id)).map(call)),
            "files": changes.map(|changes| files(&changes)),
        })
    };
    Ok(run.steps(&machine.places)?.into_iter().map(step).collect())
}

pub(crate) fn file(machine: &Machine, run: &Run, request: &Request) -> Result<Value, HttpError> {
    let (folder, path) = (request.required("folder")?, request.parameter("path").unwrap_or_default());
    let entry = |(name, kind): (String, EntryKind)| {
        let kind = match kind {
            EntryKind::Folder => "folder",
            EntryKind::File => "file",
            EntryKind::Secret => "secret",
            EntryKind::Other => "other",
        };
        json!({"name": name, "kind": kind})
    };
    Ok(match run.view(&machine.private, machine.secret_values(), Path::new(&folder), Path::new(&path))? {
        View::Folder(entries) => json!({"entries": Value::from_iter(entries.into_iter().map(entry))}),
        View::Text(text) => json!({"text": text}),
    })
}
