//! Standard input for a command, shared with the questions that come up while it runs.

use std::io::{self, Read};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// Reads nothing while the lock is held, so an answer never goes to the command.
pub(crate) struct Input(pub(super) Arc<Mutex<()>>);

impl Read for Input {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let stdin = io::stdin();
        let is_ready = |timeout: Option<&Timespec>| {
            retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], timeout)).map(|ready| ready > 0)
        };
        loop {
            is_ready(None)?;
            let _no_question = self.0.lock();
            if is_ready(Some(&Timespec::default()))? {
                return Ok(rustix::io::read(&stdin, bytes)?);
            }
        }
    }
}
