//! From a unit that may start to its attempt, and from there to what is recorded of it.

use hobble_agents::AgentQuestion;
use hobble_broker::{BrokerError, MAX_REPLY_BYTES};
use hobble_graph::{Cause, Ending, NodeId};
use hobble_history::{Attempt, NodeRun, Status};
use hobble_journal::{Artifact, Basis, Checked, Fault, Next, Tokens};
use hobble_policy::random_name;
use serde_json::Value;

use super::convert;
use super::prompts::{
    FailedAttempt, comment_trailer, exchange_trailer, reply_trailer, revision_trailer, revision_turn,
};
use crate::EngineError;
use crate::attempt::{Attempted, GO_ON, Job, Verdict};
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
    pub(super) question: Option<AgentQuestion>,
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
        prompt_afresh: None,
        merge: None,
        standing_reply: None,
        is_attended: live.attendance.is_some_and(|attendance| attendance.take(node)),
        fallback: None,
        budget_left_usd,
    };
    let Some((template, _)) = written.work.agent() else { return Ok(job) };
    job.prompt = template.render(&job.values)?;
    let (folded, unstarted) = (live.folded(), NodeRun::default());
    let so_far = folded.nodes.named(&job.name).unwrap_or(&unstarted);
    if job.is_attended {
        // The user goes on in the agent's last conversation, which its next turn then starts from.
        let conversation = last_conversation(&so_far.attempts).map_or_else(random_name, Ok);
        job.conversation = Some(conversation.map_err(BrokerError::from)?);
        (job.prompt, job.standing_reply) = (String::new(), Some(last_reply(live, so_far)?));
        return Ok(job);
    }
    let own = so_far.current_attempts();
    let comments = folded.nodes.named(&written.id).into_iter().flat_map(|whole| &whole.memory.comments);
    job.prompt.extend(comments.map(|comment| comment_trailer(comment)));
    job.prompt.extend(so_far.attempts.iter().filter_map(|one| one.exchange.as_ref()).map(exchange_trailer));
    if so_far.memory.is_revising || written.may_ask && own.iter().any(has_ended_its_turn) {
        return go_on(job, so_far);
    }
    job.prompt.extend(so_far.memory.revisions.iter().filter_map(revision_trailer));
    if let Some(failed) = own.iter().rfind(|attempt| has_failed(attempt)) {
        let (reply, check) = (&live.read(failed.reply.as_ref())?, failed.check.as_ref());
        job.prompt += &FailedAttempt { fault: failed.fault, detail: &failed.detail, reply, check }.trailer();
    } else if let Some(parent) = written.continues {
        let id = &live.graph().node(parent).id;
        let last = folded.nodes.named(id).filter(|parent| !parent.current_attempts().is_empty());
        let last = last.and_then(|parent| last_conversation(&parent.attempts));
        job.after = Some(last.ok_or_else(|| EngineError::NoConversation(id.clone()))?);
    }

    // An attempt that was cut short goes on in its own conversation. A retry is a new one.
    let unfinished = own.last().filter(|last| !has_failed(last)).and_then(|last| last.conversation.clone());
    job.conversation = Some(unfinished.map_or_else(random_name, Ok).map_err(BrokerError::from)?);
    Ok(job)
}

/// Makes `job`, which has the node's own prompt, the next turn of the node's conversation. Each turn works on a copy
/// of the one before, so that a turn which was cut short can be told from one with the same words.
fn go_on<'a>(mut job: Job<'a>, so_far: &NodeRun) -> Result<Job<'a>, EngineError> {
    let (live, memory, own) = (job.values.live, &so_far.memory, so_far.current_attempts());
    let revision = memory.revisions.last().filter(|_| memory.is_revising);
    job.merge = revision.and_then(|revision| revision.merge.clone());
    let last_reply = last_reply(live, so_far)?;
    let ended = own.iter().rposition(has_ended_its_turn);
    if ended.is_none() && revision.is_some_and(|revision| revision.speaker.is_none()) {
        (job.prompt, job.standing_reply) = (String::new(), Some(last_reply));
        return Ok(job);
    }

    let (heard, unheard) = memory.revisions.split_at(memory.heard.min(memory.revisions.len()));
    let mut afresh = std::mem::take(&mut job.prompt);
    afresh.extend(heard.iter().filter_map(revision_trailer));
    afresh += &reply_trailer(&last_reply);
    afresh.extend(unheard.iter().filter_map(revision_trailer));
    let mut turn = Vec::from_iter(unheard.iter().filter_map(revision_turn)).join("\n\n");
    if let Some(last) = ended.and_then(|index| own.get(index)) {
        let check = last.check.as_ref();
        let trailer = FailedAttempt { fault: last.fault, detail: &last.detail, reply: "", check }.trailer();
        turn += &trailer;
        turn.extend(last.exchange.iter().map(|exchange| format!("\n\n{}", exchange.answer)));
        afresh += &trailer;
    }
    job.prompt = if turn.is_empty() { GO_ON.to_owned() } else { turn.trim_start().to_owned() };
    job.prompt_afresh = Some(afresh);

    let cut_short = own.len() - ended.map_or(0, |index| index + 1);
    let (before, cut_short) = so_far.attempts.split_at(so_far.attempts.len() - cut_short);
    job.after = last_conversation(before);
    job.conversation =
        Some(last_conversation(cut_short).map_or_else(random_name, Ok).map_err(BrokerError::from)?);
    Ok(job)
}

fn has_failed(attempt: &Attempt) -> bool {
    matches!(attempt.next, Some(Next::Retry { .. } | Next::Failed))
}

/// Whether the agent came to its reply, and is owed an answer or a verdict on its work.
fn has_ended_its_turn(attempt: &Attempt) -> bool {
    let is_judged = attempt.reply.is_some() && attempt.fault.is_some_and(Fault::is_judgement);
    attempt.exchange.is_some() || has_failed(attempt) && is_judged
}

fn last_reply(live: &LiveRun, so_far: &NodeRun) -> Result<String, EngineError> {
    live.read(so_far.attempts.iter().rev().find_map(|attempt| attempt.reply.as_ref()))
}

fn last_conversation(attempts: &[Attempt]) -> Option<String> {
    attempts.iter().rev().find_map(|attempt| attempt.conversation.clone())
}

/// What is recorded of an attempt. An error means that it cannot be.
pub(super) fn report(live: &LiveRun, attempted: Attempted, result: Verdict) -> Result<Ended, EngineError> {
    let Attempted { reply, cost_usd, tokens, check, is_recheck, question, is_attended } = attempted;
    let check = check.map(|check| check.for_the_record(live.broker.masker(), result.is_ok()));
    let saved = reply.as_deref().map(|reply| live.save(reply)).transpose()?;
    let report = NodeResult { cost_usd, tokens, reply: saved, check, question, ..NodeResult::default() };
    let failure = match result {
        Ok(basis) => return Ok((Ending::Passed, NodeResult { basis: Some(basis), ..report })),
        Err(failure) => failure,
    };
    let is_unfinished = matches!(failure.fault, Fault::Cancelled | Fault::Asked);
    let is_final = is_recheck && failure.fault.is_judgement() || is_attended && !is_unfinished;
    let ending = if is_final { Ending::RecheckFailed } else { convert::ending(&failure) };
    let (fault, is_malformed) = (Some(failure.fault), failure.is_malformed);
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
