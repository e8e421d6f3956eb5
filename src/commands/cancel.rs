use std::process::ExitCode;

use anyhow::Result;
use hobble_journal::Task;

use super::Context;
use crate::output::aside;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's id, the start of one, or `last`
    run: String,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (run, _) = context.with_catalog(|catalog| Ok(catalog.find(&args.run, &context.project())?))?;
    hobble_engine::cancel(&context.machine, &run.id)?;
    let next =
        if matches!(run.task, Task::Graph(_)) { " `hobble resume` can still go on with it." } else { "" };
    aside(&format!("Run {} has stopped.{next}", run.id));
    Ok(ExitCode::SUCCESS)
}
