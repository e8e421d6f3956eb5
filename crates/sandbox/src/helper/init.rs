//! PID 1: starts commands, reports their ends and reaps orphans.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::{io, process};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};

use super::sys;
use crate::protocol::Exit;
use crate::{Command, wire};

struct Running {
    pid: Pid,
    status: UnixStream,
    killed: bool,
}

/// Returns only with an error, which ends the sandbox. hobble closing the socket is one.
pub(super) fn serve(control: &UnixStream) -> io::Result<()> {
    let child_signals = sys::child_signals()?;
    let mut running: Vec<Running> = Vec::new();
    loop {
        let mut watched =
            vec![PollFd::new(control, PollFlags::IN), PollFd::new(&child_signals, PollFlags::IN)];
        watched
            .extend(running.iter().filter(|r| !r.killed).map(|r| PollFd::new(&r.status, PollFlags::RDHUP)));
        retry_on_intr(|| poll(&mut watched, None))?;
        let ready: Vec<bool> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
        let [requested, child_ended, abandoned @ ..] = ready.as_slice() else { continue };

        for (command, _) in running.iter_mut().filter(|r| !r.killed).zip(abandoned).filter(|(_, is)| **is) {
            command.killed = true;
            let _ = kill_process_group(command.pid, Signal::KILL);
        }
        if *child_ended {
            rustix::io::read(&child_signals, &mut [0; size_of::<libc::signalfd_siginfo>()])?;
            reap(&mut running);
        }
        if *requested {
            let (command, fds) = wire::receive(control)?;
            running.extend(start(command, fds));
        }
    }
}

fn start(command: Command, mut fds: Vec<OwnedFd>) -> Option<Running> {
    let status = UnixStream::from((!fds.is_empty()).then(|| fds.remove(0))?);
    let mut process = process::Command::new(&command.program);
    process.args(command.args).current_dir(&command.cwd).env_clear().envs(command.env);
    match sys::spawn_with_fds(process, &fds) {
        Ok(pid) => Some(Running { pid, status, killed: false }),
        Err(error) => {
            let cause = format!("could not start {} in {}: {error}", command.program, command.cwd.display());
            let _ = wire::send(&status, &Exit::Err(cause), &[]);
            None
        }
    }
}

fn reap(running: &mut Vec<Running>) {
    while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
        let code =
            status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or_default());
        for command in running.extract_if(.., |command| command.pid == pid) {
            let _ = wire::send(&command.status, &Exit::Ok(code), &[]);
        }
    }
}
