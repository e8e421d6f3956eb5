//! `hobble runs`: lists runs.

use std::process::ExitCode;

use crate::error::Result;
use hobble_history::{Run, Status};
use hobble_journal::Purpose;
use hobble_policy::printable_line;
use serde_json::{Value, json};

use super::Context;
use crate::output::{self, excerpt, local_time};
use crate::report;
use crate::table::{Cell, table};

const IN_FLIGHT: u8 = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The same as without it
    #[arg(value_name = "list", value_parser = ["list"], hide_possible_values = true)]
    _list: Option<String>,
    /// Exit with 4 while any run is working
    #[arg(long)]
    exit_in_flight: bool,
    /// A run that cannot be read is always named
    #[arg(long = "show-skipped", hide = true)]
    _show_skipped: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (mut rows, mut objects, mut is_in_flight) = (Vec::new(), Vec::new(), false);
    context.with_catalog(|catalog| {
        for run in catalog.all().filter(|run| !matches!(run.purpose, Purpose::Save | Purpose::Undo { .. })) {
            is_in_flight |= run.status == Status::Running;
            if args.json { objects.push(as_json(&run)) } else { rows.push(row(&run, context)) }
        }
        Ok(())
    })?;
    if args.json {
        output::json(&objects)?;
    } else if rows.is_empty() {
        output::aside("No runs yet. `hobble run FILE` starts one.");
    } else {
        let heads = ["RUN", "STATUS", "WHAT", "NODES", "COST", "TOKENS", "STARTED", "FOLDER"];
        output::result(&table(heads, rows))?;
    }
    Ok(if args.exit_in_flight && is_in_flight { IN_FLIGHT.into() } else { ExitCode::SUCCESS })
}

fn done(run: &Run) -> usize {
    run.nodes.iter().filter(|node| node.is_done()).count()
}

fn tokens(run: &Run) -> Option<u64> {
    run.nodes.iter().filter_map(|node| node.tokens).map(|used| used.input + used.output).reduce(|a, b| a + b)
}

/// Only a graph's cost is counted.
fn cost(run: &Run) -> (f64, bool) {
    if matches!(run.purpose, Purpose::Interactive { .. }) { (0.0, false) } else { run.cost_usd() }
}

fn row(run: &Run, context: &Context) -> [Cell; 8] {
    let (word, colour) = report::verdict_of_run(run);
    let word = if run.status == Status::Running && run.is_asking() { "RUNNING, asks" } else { word };
    let in_home = run.directory.strip_prefix(&context.machine.places.home);
    let folder =
        in_home.map_or_else(|_| run.directory.display().to_string(), |rest| format!("~/{}", rest.display()));
    [
        run.id.to_string().into(),
        Cell::coloured(word, colour),
        excerpt(&run.title(), 30).into(),
        if run.nodes.is_empty() { "-".into() } else { format!("{}/{}", done(run), run.nodes.len()).into() },
        report::spent(cost(run)).replace("cost ", "").into(),
        tokens(run).map_or_else(|| "-".to_owned(), |count| count.to_string()).into(),
        local_time(run.started, "%b %d %H:%M").into(),
        printable_line(&folder).into(),
    ]
}

fn as_json(run: &Run) -> Value {
    let (cost_usd, cost_complete) = cost(run);
    json!({
        "run": run.id, "title": run.title(), "status": run.status, "started": run.started, "seconds": run.seconds,
        "directory": run.directory, "nodes": run.nodes.len(), "nodes_done": done(run), "cost_usd": cost_usd,
        "cost_complete": cost_complete, "tokens": tokens(run), "open_questions": run.questions.open().count(),
        "changed_nothing": run.changed_nothing,
    })
}
