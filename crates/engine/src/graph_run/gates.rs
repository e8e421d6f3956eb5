//! Asking at a gate, and binding an approval to what was shown.

use std::collections::BTreeSet;

use hobble_broker::Stop;
use hobble_graph::{Ending, NodeId, Scheduler, Work};
use hobble_history::Question;
use hobble_journal::{Answer, Asked, Basis, Event, Moment, QuestionId, Shown};
use hobble_policy::Masked;
use hobble_workspace::Workspace;

use super::ledger::Ledger;
use super::terms::names;
use super::work::Report;
use crate::EngineError;
use crate::control::{Decision, Refusal};
use hobble_checkouts::Checkouts;

type Answered = (Ending, Report);

pub(super) struct Gates<'a> {
    ledger: &'a Ledger<'a>,
    checkouts: &'a Checkouts<'a>,
    approved_ahead: &'a BTreeSet<String>,
    /// The answers that were given when the run was resumed.
    decisions: Vec<Decision>,
}

impl<'a> Gates<'a> {
    pub(super) fn new(
        ledger: &'a Ledger<'a>,
        checkouts: &'a Checkouts<'a>,
        approved_ahead: &'a BTreeSet<String>,
        decisions: Vec<Decision>,
    ) -> Self {
        Self { ledger, checkouts, approved_ahead, decisions }
    }

    /// Asks at `gate`, and gives the answer if there is one already.
    pub(super) fn ask(&mut self, gate: NodeId) -> Result<Option<Answered>, EngineError> {
        let open = self.open_at(gate);
        if self.approved_ahead.contains(&self.ledger.graph().node(gate).id) {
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
    ) -> Result<Result<(NodeId, Answered), Refusal>, EngineError> {
        let question = self.ledger.folded().questions.get(decision.question).cloned();
        let Some(question) = question.filter(|question| question.is_open) else {
            return Ok(Err(Refusal::NotOpen));
        };
        let gate = question.node.as_ref().and_then(|id| self.ledger.graph().find(id));
        let Some(gate) = gate.filter(|gate| scheduler.is_asking(*gate)) else {
            return Ok(Err(Refusal::NotOpen));
        };
        Ok(self.answer(gate, &question, decision)?.map(|answered| (gate, answered)))
    }

    /// Other branches may have changed files since a gate asked. What is shown at a pause must be what stands.
    pub(super) fn bring_up_to_date(&mut self, scheduler: &Scheduler) -> Result<(), EngineError> {
        for gate in self.ledger.graph().ids().filter(|node| scheduler.is_asking(*node)) {
            self.open_at(gate).map(|question| self.renew(gate, &question)).transpose()?;
        }
        Ok(())
    }

    fn answer(
        &mut self,
        gate: NodeId,
        question: &Question,
        Decision { answer, comment, .. }: Decision,
    ) -> Result<Result<Answered, Refusal>, EngineError> {
        let comment = comment.trim();
        let answered = match answer {
            Answer::Yes => match self.renew(gate, question)? {
                Some(files) => return Ok(Err(Refusal::Changed(files))),
                None => approved(comment),
            },
            Answer::No if comment.is_empty() => {
                (Ending::Rejected { has_comment: false }, Report::saying("rejected"))
            }
            Answer::No => {
                let report =
                    Report { payload: comment.to_owned(), ..Report::saying(format!("rejected: {comment}")) };
                (Ending::Rejected { has_comment: true }, report)
            }
            _ => return Ok(Err(Refusal::NotOffered)),
        };
        self.close(question.id, Some(answer), comment)?;
        Ok(Ok(answered))
    }

    /// Asks again if files have changed since `question`, and then names them.
    fn renew(&mut self, gate: NodeId, question: &Question) -> Result<Option<String>, EngineError> {
        let changed = question.changed_since(&self.ledger.machine.places)?;
        if let Some(files) = &changed {
            self.close(question.id, None, &format!("changed since it was asked: {files}"))?;
            self.ask_anew(gate)?;
        }
        Ok(changed)
    }

    fn ask_anew(&mut self, gate: NodeId) -> Result<(), EngineError> {
        let (ledger, node) = (self.ledger, self.ledger.graph().node(gate));
        let text = match &node.work {
            Work::Gate { question } => ledger.broker.masker().mask(&question.render(&ledger.known(gate))?),
            _ => Masked::default(),
        };
        let before = ledger.graph().leading_to(gate);
        let mut shown = Vec::new();
        for workspace in &self.workspaces(gate, &before)? {
            let to =
                ledger.broker.save_point(workspace, Moment::NodeStart { node: node.id.clone() })?.to_string();
            let from = ledger
                .folded()
                .first_point(workspace.root())
                .map_or_else(|| to.clone(), |first| first.to_string());
            shown.push(Shown { workspace: workspace.root().to_owned(), from, to });
        }
        let asked = Asked::Gate { text, shown, checks: names(ledger.graph(), &before) };
        ledger.record(Event::QuestionAsked {
            question: ledger.broker.next_question(),
            node: Some(node.id.clone()),
            asked,
        })
    }

    /// Where `nodes` have worked, or else the gate's own workspace.
    fn workspaces(&self, gate: NodeId, nodes: &[NodeId]) -> Result<BTreeSet<Workspace>, EngineError> {
        let (ledger, mut found, mut worktrees) = (self.ledger, BTreeSet::new(), BTreeSet::new());
        for id in nodes {
            let node = ledger.graph().node(*id);
            let has_run = ledger.folded().nodes.named(&node.id).is_some_and(|node| node.started.is_some());
            match &node.worktree {
                Some(worktree) => worktrees.extend(has_run.then_some(worktree)),
                None => drop(found.insert(ledger.prepared.workspace_of(*id)?.clone())),
            }
        }
        let has_worktrees = !worktrees.is_empty();
        let is_kept = |worktree: &&String| {
            ledger
                .graph()
                .worktrees()
                .get(*worktree)
                .is_some_and(|worktree| !worktree.export && !worktree.throwaway)
        };
        for worktree in worktrees.into_iter().filter(is_kept) {
            found.insert(self.checkouts.enter(worktree, &Stop::default())?);
        }
        if found.is_empty() && !has_worktrees {
            found.insert(ledger.prepared.workspace_of(gate)?.clone());
        }
        Ok(found)
    }

    fn open_at(&self, gate: NodeId) -> Option<Question> {
        let (id, folded) = (&self.ledger.graph().node(gate).id, self.ledger.folded());
        folded.questions.open().find(|question| question.node.as_ref() == Some(id)).cloned()
    }

    fn close(&self, question: QuestionId, answer: Option<Answer>, comment: &str) -> Result<(), EngineError> {
        let comment = self.ledger.broker.masker().mask(comment);
        self.ledger.record(Event::QuestionClosed { question, answer, comment })
    }
}

fn approved(detail: &str) -> Answered {
    (Ending::Passed, Report { basis: Some(Basis::Approved), ..Report::saying(detail) })
}
