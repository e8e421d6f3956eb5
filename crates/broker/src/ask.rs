//! Every question that takes a yes or a no. A [`Need`] says what is wanted, and is worded here alone. A question
//! is on record while it is open, and takes the first answer from anywhere.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::sync::mpsc::Sender;

use hobble_guard::Verdict;
use hobble_journal::{Answer, Asked, Event, Question, QuestionId, Record, RunId};
use hobble_policy::{Extent, Grant, HostRule, Masked, Masker, Places};
use hobble_sandbox::Wanted;
use parking_lot::Mutex;

use crate::network::grant_for;
use crate::{Broker, BrokerError, PasteRequest, SandboxTerminal, Stop, StopReason};

/// The person on whose behalf hobble runs.
pub trait User: Sync {
    /// Must give up, with a no, soon after `stop` is triggered.
    fn ask(&self, node: Option<&str>, question: &Question, stop: &Stop) -> Answer;
    /// Whether a question stays open for an answer from elsewhere, if `ask` has nobody to ask.
    fn can_be_waited_for(&self) -> bool {
        false
    }
    /// Called with each record once it is stored.
    fn observe(&self, record: &Record);
    /// Called once, before the first record.
    fn meet(&self, _run: &RunId) {}
    /// Called once a graph's run is on record with its tasks, before any node starts.
    fn begun(&self, _places: &Places, _run: &RunId) {}
    /// Shows why something that the user has just done had no effect, also while a program draws the screen.
    fn tell(&self, _text: &str, _stop: &Stop) {}
    /// A terminal for a program in a sandbox, which the user sees and types on until it is dropped. What they paste
    /// there is first put to `pastes`.
    fn open_terminal(
        &self,
        _mask: Option<&Masker>,
        _pastes: Option<Sender<PasteRequest>>,
    ) -> io::Result<Option<Box<dyn SandboxTerminal + '_>>> {
        Ok(None)
    }
}

