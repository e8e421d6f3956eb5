//! The user at a terminal: progress, and questions.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use hobble_broker::{Question, Stop, StopReason, User};
use hobble_journal::{Answer, CallId, Event, Origin, Record};
use hobble_policy::{Outcome, printable, printable_line};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::output::{self, Colour, excerpt, labelled};

/// How often a question looks whether its node has been stopped.
const PATIENCE: Duration = Duration::from_millis(100);
const MAX_QUESTION_LINES: usize = 30;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Questions {
    /// Ask on the terminal, if there is one
    #[default]
    Ask,
    /// Answer no
    Refuse,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    EveryCall,
    NoticesOnly,
}

pub(crate) struct Terminal {
    questions: Questions,
    progress: Progress,
    /// Held while a question is on the screen.
    asking: Mutex<()>,
    screen: Mutex<Screen>,
}

#[derive(Default)]
struct Screen {
    /// Progress that waits until the open question has been answered.
    held_back: Option<Vec<String>>,
    /// The node of each call that has been shown and has not ended.
    open_calls: HashMap<CallId, String>,
}

impl Terminal {
    pub(crate) fn new(questions: Questions, progress: Progress) -> Self {
        Self { questions, progress, asking: Mutex::default(), screen: Mutex::default() }
    }

    /// `None` if there is no terminal.
    pub(crate) fn confirm(&self, text: &str, stop: &Stop) -> Option<bool> {
        self.prompt(&format!("{text} [y/N] "), stop).map(|line| ["y", "yes"].contains(&line.as_str()))
    }

