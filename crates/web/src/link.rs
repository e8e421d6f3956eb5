//! A link that signs in one browser, at one origin.

use std::process::Stdio;
use std::{fmt, thread};

use hobble_broker::Machine;
use hobble_journal::RunId;
use hobble_policy::Places;

use crate::{Keys, WebError};

pub struct Link {
    origin: String,
    path: String,
    code: String,
}

impl Link {
    pub fn new(places: &Places, origin: &str, run: Option<&RunId>) -> Result<Self, WebError> {
        let path = run.map(|run| format!("run/{run}/")).unwrap_or_default();
        Ok(Self { origin: origin.to_owned(), path, code: Keys::new(places).new_code(origin)? })
    }

    /// Every user can read a process's arguments, so the browser is given a private file that leads to the link.
    /// Does nothing where there is no screen.
    pub fn open(self, machine: &Machine) -> Result<(), WebError> {
        let has_screen =
            ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| machine.environment.get(name).is_some());
        let program = match machine.environment.get("BROWSER") {
            Some(program) => program,
            None if cfg!(target_os = "macos") => "open",
            None if has_screen => "xdg-open",
            None => return Ok(()),
        };
        let page = format!(
            "<!doctype html><meta http-equiv=\"refresh\" content=\"0;url={self}\"><title>hobble</title>"
        );
        let file = Keys::new(&machine.places).keep_with(&self.origin, &self.code, &page)?;
        let mut command = machine.users_program(program);
        // A group of its own, so that Ctrl-C in the run's terminal does not close the browser.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let started = command.arg(file).stderr(Stdio::null()).spawn();
        let awaited = started.and_then(|mut child| thread::Builder::new().spawn(move || child.wait()));
        awaited.map(drop).map_err(|cause| WebError::Browser { program: program.to_owned(), cause })
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}#sign-in={}", self.origin, self.path, self.code)
    }
}
