//! The keyboard while an agent works: Esc interrupts, and other keys are kept for the next message.

use std::io::{self, PipeReader};
use std::thread;

use hobble_broker::{Stop, StopReason};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::getpgrp;
use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcgetpgrp, tcsetattr,
};

use super::keys::{ESC, STOP_POLL_INTERVAL};
use super::{TICK, Terminal};

const ERASE: char = '\x7f';

/// How the terminal is set for a question, and for the watch.
#[derive(Clone)]
pub(super) struct KeyModes {
    by_line: Termios,
    by_key: Termios,
    stop: Stop,
}

impl KeyModes {
    /// Reads an answer by the line. Esc ends it: then there is no answer, and the work is interrupted.
    pub(super) fn by_line(&self, answer: impl FnOnce() -> Option<String>) -> Option<String> {
        let mut by_line = self.by_line.clone();
        by_line.special_codes[SpecialCodeIndex::VEOL] = ESC;
        set(&by_line);
        let answer = answer();
        set(&self.by_key);
        match answer {
            Some(line) if line.ends_with(char::from(ESC)) => self.stop.trigger(StopReason::Cancelled),
            answer => return answer,
        }
        crate::output::aside("");
        None
    }
}

fn set(modes: &Termios) {
    let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
}

impl Terminal {
    /// Does `work` while Esc triggers `stop`, and also returns what else was typed.
    pub(crate) fn watching_keys<T>(&self, stop: &Stop, work: impl FnOnce() -> T) -> (T, String) {
        let (Ok(by_line), Ok((over, end))) = (tcgetattr(io::stdin()), io::pipe()) else {
            return (work(), String::new());
        };
        let mut by_key = by_line.clone();
        by_key.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        by_key.special_codes[SpecialCodeIndex::VMIN] = 1;
        set(&by_key);
        self.screen().watched =
            Some(KeyModes { by_line: by_line.clone(), by_key: by_key.clone(), stop: stop.clone() });
        let done = thread::scope(|scope| {
            let watch = scope.spawn(|| self.read_keys(&over, &by_key, stop));
            let done = work();
            drop(end);
            (done, watch.join().unwrap_or_default())
        });
        self.screen().watched = None;
        set(&by_line);
        done
    }

    fn read_keys(&self, over: &PipeReader, by_key: &Termios, stop: &Stop) -> String {
        let (stdin, mut typed, mut chunk) = (io::stdin(), Vec::new(), [0; 1024]);
        let ready = |timeout: Option<&Timespec>| {
            let mut both = [PollFd::new(&stdin, PollFlags::IN), PollFd::new(over, PollFlags::IN)];
            retry_on_intr(|| poll(&mut both, timeout)).map(|_| both.map(|one| !one.revents().is_empty()))
        };
        while let Ok([_, false]) = ready(Timespec::try_from(TICK).ok().as_ref()) {
            let Some(_no_question) = self.asking.try_lock_for(STOP_POLL_INTERVAL) else { continue };
            if !tcgetpgrp(&stdin).is_ok_and(|group| group == getpgrp()) {
                thread::sleep(STOP_POLL_INTERVAL);
                continue;
            }
            // A shell sets the terminal its own way while hobble is suspended.
            set(by_key);
            if !matches!(ready(Some(&Timespec::default())), Ok([true, _])) {
                continue;
            }
            match rustix::io::read(&stdin, &mut chunk).ok().and_then(|count| chunk.get(..count)) {
                None | Some([]) => break,
                Some([ESC] | [ESC, ESC]) => stop.trigger(StopReason::Cancelled),
                // An arrow, or some such key.
                Some([ESC, ..]) => {}
                Some(keys) => typed.extend(keys),
            }
        }
        let mut text = String::new();
        for key in String::from_utf8_lossy(&typed).chars() {
            match key {
                ERASE => drop(text.pop()),
                key if matches!(key, '\n' | '\t') || !key.is_control() => text.push(key),
                _ => {}
            }
        }
        text
    }
}

/// Returns a function that ends hobble as a signal would, but with the terminal as it is now.
pub(crate) fn leave_by_signal() -> impl Fn(i32) + Send {
    let found = tcgetattr(io::stdin()).ok();
    move |signal| {
        found.iter().for_each(set);
        crate::output::aside("\x1b[?2004l");
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
