use std::io;
use std::process::ExitCode;

use anyhow::Result;
use hobble_policy::printable;

use super::Context;
use crate::output::{self, Colour};
use crate::report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's id, the start of one, or `last`
    #[arg(default_value = "last")]
    run: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    context.with_catalog(|catalog| {
        let run = catalog.find(&args.run, &context.project())?;
        if args.json {
            return Ok(output::json(&report::as_json(&context.machine, catalog, &run)?)?);
        }
        for node in &run.nodes {
            if let Some(reply) = catalog.reply(&run, node)?.filter(|reply| !reply.trim().is_empty()) {
                let lines: String = printable(&reply).lines().map(|line| format!("    | {line}\n")).collect();
                output::result(&format!("{} replied:\n{lines}", Colour::Bold.on(&io::stdout(), &node.id)))?;
            }
        }
        for notice in &run.notices {
            let node = notice.node.as_ref().map(|node| format!("{node}: ")).unwrap_or_default();
            output::result(&format!("note: {node}{}", printable(&notice.text)))?;
        }
        report::print(&context.machine, &run)
    })?;
    Ok(ExitCode::SUCCESS)
}
