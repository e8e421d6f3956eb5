use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

/// A program on a terminal, with someone typing.
pub(crate) struct Terminal {
    pub(crate) child: Child,
    keys: File,
    unread: Vec<u8>,
}

impl Terminal {
    pub(crate) fn open(mut command: Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keys = openpt(flags).unwrap();
        unlockpt(&keys).unwrap();
        let screen = || ioctl_tiocgptpeer(&keys, flags).unwrap();
        let child =
            command.env("NO_COLOR", "1").stdin(screen()).stdout(screen()).stderr(screen()).spawn().unwrap();
        Self { child, keys: keys.into(), unread: Vec::new() }
    }

    /// What has appeared since the last call, up to `text`.
    #[track_caller]
    pub(crate) fn until(&mut self, text: &str) -> String {
        while !self.unread.ends_with(text.as_bytes()) {
            let ready = poll(
                &mut [PollFd::new(&self.keys, PollFlags::IN)],
                Some(&Timespec { tv_sec: 120, tv_nsec: 0 }),
            );
            let mut byte = [0];
            let arrived = ready == Ok(1) && self.keys.read_exact(&mut byte).is_ok();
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

    pub(crate) fn exit_code(mut self) -> Option<i32> {
        let _ = self.keys.read_to_end(&mut self.unread);
        self.child.wait().unwrap().code()
    }
}
