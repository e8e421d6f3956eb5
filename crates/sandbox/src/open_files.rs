//! The limit on open files.
//!
//! hobble holds over a dozen descriptors for each running sandbox, so a wide graph needs more than the usual
//! soft limit of 1,024. It raises that limit for itself alone. Commands and the user's programs get the one
//! that hobble was started with, since `select` breaks above 1,024 and some programs close every number in turn.

use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::SandboxError;
use crate::helper::sys;

/// The descriptors that are kept for hobble's own files: the journal, the store and the terminal.
const FOR_HOBBLE: u64 = 32;
/// The descriptors that a sandbox with one running command takes, rounded up.
const PER_SANDBOX: u64 = 16;
/// macOS's hard limit is infinite, but it refuses a soft one above its `OPEN_MAX`.
const OPEN_MAX: u64 = 10_240;

static ORIGINAL: OnceLock<Rlimit> = OnceLock::new();
static SANDBOXES: AtomicU64 = AtomicU64::new(0);

/// Raises this process's soft limit to its hard one. If that fails, fewer sandboxes can run at once.
pub fn raise_limit() {
    let original = *ORIGINAL.get_or_init(|| getrlimit(Resource::Nofile));
    let raised = original.current.map(|soft| soft.max(original.maximum.unwrap_or(OPEN_MAX)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: raised, ..original });
}

/// Makes `command` start with the limit that this process had before [`raise_limit`].
pub fn restore_limit(command: &mut Command) {
    if let Some(original) = ORIGINAL.get() {
        sys::limit_open_files(command, *original);
    }
}

/// How many sandboxes the limit leaves room for.
pub fn room() -> u64 {
    getrlimit(Resource::Nofile)
        .current
        .map_or(u64::MAX, |limit| limit.saturating_sub(FOR_HOBBLE) / PER_SANDBOX)
}

/// One sandbox's share of the limit. A sandbox that would not fit is refused with the reason, before some
/// unrelated `open` fails in its place.
pub(crate) struct Reservation(());

impl Reservation {
    pub(crate) fn new() -> Result<Self, SandboxError> {
        let running = SANDBOXES.fetch_add(1, Ordering::Relaxed);
        let reservation = Self(());
        match getrlimit(Resource::Nofile).current {
            Some(limit) if running >= room() => Err(SandboxError::OpenFiles { limit, room: room() }),
            _ => Ok(reservation),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        SANDBOXES.fetch_sub(1, Ordering::Relaxed);
    }
}
