//! An agent's part of an attempt: its conversation, its budget, and asking again for a reply that fits.

use std::io;
use std::path::{Path, PathBuf};

use hobble_agents::{AgentError, Conversation, LiveReply, Plugin, QuestionSlot, Request, WorkResult};
use hobble_broker::{MAX_REPLY_BYTES, Session};
use hobble_checkouts::Conflict;
use hobble_graph::{NodeId, Work};
use hobble_journal::{Fault, NoticeKind, Tokens};
use hobble_policy::random_name;

use super::{Attempt, AttemptFailure, Attempted, Attempts, TOO_LONG};
use crate::EngineError;
use crate::prepare::in_node;

/// How often a malformed reply is asked for again.
const MAX_ASKS_AGAIN: usize = 2;
pub(crate) const GO_ON: &str = "You were interrupted. Go on with the task from where you stopped, and end with the reply that \
    it asks for. A call that has no result may or may not have run, so look before you repeat it.";

impl Attempts<'_> {
    pub(super) fn stage_plugins(&mut self) -> Result<(), EngineError> {
        for (&id, workspace) in &self.live.prepared.workspaces {
            if self.takes_a_plugin(id) && !self.plugins.contains_key(workspace) {
                let root = workspace.root();
                let folder = self.run_folder().join("kits").join(root.strip_prefix("/").unwrap_or(root));
                let staged = Plugin::stage(self.live.machine, root, &folder.join(".claude"));
                let (plugin, left_out) = staged.map_err(AgentError::from)?;
                let left_out = (!left_out.is_empty()).then(|| format!("not staged: {}", left_out.join(", ")));
                for text in plugin.summary().into_iter().chain(left_out) {
                    self.live.broker.notice(None, &text)?;
                }
                self.plugins.insert(workspace.clone(), plugin);
            }
            if let Some(name) = &self.node(id).agent
                && self.attendance(id).is_none()
                && !self.plugin(id).is_some_and(|plugin| plugin.has_subagent(name))
            {
                return Err(in_node(self.node(id), AgentError::NoSubagent(name.clone())));
            }
        }
        Ok(())
    }

    /// Whether a node gets the user's skills and subagents. They come from the user's checkout, which a node
    /// in an export is not shown unless it asks.
    fn takes_a_plugin(&self, id: NodeId) -> bool {
        let node = self.node(id);
        let is_exported = self.live.graph().worktree_of(node).is_some_and(|worktree| worktree.export);
        let asks =
            node.agent.is_some() || node.allowed_tools.iter().any(|tool| tool == "Skill" || tool == "Agent");
        matches!(self.runtime_name(id), "claude" | "builtin")
            && (asks || !is_exported)
            && self.attendance(id).is_none()
    }

    pub(super) fn plugin(&self, node: NodeId) -> Option<&Plugin> {
        let plugin = self.plugins.get(self.live.prepared.workspaces.get(&node)?);
        plugin.filter(|plugin| self.takes_a_plugin(node) && !plugin.is_empty())
    }
}

