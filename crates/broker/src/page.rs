//! Where the dashboard can be reached.

use std::fs::{File, TryLockError};
use std::io;
use std::sync::atomic::{AtomicU16, Ordering};

use hobble_journal::{QuestionId, RunId};
use hobble_policy::Places;

pub const DEFAULT_PORT: u16 = 8642;

/// That of this process's own dashboard, if it has one.
static OWN_PORT: AtomicU16 = AtomicU16::new(DEFAULT_PORT);

pub fn note_own_port(port: u16) {
    OWN_PORT.store(port, Ordering::Relaxed);
}

/// The port of the user's `hobble serve`, if one is running.
pub fn served_port(places: &Places) -> Option<u16> {
    let file = File::open(places.dashboard().join("port")).ok()?;
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(())?;
    io::read_to_string(file).ok()?.parse().ok()
}

/// A link to a run's page, whose open questions are at its top. It signs nobody in, so it may leave the machine.
pub fn page_link(places: &Places, run: &RunId, question: Option<QuestionId>) -> String {
    let port = served_port(places).unwrap_or_else(|| OWN_PORT.load(Ordering::Relaxed));
    let query = question.map(|question| format!("?question={question}")).unwrap_or_default();
    format!("http://127.0.0.1:{port}/run/{run}/{query}")
}
