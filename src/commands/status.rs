//! `hobble status`: this project's open tasks.

use crate::error::Result;
use serde_json::json;

use super::Context;
use crate::output::{self, excerpt};
use crate::table::table;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let tasks = context.tasks()?;
    let mut open = Vec::from_iter(tasks.open().rev());
    open.sort_by_key(|task| task.state);
    if args.json {
        let objects = open.iter().map(
            |task| json!({"task": task.name(), "goal": task.goal(), "state": task.state, "run": task.run.id}),
        );
        return output::json(&Vec::from_iter(objects));
    }
    let rows = open
        .iter()
        .map(|task| [task.name().into(), task.state.to_string().into(), excerpt(task.goal(), 60).into()]);
    output::result(&table(["TASK", "STATE", "GOAL"], rows))
}
