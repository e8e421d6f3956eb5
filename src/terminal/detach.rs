//! `--detach`. hobble starts itself again, and waits. The second process does all that the command does, on the
//! caller's terminal, so questions and mistakes appear as usual. Once its runs have begun it leaves: it takes a
//! session of its own, prints to a log, and closes all that it has inherited. That closes a pipe to the first
//! process, which then returns.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, thread};

use hobble_history::{Catalog, DetachedLog};
use hobble_journal::RunId;
use hobble_policy::Places;
use parking_lot::Mutex;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, getpgrp, kill_process, setsid, test_kill_process_group};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::termios::tcgetpgrp;
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::error::Result;
use crate::output::{self, aside, shown, warn};

/// The name that the second process is started under.
pub(crate) const DETACHED_NAME: &str = "hobble-detached";

static STAGE: Mutex<Stage> = Mutex::new(Stage::Attached);

enum Stage {
    /// This is not the second process.
    Attached,
    Starting(Box<Start>),
    Left(RunId, DetachedLog),
}

#[derive(Default)]
struct Start {
    /// Closed with this stage.
    _inherited: Vec<OwnedFd>,
    as_json: bool,
    /// How many runs must begin. `None` while those that begin only prepare the work.
    awaited: Option<usize>,
    runs: Vec<RunId>,
    places: Option<Places>,
}

/// Makes this the second process. It must be called first thing.
pub(crate) fn begin() -> io::Result<()> {
    let inherited = hobble_sandbox::take_inherited_fds()?;
    *STAGE.lock() = Stage::Starting(Start { _inherited: inherited, ..Start::default() }.into());
    Ok(())
}

/// In the first process, has the second carry out the command, and gives the exit code. `None` in the second.
pub(crate) fn hand_over(as_json: bool) -> Result<Option<ExitCode>> {
    if let Stage::Starting(start) = &mut *STAGE.lock() {
        start.as_json = as_json;
        return Ok(None);
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let (mut ours, theirs) = io::pipe()?;
    fcntl_setfd(&theirs, FdFlags::empty()).map_err(io::Error::from)?;
    let mut command = Command::new(env::current_exe()?);
    hobble_sandbox::open_files::restore_limit(&mut command);
    let mut second = command.arg0(DETACHED_NAME).args(env::args_os().skip(1)).spawn()?;
    drop(theirs);
    let pid = Pid::from_child(&second);
    thread::Builder::new().spawn(move || {
        for signal in &mut signals {
            // The terminal sends Ctrl-C to both, and a second signal would end the work unrecorded.
            let has_it = signal == SIGINT
                && File::open("/dev/tty")
                    .is_ok_and(|tty| tcgetpgrp(tty).is_ok_and(|group| group == getpgrp()));
            if !has_it {
                let _ = kill_process(pid, Signal::TERM);
            }
        }
    })?;
    io::copy(&mut ours, &mut io::sink())?;
    // It leads a group only if it has left.
    if test_kill_process_group(pid).is_ok() {
        return Ok(Some(ExitCode::SUCCESS));
    }
    let status = second.wait()?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(Some(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1).into()))
}

/// With `--detach`, hobble leaves once `count` more runs have begun.
pub(crate) fn leave_after(count: usize) {
    if let Stage::Starting(start) = &mut *STAGE.lock() {
        start.awaited = Some(count);
    }
}

/// Whether the work has begun that nobody watches. Its questions then wait for `hobble answer`.
pub(super) fn is_leaving() -> bool {
    match &*STAGE.lock() {
        Stage::Attached => false,
        Stage::Starting(start) => !start.runs.is_empty(),
        Stage::Left(..) => true,
    }
}

/// Counts a run that is on record with its tasks.
pub(crate) fn note_begun(places: &Places, run: &RunId) {
    advance(|start| {
        start.runs.push(run.clone());
        start.places.get_or_insert_with(|| places.clone());
    });
}

/// Counts a task that could not begin, so that the others are not waited for.
pub(super) fn note_not_begun(task: &str) {
    advance(|start| {
        if !start.runs.is_empty() {
            warn(&format!("{task} could not begin. The log will say why, once the others have ended"));
        }
        start.awaited = start.awaited.map(|count| count.saturating_sub(1));
    });
}

/// Leaves if no run is awaited after `change`.
fn advance(change: impl FnOnce(&mut Start)) {
    let mut stage = STAGE.lock();
    let Stage::Starting(start) = &mut *stage else { return };
    if start.awaited.is_none() {
        return;
    }
    change(start);
    if start.awaited == Some(start.runs.len())
        && let (Some(places), Some(run)) = (&start.places, start.runs.first())
    {
        match start.leave(places, run) {
            Ok(log) => *stage = Stage::Left(run.clone(), log),
            Err(error) => {
                warn(&format!("hobble cannot detach, so the work goes on here: {}", error.explain()))
            }
        }
    }
}

impl Start {
    fn leave(&self, places: &Places, run: &RunId) -> Result<DetachedLog> {
        let (log, nothing) = (DetachedLog::create(places, run)?, File::open("/dev/null")?);
        let (runs, catalog, mut tasks) = (&self.runs, Catalog::open(places)?, Vec::new());
        for run in runs {
            tasks.extend(catalog.read(run)?.tasks.iter().map(|task| task.spec.name.clone()));
        }
        if self.as_json {
            output::json(&json!({"run": runs.first(), "runs": runs, "tasks": tasks, "log": log.path()}))?;
        } else {
            let ids = Vec::from_iter(runs.iter().map(RunId::to_string));
            output::result(&if tasks.is_empty() { ids } else { tasks }.join("\n"))?;
            aside(&format!("Detached. Its output goes to {}", shown(log.path())));
            let run = if runs.len() == 1 { format!(" {}", catalog.read(run)?.name()) } else { String::new() };
            aside(&format!("Next: `hobble watch{run}` follows it, and `hobble status` lists the tasks."));
        }
        let _ = io::stdout().flush();
        setsid()
            .and_then(|_| dup2_stdin(&nothing))
            .and_then(|()| dup2_stdout(log.file()))
            .and_then(|()| dup2_stderr(log.file()))
            .map_err(io::Error::from)?;
        Ok(log)
    }
}

pub(super) fn trim_log() {
    if let Stage::Left(_, log) = &*STAGE.lock() {
        let _ = log.trim();
    }
}

/// For an error that ends the command. If hobble has left, gives its log and the run that this is named after.
pub(crate) fn note_failure() -> Option<(RunId, PathBuf)> {
    let Stage::Left(run, log) = &*STAGE.lock() else { return None };
    let _ = log.mark_failed();
    Some((run.clone(), log.path().to_owned()))
}
