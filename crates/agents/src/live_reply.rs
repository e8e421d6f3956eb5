//! What an agent is saying now, in a file that the dashboard follows. It is no part of the record, so a failure to
//! write it stops nothing.

use std::fs::{self, File};
use std::io::Write;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use hobble_policy::create_private_dir;
use parking_lot::Mutex;

use crate::{ChatUi, ChatUpdate};

const MAX_BYTES: usize = 100_000;

/// The file holds the start of the agent's latest message, and is removed with the last clone.
#[derive(Clone)]
pub struct LiveReply(Arc<Mutex<Message>>);

struct Message {
    path: PathBuf,
    file: File,
    bytes: usize,
    has_ended: bool,
}

impl LiveReply {
    pub fn create(path: PathBuf) -> Option<Self> {
        create_private_dir(path.parent()?).ok()?;
        let file = File::options().append(true).create(true).open(&path).ok()?;
        file.set_len(0).ok()?;
        Some(Self(Arc::new(Mutex::new(Message { path, file, bytes: 0, has_ended: false }))))
    }

    /// Adds words that have been masked as one stream.
    pub(crate) fn add(&self, masked: &[u8]) {
        let mut message = self.0.lock();
        if !masked.is_empty() && mem::take(&mut message.has_ended) && message.file.set_len(0).is_ok() {
            message.bytes = 0;
        }
        let fitting = masked.get(..MAX_BYTES - message.bytes).unwrap_or(masked);
        message.bytes += fitting.len();
        let _ = message.file.write_all(fitting);
    }

    /// Adds the last words of a message. It stays until the next one begins.
    pub(crate) fn end(&self, masked: &[u8]) {
        self.add(masked);
        self.0.lock().has_ended = true;
    }
}

impl ChatUi for LiveReply {
    fn show(&self, update: ChatUpdate) {
        match update {
            ChatUpdate::Words(masked) => self.add(masked.as_bytes()),
            ChatUpdate::EndOfWords => self.end(&[]),
            ChatUpdate::Waiting | ChatUpdate::Edit(_) | ChatUpdate::Aside(_) => {}
        }
    }

    fn ask(&self, _: &str) -> Option<String> {
        None
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_holds_a_bounded_start_of_the_latest_message() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("live/node");
        let live = LiveReply::create(path.clone()).unwrap();
        live.add(&vec![b'a'; MAX_BYTES - 1]);
        live.end(b"bc");
        live.add(b"");
        assert_eq!(fs::read_to_string(&path).unwrap(), "a".repeat(MAX_BYTES - 1) + "b");
        live.add(b"next");
        assert_eq!(fs::read_to_string(&path).unwrap(), "next");
        drop(live);
        assert!(!path.exists());
    }
}
