//! Asking at a gate, and binding an approval to what was shown. An agent's question waits in the same way.

use std::collections::BTreeSet;

use hobble_agents::AgentQuestion;
use hobble_broker::Stop;
use hobble_graph::{Ending, NodeId, Scheduler, Work, Worktree};
use hobble_history::Question;
use hobble_journal::{Answer, Asked, Basis, Event, Moment, QuestionId, Shown};
use hobble_policy::Masked;
use hobble_workspace::Workspace;

use super::assignment::{Ended, NodeResult};
use super::convert::names;
use super::prompts::both_ends;
use crate::EngineError;
use crate::attempt::Attempts;
use crate::control::{Decision, DecisionError};
use crate::live_run::LiveRun;

const MAX_QUESTION_CHARS: usize = 8000;
const MAX_OPTION_CHARS: usize = 500;
const MAX_OPTIONS: usize = 20;

/// What follows from an answer.
pub(super) enum Decided {
    Gate(Box<Ended>),
    AgentGoesOn,
}

pub(super) struct Gates<'a> {
    pub(super) live: &'a LiveRun<'a>,
    pub(super) attempts: &'a Attempts<'a>,
    pub(super) approved_ahead: &'a BTreeSet<String>,
    /// The answers that were given when the run was resumed.
    pub(super) decisions: Vec<Decision>,
}

