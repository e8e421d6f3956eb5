//! Finds the native executable behind whatever the user starts as a CLI.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use hobble_broker::{Machine, Scratch};
use hobble_workspace::Workspace;
use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process_group};

use super::Cli;
use super::conversation::first_words;
use crate::{AgentError, Result};

const SHIM_TIMEOUT: Duration = Duration::from_secs(20);
/// What version managers need to find the program.
const FOR_SHIMS: [&str; 7] =
    ["ASDF_DATA_DIR", "HOME", "MISE_DATA_DIR", "NVM_DIR", "VOLTA_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];

/// How to make a CLI say a first word, with no login, project or prompt.
#[derive(Debug)]
pub(crate) struct Greeting {
    pub(crate) args: &'static [&'static [&'static str]],
    /// Variables to set to 1.
    pub(crate) switches: &'static [&'static str],
    /// Variables that move the CLI's own files.
    pub(crate) folders: &'static [&'static str],
    pub(crate) line: fn() -> serde_json::Value,
    /// The process id, given the output and the process group.
    pub(crate) who_answers: fn(&mut BufReader<ChildStdout>, Pid) -> Option<u32>,
}

pub(crate) fn native_program(
    cli: &'static Cli,
    machine: &Machine,
    workspaces: &[Workspace],
) -> Result<PathBuf> {
    let workspaces = &machine.with_added(workspaces)?;
    let in_workspace = |path: &Path| in_a_workspace(path, workspaces);
    let missing = |place: String| AgentError::Missing { cli, place, config: machine.places.config_file() };
    let search_path: Vec<PathBuf> =
        machine.environment.search_path().filter(|folder| !in_workspace(folder)).collect();
    let command = match &(cli.settings)(&machine.settings).command {
        Some(command) => command.absolute(&machine.places),
        None => {
            let found = search_path.iter().map(|folder| folder.join(cli.name)).find(|path| is_program(path));
            found.ok_or_else(|| missing("on PATH, outside the project".to_owned()))?
        }
    };
    if !is_program(&command) {
        return Err(missing(format!("at {}", command.display())));
    }
    let outside = |path: PathBuf| {
        if in_workspace(&path) { Err(AgentError::InWorkspace { cli, path }) } else { Ok(path) }
    };
    let real = outside(command.clone())?.canonicalize()?;
    if is_the_cli_itself(cli, &real) {
        return Ok(real);
    }
    let behind = behind_shim(cli, machine, &command, &search_path).map_err(|error| error.to_string());
    outside(behind.map_err(|problem| AgentError::Unproved { cli, program: command, problem })?)
}

/// Whether a path lies in a workspace, or is reached through one.
pub(crate) fn in_a_workspace(path: &Path, workspaces: &[Workspace]) -> bool {
    let mut steps = path.ancestors().filter_map(|step| step.canonicalize().ok());
    steps.any(|real| workspaces.iter().any(|workspace| real.starts_with(workspace.root())))
}

pub(crate) fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// Some shims are native too, such as mise's and Volta's, but nothing near them is named after the CLI.
fn is_the_cli_itself(cli: &Cli, real: &Path) -> bool {
    let mut magic = [0; 4];
    let is_native =
        File::open(real).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF";
    is_native && real.iter().rev().take(3).any(|name| name.to_string_lossy().starts_with(cli.name))
}

/// Shims come in too many forms to read, so this one is started, to see which program answers.
fn behind_shim(cli: &Cli, machine: &Machine, shim: &Path, search_path: &[PathBuf]) -> io::Result<PathBuf> {
    let (scratch, greeting) = (Scratch::new(&machine.places)?, &cli.greeting);
    let mut command = Command::new(shim);
    hobble_sandbox::open_files::restore_limit(&mut command);
    let mut child = command
        .args(greeting.args.concat())
        .env_clear()
        .envs(machine.environment.select(&FOR_SHIMS))
        .envs(greeting.switches.iter().map(|name| (name, "1")))
        .envs(greeting.folders.iter().chain(&["TMPDIR"]).map(|name| (name, scratch.path())))
        .env("PATH", std::env::join_paths(search_path).map_err(io::Error::other)?)
        .current_dir(scratch.path())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let (output, errors) = child.stdout.take().zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let ((tell_pid, pid), (tell_complaint, complaint)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || tell_complaint.send(first_words(errors)));
    let (mut output, group, who_answers) =
        (BufReader::new(output), Pid::from_child(&child), greeting.who_answers);
    thread::spawn(move || {
        let _ = tell_pid.send(who_answers(&mut output, group));
        io::copy(&mut output, &mut io::sink())
    });
    let _ = child.stdin.as_ref().map(|mut input| writeln!(input, "{}", (greeting.line)()));
    let program =
        pid.recv_timeout(SHIM_TIMEOUT).ok().flatten().map(|pid| fs::read_link(format!("/proc/{pid}/exe")));
    let _ = kill_process_group(group, Signal::KILL);
    child.wait()?;
    program.unwrap_or_else(|| {
        let complaint = complaint.recv_timeout(Duration::from_secs(1)).unwrap_or_default();
        Err(io::Error::other(format!("it did not answer as {} does. {}", cli.product, complaint.trim())))
    })
}