impl Attempt<'_> {
    /// Has the agent do the node's work or, for a merge, resolve a `conflict`.
    pub(super) fn ask_agent(
        &mut self,
        session: &mut Session,
        cwd: &Path,
        conflict: Option<&Conflict>,
    ) -> Result<(), AttemptFailure> {
        let node = self.node;
        let runtime = self.runtime().ok_or(io::Error::other("its runtime is not ready"))?;
        let (mut prompt, mut name) =
            (self.job.prompt.clone(), self.job.conversation.clone().unwrap_or_default());
        if let Some(afresh) = &self.job.prompt_afresh {
            let remembers = |name: &str| runtime.remembers(&Conversation::open(&self.folder_of(name), None)?);
            if self.job.after.as_deref().map(remembers).transpose()? != Some(true) {
                (prompt, self.job.after) = (afresh.clone(), None);
            }
        }
        if let Some(conflict) = conflict {
            prompt += &format!("\n\n{}", conflict.instructions());
        }
        if matches!(node.work, Work::Merge { .. }) {
            // Always in a new conversation, since a merge that was cut short starts over.
            name += &format!("-{:.8}", random_name()?);
        }
        let (conversation, holds_secret) =
            (self.conversation(&name)?, session.masker().finds_secret(&prompt));
        prompt += &self.rules_of_evidence()?;
        if let Some(schema) = &node.output {
            prompt += &format!("\n\nReply with nothing but JSON that fits this schema:\n{}", schema.json());
        }
        if conflict.is_none() && conversation.has_heard(&prompt)? {
            prompt = GO_ON.to_owned();
        }
        let budget = node.budget_usd.into_iter().chain(self.job.budget_left_usd).reduce(f64::min);
        let slot = QuestionSlot::default();
        let slot = node.may_ask.then_some(&slot);
        let file = self.live.runs.live_reply_file(self.live.broker.journal().id(), &self.job.name);
        // An earlier one would remove the new file.
        self.live_reply = None;
        self.live_reply = LiveReply::create(file);
        for asked_again in 0..=MAX_ASKS_AGAIN {
            let budget_usd = budget.map(|usd| usd - self.so_far.cost_usd.unwrap_or_default());
            if budget_usd.is_some_and(|left| left <= 0.0) {
                return Err(AttemptFailure::new(Fault::BudgetExceeded, "its budget is spent"));
            }
            let request = Request {
                prompt: &prompt,
                cwd,
                model: node.model.as_deref().filter(|_| self.job.fallback.is_none()),
                budget_usd,
                conversation: Some(&conversation),
                plugin: self.plugin(),
                agent: node.agent.as_deref(),
                question: slot,
                live: self.live_reply.as_ref(),
            };
            let reply = add_up(runtime.work(session, &request), &mut self.so_far);
            if holds_secret {
                conversation.mask(session.masker())?;
            }
            // A question that was asked by a tool stands, however the turn then ended.
            let said =
                reply.as_deref().ok().filter(|reply| reply.len() <= MAX_REPLY_BYTES).unwrap_or_default();
            if let Some(question) = slot.and_then(|slot| slot.take(said)) {
                (self.so_far.reply, self.so_far.question) = (Some(said.to_owned()), Some(question));
                return Err(AttemptFailure::new(Fault::Asked, "it has a question for you"));
            }
            let reply = &reply?;
            if reply.len() > MAX_REPLY_BYTES {
                return Err(AttemptFailure::new(Fault::OutputError, TOO_LONG));
            }
            self.so_far.reply = Some(reply.clone());
            let is_last = asked_again == MAX_ASKS_AGAIN;
            let errors = match node.output.as_ref().map(|schema| schema.check(reply)).transpose() {
                // The node's check fails it.
                Err(_) if is_last => break,
                Err(errors) => errors,
                Ok(json) => self.objections(json.as_deref().unwrap_or(reply))?,
            };
            if errors.is_empty() {
                break;
            }
            if is_last {
                let detail = format!("its reply is malformed: {}", errors.join("; "));
                return Err(AttemptFailure::new(Fault::OutputError, detail));
            }
            let text = session.masker().mask(&format!("its reply was sent back: {}", errors.join("; ")));
            self.live.notice(Some(&self.job.name), NoticeKind::ReplySentBack, text)?;
            prompt = format!(
                "That reply cannot be taken:\n- {}\nGive the whole reply again, in the form that was asked for.",
                errors.join("\n- ")
            );
        }
        Ok(())
    }

    fn conversation(&self, name: &str) -> Result<Conversation, AttemptFailure> {
        let runtime = self.shared.runtime_name_of(&self.job);
        let after = self.job.after.as_deref().map(|name| self.folder_of(name));
        if after.as_ref().is_some_and(|folder| !folder.is_dir()) {
            let detail = format!(
                "its parent left no conversation with {runtime} for `handoff: session` to go on with"
            );
            return Err(AttemptFailure::new(Fault::RunError, detail));
        }
        Ok(Conversation::open(&self.folder_of(name), after.as_deref())?)
    }

    /// Where this attempt's runtime keeps a conversation.
    pub(super) fn folder_of(&self, conversation: &str) -> PathBuf {
        let conversations = self.shared.run_folder().join("conversations");
        conversations.join(conversation.replace('/', "~")).join(self.shared.runtime_name_of(&self.job))
    }
}

/// Adds a turn's cost to the attempt's. One unknown cost makes the sum unknown.
fn add_up(work: WorkResult, so_far: &mut Attempted) -> Result<String, AgentError> {
    so_far.cost_usd = so_far.cost_usd.zip(work.cost_usd).map(|(before, more)| before + more);
    let sum = |a: Tokens, b: Tokens| Tokens { input: a.input + b.input, output: a.output + b.output };
    so_far.tokens = so_far.tokens.into_iter().chain(work.tokens).reduce(sum);
    work.reply
}
