//! hobble's own namespaces, which enforce all of a plan.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::{fs, io};

use rustix::process::{self, Signal};

use super::groundwork::Groundwork;
use super::root::Root;
use super::{Step, open_for_commands, privileges, refuse, sys, warden};
use crate::protocol::{Failure, Setup};
use crate::refusal::Stumbled;
use crate::{Backend, Mount, proof, wire};

/// All that needs no plan comes first, and is done while hobble makes one.
pub(super) fn serve(
    control: &UnixStream,
    lay: impl FnOnce() -> Result<Groundwork, Failure>,
) -> io::Result<()> {
    if let Err(failure) = enter() {
        return refuse(control, failure);
    }
    let (confined, mut tell_warden) = io::pipe()?;
    let (from_init, to_warden) = UnixStream::pair()?;
    if let Some(init) = sys::fork()? {
        drop((tell_warden, to_warden));
        let (watched, _) = wire::receive::<Vec<Mount>>(&from_init)?;
        return warden::watch(init, control, confined, &watched);
    }
    let tied = process::set_parent_process_death_signal(Some(Signal::KILL)).step("tying PID 1 to its parent");
    let bare = tied.and_then(|()| Ok((Root::bare(&lay()?)?, listen()?)));
    drop(from_init);
    let (setup, _) = wire::receive::<Setup>(control)?;
    wire::send(&to_warden, &warden::to_watch(&setup.mounts), &[])?;
    let listeners = bare.and_then(|(root, proxy)| confine(root, proxy, &setup));
    if listeners.is_ok() {
        tell_warden.write_all(&[0])?;
    }
    open_for_commands(control, &setup, listeners)
}

fn enter() -> Result<(), Failure> {
    let (uid, gid) = (process::getuid().as_raw(), process::getgid().as_raw());
    sys::unshare_everything().map_err(|error| Failure::Refused(Stumbled::Creating, error.to_string()))?;
    // AppArmor lets the namespaces be made and then refuses their use, so this is part of the test.
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .and_then(|()| sys::raise_loopback())
        .map_err(|error| Failure::Refused(Stumbled::Using, error.to_string()))
}

/// Runs as PID 1, and returns the listeners that hobble accepts on.
fn confine(root: Root, proxy: OwnedFd, setup: &Setup) -> Result<Vec<OwnedFd>, Failure> {
    root.furnish(&setup.mounts)?;
    root.enter().step("entering the new root")?;
    let mut listeners = vec![proxy];
    if let Some(path) = &setup.socket {
        listeners.push(UnixListener::bind(path).step("opening the socket")?.into());
    }
    root.seal().step("making the root read-only")?;
    give_up_and_prove(setup, Backend::Namespaces)?;
    Ok(listeners)
}

/// Gives the proxy's listener.
pub(super) fn listen() -> Result<OwnedFd, Failure> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).step("opening the proxy's port")?.into())
}

/// The last steps in a new root, whoever built it.
pub(super) fn give_up_and_prove(setup: &Setup, backend: Backend) -> Result<(), Failure> {
    proof::check_covers(&setup.mounts, backend).map_err(Failure::Step)?;
    privileges::drop_all().step("dropping privileges")?;
    proof::attempt(&setup.challenge, &setup.mounts, backend).map_err(Failure::Step)
}
