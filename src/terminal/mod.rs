//! The user at a terminal: progress, and questions. One thing has the screen at a time. Progress is held back
//! while a question is open or a program draws, and is shown afterwards.

mod batch;
mod board;
pub(crate) mod detach;
mod escape;
mod keys;
mod modes;
mod paste;
mod progress;
mod pty;
mod signals;

use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use hobble_broker::{PasteRequest, SandboxTerminal, Stop, User};
use hobble_history::Run;
use hobble_journal::{Answer, Event, NoticeKind, Question, Record, RunId};
use hobble_policy::{Masker, Places, printable, printable_line};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use rustix::termios::tcgetpgrp;

use crate::output::{self, Colour, at_most, counted, excerpt};
pub(crate) use batch::TaskUser;
pub(crate) use escape::leave_by_signal;
use keys::{Input, STOP_POLL_INTERVAL, converse, this_or_the_terminal};
use paste::PasteFilter;
pub(crate) use progress::{Progress, outcome};
use pty::{Bridge, Pty};
pub(crate) use signals::{
    announce_long_waits, end_unless_writing, give_up_waits_on, outlive_terminal, stop_on_signals,
};
use signals::{has_terminal, is_unattended};

const TICK: Duration = Duration::from_millis(250);
const ERASE_BELOW: &str = "\r\x1b[J";
const MAX_QUESTION_LINES: usize = 30;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Questions {
    /// Ask if it began at a terminal or with --detach, and otherwise answer no
    #[default]
    Auto,
    /// Ask, and with no terminal wait for `hobble answer`
    Ask,
    /// Answer no
    Refuse,
}

pub(crate) struct Terminal {
    pub(crate) questions: Questions,
    progress: Progress,
    /// Held while a question is on the screen.
    asking: Arc<Mutex<()>>,
    screen: Arc<Mutex<Screen>>,
}

#[derive(Default)]
struct Screen {
    /// Progress that waits until the open question has been answered.
    held_back: Option<Vec<String>>,
    /// The bridge to a program, while one has the terminal.
    bridge: Option<Arc<Bridge>>,
    /// Notices that wait until the program stops drawing.
    for_later: Vec<String>,
    /// The terminal's modes, while the keys are watched for Esc.
    watched: Option<escape::KeyModes>,
    /// The run whose records are being shown.
    run: Run,
    batch: batch::Shown,
    /// The last notice of uncommitted changes, which the several runs of an `auto` would repeat.
    left_out: String,
    has_no_board: bool,
    is_board_shown: bool,
    is_ticking: bool,
    /// The runs that it has been the user of, oldest first.
    runs: Vec<RunId>,
}

impl Terminal {
    pub(crate) fn new(questions: Questions, progress: Progress) -> Self {
        Self { questions, progress, asking: Arc::default(), screen: Arc::default() }
    }

    /// One that asks if it can, and shows only notices.
    pub(crate) fn quiet() -> Self {
        Self::new(Questions::Auto, Progress::NoticesOnly)
    }

    /// For a graph run in which a CLI prints to this terminal.
    pub(crate) fn without_board(self) -> Self {
        self.screen().has_no_board = true;
        self
    }

    pub(crate) fn runs(&self) -> Vec<RunId> {
        self.screen().runs.clone()
    }

    pub(crate) fn input(&self) -> Input {
        Input(self.asking.clone())
    }

    /// Whether somebody is there to answer now.
    pub(crate) fn can_ask(&self) -> bool {
        self.is_reachable() && !(is_in_background(io::stdin()) || is_in_background(io::stderr()))
    }

    fn is_reachable(&self) -> bool {
        let has_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
        self.questions != Questions::Refuse && has_terminal && !detach::is_leaving()
    }

    /// Asks for a yes or no. `None` if there is no terminal.
    pub(crate) fn confirm(&self, text: &str, stop: &Stop) -> Option<bool> {
        self.prompt(&format!("{text} [y/N] "), stop).map(|line| ["y", "yes"].contains(&line.as_str()))
    }

    /// Asks for a line, and returns it in lower case.
    pub(crate) fn prompt(&self, text: &str, stop: &Stop) -> Option<String> {
        self.line(text, stop).map(|line| line.to_lowercase())
    }

