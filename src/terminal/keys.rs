//! Reading one answer from the keyboard. Keys that were typed for something else never answer a question.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::BorrowedFd;
use std::time::Duration;

use hobble_broker::Stop;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::termios::{OptionalActions, QueueSelector, SpecialCodeIndex, tcflush, tcgetattr, tcsetattr};

use super::pty::CTRL_C;

pub(super) const ESC: u8 = 0x1b;
/// How often a question looks whether its node has been stopped.
pub(super) const STOP_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A question that interrupts takes no answer until the keys have rested this long.
const REST: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };

pub(super) fn this_or_the_terminal(stream: BorrowedFd) -> Option<File> {
    if stream.is_terminal() {
        stream.try_clone_to_owned().ok().map(File::from)
    } else {
        File::options().read(true).write(true).open("/dev/tty").ok()
    }
}

/// Shows a question and reads its answer. If it `interrupts`, the user may be in the middle of typing to
/// someone else, so those keys are dropped first.
pub(super) fn converse(
    keys: &File,
    mut screen: &File,
    text: &str,
    interrupts: bool,
    stop: &Stop,
) -> Option<String> {
    let (question, prompt) = text.split_at(text.rfind('\n').map_or(0, |end| end + 1));
    write!(screen, "{question}").ok()?;
    if interrupts {
        let_keys_rest(keys, stop).ok()?;
    }
    let line = write!(screen, "{prompt}").ok().and_then(|()| read_line(keys, stop));
    // What was typed beyond this answer must not answer the next question unseen.
    let _ = tcflush(keys, QueueSelector::IFlush);
    if line.is_none() {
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
        && retry_on_intr(|| poll(&mut [PollFd::new(keys, PollFlags::IN)], Some(&REST))) == Ok(1)
        && keys.read(&mut [0; 256]).is_ok_and(|count| count > 0)
    {}
    Ok(tcsetattr(keys, OptionalActions::Flush, &by_line)?)
}

fn read_line(mut keys: &File, stop: &Stop) -> Option<String> {
    let (mut line, mut byte) = (Vec::new(), [0]);
    while stop.reason().is_none() {
        if poll(&mut [PollFd::new(keys, PollFlags::IN)], Timespec::try_from(STOP_POLL_INTERVAL).ok().as_ref())
            == Ok(1)
        {
            keys.read_exact(&mut byte).ok()?;
            match byte {
                [b'\n' | b'\r'] => return Some(String::from_utf8_lossy(&line).into_owned()),
                [CTRL_C] => return None,
                [ESC]
                    if tcgetattr(keys)
                        .is_ok_and(|modes| modes.special_codes[SpecialCodeIndex::VEOL] == ESC) =>
                {
                    return Some(char::from(ESC).into());
                }
                _ => line.extend(byte),
            }
        }
    }
    None
}
