//! A question about a call is on record while it is open, and takes the first answer from anywhere.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use hobble_journal::{Answer, Asked, Event, QuestionId};
use hobble_policy::{Extent, Masked};

use crate::{Broker, BrokerError, Question, Stop, StopReason};

pub(crate) struct OpenQuestions {
    count: AtomicU64,
    open: Mutex<BTreeMap<QuestionId, Open>>,
}

impl OpenQuestions {
    pub(crate) fn after(last: QuestionId) -> Self {
        Self { count: last.into(), open: Mutex::default() }
    }
}

struct Open {
    takes: Vec<Answer>,
    answer: Option<Answer>,
    /// Ends the wait, and takes the question off the terminal.
    over: Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotTaken {
    NotOpen,
    /// Such as `always`, where there is nothing to remember.
    NotOffered,
}

impl Broker<'_> {
    pub fn next_question(&self) -> QuestionId {
        self.questions.count.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// For an answer that does not come from the run's own terminal.
    pub fn answer(&self, question: QuestionId, answer: Answer) -> Result<(), NotTaken> {
        let mut all = self.open_questions();
        let open = all.get_mut(&question).filter(|open| open.answer.is_none()).ok_or(NotTaken::NotOpen)?;
        open.answer = Some(open.takes.contains(&answer).then_some(answer).ok_or(NotTaken::NotOffered)?);
        open.over.trigger(StopReason::Cancelled);
        Ok(())
    }

    pub(crate) fn ask(&self, question: &Question, stop: &Stop) -> Result<Answer, BrokerError> {
        if !self.user.can_be_waited_for() {
            return Ok(self.user.ask(question, stop));
        }
        let (id, over, (wake, woken)) = (self.next_question(), Stop::default(), mpsc::channel());
        over.on_trigger(move || wake.send(()).unwrap_or_default());
        let with_the_node = over.clone();
        stop.on_trigger(move || with_the_node.trigger(StopReason::Cancelled));
        self.open_questions().insert(id, Open { takes: takes(question), answer: None, over: over.clone() });
        let Question { node, what, target, undo, action, offer, is_for_once } = question;
        let [what, target, undo, action] = [what, target, undo, *action].map(Masked::clone);
        let asked =
            Asked::Call { what, target, undo, action, offer: offer.to_vec(), is_for_once: *is_for_once };
        self.record(Event::QuestionAsked { question: id, node: node.map(str::to_owned), asked })?;

        let typed = Some(self.user.ask(question, &over)).filter(|answer| *answer != Answer::NobodyToAsk);
        if typed.is_none() {
            let _ = woken.recv();
        }
        let sent = self.open_questions().remove(&id).and_then(|open| open.answer);
        let answer = sent.or(typed.filter(|_| over.reason().is_none()));
        self.record(Event::QuestionClosed { question: id, answer, comment: Masked::default() })?;
        Ok(answer.unwrap_or(Answer::No))
    }

    fn open_questions(&self) -> MutexGuard<'_, BTreeMap<QuestionId, Open>> {
        self.questions.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn takes(Question { offer, is_for_once, .. }: &Question) -> Vec<Answer> {
    let may_spread = *is_for_once && offer.iter().all(|grant| grant.fits(Extent::Everywhere));
    let lasting = [Some(Answer::Always), may_spread.then_some(Answer::Everywhere)].into_iter().flatten();
    [Answer::Yes, Answer::No].into_iter().chain(lasting.filter(|_| !offer.is_empty())).collect()
}
