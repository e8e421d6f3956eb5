//! The user at the chat's terminal: what they see of a turn, and how they end one.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use hobble_agents::{ChatUi, ChatUpdate};
use hobble_broker::{Stop, StopReason, User};
use hobble_journal::{Answer, Event, Question, Record};
use hobble_policy::printable;
use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::markdown::Markdown;
use crate::output::{Colour, aside, counted, dim};
use crate::terminal::{Progress, Questions, Terminal, end_unless_writing, give_up_waits_on, leave_by_signal};

const MAX_DIFF_LINES: usize = 60;

pub(super) struct TerminalUi {
    pub(super) terminal: Terminal,
    /// Ends the conversation.
    pub(super) end: Stop,
    /// What Ctrl-C triggers.
    turn: Arc<Mutex<Option<Stop>>>,
    /// Ends the questions of a run that is over.
    run: Mutex<Stop>,
    /// The lock that is held from when a question comes up until it is answered.
    asking: Mutex<()>,
    is_at_the_prompt: AtomicBool,
    is_waiting: AtomicBool,
    markdown: Mutex<Markdown>,
    /// The rest of a long diff, which is shown if the user is asked about it.
    unshown: Mutex<String>,
}

impl TerminalUi {
    pub(super) fn new(questions: Questions) -> io::Result<Self> {
        let (end, turn) = (Stop::default(), Arc::new(Mutex::new(None::<Stop>)));
        let (mut signals, leave) = (Signals::new([SIGINT, SIGTERM, SIGHUP])?, leave_by_signal());
        let (theirs, current) = (end.clone(), turn.clone());
        thread::Builder::new().spawn(move || {
            for signal in &mut signals {
                let (turn, has_hung_up) = (current.lock().clone(), !io::stdin().is_terminal());
                match signal {
                    SIGINT => turn.iter().for_each(|turn| turn.trigger(StopReason::Cancelled)),
                    // Then the prompt ends by itself.
                    _ if has_hung_up => theirs.trigger(StopReason::Cancelled),
                    _ if turn.is_some() && theirs.reason().is_none() => theirs.trigger(StopReason::Cancelled),
                    // Between turns, all is saved.
                    _ => end_unless_writing(|| leave(signal)),
                }
            }
        })?;
        let terminal = Terminal::new(questions, Progress::EveryCall);
        Ok(Self {
            terminal,
            end,
            turn,
            run: Mutex::default(),
            asking: Mutex::default(),
            is_at_the_prompt: AtomicBool::new(false),
            is_waiting: AtomicBool::new(false),
            markdown: Mutex::default(),
            unshown: Mutex::default(),
        })
    }

    /// Notes that a run begins, and gives what Ctrl-C triggers until the first turn.
    pub(super) fn begin_run(&self) -> Stop {
        *self.run.lock() = Stop::default();
        self.turn.lock().insert(Stop::default()).clone()
    }

    pub(super) fn end_run(&self) {
        self.run.lock().trigger(StopReason::Cancelled);
        *self.turn.lock() = None;
    }

    /// Runs one of hobble's own commands, such as `/undo`, which gets what Ctrl-C triggers.
    pub(super) fn command<T>(&self, work: impl FnOnce(&Stop) -> T) -> T {
        let stop = self.end.or(&self.begin_run());
        give_up_waits_on(Some(&stop));
        let done = work(&stop);
        give_up_waits_on(None);
        self.end_run();
        done
    }

    /// Runs `work` with the stop that Esc and Ctrl-C trigger. Also gives what else was typed meanwhile.
    pub(super) fn interruptibly<T>(&self, work: impl FnOnce(&Stop) -> T) -> (T, String) {
        let stop = self.end.or(&Stop::default());
        *self.turn.lock() = Some(stop.clone());
        let done = self.terminal.watching_keys(&stop, || work(&stop));
        *self.turn.lock() = None;
        self.stop_waiting();
        done
    }

    /// Reads at the prompt, once a server's open question has been answered.
    pub(super) fn at_the_prompt<T>(&self, read: impl FnOnce() -> T) -> T {
        drop(self.asking.lock());
        self.terminal.undisturbed(|| {
            self.is_at_the_prompt.store(true, Ordering::SeqCst);
            let line = read();
            self.is_at_the_prompt.store(false, Ordering::SeqCst);
            line
        })
    }

    fn turn(&self) -> Stop {
        self.turn.lock().clone().unwrap_or_default()
    }

    fn stop_waiting(&self) {
        if self.is_waiting.swap(false, Ordering::SeqCst) {
            let _ = io::stderr().write_all(b"\r\x1b[K");
        }
    }
}

impl User for TerminalUi {
    fn ask(&self, node: Option<&str>, question: &Question, stop: &Stop) -> Answer {
        let _asking = self.asking.lock();
        self.stop_waiting();
        if self.is_at_the_prompt.load(Ordering::SeqCst) && self.can_be_waited_for() {
            let text = "The agent's server waits for your yes. Enter shows the question.";
            aside(&format!("\r\n{}\r", Colour::Yellow.err(text)));
        }
        show_diff(std::mem::take(&mut *self.unshown.lock()).lines());
        let over = stop.or(&self.turn()).or(&self.run.lock());
        self.terminal.ask(node, question, &over)
    }

    fn can_be_waited_for(&self) -> bool {
        self.terminal.can_be_waited_for()
    }

    fn observe(&self, record: &Record) {
        if matches!(record.event, Event::CallStarted { .. } | Event::CallRefused { .. }) {
            self.unshown.lock().clear();
        }
        self.stop_waiting();
        self.terminal.observe(record);
    }
}

impl ChatUi for TerminalUi {
    fn show(&self, shown: ChatUpdate) {
        self.stop_waiting();
        let (mut stdout, mut stderr) = (io::stdout(), io::stderr());
        let pieces = match shown {
            ChatUpdate::Words(words) => self.markdown.lock().push(words),
            ChatUpdate::EndOfWords => self.markdown.lock().finish(),
            ChatUpdate::Aside(text) => return dim(printable(text).trim_end()),
            ChatUpdate::Waiting if stderr.is_terminal() => {
                self.is_waiting.store(true, Ordering::SeqCst);
                return drop(stderr.write_all(Colour::Dim.err("working…").as_bytes()));
            }
            ChatUpdate::Waiting => return,
            ChatUpdate::Edit(diff) => {
                show_diff(diff.lines().take(MAX_DIFF_LINES));
                let rest = Vec::from_iter(diff.lines().skip(MAX_DIFF_LINES));
                if !rest.is_empty() {
                    aside(&format!("  and {}", counted(rest.len(), "more line")));
                }
                return *self.unshown.lock() = rest.join("\n");
            }
        };
        let text: String = pieces.iter().map(|(colour, text)| colour.out(text)).collect();
        let _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    }

    fn ask(&self, question: &str) -> Option<String> {
        let asks = Colour::Bold.err("The agent asks:");
        let lines: String = printable(question).lines().map(|line| format!("    | {line}\n")).collect();
        self.terminal
            .line(&format!("{asks}\n{lines}Your answer: "), &self.turn())
            .filter(|answer| !answer.is_empty())
    }
}

fn show_diff<'a>(lines: impl Iterator<Item = &'a str>) {
    lines.for_each(|line| aside(&format!("  {}", Colour::of_patch(line).err(&printable(line)))));
}
