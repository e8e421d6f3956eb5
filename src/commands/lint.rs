use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use hobble_engine::{EngineError, GraphFile};
use hobble_policy::printable_line;
use serde_json::json;

use super::exit;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The graph, in YAML or JSON
    file: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let name = args.file.to_string_lossy();
    let (valid, findings) = match GraphFile::load(&args.file) {
        Ok(file) => (true, file.warnings.to_string()),
        Err(EngineError::Graph(diagnostics)) => (false, diagnostics.to_string()),
        Err(error @ EngineError::Node { .. }) => {
            (false, format!("error: {}", hobble_policy::printable(&error.to_string())))
        }
        Err(error) => return Err(error.into()),
    };
    if args.json {
        output::json(&json!({"file": name, "valid": valid, "findings": findings}))?;
    } else if valid {
        if !findings.is_empty() {
            output::aside(&findings);
        }
        output::result(&format!("{}: valid", printable_line(&name)))?;
    } else {
        output::result(&findings)?;
    }
    Ok(exit(valid))
}
