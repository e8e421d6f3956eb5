//! A CLI that says nothing, while hobble is doing nothing for it, has hung.

use std::io::{self, BufReader, PipeReader, Read};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::lock;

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

    /// A long command or an open question is no silence.
    pub(crate) fn excused<T>(&self, serve: impl FnOnce() -> T) -> T {
        lock(&self.calls).0 += 1;
        let result = serve();
        let mut calls = lock(&self.calls);
        *calls = (calls.0 - 1, Instant::now());
        result
    }

    /// A read that waits too long fails with [`io::ErrorKind::TimedOut`].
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
            left = match *lock(calls) {
                (0, ended) => limit.saturating_sub(ended.elapsed()),
                _ => *limit,
            };
        }
        Err(io::Error::new(
            io::ErrorKind::TimedOut,
            format!("it was silent for {limit:?}, so it was stopped"),
        ))
    }
}
