//! From a unit that may start to its attempt, and from there to what is recorded of it.

use hobble_broker::{BrokerError, MAX_REPLY_BYTES};
use hobble_graph::{Cause, Ending, NodeId};
use hobble_history::{Attempt, NodeRun, Status};
use hobble_journal::{Artifact, Basis, Checked, Fault, Next, Tokens};
use hobble_policy::random_name;
use serde_json::Value;

use super::convert;
use super::prompts::{FailedAttempt, comment_trailer};
use crate::EngineError;
use crate::attempt::{Attempted, Job, Verdict};
use crate::live_run::{LiveRun, NodeValues};

/// How an attempt, a gate or a whole `for_each` ended.
#[derive(Default)]
pub(super) struct NodeResult {
    pub(super) basis: Option<Basis>,
    pub(super) detail: String,
    pub(super) cost_usd: Option<f64>,
    pub(super) tokens: Option<Tokens>,
    pub(super) reply: Option<Artifact>,
    pub(super) fault: Option<Fault>,
    pub(super) is_malformed: bool,
    pub(super) check: Option<Checked>,
    /// The feedback for the loop that it may fire.
    pub(super) payload: String,
}

/// What the scheduler is told, and what is recorded.
pub(super) type Ended = (Ending, NodeResult);

impl NodeResult {
    pub(super) fn saying(detail: impl ToString) -> Self {
        Self { detail: detail.to_string(), ..Self::default() }
    }
}

/// The next attempt of a node or an instance, with its prompt and conversation.
pub(super) fn assign(
    node: NodeId,
    values: NodeValues,
    budget_left_usd: Option<f64>,
) -> Result<Job, EngineError> {
    let (live, written) = (values.live, values.live.graph().node(node));
    let (name, workspace) = (values.name.clone(), live.prepared.workspace_of(node)?.clone());
    let mut job = Job {
        node,
        name,
        values,
        workspace,
        prompt: String::new(),
        conversation: None,
        after: None,
        budget_left_usd,
    };
    let Some((template, _)) = written.work.agent() else { return Ok(job) };
    job.prompt = template.render(&job.values)?;
    let folded = live.folded();
    let own = folded.nodes.named(&job.name).map_or(&[][..], NodeRun::current_attempts);
    let comments = folded.nodes.named(&written.id).into_iter().flat_map(|whole| &whole.memory.comments);
    job.prompt.extend(comments.map(|comment| comment_trailer(comment)));
    let has_failed = |attempt: &&Attempt| matches!(attempt.next, Some(Next::Retry { .. } | Next::Failed));
    if let Some(failed) = own.iter().rfind(has_failed) {
        let (reply, check) = (&live.read(failed.reply.as_ref())?, failed.check.as_ref());
        job.prompt += &FailedAttempt { fault: failed.fault, detail: &failed.detail, reply, check }.trailer();
    } else if let Some(parent) = written.continues {
        let id = &live.graph().node(parent).id;
        let last =
            folded.nodes.named(id).and_then(|parent| parent.current_attempts().last()?.conversation.clone());
        job.after = Some(last.ok_or_else(|| EngineError::NoConversation(id.clone()))?);
    }

    // An attempt that was cut short goes on in its own conversation. A retry is a new one.
    let unfinished = own.last().filter(|last| !has_failed(last)).and_then(|last| last.conversation.clone());
    job.conversation = Some(unfinished.map_or_else(random_name, Ok).map_err(BrokerError::from)?);
    Ok(job)
}

/// What is recorded of an attempt. An error means that it cannot be.
pub(super) fn report(live: &LiveRun, attempted: Attempted, result: Verdict) -> Result<Ended, EngineError> {
    let Attempted { reply, cost_usd, tokens, check } = attempted;
    let check = check.map(|check| check.for_the_record(live.broker.masker()));
    let saved = reply.as_deref().map(|reply| live.save(reply)).transpose()?;
    let report = NodeResult { cost_usd, tokens, reply: saved, check, ..NodeResult::default() };
    let failure = match result {
        Ok(basis) => return Ok((Ending::Passed, NodeResult { basis: Some(basis), ..report })),
        Err(failure) => failure,
    };
    let (ending, fault, is_malformed) =
        (convert::ending(&failure), Some(failure.fault), failure.is_malformed);
    let (reply, check) = (reply.as_deref().unwrap_or_default(), report.check.as_ref());
    let payload = FailedAttempt { fault, detail: &failure.detail, reply, check }.payload();
    Ok((ending, NodeResult { detail: failure.detail, fault, is_malformed, payload, ..report }))
}

/// The verdict of a `for_each` node as a whole. Its artifact is the JSON array of its instances'.
pub(super) fn gather(live: &LiveRun, node: NodeId, passed: bool) -> Result<Ended, EngineError> {
    let (written, folded) = (live.graph().node(node), live.folded());
    let instances = folded.nodes.named(&written.id).map_or(&[][..], |whole| &whole.instances);
    let failed = |is_judgement| Ending::Failed { cause: Cause::RunError, is_judgement };
    if !passed {
        let (mut payloads, mut is_judgement) = (Vec::new(), true);
        for instance in instances.iter().filter(|instance| instance.status == Status::Failed) {
            let last = instance.current_attempts().last();
            let (fault, check) = last.map_or((None, None), |last| (last.fault, last.check.as_ref()));
            let reply = &live.read(instance.reply.as_ref())?;
            let payload = FailedAttempt { fault, detail: &instance.detail, reply, check }.payload();
            is_judgement &= fault.is_some_and(Fault::is_judgement);
            payloads.push(format!("{}: {payload}", instance.item.as_deref().unwrap_or_default()));
        }
        let detail = format!("{} of its {} instances failed", payloads.len(), instances.len());
        let report = NodeResult { payload: payloads.join("\n\n"), ..NodeResult::saying(detail) };
        return Ok((failed(is_judgement), report));
    }
    let (mut replies, mut bytes) = (Vec::new(), 0);
    for instance in instances {
        let reply = live.read(instance.reply.as_ref())?;
        bytes += reply.len();
        if bytes > MAX_REPLY_BYTES {
            let detail = "its instances' replies are over the limit of 16 MiB";
            return Ok((failed(false), NodeResult::saying(detail)));
        }
        let json = written.output.as_ref().and_then(|_| serde_json::from_str(&reply).ok());
        replies.push(json.unwrap_or(Value::String(reply)));
    }
    let basis = instances.iter().find_map(|instance| instance.basis).unwrap_or(Basis::ExitOnly);
    let reply = live.save(&Value::Array(replies).to_string())?;
    Ok((Ending::Passed, NodeResult { basis: Some(basis), reply: Some(reply), ..NodeResult::default() }))
}
