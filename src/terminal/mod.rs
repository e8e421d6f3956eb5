//! The user at a terminal: progress, and questions.

mod input;
mod keys;
mod loan;
mod modes;

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use hobble_broker::{Question, Stop, StopReason, User};
use hobble_journal::{Answer, CallId, Event, Origin, Record};
use hobble_policy::{Extent, Masker, Outcome, printable, printable_line};
use rustix::termios::tcgetpgrp;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::output::{self, Colour, excerpt, labelled};
use input::Input;
use keys::{PATIENCE, converse, this_or_the_terminal};
use loan::{Bridge, Loan};

const MAX_QUESTION_LINES: usize = 30;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Questions {
    /// Ask if there is a terminal, and otherwise answer no
    #[default]
    Auto,
    /// Ask, and with no terminal wait for `hobble answer`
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
    asking: Arc<Mutex<()>>,
    screen: Mutex<Screen>,
}

#[derive(Default)]
struct Screen {
    /// Progress that waits until the open question has been answered.
    held_back: Option<Vec<String>>,
    /// While a program has the terminal.
    lent: Option<Arc<Bridge>>,
    /// Notices that wait until the program stops drawing.
    for_later: Vec<String>,
    /// The node of each call that has been shown and has not ended.
    open_calls: HashMap<CallId, String>,
}

impl Terminal {
    pub(crate) fn new(questions: Questions, progress: Progress) -> Self {
        Self { questions, progress, asking: Arc::default(), screen: Mutex::default() }
    }

    pub(crate) fn input(&self) -> Input {
        Input(self.asking.clone())
    }

    /// `None` if there is no terminal.
    pub(crate) fn confirm(&self, text: &str, stop: &Stop) -> Option<bool> {
        self.prompt(&format!("{text} [y/N] "), stop).map(|line| ["y", "yes"].contains(&line.as_str()))
    }

    /// What was typed, in lower case. It is empty if the work was stopped first.
    pub(crate) fn prompt(&self, text: &str, stop: &Stop) -> Option<String> {
        let (stdin, stderr) = (io::stdin(), io::stderr());
        if self.questions == Questions::Refuse || !(stdin.is_terminal() || stderr.is_terminal()) {
            return None;
        }
        let (keys, screen) = (this_or_the_terminal(stdin.as_fd())?, this_or_the_terminal(stderr.as_fd())?);
        let _asking = loop {
            match self.asking.try_lock() {
                Ok(turn) => break turn,
                Err(_) if stop.reason().is_some() => return Some(String::new()),
                Err(_) => thread::sleep(PATIENCE),
            }
        };
        self.screen().held_back = Some(Vec::new());
        let lent = self.screen().lent.clone();
        let line = match lent {
            Some(bridge) => bridge.interrupt(|| converse(&keys, &screen, text, true, stop)).ok().flatten(),
            None => converse(&keys, &screen, text, false, stop),
        };
        let mut screen = self.screen();
        screen.held_back.take().into_iter().flatten().for_each(|line| screen.show(line));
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
        let may_last = question.is_for_once && !question.offer.is_empty();
        let may_spread = may_last && question.offer.iter().all(|grant| grant.fits(Extent::Everywhere));
        if may_last {
            let grants: Vec<String> = question.offer.iter().map(|grant| format!("`{grant}`")).collect();
            text += &format!(
                "  Type `always` to allow {} in this project from now on.\n",
                printable_line(&grants.join(" and "))
            );
        }
        if may_spread {
            text += "  Type `everywhere` to allow it in every project.\n";
        }
        let extent = if question.is_for_once { "this once" } else { "in this project from now on" };
        match self.prompt(&format!("{text}Allow it, {extent}? [y/N] "), stop).as_deref() {
            Some("y" | "yes") => Answer::Yes,
            Some("a" | "always") if !question.offer.is_empty() => Answer::Always,
            Some("everywhere") if may_spread => Answer::Everywhere,
            Some(_) => Answer::No,
            None => Answer::NobodyToAsk,
        }
    }

    fn can_be_waited_for(&self) -> bool {
        match self.questions {
            Questions::Auto => io::stdin().is_terminal() || io::stderr().is_terminal(),
            Questions::Ask => true,
            Questions::Refuse => false,
        }
    }

    fn agrees(&self, question: &str, stop: &Stop) -> bool {
        self.confirm(&labelled("note", Colour::Yellow, question), stop) == Some(true)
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
        line.into_iter().for_each(|line| screen.show(line));
    }

    fn lend_terminal(&self, mask: Option<&Masker>) -> io::Result<Option<Box<dyn AsFd + '_>>> {
        let (stdin, stdout) = (io::stdin(), io::stdout());
        let is_in_background = || tcgetpgrp(&stdin).is_ok_and(|group| group != rustix::process::getpgrp());
        if !(stdin.is_terminal() && stdout.is_terminal() && io::stderr().is_terminal()) || is_in_background()
        {
            return Ok(None);
        }
        let (keys, screen) = (stdin.as_fd().try_clone_to_owned()?, stdout.as_fd().try_clone_to_owned()?);
        let loan = Loan::begin(keys.into(), screen.into(), mask.cloned())?;
        self.screen().lent = Some(loan.bridge.clone());
        Ok(Some(Box::new(Lent { loan, _then: CatchUp(self) })))
    }
}

struct Lent<'a> {
    loan: Loan,
    /// Declared last, so that it prints once the terminal is the user's again.
    _then: CatchUp<'a>,
}

impl AsFd for Lent<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.loan.as_fd()
    }
}

struct CatchUp<'a>(&'a Terminal);

impl Drop for CatchUp<'_> {
    fn drop(&mut self) {
        let mut screen = self.0.screen();
        screen.lent = None;
        std::mem::take(&mut screen.for_later).into_iter().for_each(|line| screen.show(line));
    }
}

impl Screen {
    fn show(&mut self, line: String) {
        match (&mut self.held_back, &self.lent) {
            (Some(held_back), _) => held_back.push(line),
            (None, Some(bridge)) if bridge.is_drawn_on() => self.for_later.push(line),
            (None, Some(_)) => output::aside(&format!("{}\r", line.replace('\n', "\r\n"))),
            (None, None) => output::aside(&line),
        }
    }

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
            Event::NodeStarted { node, runtime, .. } => line(node, "started", Colour::Plain, runtime),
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
