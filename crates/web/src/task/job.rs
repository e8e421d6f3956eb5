//! A task's latest `hobble integrate` or `hobble pr` from the page. A check or a push can take long, so the command
//! is a process of its own, which outlives the request and the server.
//!
//! It prints to two files beside the task's journal. Its standard output is locked, so the lock lasts as long as it
//! does, and any later server can tell how it stands.

use std::env;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use hobble_broker::Machine;
use hobble_history::Run;
use hobble_journal::Runs;
use hobble_policy::create_private_dir;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::error::HttpError;
use crate::request::Request;

/// Held while the files are used, so that a look at the lock is not taken for a command.
static FILES: Mutex<()> = Mutex::new(());

/// Its standard output and its standard error.
fn files(machine: &Machine, run: &Run, name: &str) -> Result<[PathBuf; 2], HttpError> {
    let index = run.tasks.iter().position(|task| task.spec.name == name).ok_or_else(super::no_such_task)?;
    let folder = Runs::new(&machine.places).folder(&run.id).join("jobs");
    Ok(["json", "log"].map(|extension| folder.join(format!("{index}.{extension}"))))
}

/// Starts `hobble VERB TASK --json FLAGS` in `project`, unless the last such command is still at work.
pub(super) fn start(
    machine: &Machine,
    (run, task): (&Run, &str),
    project: &Path,
    verb: &str,
    flags: &[String],
) -> Result<Value, HttpError> {
    let (_files, [result, log]) = (FILES.lock(), files(machine, run, task)?);
    result.parent().map(create_private_dir).transpose()?;
    let stdout = File::options().append(true).create(true).open(result)?;
    stdout.try_lock().map_err(|_| HttpError::new(409, "this task is being integrated or pushed already"))?;
    stdout.set_len(0)?;
    let mut command = Command::new(env::current_exe()?);
    command.args([verb, task, "--json"]).args(flags).current_dir(project).env("PWD", project);
    command.stdin(Stdio::null()).stdout(stdout).stderr(File::create(log)?);
    // In a group of its own, Ctrl-C at the server's terminal does not reach it.
    let mut child = command.process_group(0).spawn()?;
    thread::Builder::new().spawn(move || child.wait())?;
    Ok(json!({}))
}

/// Whether it is at work, its result once it has one, and its error. Null if there has been none.
pub(crate) fn view(machine: &Machine, run: &Run, request: &Request) -> Result<Value, HttpError> {
    let (_files, [result, log]) = (FILES.lock(), files(machine, run, &request.required("task")?)?);
    let Ok(stdout) = File::open(&result) else { return Ok(Value::Null) };
    let is_running = stdout.try_lock_shared().is_err();
    let said = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
    let error = format!("\n{said}").split_once("\nerror: ").map(|(_, error)| error.trim().to_owned());
    let written = stdout.metadata()?.modified()?.max(fs::metadata(&log)?.modified()?);
    Ok(json!({
        "is_running": is_running, "step": said.lines().next_back(), "error": error,
        "result": serde_json::from_slice::<Value>(&fs::read(&result)?).ok(),
        "time": Timestamp::try_from(written).ok(),
    }))
}
