//! What a run has asked, and what came of it.
//!
//! Only the question of a gate or an agent outlasts its process, and only until the work before it runs again.
//! A gate asks anew after a cancel. An agent cannot, so its question comes back when the run is resumed.

use std::collections::BTreeMap;

use hobble_journal::{Answer, Asked, Event, Next, Purpose, QuestionId};
use hobble_policy::Masked;
use jiff::Timestamp;
use serde::Serialize;

#[derive(Clone, Serialize)]
pub struct Question {
    pub id: QuestionId,
    pub time: Timestamp,
    pub node: Option<String>,
    #[serde(flatten)]
    pub asked: Asked,
    pub is_open: bool,
    /// The answer. A question that is closed and has none was withdrawn.
    pub answer: Option<Answer>,
    pub comment: Masked,
}

impl Question {
    pub fn is_gate(&self) -> bool {
        matches!(self.asked, Asked::Gate { .. })
    }

    pub fn is_agents(&self) -> bool {
        matches!(self.asked, Asked::Agent { .. })
    }

    pub(super) fn outlasts_its_process(&self) -> bool {
        self.is_gate() || self.is_agents()
    }
}

#[derive(Clone, Default)]
pub struct Questions {
    open: BTreeMap<QuestionId, Question>,
    closed: BTreeMap<QuestionId, Question>,
    /// The agents' questions that were open when the run ended.
    put_off: Vec<QuestionId>,
}

impl Questions {
    pub fn get(&self, id: QuestionId) -> Option<&Question> {
        self.open.get(&id).or(self.closed.get(&id))
    }

    /// Those that wait for an answer, oldest first.
    pub fn open(&self) -> impl Iterator<Item = &Question> {
        self.open.values()
    }

    /// Those that were answered or withdrawn, oldest first.
    pub fn closed(&self) -> impl DoubleEndedIterator<Item = &Question> {
        self.closed.values()
    }

    pub(super) fn apply(&mut self, time: Timestamp, event: &Event) {
        let is_of =
            |question: &Question, names: &[String]| question.node.iter().any(|node| names.contains(node));
        match event {
            Event::QuestionAsked { question: id, node, asked } => {
                let (id, node, asked, comment) = (*id, node.clone(), asked.clone(), Masked::default());
                self.open
                    .insert(id, Question { id, time, node, asked, is_open: true, answer: None, comment });
            }
            Event::QuestionClosed { question: id, answer, comment } => {
                if let Some(question) = self.open.remove(id) {
                    let (answer, comment) = (*answer, comment.clone());
                    self.closed.insert(*id, Question { is_open: false, answer, comment, ..question });
                }
            }
            Event::NodeFinished { next: Next::Round { again, .. }, .. }
            | Event::WorktreeEdited { again, .. } => {
                self.withdraw(|question| is_of(question, again));
            }
            Event::RunResumed { redo, purpose: Purpose::Graph(source), .. } => {
                for question in self.put_off.drain(..).filter_map(|id| self.closed.remove(&id)) {
                    self.open.insert(question.id, Question { is_open: true, ..question });
                }
                let is_kept = |gate: &String| {
                    source.nodes.iter().any(|node| node.id == *gate) && !redo.afresh.contains(gate)
                };
                self.withdraw(|question| {
                    !(question.outlasts_its_process() && question.node.iter().all(is_kept))
                });
            }
            Event::RunFinished { .. } | Event::RunCancelled => {
                self.put_off.extend(self.open.values().filter(|it| it.is_agents()).map(|it| it.id));
                self.withdraw(|_| true);
            }
            _ => {}
        }
    }

    pub(super) fn withdraw(&mut self, is_moot: impl Fn(&Question) -> bool) {
        let moot = self.open.extract_if(.., |_, question| is_moot(question));
        self.closed.extend(moot.map(|(id, question)| (id, Question { is_open: false, ..question })));
    }
}
