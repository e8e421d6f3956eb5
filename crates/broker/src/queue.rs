//! The machine's one limit on the agents that work on tasks. There is no daemon: each agent that works or waits has a
//! file in one folder, which its process keeps locked, so a kill frees its place.
//!
//! The files sort by when their runs came. One that waits takes a slot once those that hold one, and those that wait
//! before it, are fewer than the limit. All of that is done under the folder's own lock.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use hobble_policy::{create_private_dir, random_name};

use crate::{Machine, Stop};

/// The extension of a file that holds a slot.
const HELD: &str = "held";
/// How often the first in line looks. Each one behind it looks less often.
const LOOK_AGAIN: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The queue, for one invocation. All its agents stand before those of any that came later.
#[derive(Clone)]
pub struct Queue {
    folder: PathBuf,
    limit: usize,
    came: u128,
}

/// A place in the queue, and then a slot, until it is dropped.
pub struct Place {
    queue: Queue,
    path: PathBuf,
    _lock: File,
}

impl Queue {
    pub fn new(machine: &Machine) -> Self {
        Self { folder: machine.places.queue(), limit: machine.settings.max_tasks(), came: micros() }
    }

    pub fn join(&self) -> io::Result<Place> {
        create_private_dir(&self.folder)?;
        let path = self.folder.join(format!("{:020}-{:020}-{}", self.came, micros(), random_name()?));
        let _folder = self.lock()?;
        let file = File::create_new(&path)?;
        file.lock()?;
        Ok(Place { queue: self.clone(), path, _lock: file })
    }

    /// What a node waits for, in words.
    pub fn awaited(&self) -> String {
        format!("its turn, since `max_tasks` lets {} work at once", self.limit)
    }

    fn lock(&self) -> io::Result<File> {
        let folder = File::open(&self.folder)?;
        folder.lock().map(|()| folder)
    }
}

impl Place {
    pub fn has_turn(&mut self) -> io::Result<bool> {
        Ok(self.try_for_slot()? == 0)
    }

    /// Waits for a slot. False if `stop` or `gives_up` comes first.
    pub fn wait(&mut self, stop: &Stop, gives_up: impl Fn() -> bool) -> io::Result<bool> {
        let (wake, woken) = mpsc::channel();
        stop.on_trigger(move || wake.send(()).unwrap_or_default());
        while stop.reason().is_none() && !gives_up() {
            match self.try_for_slot()? {
                0 => return Ok(true),
                before => _ = woken.recv_timeout(LOOK_AGAIN.saturating_mul(before).min(LONGEST_PAUSE)),
            }
        }
        Ok(false)
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Gives 0 once it has a slot, and otherwise about how many must end first.
    fn try_for_slot(&mut self) -> io::Result<u32> {
        if is_held(&self.path) {
            return Ok(0);
        }
        let (_folder, limit, mut before) = (self.queue.lock()?, self.queue.limit, Vec::new());
        for entry in fs::read_dir(&self.queue.folder)? {
            before.extend(Some(entry?.path()).filter(|path| is_held(path) || *path < self.path));
        }
        let mut live = 0;
        for path in &before {
            live += usize::from(is_live(path)?);
            if live == limit {
                return Ok(u32::try_from(before.len() - limit + 1).unwrap_or(u32::MAX));
            }
        }
        let held = self.path.with_extension(HELD);
        fs::rename(&self.path, &held)?;
        self.path = held;
        Ok(0)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        // One that stays is unlocked, and so counts for nothing.
        let _ = fs::remove_file(&self.path);
    }
}

fn is_held(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == HELD)
}

/// Whether a process has it locked. What a killed one has left is removed.
fn is_live(path: &Path) -> io::Result<bool> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    match file.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
        Ok(()) => {
            let _ = fs::remove_file(path);
            Ok(false)
        }
    }
}

fn micros() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn join(folder: &Path, came: u128) -> Place {
        Queue { folder: folder.to_owned(), limit: 1, came }.join().unwrap()
    }

    #[test]
    fn a_free_slot_goes_to_the_run_that_came_first() {
        let folder = tempfile::tempdir().unwrap();
        let [mut holder, mut last] = [2, 3].map(|came| join(folder.path(), came));
        assert!(holder.has_turn().unwrap());
        let mut first = join(folder.path(), 1);
        assert!(!first.has_turn().unwrap());
        drop(holder);
        assert_eq!([last.has_turn().unwrap(), first.has_turn().unwrap()], [false, true]);
    }

    #[test]
    fn a_slot_that_no_process_holds_is_free() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("0.held"), "").unwrap();
        assert!(join(folder.path(), 1).has_turn().unwrap());
    }
}
