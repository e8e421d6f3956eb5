use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

/// Starts `command` on a new terminal, and gives that terminal's other end.
pub(super) fn start(command: &mut Command) -> (Child, File) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let keys = openpt(flags).unwrap();
    unlockpt(&keys).unwrap();
    let end = || ioctl_tiocgptpeer(&keys, flags).unwrap();
    (command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap(), keys.into())
}

pub(super) fn has_output(keys: &File, within: Duration) -> bool {
    poll(&mut [PollFd::new(keys, PollFlags::IN)], Some(&Timespec::try_from(within).unwrap())) == Ok(1)
}

/// A program on a terminal, with someone typing.
pub(crate) struct Terminal {
    pub(crate) child: Child,
    keys: File,
    unread: Vec<u8>,
}

impl Terminal {
    pub(crate) fn open(mut command: Command) -> Self {
        let (child, keys) = start(command.env("NO_COLOR", "1"));
        Self { child, keys, unread: Vec::new() }
    }

    /// What has appeared since the last call, up to `text`.
    #[track_caller]
    pub(crate) fn until(&mut self, text: &str) -> String {
        while !self.unread.ends_with(text.as_bytes()) {
            let mut byte = [0];
            let arrived =
                has_output(&self.keys, Duration::from_mins(2)) && self.keys.read_exact(&mut byte).is_ok();
            assert!(arrived, "no `{text}` in:\n{}", String::from_utf8_lossy(&self.unread));
            self.unread.extend(byte);
        }
        String::from_utf8(std::mem::take(&mut self.unread)).unwrap()
    }

    /// Waits for a question, answers it, and returns it.
    #[track_caller]
    pub(crate) fn answer(&mut self, line: &str) -> String {
        self.answer_at("[y/N] ", line)
    }

    #[track_caller]
    pub(crate) fn answer_at(&mut self, prompt: &str, line: &str) -> String {
        let question = self.until(prompt);
        writeln!(self.keys, "{line}").unwrap();
        question
    }

    /// Closes the terminal, as a window does, and gives the program that was on it.
    pub(crate) fn close(self) -> Child {
        self.child
    }

    pub(crate) fn exit_code(mut self) -> Option<i32> {
        let _ = self.keys.read_to_end(&mut self.unread);
        self.child.wait().unwrap().code()
    }
}
