//! `hobble pick`: shows a task's tries, or makes another one its result.

use crate::error::{Result, ensure};
use hobble_checkouts::{Task, Try};
use hobble_history::Status;
use hobble_policy::Hinted;

use super::Context;
use crate::output::{self, Colour, aside, counted};
use crate::report::{dollars, verdict};
use crate::table::{Cell, table};

#[derive(clap::Args)]
#[command(
    after_help = "Tries that pass with a change come first. Among them: those that leave tests and build files alone, \
    then fewer attempts, fewer changed lines, and the lower cost."
)]
pub(crate) struct Args {
    /// A task's name, or the start of one
    task: String,
    /// The try to take, such as try-2 or 2 [default: only show them]
    #[arg(value_name = "TRY")]
    name: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let mut task = context.tasks()?.find(&args.task)?.clone();
    ensure!(
        task.record.spec.are_tries,
        Hinted::new(
            format!("the task `{}` has no tries", task.name()),
            "`hobble do --tries N` makes several"
        )
    );
    if let Some(name) = &args.name {
        task.pick(&context.machine, name)?;
        task = context.tasks()?.find(task.name())?.clone();
        aside(&format!("{} is now {}, and {}.", task.name(), task.chosen.join(", "), task.state));
    }
    if args.json { output::json(&task.tries()) } else { print(&task) }
}

pub(super) fn print(task: &Task) -> Result<()> {
    let heads = ["TRY", "RUNTIME", "RESULT", "SIZE", "TESTS, BUILD", "ATTEMPTS", "COST"];
    output::result(&table(heads, task.tries().iter().map(row)))?;
    if !task.state.is_closed() {
        output::dim(&format!("* is the task's result. `hobble pick {} TRY` takes another.", task.name()));
    }
    Ok(())
}

fn row(one: &Try) -> [Cell; 7] {
    let (word, colour) = match one.status {
        Status::Passed if one.files == 0 => ("NO CHANGE", Colour::Yellow),
        status => verdict(status),
    };
    let size = match one.files {
        0 => "-".to_owned(),
        files => format!("{} +{} -{}", counted(files, "file"), one.added, one.removed),
    };
    [
        format!("{}{}", one.name, if one.is_chosen { " *" } else { "" }).into(),
        one.runtime.as_deref().unwrap_or("-").into(),
        Cell::coloured(word, colour),
        size.into(),
        if one.touches_checks { "changed" } else { "-" }.into(),
        one.attempts.to_string().into(),
        one.cost_usd.map_or_else(|| "unknown".to_owned(), dollars).into(),
    ]
}
