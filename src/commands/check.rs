use std::io;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::output::{self, Colour};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A line of bash
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, Context { machine, directory }: &Context) -> Result<ExitCode> {
    let verdict = hobble_broker::check(machine, directory, &args.text)?;
    let (outcome, rule, reason) = (verdict.outcome(), verdict.rule(), verdict.explanation().to_string());
    if args.json {
        output::json(&json!({"outcome": outcome, "rule": rule, "reason": reason}))?;
    } else {
        output::result(&format!(
            "{} ({rule})\n{reason}",
            Colour::of(outcome).on(&io::stdout(), &outcome.to_string())
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}
