//! `hobble cancel`: stops a task, a run or the last batch, and returns once it has ended.

use crate::error::{Result, bail};
use hobble_flows::{Batch, is_handed_over, task_name};
use hobble_policy::Hinted;
use serde_json::json;

use super::Context;
use crate::output::{self, aside};
use crate::tasks::fitted;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A task's name, a run's id, the start of one, or `last`: all that the last command began
    run: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let run = context.find_run_at_work(&args.run)?;
    if run.tasks.len() > 1
        && let Some(task) = context.task_on_record(&args.run)?
    {
        let text = format!("`{}` is one of several tasks of a graph, which stop only together", task.name());
        bail!(Hinted::new(text, format!("`hobble cancel {}` stops them all", run.id)));
    }
    let stopped = if args.run == "last" && run.batch().is_some() {
        Batch::cancel(&context.machine, &run)?
    } else {
        hobble_engine::cancel(&context.machine, &run.id)?;
        vec![run]
    };
    let names = Vec::from_iter(stopped.iter().map(task_name)).join(", ");
    match stopped.as_slice() {
        [only] if is_handed_over(only) => {
            aside(&format!("Task {names} has stopped. `hobble resume {names}` can still go on with it."));
        }
        [only] => {
            let next = if only.is_graph() { " `hobble resume` can still go on with it." } else { "" };
            aside(&format!("Run {} ({}) has stopped.{next}", only.id, fitted(&only.goal(), 60)));
        }
        _ => aside(&format!("These have stopped: {names}. `hobble resume` can still go on with them.")),
    }
    let runs = Vec::from_iter(stopped.iter().map(|run| &run.id));
    if args.json { output::json(&json!({"run": runs.last(), "runs": runs})) } else { Ok(()) }
}
