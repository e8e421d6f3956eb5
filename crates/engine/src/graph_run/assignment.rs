//! From a unit that may start to its attempt, and from there to what is recorded of it.

use hobble_broker::{MAX_REPLY_BYTES, Stop};
use hobble_graph::{Cause, Ending, NodeId, Values};
use hobble_history::{NodeRun, Status};
use hobble_journal::{Artifact, Basis, Checked, Fault, Next, Tokens};
use hobble_policy::random_name;
use serde_json::Value;

use super::convert;
use super::live_run::{LiveRun, NodeValues};
use super::prompts::{FailedAttempt, comment_trailer};
use crate::EngineError;
use crate::attempt::{Attempted, Attempts, Job};

/// An attempt that is ready to be made.
pub(super) struct Assignment<'a> {
    node: NodeId,
    pub(super) known: NodeValues<'a>,
    pub(super) prompt: String,
    pub(super) conversation: Option<String>,
    after: Option<String>,
}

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

impl NodeResult {
    pub(super) fn saying(detail: impl ToString) -> Self {
        Self { detail: detail.to_string(), ..Self::default() }
    }
}

impl<'a> Assignment<'a> {
    pub(super) fn new(node: NodeId, known: NodeValues<'a>) -> Result<Self, EngineError> {
        let (live, written) = (known.live, known.live.graph().node(node));
        let Some((template, _)) = written.work.agent() else {
            return Ok(Self { node, known, prompt: String::new(), conversation: None, after: None });
        };
        let mut prompt = template.render(&known)?;
        let folded = live.folded();
        let own = folded.nodes.named(&known.name).map_or(&[][..], NodeRun::current_attempts);
        let comments = folded.nodes.named(&written.id).into_iter().flat_map(|whole| &whole.memory.comments);
        prompt.extend(comments.map(|comment| comment_trailer(comment)));
        let has_failed = |next: &Option<Next>| matches!(next, Some(Next::Retry { .. } | Next::Failed));
        let failed = own.iter().rfind(|attempt| has_failed(&attempt.next));
        if let Some(failed) = failed {
            let reply = failed.reply.as_ref().map(|reply| live.read(reply)).transpose()?.unwrap_or_default();
            let check = failed.check.as_ref();
            prompt += &FailedAttempt { fault: failed.fault, detail: &failed.detail, reply: &reply, check }
                .trailer();
        }

        // An attempt that was cut short goes on in its own conversation. A retry is a new one.
        let unfinished = own.last().filter(|last| !has_failed(&last.next));
        let conversation = match unfinished.and_then(|last| last.conversation.clone()) {
            Some(name) => name,
            None => random_name().map_err(hobble_broker::BrokerError::from)?,
        };
        let after = written.continues.filter(|_| failed.is_none()).map(|parent| {
            let id = &live.graph().node(parent).id;
            let last = folded.nodes.named(id).and_then(|parent| parent.current_attempts().last());
            last.and_then(|last| last.conversation.clone())
                .ok_or_else(|| EngineError::NoConversation(id.clone()))
        });
        Ok(Self { node, prompt, conversation: Some(conversation), after: after.transpose()?, known })
    }

    /// Makes the attempt. An error means that the result cannot be recorded.
    pub(super) fn carry_out(
        &self,
        attempts: &Attempts,
        budget_left_usd: Option<f64>,
        stop: &Stop,
    ) -> Result<(Ending, NodeResult), EngineError> {
        let Self { node, known, .. } = self;
        let live = known.live;
        let named = live.graph().node(*node).artifact_paths().into_iter();
        let findings = live.findings(*node)?;
        let job = Job {
            node: *node,
            name: &known.name,
            workspace: live.prepared.workspace_of(*node)?,
            prompt: &self.prompt,
            values: known,
            artifacts: named
                .filter_map(|other| known.artifact_path(other).zip(live.artifact(other)))
                .collect(),
            conversation: self.conversation.as_deref().unwrap_or_default(),
            after: self.after.as_deref(),
            findings: findings.as_deref(),
            budget_left_usd,
        };
        report(live, attempts.attempt(&job, stop))
    }
}

fn report(live: &LiveRun, attempted: Attempted) -> Result<(Ending, NodeResult), EngineError> {
    let Attempted { reply, cost_usd, tokens, check, result } = attempted;
    let check = check.map(|check| check.for_the_record(live.broker.masker()));
    let saved = reply.as_deref().map(|reply| live.save(reply)).transpose()?;
    let report = NodeResult { cost_usd, tokens, reply: saved, check, ..NodeResult::default() };
    let failure = match result {
        Ok(basis) => return Ok((Ending::Passed, NodeResult { basis: Some(basis), ..report })),
        Err(failure) => failure,
    };
    let fault = failure.fault;
    let ending = convert::ending(&failure);
    let (reply, check) = (reply.as_deref().unwrap_or_default(), report.check.as_ref());
    let payload = FailedAttempt { fault: Some(fault), detail: &failure.detail, reply, check }.payload();
    Ok((
        ending,
        NodeResult {
            detail: failure.detail,
            fault: Some(fault),
            is_malformed: failure.is_malformed,
            payload,
            ..report
        },
    ))
}

/// The verdict of a `for_each` node as a whole. Its artifact is the JSON array of its instances'.
pub(super) fn gather(
    live: &LiveRun,
    node: NodeId,
    passed: bool,
) -> Result<(Ending, NodeResult), EngineError> {
    let (written, folded) = (live.graph().node(node), live.folded());
    let instances = folded.nodes.named(&written.id).map_or(&[][..], |whole| &whole.instances);
    let text = |reply: &Option<Artifact>| reply.as_ref().map_or(Ok(String::new()), |reply| live.read(reply));
    let failed = |is_judgement| Ending::Failed { cause: Cause::RunError, is_judgement };
    if !passed {
        let (mut payloads, mut is_judgement) = (Vec::new(), true);
        for instance in instances.iter().filter(|instance| instance.status == Status::Failed) {
            let last = instance.current_attempts().last();
            let (fault, check) = last.map_or((None, None), |last| (last.fault, last.check.as_ref()));
            let attempt =
                FailedAttempt { fault, detail: &instance.detail, reply: &text(&instance.reply)?, check };
            is_judgement &= fault.is_some_and(Fault::is_judgement);
            payloads.push(format!("{}: {}", instance.item.as_deref().unwrap_or_default(), attempt.payload()));
        }
        let detail = format!("{} of its {} instances failed", payloads.len(), instances.len());
        return Ok((
            failed(is_judgement),
            NodeResult { payload: payloads.join("\n\n"), ..NodeResult::saying(detail) },
        ));
    }
    let (mut replies, mut bytes) = (Vec::new(), 0);
    for instance in instances {
        let reply = text(&instance.reply)?;
        bytes += reply.len();
        if bytes > MAX_REPLY_BYTES {
            return Ok((
                failed(false),
                NodeResult::saying("its instances' replies are over the limit of 16 MiB"),
            ));
        }
        let json = written.output.as_ref().and_then(|_| serde_json::from_str(&reply).ok());
        replies.push(json.unwrap_or(Value::String(reply)));
    }
    let basis = instances.iter().find_map(|instance| instance.basis).unwrap_or(Basis::ExitOnly);
    let reply = live.save(&Value::Array(replies).to_string())?;
    Ok((Ending::Passed, NodeResult { basis: Some(basis), reply: Some(reply), ..NodeResult::default() }))
}
