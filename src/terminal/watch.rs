//! The keyboard while an agent works: Esc interrupts, and other keys are kept for the next message.

use std::io::{self, PipeReader};
use std::sync::PoisonError;
use std::thread;

use hobble_broker::{Stop, StopReason};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr};

use super::Terminal;

const ESC: u8 = 0x1b;
const ERASE: char = '\x7f';

/// How the terminal is set for a question, and for the watch.
#[derive(Clone)]
pub(super) struct Modes {
    by_line: Termios,
    by_key: Termios,
}

impl Modes {
    pub(super) fn by_line<T>(&self, work: impl FnOnce() -> T) -> T {
        set(&self.by_line);
        let done = work();
        set(&self.by_key);
        done
    }
}

fn set(modes: &Termios) {
    let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
}

impl Terminal {
    pub(crate) fn watching_keys<T>(&self, stop: &Stop, work: impl FnOnce() -> T) -> (T, String) {
        let (Ok(by_line), Ok((over, end))) = (tcgetattr(io::stdin()), io::pipe()) else {
            return (work(), String::new());
        };
        let mut by_key = by_line.clone();
        by_key.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        by_key.special_codes[SpecialCodeIndex::VMIN] = 1;
        set(&by_key);
        self.screen().watched = Some(Modes { by_line: by_line.clone(), by_key });
        let done = thread::scope(|scope| {
            let watch = scope.spawn(|| self.read_keys(&over, stop));
            let done = work();
            drop(end);
            (done, watch.join().unwrap_or_default())
        });
        self.screen().watched = None;
        set(&by_line);
        done
    }

    fn read_keys(&self, over: &PipeReader, stop: &Stop) -> String {
        let (stdin, mut typed, mut chunk) = (io::stdin(), Vec::new(), [0; 1024]);
        let ready = |patience: Option<&Timespec>| {
            let mut both = [PollFd::new(&stdin, PollFlags::IN), PollFd::new(over, PollFlags::IN)];
            retry_on_intr(|| poll(&mut both, patience)).map(|_| both.map(|one| !one.revents().is_empty()))
        };
        while let Ok([_, false]) = ready(None) {
            let _no_question = self.asking.lock().unwrap_or_else(PoisonError::into_inner);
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
                key if key == '\n' || !key.is_control() => text.push(key),
                _ => {}
            }
        }
        text
    }
}

/// What ends hobble as a signal would, but with the terminal as it is now.
pub(crate) fn leave_by_signal() -> impl Fn(i32) + Send {
    let found = tcgetattr(io::stdin()).ok();
    move |signal| {
        found.iter().for_each(set);
        crate::output::aside("\x1b[?2004l");
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
