//! Keeps the process alive while it changes the user's repository or files.
//!
//! Git dies with its sandbox, and the sandbox with hobble, which would leave half a merge and a lock file. So
//! whatever makes such a change holds [`defer`], and whatever ends the process first takes [`lock`] or
//! [`try_lock`].

use parking_lot::{Condvar, Mutex, MutexGuard};

/// How many changes are under way.
static CHANGES: Mutex<usize> = Mutex::new(0);
static FINISHED: Condvar = Condvar::new();

/// A change that is under way, until this is dropped.
#[must_use]
pub struct Deferred(());

pub fn defer() -> Deferred {
    *CHANGES.lock() += 1;
    Deferred(())
}

impl Drop for Deferred {
    fn drop(&mut self) {
        *CHANGES.lock() -= 1;
        FINISHED.notify_all();
    }
}

/// Waits for the changes that are under way, and lets no other begin while the guard lasts.
pub fn lock() -> MutexGuard<'static, usize> {
    let mut changes = CHANGES.lock();
    while *changes > 0 {
        FINISHED.wait(&mut changes);
    }
    changes
}

/// Like [`lock`], but gives `None` at once if a change is under way.
pub fn try_lock() -> Option<MutexGuard<'static, usize>> {
    Some(CHANGES.lock()).filter(|changes| **changes == 0)
}