    /// Asks for a line. It is empty if the work was stopped first. `None` if there is no terminal, which for an
    /// unattended command includes one that is closed meanwhile.
    pub(crate) fn line(&self, text: &str, stop: &Stop) -> Option<String> {
        let (stdin, stderr) = (io::stdin(), io::stderr());
        // From the background, a question would suspend all of a run's work.
        if !self.is_reachable() || is_unattended() && !self.can_ask() {
            return None;
        }
        let (keys, screen) = (this_or_the_terminal(stdin.as_fd())?, this_or_the_terminal(stderr.as_fd())?);
        let _asking = loop {
            match self.asking.try_lock_for(STOP_POLL_INTERVAL) {
                Some(turn) => break turn,
                None if stop.reason().is_some() => return Some(String::new()),
                None => {}
            }
        };
        let (bridge, watched) = {
            let screen = self.screen();
            (screen.bridge.clone(), screen.watched.clone())
        };
        let line = self.holding_back(|| match (bridge, watched) {
            (Some(bridge), _) => bridge.interrupt(|| converse(&keys, &screen, text, true, stop)).flatten(),
            (None, Some(modes)) => Ok(modes.by_line(|| converse(&keys, &screen, text, true, stop).ok()?)),
            (None, None) => converse(&keys, &screen, text, false, stop),
        });
        match line {
            Err(_) if is_unattended() => None,
            line => Some(line.ok().flatten().unwrap_or_default().trim().to_owned()),
        }
    }

    /// Questions and progress wait until `work` has done with the terminal.
    pub(crate) fn undisturbed<T>(&self, work: impl FnOnce() -> T) -> T {
        let _asking = self.asking.lock();
        self.holding_back(work)
    }

    fn holding_back<T>(&self, work: impl FnOnce() -> T) -> T {
        self.screen().held_back = Some(Vec::new());
        self.screen().draw("");
        let done = work();
        let mut screen = self.screen();
        for line in screen.held_back.take().unwrap_or_default() {
            screen.show(line);
        }
        done
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock()
    }
}

fn is_in_background(terminal: impl AsFd) -> bool {
    tcgetpgrp(terminal).is_ok_and(|group| group != rustix::process::getpgrp())
}

/// What a question is about, a line each.
pub(crate) fn labelled_parts(Question { what, target, undo, .. }: &Question) -> String {
    [("What", what), ("To", target), ("Undo", undo)]
        .map(|(label, part)| format!("  {label:<5} {}", printable_line(part)))
        .join("\n")
}

impl Terminal {
    /// Asks on behalf of a task, a node, or hobble itself.
    pub(crate) fn ask_for(
        &self,
        task: Option<&str>,
        node: Option<&str>,
        question: &Question,
        stop: &Stop,
    ) -> Answer {
        let who = match (task, node) {
            (Some(_), _) => format!("Task {} needs your yes", batch::label(task, node.unwrap_or_default())),
            (None, Some(node)) => format!("Node {node} needs your yes"),
            (None, None) => "hobble asks".to_owned(),
        };
        let mut text = format!("\n{}\n{}\n", Colour::Yellow.err(&who), labelled_parts(question));
        let action = printable(&question.action);
        let lines = action.lines().map(|line| format!("    | {}\n", excerpt(line, 300))).collect();
        let more = |more| format!("    and {}\n", counted(more, "more line"));
        text.extend(at_most(MAX_QUESTION_LINES, lines, more));
        if question.is_for_once && question.takes(Answer::Always) {
            let grants = printable_line(&question.offered());
            text += &format!("  Type `always` to allow {grants} in this project from now on.\n");
        }
        if question.takes(Answer::Everywhere) {
            text += "  Type `everywhere` to allow it in every project.\n";
        }
        text += &format!("Allow {}? [y/N] ", printable_line(&question.extent()));
        match self.prompt(&text, stop).as_deref() {
            Some("y" | "yes") => Answer::Yes,
            Some("a" | "always") if question.takes(Answer::Always) => Answer::Always,
            Some("everywhere") if question.takes(Answer::Everywhere) => Answer::Everywhere,
            Some(_) => Answer::No,
            None => {
                if self.can_be_waited_for() {
                    let text =
                        format!("{who}, and waits for `hobble answer`: {}", excerpt(&question.what, 200));
                    self.screen().show(output::labelled("note", Colour::Yellow, &text));
                }
                Answer::NobodyToAsk
            }
        }
    }
}

impl User for Terminal {
    fn ask(&self, node: Option<&str>, question: &Question, stop: &Stop) -> Answer {
        self.ask_for(None, node, question, stop)
    }

    fn can_be_waited_for(&self) -> bool {
        match self.questions {
            Questions::Auto => has_terminal() || detach::is_leaving(),
            Questions::Ask => true,
            Questions::Refuse => false,
        }
    }