impl Gates<'_> {
    /// Asks at `gate`, and gives the answer if there is one already.
    pub(super) fn ask(&mut self, gate: NodeId) -> Result<Option<Ended>, EngineError> {
        let open = self.open_at(gate);
        if self.approved_ahead.contains(&self.live.graph().node(gate).id) {
            open.map(|question| self.close(question.id, Some(Answer::Ahead), "")).transpose()?;
            return Ok(Some(approved("approved ahead, by --auto-approve")));
        }
        let Some(question) = open else { return self.ask_anew(gate).map(|_| None) };
        match self.decisions.iter().position(|decision| decision.question == question.id) {
            Some(index) => {
                let decision = self.decisions.swap_remove(index);
                Ok(self.answer(gate, &question, decision)?.ok())
            }
            None => self.renew(gate, &question).map(|_| None),
        }
    }

    pub(super) fn decide(
        &mut self,
        decision: Decision,
        scheduler: &Scheduler,
    ) -> Result<Result<(NodeId, Decided), DecisionError>, EngineError> {
        let question = self.live.folded().questions.get(decision.question).filter(|it| it.is_open).cloned();
        let gate = question.as_ref().and_then(|question| self.live.graph().find(question.node.as_ref()?));
        let Some((question, gate)) = question.zip(gate.filter(|gate| scheduler.is_asking(*gate))) else {
            return Ok(Err(DecisionError::NotOpen));
        };
        if question.is_agents() {
            let words = match decision.in_words(&question) {
                Ok(words) => words,
                Err(refusal) => return Ok(Err(refusal)),
            };
            self.close(question.id, Some(decision.answer), &words)?;
            return Ok(Ok((gate, Decided::AgentGoesOn)));
        }
        if let Err(refusal) = decision.require_way_back(gate, scheduler) {
            return Ok(Err(refusal));
        }
        Ok(self.answer(gate, &question, decision)?.map(|answered| (gate, Decided::Gate(answered.into()))))
    }

    pub(super) fn ask_for_agent(&self, node: NodeId, question: &AgentQuestion) -> Result<(), EngineError> {
        let (live, masker) = (self.live, self.live.broker.masker());
        // Masked before it is cut, or the cut could leave half a secret.
        let fit = |text: &str, max_chars| masker.mask(&both_ends(&masker.mask(text.trim()), max_chars));
        let options = question.options.iter().take(MAX_OPTIONS).map(|option| fit(option, MAX_OPTION_CHARS));
        let asked =
            Asked::Agent { text: fit(&question.text, MAX_QUESTION_CHARS), options: options.collect() };
        let node = Some(live.graph().node(node).id.clone());
        live.record(Event::QuestionAsked { question: live.broker.next_question(), node, asked })
    }

    /// Whether its agent's question from an earlier invocation is still open.
    pub(super) fn awaits_answer(&self, node: NodeId) -> bool {
        self.open_at(node).is_some_and(|question| question.is_agents())
    }

    /// Other branches may have changed files since a gate asked. What is shown at a pause must be what stands.
    pub(super) fn bring_up_to_date(&mut self, scheduler: &Scheduler) -> Result<(), EngineError> {
        for gate in self.live.graph().ids().filter(|node| scheduler.is_asking(*node)) {
            self.open_at(gate).map(|question| self.renew(gate, &question)).transpose()?;
        }
        Ok(())
    }

    fn answer(
        &mut self,
        gate: NodeId,
        question: &Question,
        Decision { answer, comment, .. }: Decision,
    ) -> Result<Result<Ended, DecisionError>, EngineError> {
        let comment = comment.trim();
        let answered = match answer {
            Answer::Yes => match self.renew(gate, question)? {
                Some(files) => return Ok(Err(DecisionError::Changed(files))),
                None => approved(comment),
            },
            Answer::No => {
                let has_comment = !comment.is_empty();
                let detail = if has_comment { format!("rejected: {comment}") } else { "rejected".to_owned() };
                let report = NodeResult { payload: comment.to_owned(), ..NodeResult::saying(detail) };
                (Ending::Rejected { has_comment }, report)
            }
            _ => return Ok(Err(DecisionError::NotOffered)),
        };
        self.close(question.id, Some(answer), comment)?;
        Ok(Ok(answered))
    }

    /// Asks again if files have changed since `question`, and then names them.
    fn renew(&mut self, gate: NodeId, question: &Question) -> Result<Option<String>, EngineError> {
        let changed = question.changed_since(&self.live.machine.places)?;
        if let Some(files) = &changed {
            self.close(question.id, None, &format!("changed since it was asked: {files}"))?;
            self.ask_anew(gate)?;
        }
        Ok(changed)
    }

    fn ask_anew(&mut self, gate: NodeId) -> Result<(), EngineError> {
        let (live, node) = (self.live, self.live.graph().node(gate));
        let text = match &node.work {
            Work::Gate { question } => live.broker.masker().mask(&question.render(&live.known(gate))?),
            _ => Masked::default(),
        };
        let before = live.graph().leading_to(gate);
        let mut shown = Vec::new();
        for workspace in &self.workspaces(gate, &before)? {
            let to = live.broker.save_point(workspace, Moment::NodeStart { node: node.id.clone() })?;
            let [from, to] =
                [live.folded().first_point(workspace.root()).unwrap_or(to), to].map(|id| id.to_string());
            shown.push(Shown { workspace: workspace.root().to_owned(), from, to });
        }
        let asked = Asked::Gate { text, shown, checks: names(live.graph(), &before) };
        let question = live.broker.next_question();
        live.record(Event::QuestionAsked { question, node: Some(node.id.clone()), asked })
    }

    /// Where `nodes` have worked, or else the gate's own workspace.
    fn workspaces(&self, gate: NodeId, nodes: &[NodeId]) -> Result<BTreeSet<Workspace>, EngineError> {
        let (live, mut found, mut worktrees) = (self.live, BTreeSet::new(), BTreeSet::new());
        for id in nodes {
            let node = live.graph().node(*id);
            let has_run = live.folded().nodes.named(&node.id).is_some_and(|node| node.started.is_some());
            match &node.worktree {
                Some(worktree) => worktrees.extend(has_run.then_some(worktree)),
                None => drop(found.insert(live.prepared.workspace_of(*id)?.clone())),
            }
        }
        for &name in &worktrees {
            if live.graph().worktrees.get(name).is_some_and(Worktree::keeps_work) {
                found.insert(self.attempts.checkouts.enter(name, &Stop::default())?);
            }
        }
        if found.is_empty() && worktrees.is_empty() {
            found.insert(live.prepared.workspace_of(gate)?.clone());
        }
        for workspace in found.clone() {
            found.extend(live.broker.added_to(&workspace)?);
        }
        Ok(found)
    }

    fn open_at(&self, gate: NodeId) -> Option<Question> {
        let (id, folded) = (&self.live.graph().node(gate).id, self.live.folded());
        folded.questions.open().find(|question| question.node.as_ref() == Some(id)).cloned()
    }

    fn close(&self, question: QuestionId, answer: Option<Answer>, comment: &str) -> Result<(), EngineError> {
        let comment = self.live.broker.masker().mask(comment);
        self.live.record(Event::QuestionClosed { question, answer, comment })
    }
}

fn approved(detail: &str) -> Ended {
    (Ending::Passed, NodeResult { basis: Some(Basis::Approved), ..NodeResult::saying(detail) })
}
