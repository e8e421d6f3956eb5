//! `hobble cancel`: stops a run, and returns once it has ended.

use crate::error::Result;
use hobble_history::Run;

use super::Context;
use crate::output::{self, aside};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's id, the start of one, or `last`
    run: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let run = context.find_run(&args.run, Run::can_be_followed)?;
    hobble_engine::cancel(&context.machine, &run.id)?;
    let next = if run.is_graph() { " `hobble resume` can still go on with it." } else { "" };
    aside(&format!("Run {} has stopped.{next}", run.id));
    if args.json { output::json(&serde_json::json!({"run": run.id})) } else { Ok(()) }
}
