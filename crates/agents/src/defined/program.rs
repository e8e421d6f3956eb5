//! Finds a defined runtime's program, without starting it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use hobble_broker::{Commands, Machine};
use hobble_policy::{DefinedRuntime, Explain, RuntimeKind, RuntimeName};
use hobble_workspace::Workspace;

use super::{bridge, commands};
use crate::cli::locate::{in_a_workspace, is_program};

const MAX_FIRST_LINE_BYTES: u64 = 256;

pub(super) struct Program {
    pub(super) started: PathBuf,
    /// The arguments that go before all others.
    pub(super) args: Vec<String>,
    /// What its sandbox must show.
    pub(super) files: Vec<PathBuf>,
    /// A bridge's file, and its SHA-256 when it was found.
    pub(super) pin: Option<(PathBuf, String)>,
}

impl Program {
    pub(super) fn find(
        machine: &Machine,
        name: &RuntimeName,
        settings: &DefinedRuntime,
        workspaces: &[Workspace],
    ) -> Result<Self, String> {
        let workspaces = &machine.with_added(workspaces).map_err(|error| error.explain())?;
        let on_path = |name: &str| {
            let mut candidates = machine.environment.search_path().map(|folder| folder.join(name));
            let found = candidates.find(|path| is_program(path) && !in_a_workspace(path, workspaces));
            found.ok_or_else(|| format!("`{name}` was not found on PATH, outside the project"))
        };
        let resolve = |path: PathBuf| match path.canonicalize() {
            _ if in_a_workspace(&path, workspaces) => {
                Err(format!("{} lies in the workspace, where an agent could change it", path.display()))
            }
            Ok(real) if is_program(&real) => Ok(real),
            _ => Err(format!("{} is not there, or cannot be executed", path.display())),
        };
        let real = resolve(match (&settings.common.command, settings.kind) {
            (Some(command), _) => command.absolute(&machine.places),
            (None, RuntimeKind::Acp | RuntimeKind::Command) => on_path(name.as_str())?,
            (None, RuntimeKind::Opencode) => on_path("opencode")?,
            (None, RuntimeKind::Dsh) => on_path("dsh")?,
            (None, RuntimeKind::Bridge) => (machine.environment.absolute_path(bridge::VARIABLE))
                .ok_or_else(|| format!("neither `command` nor {} gives its path", bridge::VARIABLE))?,
        })?;
        let pin = (settings.kind == RuntimeKind::Bridge).then(|| bridge::hash(&real)).transpose();
        let pin = pin.map_err(|error| format!("{} cannot be read: {error}", real.display()))?;
        let pin = pin.map(|hash| (real.clone(), hash));
        // A script from npm needs the packages beside it.
        let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        let files = vec![packages.unwrap_or(&real).to_owned()];
        let (line, is_relayed) = (first_line(&real), commands(settings.kind) == Commands::Relayed);
        let words = line.strip_prefix("#!").unwrap_or_default().split_whitespace();
        let mut words = words.skip_while(|word| word.ends_with("/env") || *word == "-S");
        // An interpreter is looked for here, so that none of the project's is given the login.
        let interpreter = match words.next() {
            None => {
                let files = if is_relayed { Vec::new() } else { files };
                return Ok(Self { started: real, args: Vec::new(), files, pin });
            }
            Some(shell) if is_relayed && shell.ends_with("sh") => {
                return Err(format!(
                    "{} is a shell script, and an agent's sandbox has no shell. Name the program that it starts",
                    real.display()
                ));
            }
            Some(path) if path.starts_with('/') => PathBuf::from(path),
            Some(name) => on_path(name)?,
        };
        let resolved = resolve(interpreter.clone())?;
        let args = words.map(str::to_owned).chain([real.to_string_lossy().into_owned()]).collect();
        // Python knows its virtual environment by the link that it is started through.
        Ok(Self { started: if is_relayed { resolved } else { interpreter }, args, files, pin })
    }
}

fn first_line(file: &Path) -> String {
    let mut line = Vec::new();
    let _ = File::open(file)
        .and_then(|file| BufReader::new(file.take(MAX_FIRST_LINE_BYTES)).read_until(b'\n', &mut line));
    String::from_utf8_lossy(&line).into_owned()
}
