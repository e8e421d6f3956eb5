//! The helper's first process. It stays outside the PID namespace, where nothing inside can reach it, and so
//! keeps the capabilities to mend the sandbox's covers. It kills PID 1 once hobble is gone.

use std::collections::BTreeSet;
use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

use super::root::Root;
use crate::{Content, Mount};

/// The mounts that a change from outside can undo.
pub(super) fn to_watch(mounts: &[Mount]) -> Vec<&Mount> {
    let is_watched = |mount: &&Mount| {
        matches!(
            mount.content,
            Content::Hidden(_) | Content::HiddenIfPresent | Content::ReadOnlyIfPresent | Content::Forbidden
        )
    };
    mounts.iter().filter(is_watched).collect()
}

/// `confined` gives a byte once PID 1 has built the root.
pub(super) fn watch(
    init: Pid,
    control: &UnixStream,
    mut confined: PipeReader,
    watched: &[Mount],
) -> io::Result<()> {
    let root = confined.read_exact(&mut [0]).and_then(|()| Root::entered());
    let mend = || root.iter().try_for_each(|root| watched.iter().try_for_each(|mount| root.mend(mount)));
    let folders: BTreeSet<&Path> = watched.iter().filter_map(|mount| mount.at.parent()).collect();
    // Closed only after hobble has been told of the end, since the kernel takes many milliseconds over that.
    let inotify = inotify::init(CreateFlags::CLOEXEC).ok();
    // A cover that cannot be mended ends the sandbox.
    let result = match root {
        Ok(_) => mend_until_the_end(init, control, inotify.as_ref(), &folders, mend),
        Err(_) => wait_for(init),
    };
    let _ = process::kill_process(init, Signal::KILL);
    let _ = wait_for(init);
    // The covers go with the sandbox, but what it has made in the workspace stays.
    let forbidden = || watched.iter().filter(|mount| matches!(mount.content, Content::Forbidden));
    let _ = root.iter().try_for_each(|root| forbidden().try_for_each(|mount| root.mend(mount)));
    // Tells hobble that no process is left.
    rustix::stdio::dup2_stdout(io::stderr())?;
    result
}

fn wait_for(init: Pid) -> io::Result<()> {
    Ok(retry_on_intr(|| process::waitpid(Some(init), WaitOptions::empty())).map(drop)?)
}

/// For a folder that is gone, the nearest one around it is watched, since it may come back. False where the
/// user's share of inotify has run out.
fn watch_all(changes: &OwnedFd, folders: &BTreeSet<&Path>) -> bool {
    let events = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF;
    folders.iter().all(|folder| {
        let mut tries = folder.ancestors().map(|folder| inotify::add_watch(changes, folder, events));
        tries.find(|watch| *watch != Err(Errno::NOENT)).is_some_and(|watch| watch.is_ok())
    })
}

fn mend_until_the_end(
    init: Pid,
    control: &UnixStream,
    inotify: Option<&OwnedFd>,
    folders: &BTreeSet<&Path>,
    mend: impl Fn() -> io::Result<()>,
) -> io::Result<()> {
    let ended = process::pidfd_open(init, PidfdFlags::empty())?;
    loop {
        let changes = inotify.filter(|changes| watch_all(changes, folders));
        let patience =
            changes.is_none().then_some(rustix::event::Timespec { tv_sec: 0, tv_nsec: 50_000_000 });
        mend()?;
        let mut awaited = vec![PollFd::new(control, PollFlags::RDHUP), PollFd::new(&ended, PollFlags::IN)];
        awaited.extend(changes.map(|changes| PollFd::new(changes, PollFlags::IN)));
        retry_on_intr(|| poll(&mut awaited, patience.as_ref()))?;
        if awaited.iter().take(2).any(|fd| !fd.revents().is_empty()) {
            return Ok(());
        }
        changes.map(|changes| rustix::io::read(changes, &mut [0; 16 << 10])).transpose()?;
    }
}
