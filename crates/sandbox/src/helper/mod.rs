//! The helper: hobble's own binary, started again with one thread, which confines itself and then starts the
//! sandbox's commands. Each back end confines it in one straight list of steps, and any step that fails ends
//! it.

mod init;
#[cfg(target_os = "linux")]
pub(crate) mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub(crate) mod sys;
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

use crate::protocol::{Ready, Setup, SetupError};
use crate::refusal::SetupPhase;
use crate::wire;

/// hobble runs [`run_helper`] when it is started under this name.
pub const HELPER_NAME: &str = "hobble-sandbox";

/// The helper's `main`. It must be called first thing, while the process has one thread. Standard input is the socket to hobble.
pub fn run_helper() -> ExitCode {
    if serve(&env::args().nth(1).unwrap_or_default()).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn serve(role: &str) -> io::Result<()> {
    let closed = platform::close_inherited_fds();
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (setup, fds) = wire::receive::<Setup>(&control)?;
    if let Err(error) = closed {
        let cause = format!("closing descriptors: {error}");
        return refuse(&control, SetupError::Refused(SetupPhase::Creating, cause));
    }
    if role == wrapper::INSIDE {
        // It leaves the session of its wrapper, which is outside the sandbox.
        rustix::process::setsid()?;
        return wrapper::take_over(&control, &setup, fds);
    }
    platform::serve(role.parse().map_err(io::Error::other)?, &control, &setup)
}

/// Tells hobble how confinement went, and then serves it.
fn open_for_commands(
    control: &UnixStream,
    setup: &Setup,
    confined: Result<Vec<OwnedFd>, SetupError>,
) -> io::Result<()> {
    match confined {
        Ok(listeners) => {
            let meter = platform::Meter::new(setup)?;
            wire::send(control, &Ready::Ok(()), &listeners.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
            drop(listeners);
            init::serve(control, meter)
        }
        Err(failure) => refuse(control, failure),
    }
}

/// Tells hobble why there is no sandbox.
fn refuse(control: &UnixStream, failure: SetupError) -> io::Result<()> {
    wire::send(control, &Ready::Err(failure), &[])
}

/// Names the step of confinement that an error came from.
trait Step<T> {
    fn step(self, name: impl Display) -> Result<T, SetupError>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, name: impl Display) -> Result<T, SetupError> {
        self.map_err(|error| SetupError::Step(format!("{name}: {error}")))
    }
}