    fn meet(&self, run: &RunId) {
        self.screen().runs.push(run.clone());
    }

    fn begun(&self, places: &Places, run: &RunId) {
        let mut screen = self.screen();
        screen.erase_board();
        detach::note_begun(places, run);
    }

    fn observe(&self, record: &Record) {
        detach::trim_log();
        let mut screen = self.screen();
        let had_board = board::is_wanted(&screen.run);
        if matches!(record.event, Event::RunStarted { .. }) {
            screen.run = Run::default();
        }
        let line = progress::describe(&screen.run, None, record, self.progress);
        screen.run.apply(record.clone());
        if let Event::Notice { kind: Some(NoticeKind::UncommittedLeftOut), text, .. } = &record.event
            && std::mem::replace(&mut screen.left_out, text.to_string()) == **text
        {
            return;
        }
        match (had_board, board::is_wanted(&screen.run)) {
            (false, true) if !std::mem::replace(&mut screen.is_ticking, true) => {
                keep_drawing(Arc::downgrade(&self.screen))
            }
            (true, false) => screen.draw(""),
            _ => {}
        }
        if let Some(line) = line {
            screen.show(line);
        }
    }

    fn tell(&self, text: &str, stop: &Stop) {
        self.line(&format!("\n{}\nPress Enter to go on. ", printable(text)), stop);
    }

    fn open_terminal(
        &self,
        mask: Option<&Masker>,
        pastes: Option<Sender<PasteRequest>>,
    ) -> io::Result<Option<Box<dyn SandboxTerminal + '_>>> {
        let (stdin, stdout) = (io::stdin(), io::stdout());
        if !(stdin.is_terminal() && stdout.is_terminal() && io::stderr().is_terminal())
            || is_in_background(&stdin)
        {
            return Ok(None);
        }
        let (keys, screen) = (stdin.as_fd().try_clone_to_owned()?, stdout.as_fd().try_clone_to_owned()?);
        let pty = Pty::open(keys.into(), screen.into(), mask.cloned(), pastes.map(PasteFilter::new))?;
        self.screen().bridge = Some(pty.bridge.clone());
        Ok(Some(Box::new(ProgramTerminal { pty, _then: CatchUp(self) })))
    }
}

/// A program's pseudo-terminal, which holds back hobble's notices for as long as it lasts.
struct ProgramTerminal<'a> {
    pty: Pty,
    /// Declared last, so that it prints once the terminal is the user's again.
    _then: CatchUp<'a>,
}

impl AsFd for ProgramTerminal<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pty.as_fd()
    }
}

impl SandboxTerminal for ProgramTerminal<'_> {
    fn tail(&self) -> String {
        self.pty.bridge.tail()
    }
}

struct CatchUp<'a>(&'a Terminal);

impl Drop for CatchUp<'_> {
    fn drop(&mut self) {
        let mut screen = self.0.screen();
        screen.bridge = None;
        for line in std::mem::take(&mut screen.for_later) {
            screen.show(line);
        }
    }
}

impl Screen {
    fn show(&mut self, line: String) {
        match (&mut self.held_back, &self.bridge) {
            (Some(held_back), _) => held_back.push(line),
            (None, Some(bridge)) if bridge.is_drawn_on() => self.for_later.push(line),
            (None, Some(_)) => output::aside(&format!("{}\r", line.replace('\n', "\r\n"))),
            (None, None) => self.draw(&format!("{line}\n")),
        }
    }

    fn erase_board(&mut self) {
        if std::mem::take(&mut self.is_board_shown) {
            let _ = io::stderr().write_all(ERASE_BELOW.as_bytes());
        }
    }

    /// Prints `lines` in the board's place, and the board again below them.
    fn draw(&mut self, lines: &str) {
        let is_free = self.held_back.is_none() && self.bridge.is_none() && !self.has_no_board;
        let board = if is_free { board::drawn(&self.run, &self.batch.tasks, Timestamp::now()) } else { None };
        let erase =
            if std::mem::replace(&mut self.is_board_shown, board.is_some()) { ERASE_BELOW } else { "" };
        let _ = io::stderr().write_all([erase, lines, &board.unwrap_or_default()].concat().as_bytes());
    }
}

fn keep_drawing(screen: Weak<Mutex<Screen>>) {
    let _ = thread::Builder::new().spawn(move || {
        while let Some(screen) = screen.upgrade() {
            screen.lock().draw("");
            thread::sleep(TICK);
        }
    });
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let mut screen = self.screen();
        screen.run = Run::default();
        screen.batch.tasks.clear();
        screen.draw("");
    }
}
