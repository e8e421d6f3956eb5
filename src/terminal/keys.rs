//! Reading one answer from the keyboard. Keys that were typed for something else never answer a question.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use hobble_broker::Stop;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::termios::{OptionalActions, QueueSelector, SpecialCodeIndex, tcflush, tcgetattr, tcsetattr};

use super::pty::CTRL_C;

pub(super) const ESC: u8 = 0x1b;
/// How often a question looks whether its node has been stopped.
pub(super) const STOP_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A question that interrupts takes no answer until the keys have rested this long.
const REST: Duration = Duration::from_millis(500);

/// Whether `stream` can be read within `wait`.
pub(super) fn has_input(stream: impl AsFd, wait: Option<Duration>) -> rustix::io::Result<bool> {
    let wait = wait.and_then(|wait| Timespec::try_from(wait).ok());
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(&stream, PollFlags::IN)], wait.as_ref()))? > 0)
}

/// Standard input for a command. It reads nothing while a question holds the lock, so an answer never goes there.
pub(crate) struct Input(pub(super) Arc<Mutex<()>>);

impl Read for Input {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            has_input(io::stdin(), None)?;
            let _no_question = self.0.lock();
            if has_input(io::stdin(), Some(Duration::ZERO))? {
                return Ok(rustix::io::read(io::stdin(), bytes)?);
            }
        }
    }
}

pub(super) fn this_or_the_terminal(stream: BorrowedFd) -> Option<File> {
    if stream.is_terminal() {
        stream.try_clone_to_owned().ok().map(File::from)
    } else {
        File::options().read(true).write(true).open("/dev/tty").ok()
    }
}

/// Shows a question and reads its answer. If it `interrupts`, the user may be in the middle of typing to
/// someone else, so those keys are dropped first. `None` if it was stopped, and an error if the input has ended.
pub(super) fn converse(
    keys: &File,
    mut screen: &File,
    text: &str,
    interrupts: bool,
    stop: &Stop,
) -> io::Result<Option<String>> {
    let (question, prompt) = text.split_at(text.rfind('\n').map_or(0, |end| end + 1));
    write!(screen, "{question}")?;
    if interrupts {
        let_keys_rest(keys, stop)?;
    }
    let line = write!(screen, "{prompt}").and_then(|()| read_line(keys, stop));
    // What was typed beyond this answer must not answer the next question unseen.
    let _ = tcflush(keys, QueueSelector::IFlush);
    if !matches!(line, Ok(Some(_))) {
        let _ = writeln!(screen);
    }
    line
}

/// Drops what is typed, unseen, until nothing has been for a moment.
fn let_keys_rest(mut keys: &File, stop: &Stop) -> io::Result<()> {
    let by_line = tcgetattr(keys)?;
    let mut by_key = by_line.clone();
    by_key.make_raw();
    tcsetattr(keys, OptionalActions::Flush, &by_key)?;
    while stop.reason().is_none()
        && has_input(keys, Some(REST)) == Ok(true)
        && keys.read(&mut [0; 256]).is_ok_and(|count| count > 0)
    {}
    Ok(tcsetattr(keys, OptionalActions::Flush, &by_line)?)
}

fn read_line(mut keys: &File, stop: &Stop) -> io::Result<Option<String>> {
    let (mut line, mut byte) = (Vec::new(), [0]);
    let ends_at_esc = tcgetattr(keys).is_ok_and(|modes| modes.special_codes[SpecialCodeIndex::VEOL] == ESC);
    while stop.reason().is_none() {
        if has_input(keys, Some(STOP_POLL_INTERVAL)) == Ok(true) {
            keys.read_exact(&mut byte)?;
            match byte {
                [b'\n' | b'\r'] => return Ok(Some(String::from_utf8_lossy(&line).into_owned())),
                [CTRL_C] => return Ok(None),
                [ESC] if ends_at_esc => return Ok(Some(char::from(ESC).into())),
                _ => line.extend(byte),
            }
        }
    }
    Ok(None)
}
