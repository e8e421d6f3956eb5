//! Work that outlives the dashboard. It is hobble's own command with `--detach`, so it follows the rules of the
//! command line, and belongs neither to the request nor to the server.

use std::env;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use hobble_policy::Hinted;
use serde_json::Value;

use crate::error::HttpError;
use crate::server::State;

/// Linux passes on no argument over 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 100_000;

/// Runs `hobble VERB --detach --json ARGS` in `directory`, with `input` as its standard input and no shell. It
/// returns once the work is on record, with what the command printed, or fails with the command's own error.
pub(crate) fn start(
    state: &State,
    directory: &Path,
    verb: &str,
    args: &[&str],
    input: &str,
) -> Result<Value, HttpError> {
    let _working = state.begin_work()?;
    if !directory.is_dir() {
        return Err(HttpError(409, format!("the folder {} is gone", directory.display())));
    }
    if args.iter().any(|arg| arg.contains('\0') || arg.len() > MAX_ARGUMENT_BYTES) {
        return Err(HttpError::new(400, "that text is over 100 kB, or holds a NUL character"));
    }
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let mut command = Command::new(env::current_exe()?);
    command.args([verb, "--detach", "--json"]).args(args).current_dir(directory).env("PWD", directory);
    // In a group of its own, Ctrl-C at the server's terminal does not reach it.
    let output = command.stdin(stdin).process_group(0).output().map_err(|error| {
        let hint = "if hobble has been updated, start `hobble serve` again";
        HttpError::new(500, Hinted::new(format!("hobble cannot start itself: {error}"), hint))
    })?;
    if output.status.success() {
        return Ok(serde_json::from_slice(&output.stdout).unwrap_or_default());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let why = said.split_once("error: ").map_or(&*said, |(_notes, error)| error).trim();
    if why.is_empty() {
        return Err(HttpError(
            500,
            format!("`hobble {verb}` ended before the work began ({})", output.status),
        ));
    }
    Err(HttpError(409, why.to_owned()))
}
