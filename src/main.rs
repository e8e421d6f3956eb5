//! The `hobble` command: arguments and terminal output. The same binary is also the sandbox's helper, the
//! relay and the shim for a tool with a login, each chosen by the name that it is started under.

#![forbid(unsafe_code)]

mod asked;
mod commands;
mod dashes;
mod error;
mod evidence;
mod linked;
mod output;
mod report;
mod table;
mod tasks;
mod terminal;
mod worktrees;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use hobble_broker::{RELAY_NAMES, run_relay};
use hobble_logins::{is_shim, run_shim};
use hobble_sandbox::{HELPER_NAME, open_files, run_helper};

use terminal::detach;

const WHERE_TO_START: &str = "New here?
  hobble demo      shows it all in a scratch project, with no login
  hobble doctor    proves the protections on this machine
  hobble claude    in your project, or `hobble codex` or `hobble chat`
  hobble undo      takes back what the agent did";

/// Hand work to AI coding agents and walk away.
///
/// Every tool call is judged, runs in a kernel sandbox, can be undone and is recorded.
#[derive(Parser)]
#[command(version, after_help = WHERE_TO_START)]
struct Cli {
    #[command(flatten)]
    runtime: commands::RuntimeArg,
    #[command(subcommand)]
    command: Option<commands::Command>,
}

fn main() -> ExitCode {
    let mut args = std::env::args_os();
    let started_as = args.next().unwrap_or_default();
    match Path::new(&started_as).file_name().and_then(|name| name.to_str()) {
        Some(HELPER_NAME) => run_helper(),
        Some(detach::DETACHED_NAME) => match detach::begin() {
            Ok(()) => run_command(),
            Err(error) => {
                output::complain(&format!("cannot detach: {error}"));
                ExitCode::FAILURE
            }
        },
        Some(name) if is_shim() => {
            run_shim(name, args.map(|arg| arg.to_string_lossy().into_owned()).collect()).into()
        }
        Some(name) if RELAY_NAMES.contains(&name) => {
            // 2 is how a hook blocks, and a relay that cannot reach hobble may have been one.
            let exit = run_relay(name, args, std::env::vars_os()).unwrap_or_else(|error| {
                let _ = writeln!(io::stderr(), "hobble cannot carry this call: {error}");
                2
            });
            exit.into()
        }
        _ => run_command(),
    }
}

fn run_command() -> ExitCode {
    open_files::raise_limit();
    terminal::announce_long_waits();
    match Cli::try_parse_from(dashes::respell(&Cli::command(), std::env::args_os())) {
        Ok(cli) => {
            let Some(command) = cli.command.or_else(commands::Command::by_default) else {
                output::aside(Cli::command().render_help().to_string().trim_end());
                return ExitCode::FAILURE;
            };
            let code = command.run(cli.runtime);
            hobble_broker::await_notifications();
            // The dashboard may be in the middle of an undo, on another thread.
            std::mem::forget(hobble_checkouts::exit::lock());
            code
        }
        Err(usage) => {
            let _ = usage.print();
            // Not clap's 2, which here means that a run is waiting for the user.
            u8::from(usage.use_stderr()).into()
        }
    }
}
