//! The back ends of Linux.

mod bubblewrap;
mod family;
mod forker;
mod groundwork;
mod in_place;
pub(crate) mod landlock;
mod meter;
mod namespaces;
mod privileges;
mod root;
mod sys;
mod warden;

use std::io;
use std::os::unix::net::UnixStream;

pub(super) use bubblewrap::confine as confine_inside;
pub(super) use family::has_company;
pub(super) use forker::fork_on_request;
pub(super) use meter::Meter;
pub(super) use sys::{child_signals, close_inherited_fds};

use super::{HELPER_NAME, Step, open_for_commands, refuse, wrapper};
use crate::Backend;

pub(super) fn serve(backend: Backend, control: &UnixStream) -> io::Result<()> {
    name_this_process()?;
    match backend {
        Backend::Namespaces => namespaces::serve(control, groundwork::Groundwork::lay),
        Backend::Bubblewrap => bubblewrap::serve(control),
        Backend::Landlock => in_place::serve(control, landlock::confine),
        Backend::Off => in_place::serve(control, |_| Ok(Vec::new())),
        Backend::Seatbelt => Err(io::ErrorKind::Unsupported.into()),
    }
}

fn name_this_process() -> io::Result<()> {
    Ok(rustix::thread::set_name(c"hobble-sandbox")?)
}