/// What needs the user's yes.
pub enum Need<'a> {
    /// A call that the guard wants confirmed, with the logins that it would get.
    Confirmation {
        verdict: &'a Verdict,
        gets: &'a [String],
    },
    /// A running command connects to it.
    Host(&'a Wanted),
    /// A CLI would fetch a page from it.
    Page(&'a HostRule),
    /// The agent's server listens on it.
    Port(u16),
    /// A call would read in it, and it lies outside the workspace.
    Folder(&'a Path),
    /// A command seems to have failed for want of it.
    EnvFile(&'a Path),
    Login(&'a hobble_logins::Need),
    /// Namespaces are refused, and Landlock is what is left.
    Landlock,
    /// A merge changes these protected files.
    ProtectedFiles(&'a str),
    /// A task's push to this branch holds what the user may not expect.
    Push(&'a str),
}

impl Need<'_> {
    /// `action` is what has led to it, such as the command.
    pub(crate) fn question(&self, action: &str, masker: &Masker) -> Question {
        let words = |what: &str, target: &str, undo: &str, offer: Vec<Grant>| {
            let [what, target, undo, action] = [what, target, undo, action].map(|text| masker.mask(text));
            let is_for_once = !matches!(self, Self::EnvFile(_) | Self::Landlock);
            Question { what, target, undo, action, offer, is_for_once }
        };
        match *self {
            Self::Confirmation { verdict, gets } => {
                let explanation = verdict.explanation();
                let mut target = explanation.target.clone();
                if !gets.is_empty() {
                    target += &format!(". It gets {}", gets.join("; and "));
                }
                let can_stand = verdict.offer().iter().all(|grant| grant.fits(Extent::Project));
                let offer = if can_stand { verdict.offer().to_vec() } else { Vec::new() };
                words(&explanation.what, &target, &explanation.undo, offer)
            }
            Self::Host(wanted) => {
                let rule = wanted.rule().parse::<HostRule>().ok();
                let what = match wanted.private {
                    _ if wanted.local_port().is_some() => {
                        "A running command connects to a service on this machine"
                    }
                    Some(address) => {
                        &format!("A running command connects to {address}, on this machine or its network")
                    }
                    None if rule.as_ref().is_some_and(HostRule::may_be_private) => {
                        "A running command connects to a service that you have not allowed. If that is remembered, \
                         it holds also where the name leads to this machine or its network"
                    }
                    None => "A running command connects to a host that you have not allowed",
                };
                let offer = Vec::from_iter(grant_for(&wanted.rule()));
                words(what, &wanted.authority(), "What it sends there cannot be taken back", offer)
            }
            Self::Page(rule) => {
                let what = "Fetch a page from a host that you have not allowed";
                let undo = "What the address tells it cannot be taken back";
                words(what, &rule.to_string(), undo, vec![Grant::Host(rule.clone())])
            }
            Self::Port(port) => {
                let what = "Let your browser, and other programs on this machine, reach the agent's server";
                let undo = "It closes when the conversation ends";
                words(what, &format!("localhost:{port}"), undo, vec![Grant::Publish(port)])
            }
            Self::Folder(folder) => {
                let what =
                    "Read outside the project. Known credential files and secret files there stay hidden";
                words(
                    what,
                    &folder.to_string_lossy(),
                    "What is read cannot be taken back",
                    vec![Grant::Read(folder.into())],
                )
            }
            Self::EnvFile(file) => {
                let grant = Grant::EnvFile(file.to_owned());
                let what = "A command failed, and seems to need an env file that appears empty. Commands would read it";
                let undo = format!("`hobble allow --remove {grant}`; what was read by then stays read");
                words(what, &file.to_string_lossy(), &undo, vec![grant])
            }
            Self::Login(hobble_logins::Need { what, gets, undo, grant }) => {
                let (what, gets) = (format!("A running command wants to {what}"), format!("It gets {gets}"));
                words(&what, &gets, undo, Vec::from_iter(grant.clone()))
            }
            Self::Landlock => {
                let what = "Use Landlock, which has gaps, whenever namespaces are refused";
                words(what, "Every project", "Remove `allow_landlock` from remembered.toml", Vec::new())
            }
            Self::Push(branch) => {
                words("Push a task, with what is named below", branch, "hobble cannot undo it", Vec::new())
            }
            Self::ProtectedFiles(files) => {
                let what = "Merge a change to files that other tools act on unasked";
                words(what, files, "`hobble undo`", Vec::new())
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct OpenQuestions {
    /// The last number that was given.
    pub(crate) count: AtomicU64,
    open: Mutex<BTreeMap<QuestionId, Open>>,
}

struct Open {
    question: Question,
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
        self.questions().count.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// For an answer that does not come from the run's own terminal.
    pub fn answer(&self, id: QuestionId, answer: Answer) -> Result<(), NotTaken> {
        let mut all = self.questions().open.lock();
        let open = all.get_mut(&id).filter(|open| open.answer.is_none()).ok_or(NotTaken::NotOpen)?;
        if !open.question.takes(answer) {
            return Err(NotTaken::NotOffered);
        }
        open.answer = Some(answer);
        open.over.trigger(StopReason::Cancelled);
        Ok(())
    }

    /// For what hobble itself is about to do.
    pub fn confirm(&self, need: &Need, action: &str, stop: &Stop) -> Result<bool, BrokerError> {
        Ok(self.ask(None, &need.question(action, self.masker()), stop)? == Answer::Yes)
    }

    pub(crate) fn ask(
        &self,
        node: Option<&str>,
        question: &Question,
        stop: &Stop,
    ) -> Result<Answer, BrokerError> {
        let user = self.user();
        if !user.can_be_waited_for() {
            return Ok(user.ask(node, question, stop));
        }
        let (id, over, (wake, woken)) = (self.next_question(), Stop::default(), mpsc::channel());
        over.on_trigger(move || wake.send(()).unwrap_or_default());
        let with_the_node = over.clone();
        stop.on_trigger(move || with_the_node.trigger(StopReason::Cancelled));
        let open = Open { question: question.clone(), answer: None, over: over.clone() };
        self.questions().open.lock().insert(id, open);
        let asked = Asked::Call(question.clone());
        self.record(Event::QuestionAsked { question: id, node: node.map(str::to_owned), asked })?;

        let given_up = self.give_up_slot(stop);
        let typed = Some(user.ask(node, question, &over)).filter(|answer| *answer != Answer::NobodyToAsk);
        if typed.is_none() {
            let _ = woken.recv();
        }
        let sent = self.questions().open.lock().remove(&id).and_then(|open| open.answer);
        let answer = sent.or(typed.filter(|_| over.reason().is_none()));
        self.record(Event::QuestionClosed { question: id, answer, comment: Masked::default() })?;
        if let Some(given_up) = given_up {
            self.take_slot_again(given_up, stop)?;
        }
        Ok(answer.unwrap_or(Answer::No))
    }
}
