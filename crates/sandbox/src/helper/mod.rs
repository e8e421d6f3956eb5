//! The helper: each back end confines it in one straight list of steps. Any step that fails ends it.

mod init;
#[cfg(target_os = "linux")]
pub(crate) mod linux;
#[cfg(target_os = "macos")]
mod macos;
mod spawn;
mod sys;
mod wrapper;

use std::fmt::Display;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::{env, io};

#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(target_os = "macos")]
use macos as platform;

use crate::protocol::{Failure, Ready, Setup};
use crate::refusal::Stumbled;
use crate::wire;

/// hobble runs [`run_helper`] when it is started under this name.
pub const HELPER_NAME: &str = "hobble-sandbox";

/// The argument that makes the helper fork others, each for the namespaces back end.
pub(crate) const FORKER: &str = "forker";

/// Must be called first thing, while the process has one thread. Standard input is the socket to hobble.
pub fn run_helper() -> ExitCode {
    if serve(&env::args().nth(1).unwrap_or_default()).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn serve(role: &str) -> io::Result<()> {
    let closed = platform::close_inherited_fds();
    // Ctrl-C is for hobble, which then records what happened and ends the sandbox itself.
    rustix::process::setsid()?;
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    if let Err(error) = closed {
        return refuse(
            &control,
            Failure::Refused(Stumbled::Creating, format!("closing descriptors: {error}")),
        );
    }
    match role.parse() {
        Ok(backend) => platform::serve(backend, &control),
        #[cfg(target_os = "linux")]
        Err(()) if role == FORKER => linux::fork_on_request(control),
        Err(()) if role == wrapper::INSIDE => wrapper::take_over(&control, platform::confine_inside),
        Err(()) => Err(io::ErrorKind::InvalidInput.into()),
    }
}

/// Tells hobble how confinement went, and then serves it.
fn open_for_commands(
    control: &UnixStream,
    setup: &Setup,
    confined: Result<Vec<OwnedFd>, Failure>,
) -> io::Result<()> {
    match confined {
        Ok(listeners) => {
            let meter = platform::Meter::new(setup)?;
            wire::send(control, &Ready::Ok(()), &listeners.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
            drop(listeners);
            init::serve(control, meter)
        }
        Err(failure) => wire::send(control, &Ready::Err(failure), &[]),
    }
}

/// hobble sends its plan before it listens.
fn refuse(control: &UnixStream, failure: Failure) -> io::Result<()> {
    wire::receive::<Setup>(control)?;
    wire::send(control, &Ready::Err(failure), &[])
}

trait Step<T> {
    fn step(self, name: impl Display) -> Result<T, Failure>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, name: impl Display) -> Result<T, Failure> {
        self.map_err(|error| Failure::Step(format!("{name}: {error}")))
    }
}
