//! `hobble lint`: checks a graph file, and runs nothing.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::error::Result;
use hobble_broker::Machine;
use hobble_engine::{EngineError, GraphFile, forecast, require_known_runtimes};
use hobble_graph::{Diagnostics, Linted, Loaded};
use hobble_policy::{Environment, Explain, printable, printable_line};
use serde_json::json;

use super::exit;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The graph, in YAML or JSON
    #[arg(required_unless_present = "schema")]
    file: Option<PathBuf>,
    /// Print the graph as JSON, with its aliases and fragments written out
    #[arg(long)]
    expand: bool,
    /// Print the JSON Schema of a graph file, for editors
    #[arg(long, conflicts_with_all = ["file", "expand"])]
    schema: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let Some(file) = &args.file else {
        output::raw_result(hobble_graph::SCHEMA.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    };
    let name = file.to_string_lossy();
    let both = |found: &Diagnostics| (found.to_string(), found.as_json().to_vec());
    let ((findings, problems), linted) = match check(file) {
        Ok(linted) => (both(&linted.loaded.warnings), Some(linted)),
        Err(EngineError::Graph(diagnostics)) => (both(&diagnostics), None),
        Err(error @ EngineError::Node { .. }) => {
            let message = printable(&error.explain());
            let problem = json!({"level": "error", "file": name, "message": message});
            ((format!("error: {message}"), vec![problem]), None)
        }
        Err(error) => return Err(error.into()),
    };
    match &linted {
        _ if args.json && !args.expand => {
            let valid = linted.is_some();
            output::json(&json!({"file": name, "valid": valid, "findings": findings, "problems": problems}))?;
        }
        None if args.expand => output::aside(&findings),
        None => output::result(&findings)?,
        Some(linted) => {
            for (fragment, description) in &linted.descriptions {
                output::aside(&format!("fragment {fragment}: {}", printable_line(description)));
            }
            if !findings.is_empty() {
                output::aside(&findings);
            }
            if args.expand {
                output::json(&linted.expanded)?;
            } else {
                output::result(&format!("{}: valid", printable_line(&name)))?;
            }
        }
    }
    Ok(exit(linted.is_some()))
}

/// The file's own checks, and then those that need the user's settings and this folder.
fn check(file: &Path) -> Result<Linted, EngineError> {
    let mut linted = GraphFile::lint(file)?;
    // Settings that do not load are no fault of the graph's.
    let machine = Machine::load(Environment::new(std::env::vars_os()))
        .inspect_err(|error| {
            output::note(&format!("runtimes and commands are not checked: {}", error.explain()))
        })
        .ok();
    let Loaded { graph, warnings, commands, .. } = &mut linted.loaded;
    machine.iter().try_for_each(|machine| require_known_runtimes(machine, graph))?;
    warnings.extend(forecast(
        machine.as_ref(),
        &std::env::current_dir().unwrap_or_default(),
        graph,
        commands,
    ));
    Ok(linted)
}
