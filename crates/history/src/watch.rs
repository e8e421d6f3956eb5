//! Sleeping until a run may have changed. It may wake for nothing, and it misses no record.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

use hobble_journal::RunId;
use hobble_policy::Places;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

#[cfg(target_os = "linux")]
pub struct Watch {
    runs: hobble_journal::Runs,
    events: std::os::fd::OwnedFd,
    /// The runs whose every record wakes it.
    followed: std::collections::BTreeSet<RunId>,
}

#[cfg(target_os = "linux")]
impl Watch {
    /// Every run that starts or is resumed moves its anchor, so one watch stands for all that are at rest.
    pub fn new(places: &Places) -> io::Result<Self> {
        use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};
        let (runs, events) =
            (hobble_journal::Runs::new(places), init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        for (folder, flags) in [("anchors", WatchFlags::MODIFY), ("runs", WatchFlags::empty())] {
            let folder = places.journals().join(folder);
            hobble_policy::create_private_dir(&folder)?;
            add_watch(&events, folder, flags | WatchFlags::DELETE | WatchFlags::MOVE)?;
        }
        Ok(Self { runs, events, followed: Default::default() })
    }

    /// Wakes also when a file in `folder` is deleted.
    pub fn add_deletions(&self, folder: &Path) -> io::Result<()> {
        use rustix::fs::inotify::{WatchFlags, add_watch};
        hobble_policy::create_private_dir(folder)?;
        Ok(add_watch(&self.events, folder, WatchFlags::DELETE).map(drop)?)
    }

    /// Sleeps until a run starts or ends, or one of `live` grows. Gives false once `until` can be read, as at its end.
    pub fn wait(&mut self, live: &[RunId], until: BorrowedFd) -> io::Result<bool> {
        use rustix::fs::inotify::{WatchFlags, add_watch};
        let new = Vec::from_iter(live.iter().filter(|id| self.followed.insert((*id).clone())));
        for journal in new.iter().map(|id| self.runs.journal_file(id)) {
            add_watch(&self.events, journal, WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE)?;
        }
        // A journal may have grown before it was watched, and a killed run's lock outlasts its last event.
        let timeout =
            (!live.is_empty()).then_some(Timespec { tv_sec: if new.is_empty() { 5 } else { 0 }, tv_nsec: 0 });
        let mut both = [PollFd::new(&self.events, PollFlags::IN), PollFd::new(&until, PollFlags::IN)];
        retry_on_intr(|| poll(&mut both, timeout.as_ref()))?;
        while rustix::io::read(&self.events, &mut [0_u8; 4096]).is_ok() {}
        let [_, until] = both;
        Ok(until.revents().is_empty())
    }
}

#[cfg(not(target_os = "linux"))]
pub struct Watch;

#[cfg(not(target_os = "linux"))]
impl Watch {
    pub fn new(_: &Places) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn add_deletions(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn wait(&mut self, live: &[RunId], until: BorrowedFd) -> io::Result<bool> {
        let timeout =
            Timespec { tv_sec: 0, tv_nsec: if live.is_empty() { 900_000_000 } else { 100_000_000 } };
        Ok(retry_on_intr(|| poll(&mut [PollFd::new(&until, PollFlags::IN)], Some(&timeout)))? == 0)
    }
}
