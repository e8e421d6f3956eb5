//! The broker owns each command's pipes, and passes on only masked bytes.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use hobble_journal::JournalError;
use hobble_policy::{Ends, Limit, Limits, MaskStream, Masked, Masker, human_size, os};
use hobble_sandbox::Process;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};
use serde_json::Value;

use crate::BrokerError;
use crate::network::Online;

pub const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_LATE_OUTPUT_BYTES: usize = 1 << 20;
/// How much of a failed command's end is searched for the cause.
pub(crate) const TAIL_BYTES: usize = 16 << 10;
const RECORDED_BYTES: usize = 2 << 10;
const RECORDED_BYTES_OF_FAILURE: usize = 16 << 10;
const MAX_LONG_EXCERPTS_BYTES: usize = 4 << 20;
const CHUNK_BYTES: usize = 64 << 10;

/// The end of a terminal that a program gets.
pub trait SandboxTerminal: AsFd {
    /// The end of what has been shown, as masked and plain text.
    fn tail(&self) -> String;
}

pub struct Streams<'a> {
    /// Without one, the command reads an empty input.
    pub stdin: Option<Box<dyn Read + Send>>,
    pub stdout: &'a mut dyn Write,
    /// Without one, both streams go to `stdout` in the order in which they were written.
    pub stderr: Option<&'a mut dyn Write>,
    /// A socket whose closing means that the caller has given up, and the command must end.
    pub caller: Option<BorrowedFd<'a>>,
    /// One that the user has lent, which masks for itself. The command gets it instead of the streams.
    pub terminal: Option<&'a dyn SandboxTerminal>,
}

impl<'a> Streams<'a> {
    pub fn merged(output: &'a mut dyn Write) -> Self {
        Self { stdin: None, stdout: output, stderr: None, caller: None, terminal: None }
    }

    pub(crate) fn errors(&mut self) -> &mut dyn Write {
        match &mut self.stderr {
            Some(stderr) => stderr,
            None => &mut self.stdout,
        }
    }
}

/// Passes on the first [`MAX_REPLY_BYTES`] and drops the rest, so that the command can run to its end.
pub struct Capture<W> {
    pub kept: W,
    seen: usize,
}

impl<W> Capture<W> {
    pub fn new(kept: W) -> Self {
        Self { kept, seen: 0 }
    }

    pub fn overflowed(&self) -> bool {
        self.seen > MAX_REPLY_BYTES
    }
}

impl Capture<Vec<u8>> {
    /// What was kept, with a last line if there was more.
    pub fn text(&self) -> String {
        let mut text = String::from_utf8_lossy(&self.kept).into_owned();
        if self.overflowed() {
            text +=
                &format!("\n[hobble left out the last {}]", human_size((self.seen - MAX_REPLY_BYTES) as u64));
        }
        text
    }
}

impl<W: Write> Write for Capture<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.kept.write_all(bytes.get(..MAX_REPLY_BYTES.saturating_sub(self.seen)).unwrap_or(bytes))?;
        self.seen = self.seen.saturating_add(bytes.len());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.kept.flush()
    }
}

/// Decides how much of each call's output the record keeps. A failure gets more, until failures have taken
/// [`MAX_LONG_EXCERPTS_BYTES`], so that thousands of them do not swell the journal.
#[derive(Default)]
pub(crate) struct Excerpts {
    long_bytes: AtomicUsize,
}

impl Excerpts {
    pub(crate) fn of(&self, printed: &Ends, has_failed: bool, masker: &Masker) -> Masked {
        if !has_failed || self.long_bytes.load(Ordering::Relaxed) >= MAX_LONG_EXCERPTS_BYTES {
            return printed.excerpt(masker, RECORDED_BYTES);
        }
        let excerpt = printed.excerpt(masker, RECORDED_BYTES_OF_FAILURE);
        self.long_bytes.fetch_add(excerpt.len().saturating_sub(RECORDED_BYTES), Ordering::Relaxed);
        excerpt
    }
}

pub(crate) struct Pump<'m> {
    masker: &'m Masker,
    /// Called between reading and masking.
    learn: &'m dyn Fn(),
    pipes: Vec<Pipe<'m>>,
    printed: Ends,
}

struct Pipe<'m> {
    reader: PipeReader,
    mask: MaskStream<'m>,
    is_stderr: bool,
}

impl<'m> Pump<'m> {
    /// Also gives the command's standard output and standard error.
    pub(crate) fn new(
        masker: &'m Masker,
        learn: &'m dyn Fn(),
        separate: bool,
    ) -> io::Result<(Self, [PipeWriter; 2])> {
        let mut pipes = Vec::new();
        let mut open = |is_stderr: bool| {
            let (reader, writer) = io::pipe()?;
            pipes.push(Pipe { reader, mask: masker.stream(), is_stderr });
            io::Result::Ok(writer)
        };
        let stdout = open(false)?;
        let stderr = if separate { open(true)? } else { stdout.try_clone()? };
        Ok((Self { masker, learn, pipes, printed: Ends::default() }, [stdout, stderr]))
    }

