//! Detects a hung CLI: one that says nothing, while hobble is doing nothing for it.

use std::io::{self, BufReader, PipeReader, Read};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

pub(crate) struct Silence {
    limit: Duration,
    /// How many calls are being served, and when the last one ended.
    calls: Mutex<(usize, Instant)>,
}

pub(crate) struct Watched<'a>(PipeReader, &'a Silence);

impl Silence {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { limit, calls: Mutex::new((0, Instant::now())) }
    }

    /// Runs `serve` with the clock stopped: a long command or an open question is no silence.
    pub(crate) fn excused<T>(&self, serve: impl FnOnce() -> T) -> T {
        self.calls.lock().0 += 1;
        let result = serve();
        let mut calls = self.calls.lock();
        *calls = (calls.0 - 1, Instant::now());
        result
    }

    /// Wraps the CLI's output, so that a read that waits too long fails with [`io::ErrorKind::TimedOut`].
    pub(crate) fn watch(&self, output: PipeReader) -> BufReader<Watched<'_>> {
        BufReader::new(Watched(output, self))
    }
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(pipe, Silence { limit, calls }) = self;
        let mut left = *limit;
        while !left.is_zero() {
            let timeout = Timespec::try_from(left).ok();
            if retry_on_intr(|| poll(&mut [PollFd::new(pipe, PollFlags::IN)], timeout.as_ref()))? > 0 {
                return pipe.read(buffer);
            }
            left = match *calls.lock() {
                (0, ended) => limit.saturating_sub(ended.elapsed()),
                _ => *limit,
            };
        }
        let why = format!("it was silent for {limit:?}, so it was stopped");
        Err(io::Error::new(io::ErrorKind::TimedOut, why))
    }
}
