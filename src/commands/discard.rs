//! `hobble discard`: drops tasks, or takes that back.

use crate::error::{Result, bail};
use hobble_checkouts::{GRACE_DAYS, Task, TaskSummary, Tidying};
use hobble_engine::Discard;
use hobble_history::Status;
use hobble_policy::Hinted;
use serde_json::json;

use super::Context;
use crate::output::{self, aside, counted, note};
use crate::tasks::{WIDTH, fitted, rows, size};
use crate::terminal::{Terminal, stop_on_signals};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A task's name, or the start of one
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<String>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Take a discard back, with all the task's work
    #[arg(long)]
    undo: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    if args.undo { restore(args, context) } else { discard(args, context) }
}

fn discard(args: &Args, context: &Context) -> Result<()> {
    let tasks = context.tasks()?;
    let plan = Discard::plan(&tasks, &args.tasks)?;
    let names = Vec::from_iter(plan.tasks.iter().map(|task| task.name()));
    context.with_catalog(|catalog| {
        for task in TaskSummary::of(catalog, plan.tasks.iter().copied()) {
            let size = size(&task).unwrap_or_else(|| "no change collected".to_owned());
            aside(&format!("{} ({}, {size})\n  {}", task.task, task.state, fitted(&task.goal, WIDTH - 2)));
        }
        Ok(())
    })?;
    for task in plan.tasks.iter().filter(|task| task.run.status == Status::Running) {
        note(&format!("{} is at work, and is cancelled first", task.name()));
    }
    for name in plan.also_stopped.iter().map(|task| task.name()) {
        note(&format!("{name} is in the same run and stops too; `hobble resume {name}` goes on with it"));
    }
    if plan.has_work_to_lose() && !args.yes {
        let question = format!("Discard {}?", if let [only] = names[..] { only } else { "these tasks" });
        match Terminal::quiet().confirm(&question, &stop_on_signals()?) {
            Some(true) => {}
            Some(false) => bail!("nothing was discarded"),
            None => {
                let hint = format!("`hobble discard {} --yes` does it", names.join(" "));
                bail!(Hinted::new(
                    "nothing was discarded, since there is work to lose and nobody to ask",
                    hint
                ))
            }
        }
    }
    plan.apply(&context.machine)?;
    context.tidy(Tidying::Usual).iter().for_each(|kept| note(kept));
    if args.json {
        return output::json(&json!({"discarded": names, "days_to_undo": GRACE_DAYS}));
    }
    output::result(&format!(
        "Discarded {}. For {GRACE_DAYS} days this takes it back:\n  hobble discard --undo {}",
        counted(names.len(), "task"),
        names.join(" ")
    ))
}

fn restore(args: &Args, context: &Context) -> Result<()> {
    let tasks = context.tasks()?;
    let found = args.tasks.iter().map(|name| tasks.restorable(name)).collect::<Result<Vec<_>, _>>()?;
    found.iter().try_for_each(|task| task.restore(&context.machine, &Terminal::quiet()))?;
    let now = context.tasks()?;
    let is_restored =
        |task: &&Task| found.iter().any(|old| old.run.id == task.run.id && old.name() == task.name());
    let restored =
        context.with_catalog(|catalog| Ok(TaskSummary::of(catalog, now.all().iter().filter(is_restored))))?;
    if args.json { output::json(&restored) } else { output::result(&rows(&restored)) }
}