    /// A call ends when its shell exits, whatever still holds its pipes.
    pub(crate) fn until_exit(
        &mut self,
        process: &Process,
        streams: &mut Streams,
        limits: &Limits,
        online: Option<&Online>,
    ) -> Result<Option<Limit>, BrokerError> {
        // Nothing that the command prints can cover a question, and its clock stands still meanwhile.
        let in_questions = || online.map(Online::time_in_questions).unwrap_or_default();
        let earlier = in_questions();
        let (mut caller, began, mut printed, mut hit) = (streams.caller, Instant::now(), 0, None);
        loop {
            let mut watched: Vec<PollFd> =
                self.pipes.iter().map(|p| PollFd::new(&p.reader, PollFlags::IN)).collect();
            watched.push(PollFd::new(process, PollFlags::IN));
            watched.extend(
                online.iter().map(|online| PollFd::from_borrowed_fd(online.waiting(), PollFlags::IN)),
            );
            watched.extend(caller.map(|socket| PollFd::from_borrowed_fd(socket, os::HANG_UP)));
            let left = limits.time().saturating_add(in_questions() - earlier).saturating_sub(began.elapsed());
            if hit.is_none() && (left.is_zero() || printed > limits.output()) {
                hit = Some(if left.is_zero() { Limit::Time } else { Limit::Output });
                process.kill();
            }
            let left = Timespec::try_from(left).ok().filter(|_| hit.is_none());
            retry_on_intr(|| poll(&mut watched, left.as_ref())).map_err(io::Error::from)?;
            let mut ready = watched.iter().map(|fd| !fd.revents().is_empty()).collect::<Vec<_>>().into_iter();
            let readable: Vec<bool> = ready.by_ref().take(self.pipes.len()).collect();
            let exited = ready.next() == Some(true);
            let asking = online.is_some() && ready.next() == Some(true);
            let abandoned = caller.is_some() && ready.next() == Some(true);
            if abandoned {
                process.kill();
                caller = None;
            }
            // Output must not scroll a question off the screen.
            if let Some(online) = online {
                online.wait_for_questions();
            }
            let mut open = Vec::new();
            for (mut pipe, readable) in self.pipes.drain(..).zip(readable) {
                // After the exit, this one read takes all that the shell wrote.
                let waiting = if readable || exited {
                    ioctl_fionread(&pipe.reader).map_err(io::Error::from)?
                } else {
                    0
                };
                let mut bytes = Vec::new();
                (&pipe.reader).take(waiting).read_to_end(&mut bytes)?;
                printed += waiting;
                let ended = readable && waiting == 0;
                if waiting > 0 {
                    (self.learn)();
                }
                let mut masked = pipe.mask.push(&bytes);
                if ended || exited {
                    masked.extend(pipe.mask.flush());
                }
                self.printed.push(&masked);
                let sink = if pipe.is_stderr { streams.errors() } else { &mut streams.stdout };
                // A reader that has gone closes the pipe, as it would without hobble.
                if sink.write_all(&masked).and_then(|()| sink.flush()).is_ok() && !ended {
                    open.push(pipe);
                }
            }
            self.pipes = open;
            if exited {
                return Ok(hit);
            }
            if let Some(online) = online.filter(|_| asking && !abandoned) {
                online.answer()?;
            }
        }
    }

    /// Both ends of what has been passed on.
    pub(crate) fn take_printed(&mut self) -> Ends {
        std::mem::take(&mut self.printed)
    }

    /// Sends what background processes still print to a capped log. Closing their pipes would kill them.
    pub(crate) fn divert(
        mut self,
        open_log: impl FnOnce() -> Result<File, JournalError>,
    ) -> Result<(), BrokerError> {
        self.pipes.retain(|pipe| {
            let mut watched = [PollFd::new(&pipe.reader, PollFlags::IN)];
            poll(&mut watched, Some(&Timespec::default())).is_err()
                || watched.iter().any(|fd| fd.revents() != PollFlags::HUP)
        });
        if self.pipes.is_empty() {
            return Ok(());
        }
        let log = open_log()?;
        for Pipe { reader, .. } in self.pipes {
            let (masker, log) = (self.masker.clone(), log.try_clone()?);
            thread::Builder::new().spawn(move || log_late_output(reader, &masker, log))?;
        }
        Ok(())
    }
}

fn log_late_output(mut reader: PipeReader, masker: &Masker, mut log: File) -> io::Result<u64> {
    let (mut mask, mut chunk, mut logged) = (masker.stream(), vec![0; CHUNK_BYTES], 0);
    while logged < MAX_LATE_OUTPUT_BYTES {
        let count = reader.read(&mut chunk)?;
        let masked =
            if count == 0 { mask.flush() } else { mask.push(chunk.get(..count).unwrap_or_default()) };
        if log.write_all(&masked).is_err() || count == 0 {
            break;
        }
        logged += count;
    }
    io::copy(&mut reader, &mut io::sink())
}

/// Returns whether anything was masked. An image is left whole.
pub fn mask_json(masker: &Masker, value: &mut Value) -> bool {
    let parts: Vec<&mut Value> = match value {
        Value::String(text) => {
            let masked = masker.mask(text);
            return std::mem::replace(text, masked.to_string()) != *text;
        }
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => {
            fields.iter_mut().filter(|(name, _)| *name != "base64").map(|(_, v)| v).collect()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
    };
    parts.into_iter().fold(false, |changed, part| mask_json(masker, part) | changed)
}

/// The first few of `paths`, relative to `root`.
pub fn name_some(paths: &[PathBuf], root: &Path) -> String {
    const SHOWN: usize = 8;
    let names =
        paths.iter().take(SHOWN).map(|path| path.strip_prefix(root).unwrap_or(path).to_string_lossy());
    let names = names.collect::<Vec<_>>().join(", ");
    if paths.len() > SHOWN { format!("{names} and {} more", paths.len() - SHOWN) } else { names }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_get_long_excerpts_only_up_to_a_total() {
        let (excerpts, printed) = (Excerpts::default(), Ends::of(&"line\n".repeat(4000)));
        let kib = |has_failed| (excerpts.of(&printed, has_failed, &Masker::default()).len() + 512) >> 10;
        assert_eq!([kib(false), kib(true)], [2, 16]);
        assert!((0..300).any(|_| kib(true) == 2));
    }
}
