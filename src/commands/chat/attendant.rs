//! The user at the chat's terminal: what they see of a turn, and how they end one.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use hobble_agents::{Audience, Shown};
use hobble_broker::{Question, Stop, StopReason, User};
use hobble_journal::{Answer, Record};
use hobble_policy::{printable, printable_line};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::markdown::Markdown;
use crate::output::{Colour, aside, counted};
use crate::terminal::{Progress, Questions, Terminal, leave_by_signal};

const MAX_DIFF_LINES: usize = 200;

pub(super) struct Attendant {
    pub(super) terminal: Terminal,
    /// Ends the conversation.
    pub(super) end: Stop,
    turn: Arc<Mutex<Option<Stop>>>,
    markdown: Mutex<Markdown>,
}

impl Attendant {
    pub(super) fn new(questions: Questions) -> io::Result<Self> {
        let (end, turn) = (Stop::default(), Arc::new(Mutex::new(None::<Stop>)));
        let (mut signals, leave) = (Signals::new([SIGINT, SIGTERM, SIGHUP])?, leave_by_signal());
        let (theirs, current) = (end.clone(), turn.clone());
        thread::Builder::new().spawn(move || {
            for signal in &mut signals {
                match (signal, held(&current).clone()) {
                    (SIGINT, turn) => turn.iter().for_each(|turn| turn.trigger(StopReason::Cancelled)),
                    (_, Some(_)) if theirs.reason().is_none() => theirs.trigger(StopReason::Cancelled),
                    // Between turns, all is saved.
                    _ => leave(signal),
                }
            }
        })?;
        Ok(Self {
            terminal: Terminal::new(questions, Progress::EveryCall),
            end,
            turn,
            markdown: Mutex::default(),
        })
    }

    /// `work` gets what Esc and Ctrl-C trigger. Also gives what else was typed meanwhile.
    pub(super) fn interruptibly<T>(&self, work: impl FnOnce(&Stop) -> T) -> (T, String) {
        let stop = self.end.or(&Stop::default());
        *held(&self.turn) = Some(stop.clone());
        let done = self.terminal.watching_keys(&stop, || work(&stop));
        *held(&self.turn) = None;
        done
    }

    fn turn(&self) -> Stop {
        held(&self.turn).clone().unwrap_or_default()
    }
}

impl User for Attendant {
    fn ask(&self, question: &Question, stop: &Stop) -> Answer {
        self.terminal.ask(question, &stop.or(&self.turn()))
    }

    fn can_be_waited_for(&self) -> bool {
        self.terminal.can_be_waited_for()
    }

    fn agrees(&self, question: &str, stop: &Stop) -> bool {
        self.terminal.agrees(question, stop)
    }

    fn observe(&self, record: &Record) {
        self.terminal.observe(record);
    }
}

impl Audience for Attendant {
    fn show(&self, shown: Shown) {
        let pieces = match shown {
            Shown::Words(words) => held(&self.markdown).push(words),
            Shown::EndOfWords => held(&self.markdown).finish(),
            Shown::Tasks(list) => return aside(&Colour::Dim.on(&io::stderr(), printable(list).trim_end())),
            Shown::Edit(diff) => return show_diff(diff),
        };
        let mut stdout = io::stdout();
        let text: String = pieces.iter().map(|(colour, text)| colour.on(&stdout, text)).collect();
        let _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    }

    fn ask(&self, question: &str) -> Option<String> {
        let asks = Colour::Bold.on(&io::stderr(), "The agent asks:");
        let text = format!("{asks} {}\nYour answer: ", printable_line(question));
        self.terminal.line(&text, &self.turn()).filter(|answer| !answer.is_empty())
    }
}

fn show_diff(diff: &str) {
    let diff = printable(diff);
    for line in diff.lines().take(MAX_DIFF_LINES) {
        aside(&format!("  {}", Colour::of_patch(line).on(&io::stderr(), line)));
    }
    if let more @ 1.. = diff.lines().count().saturating_sub(MAX_DIFF_LINES) {
        aside(&format!("  and {}", counted(more, "more line")));
    }
}

fn held<T>(lock: &Mutex<T>) -> MutexGuard<'_, T> {
    lock.lock().unwrap_or_else(PoisonError::into_inner)
}
