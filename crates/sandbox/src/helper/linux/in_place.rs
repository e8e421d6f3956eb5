//! The back ends with no namespaces, Landlock and `off`, whose commands run among the host's own processes.
//! The helper's first process stays unconfined, to end them all when hobble hangs up.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use super::{descendants, open_for_commands, sys};
use crate::protocol::{Setup, SetupError};

pub(super) fn serve(
    control: &UnixStream,
    setup: &Setup,
    confine: impl FnOnce(&Setup) -> Result<Vec<OwnedFd>, SetupError>,
) -> io::Result<()> {
    let (ended, alive) = io::pipe()?;
    sys::adopt_orphans()?;
    if sys::fork()?.is_none() {
        sys::adopt_orphans()?;
        return open_for_commands(control, setup, confine(setup));
    }
    drop(alive);
    let mut awaited = [PollFd::new(control, PollFlags::RDHUP), PollFd::new(&ended, PollFlags::IN)];
    let waited = retry_on_intr(|| poll(&mut awaited, None));
    descendants::end();
    Ok(waited.map(drop)?)
}
