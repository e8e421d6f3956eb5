//! What a task's page shows. Its buttons are in `actions`.

pub(crate) mod actions;
pub(crate) mod job;
pub(crate) mod markdown;

use std::fs;
use std::sync::Arc;

use hobble_broker::Machine;
use hobble_checkouts::{GRACE_DAYS, Task, TaskSummary, Tasks};
use hobble_history::{Attempt, Catalog, NodeRun, Run, Status};
use hobble_journal::{Asked, Fault, Remains, Runs, Speaker};
use serde_json::{Value, json};

use crate::actions::Page;
use crate::error::HttpError;
use crate::request::Request;

/// The page shows the latest replies. A node's panel has them all.
const MAX_REPLIES: usize = 30;

/// The task that `?task=` names. With `?worktree=`, the replies and checks are those of that try.
pub(crate) fn view(machine: &Machine, run: &Run, request: &Request) -> Result<Value, HttpError> {
    let catalog = Catalog::open(&machine.places)?;
    let tasks = Tasks::read_run(machine, &Page, &Arc::new(run.clone()));
    let task = tasks.named(&request.required("task")?).ok_or_else(no_such_task)?;
    let chosen = request.parameter("worktree").map_or_else(|| task.chosen.clone(), |name| vec![name]);
    let shown = Task { chosen, ..task.clone() };
    let nodes = shown.nodes();
    let at_work = nodes.iter().filter(|node| is_at_work(run, node));
    let revisions = task.record.revisions.iter().map(|(_, revised)| revised);
    let mut reviews = revisions.filter(|revised| revised.speaker == Some(Speaker::User));
    let seen = reviews.next_back().map(|revised| &revised.seen);
    let seen = seen.filter(|seen| seen.keys().all(|name| shown.chosen.contains(name)));
    let tries = task.tries();
    let pickable = tries.iter().filter(|one| task.pickable(&one.name).is_ok());
    Ok(json!({
        "summary": TaskSummary::of(&catalog, [task]).pop(),
        "commits": Vec::from_iter(shown.work().map(|worktree| &worktree.commit)),
        "reviewed": seen.map(|seen| Vec::from_iter(seen.values())),
        "checks": Value::from_iter(nodes.iter().copied().filter_map(last_check)),
        "messages": messages(&catalog, &shown, &nodes)?,
        "at_work": Vec::from_iter(at_work.map(|node| &node.id)),
        "tries": tries, "pickable": Vec::from_iter(pickable.map(|one| &one.name)),
        "is_removed": task.record.remains == Remains::Nothing, "days_to_undo": GRACE_DAYS,
    }))
}

/// What the agent of `?node=` is saying now.
pub(crate) fn live_reply(machine: &Machine, run: &Run, request: &Request) -> Result<Value, HttpError> {
    let node = run.nodes.named(&request.required("node")?).filter(|node| is_at_work(run, node));
    let file = node.map(|node| Runs::new(&machine.places).live_reply_file(&run.id, &node.id));
    let bytes = file.and_then(|file| fs::read(file).ok()).unwrap_or_default();
    Ok(json!(markdown::parse(&String::from_utf8_lossy(&bytes))))
}

fn no_such_task() -> HttpError {
    HttpError::new(404, "this run has no such task")
}

pub(crate) fn is_agent(node: &NodeRun) -> bool {
    node.runtime.as_deref() != Some("shell")
}

/// Whether its agent is in an attempt, which may be waiting for an answer.
fn is_at_work(run: &Run, node: &NodeRun) -> bool {
    run.status == Status::Running && is_agent(node) && node.running_attempt().is_some()
}

fn last_check(node: &NodeRun) -> Option<Value> {
    let attempt = node.current_attempts().iter().rfind(|attempt| attempt.check.is_some())?;
    let has_failed = matches!(attempt.fault, Some(Fault::VerifyFailed | Fault::VerifyError));
    if attempt.fault.is_some() && !has_failed {
        return None;
    }
    let check = attempt.check.as_ref()?;
    let command = hobble_graph::pins::shown(&check.command);
    Some(json!({"node": node.id, "command": command, "output": check.output, "has_failed": has_failed}))
}

/// The question that `attempt` ended with, and its options, as Markdown. `None` if its reply says it already.
fn question_beyond(reply: &str, run: &Run, node: &NodeRun, attempt: &Attempt) -> Option<String> {
    if attempt.fault != Some(Fault::Asked) {
        return None;
    }
    let all = run.questions.closed().chain(run.questions.open());
    let mut since = all.filter(|one| one.node.as_ref() == Some(&node.id) && one.time >= attempt.started);
    let (text, options) = since.find_map(|one| match &one.asked {
        Asked::Agent { text, options } => Some((text, options)),
        _ => None,
    })?;
    let options = String::from_iter(options.iter().map(|option| format!("\n- {option}")));
    (!reply.contains(&**text)).then(|| format!("{text}\n{options}"))
}

/// The agents' replies and what was sent back to them, oldest first.
fn messages(catalog: &Catalog, task: &Task, nodes: &[&NodeRun]) -> Result<Vec<Value>, HttpError> {
    let mut replies = Vec::new();
    for node in nodes.iter().filter(|node| is_agent(node)) {
        let replied = node
            .attempts
            .iter()
            .filter(|attempt| attempt.reply.is_some() || attempt.fault == Some(Fault::Asked));
        replies.extend(replied.map(|attempt| (node, attempt)));
    }
    replies.sort_by_key(|(_, attempt)| attempt.started);
    let mut all = Vec::new();
    for (node, attempt) in replies.iter().skip(replies.len().saturating_sub(MAX_REPLIES)) {
        let (time, text) = (attempt.started, catalog.text(&task.run, attempt.reply.as_ref())?);
        let text = text.unwrap_or_default();
        let mut body = markdown::parse(&text);
        body.extend(markdown::parse(&question_beyond(&text, &task.run, node, attempt).unwrap_or_default()));
        let (from, fault) = (&attempt.runtime, attempt.fault);
        all.push((time, json!({"time": time, "from": from, "node": node.id, "body": body, "fault": fault})));
        if let Some(exchange) = &attempt.exchange {
            let body = markdown::parse(&exchange.answer);
            all.push((time, json!({"from": Speaker::User, "body": body})));
        }
    }
    for (time, revised) in &task.record.revisions {
        if revised.speaker.is_some() && nodes.iter().any(|node| revised.told.contains(&node.id)) {
            let body = markdown::parse(&revised.text);
            all.push((*time, json!({"time": time, "from": revised.speaker, "body": body})));
        }
    }
    all.sort_by_key(|(time, _)| *time);
    Ok(all.into_iter().map(|(_, message)| message).collect())
}