    /// What was typed, in lower case. It is empty if the work was stopped first.
    fn prompt(&self, text: &str, stop: &Stop) -> Option<String> {
        let (stdin, stderr) = (io::stdin(), io::stderr());
        if self.questions == Questions::Refuse || !(stdin.is_terminal() || stderr.is_terminal()) {
            return None;
        }
        let (keys, mut screen) =
            (this_or_the_terminal(stdin.as_fd())?, this_or_the_terminal(stderr.as_fd())?);
        let _asking = loop {
            match self.asking.try_lock() {
                Ok(turn) => break turn,
                Err(_) if stop.reason().is_some() => return Some(String::new()),
                Err(_) => thread::sleep(PATIENCE),
            }
        };
        self.screen().held_back = Some(Vec::new());
        let line = write!(screen, "{text}").ok().and_then(|()| read_line(&keys, stop));
        // What was typed beyond this answer must not answer the next question unseen.
        let _ = tcflush(&keys, QueueSelector::IFlush);
        if line.is_none() {
            let _ = writeln!(screen);
        }
        self.screen().held_back.take().into_iter().flatten().for_each(|line| output::aside(&line));
        Some(line.unwrap_or_default().trim().to_lowercase())
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl User for Terminal {
    fn ask(&self, question: &Question, stop: &Stop) -> Answer {
        let who = question
            .node
            .map_or_else(|| "hobble asks".to_owned(), |node| format!("Node {node} needs your yes"));
        let mut text = format!("\n{}\n", Colour::Yellow.on(&io::stderr(), &who));
        for (label, part) in [("What", &question.what), ("To", &question.target), ("Undo", &question.undo)] {
            text += &format!("  {label:<5} {}\n", printable_line(part));
        }
        let action = printable(question.action);
        text.extend(
            action.lines().take(MAX_QUESTION_LINES).map(|line| format!("    | {}\n", excerpt(line, 300))),
        );
        if let more @ 1.. = action.lines().count().saturating_sub(MAX_QUESTION_LINES) {
            text += &format!("    and {}\n", output::counted(more, "more line"));
        }
        if !question.offer.is_empty() {
            let grants: Vec<String> = question.offer.iter().map(|grant| format!("`{grant}`")).collect();
            text += &format!(
                "  Type `always` to allow {} in this project from now on.\n",
                printable_line(&grants.join(" and "))
            );
        }
        match self.prompt(&format!("{text}Allow it, this once? [y/N] "), stop).as_deref() {
            Some("y" | "yes") => Answer::Yes,
            Some("a" | "always") if !question.offer.is_empty() => Answer::Always,
            Some(_) => Answer::No,
            None => Answer::NobodyToAsk,
        }
    }

    fn observe(&self, record: &Record) {
        let mut screen = self.screen();
        let line = match &record.event {
            Event::Notice { node: Some(node), text } => {
                Some(labelled("note", Colour::Yellow, &format!("{node}: {text}")))
            }
            Event::Notice { node: None, text } => Some(labelled("note", Colour::Yellow, text)),
            event if self.progress == Progress::EveryCall => screen.describe(event),
            _ => None,
        };
        match (line, &mut screen.held_back) {
            (Some(line), Some(held_back)) => held_back.push(line),
            (Some(line), None) => output::aside(&line),
            (None, _) => {}
        }
    }
}

impl Screen {
    fn describe(&mut self, event: &Event) -> Option<String> {
        let stderr = io::stderr();
        let line = |node: &str, word: &str, colour: Colour, rest: &str| {
            Some(format!(
                "{} {} {rest}",
                Colour::Bold.on(&stderr, node),
                colour.on(&stderr, &format!("{word:<8}"))
            ))
        };
        let beneath = |node: &str, text: &str| {
            line(node, "", Colour::Plain, &Colour::Dim.on(&stderr, &format!("└ {text}")))
        };
        match event {
            Event::NodeStarted { node, runtime } => line(node, "started", Colour::Plain, runtime),
            Event::CallJudged {
                origin: Origin::Runtime,
                outcome: Outcome::Allow | Outcome::Snapshot,
                ..
            } => None,
            Event::CallJudged { call, node, origin, tool, action, outcome, .. } => {
                let node = self.open_calls.entry(*call).or_insert(node.clone().unwrap_or_default());
                let tool = if *origin == Origin::Check { "verify".into() } else { excerpt(tool, 30) };
                line(
                    node,
                    &outcome.to_string(),
                    Colour::of(*outcome),
                    &format!("{tool}  {}", excerpt(action, 100)),
                )
            }
            Event::CallRefused { call, reason } => {
                beneath(&self.open_calls.remove(call)?, &excerpt(reason, 400))
            }
            Event::CallFinished { call, exit, output, .. } => {
                let (node, exit) = (self.open_calls.remove(call)?, exit.filter(|exit| *exit != 0)?);
                let last_line = output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
                beneath(&node, &format!("exit {exit}  {}", excerpt(last_line, 200)))
            }
            Event::NodeFinished { node, basis: Some(_), .. } => line(node, "passed", Colour::Green, ""),
            Event::NodeFinished { node, detail, .. } => {
                line(node, "failed", Colour::Red, &excerpt(detail, 200))
            }
            _ => None,
        }
    }
}

fn this_or_the_terminal(stream: BorrowedFd) -> Option<File> {
    if stream.is_terminal() {
        stream.try_clone_to_owned().ok().map(File::from)
    } else {
        File::options().read(true).write(true).open("/dev/tty").ok()
    }
}

fn read_line(mut keys: &File, stop: &Stop) -> Option<String> {
    let (mut line, mut byte) = (Vec::new(), [0]);
    while stop.reason().is_none() {
        if poll(&mut [PollFd::new(keys, PollFlags::IN)], Timespec::try_from(PATIENCE).ok().as_ref()) == Ok(1)
        {
            keys.read_exact(&mut byte).ok()?;
            match byte {
                [b'\n' | b'\r'] => return Some(String::from_utf8_lossy(&line).into_owned()),
                _ => line.extend(byte),
            }
        }
    }
    None
}

/// The first signal ends the work and lets hobble record that. A second one ends hobble.
pub(crate) fn stop_on_signals() -> io::Result<Stop> {
    let (stop, mut signals) = (Stop::default(), Signals::new([SIGINT, SIGTERM, SIGHUP])?);
    let theirs = stop.clone();
    thread::Builder::new().spawn(move || {
        for signal in &mut signals {
            if theirs.reason().is_some() {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            theirs.trigger(StopReason::Cancelled);
        }
    })?;
    Ok(stop)
}
