//! The helper: confinement as one straight list of steps. Any step that fails ends it.

mod init;
mod meter;
mod privileges;
mod root;
mod sys;
mod warden;

use std::fmt::Display;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;
use std::{fs, io};

use rustix::process::{self, Signal};

use crate::protocol::{Failure, Ready, Setup};
use crate::{proof, wire};

/// hobble runs [`run_helper`] when it is started under this name.
pub const HELPER_NAME: &str = "hobble-sandbox";

/// Must be called first thing, while the process has one thread. Standard input is the socket to hobble.
pub fn run_helper() -> ExitCode {
    if serve().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn serve() -> io::Result<()> {
    sys::close_inherited_fds()?;
    rustix::thread::set_name(c"hobble-sandbox")?;
    // Ctrl-C is for hobble, which then records what happened and ends the sandbox itself.
    process::setsid()?;
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let entered = enter_namespaces();
    let (setup, _) = wire::receive::<Setup>(&control)?;
    if let Err(error) = entered {
        return wire::send(&control, &Ready::Err(Failure::NoNamespaces(error.to_string())), &[]);
    }
    let (confined, mut tell_warden) = io::pipe()?;
    if let Some(init) = sys::fork()? {
        drop(tell_warden);
        return warden::watch(init, &control, confined, &setup.mounts);
    }
    match confine(&setup) {
        Ok(listeners) => {
            tell_warden.write_all(&[0])?;
            let meter = meter::Meter::new(setup.ceilings)?;
            wire::send(&control, &Ready::Ok(()), &listeners.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
            drop(listeners);
            init::serve(&control, meter)
        }
        Err(failure) => wire::send(&control, &Ready::Err(failure), &[]),
    }
}

fn enter_namespaces() -> io::Result<()> {
    let (uid, gid) = (process::getuid().as_raw(), process::getgid().as_raw());
    sys::unshare_everything()?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
    // AppArmor lets the namespaces be made and then refuses their use, so this is part of the test.
    sys::raise_loopback()
}

/// Runs as PID 1, and returns the listeners that hobble accepts on.
fn confine(setup: &Setup) -> Result<Vec<OwnedFd>, Failure> {
    process::set_parent_process_death_signal(Some(Signal::KILL)).step("tying PID 1 to its parent")?;
    let root = root::build(&setup.mounts)?;
    root.enter().step("entering the new root")?;
    let mut listeners =
        vec![TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).step("opening the proxy's port")?.into()];
    if let Some(path) = &setup.socket {
        listeners.push(UnixListener::bind(path).step("opening the socket")?.into());
    }
    root.seal().step("making the root read-only")?;
    proof::check_covers(&setup.mounts).map_err(Failure::Step)?;
    privileges::drop_all().step("dropping privileges")?;
    privileges::filter_system_calls().step("filtering system calls")?;
    proof::attempt(&setup.challenge, &setup.mounts).map_err(Failure::Step)?;
    Ok(listeners)
}

trait Step<T> {
    fn step(self, name: impl Display) -> Result<T, Failure>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, name: impl Display) -> Result<T, Failure> {
        self.map_err(|error| Failure::Step(format!("{name}: {error}")))
    }
}
