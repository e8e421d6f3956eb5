use std::io;
use std::process::ExitCode;

use anyhow::Result;
use hobble_engine::{Point, Run};
use hobble_journal::Moment;
use serde_json::json;

use super::Context;
use crate::output::{self, excerpt, local_time};
use crate::report::verdict;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let workspace = context.workspace()?;
    let (mut runs, _) =
        context.with_catalog(|catalog| Ok(catalog.of(workspace.root()).collect::<Vec<Run>>()))?;
    runs.reverse();
    for run in &mut runs {
        run.points.retain(|point| point.workspace == workspace.root());
    }
    if args.json {
        let points = runs.iter().flat_map(|run| {
            let point = move |p: &Point| json!({"point": p.id.to_string(), "time": p.time, "run": run.id, "moment": p.moment});
            run.points.iter().map(point)
        });
        output::json(&points.collect::<Vec<_>>())?;
    } else if runs.is_empty() {
        output::result("hobble has not run here yet.")?;
    } else {
        output::result(&runs.iter().map(listing).collect::<Vec<_>>().join("\n\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Of several moments at which the files were the same, the last one tells what changed them next.
fn listing(run: &Run) -> String {
    let (word, colour) = verdict(run.status);
    let title = format!("run {}  {}  {}", run.id, colour.on(&io::stdout(), word), excerpt(&run.title(), 60));
    let points = run.points.chunk_by(|a, b| a.id == b.id).filter_map(<[Point]>::last).map(|point| {
        let moment = match &point.moment {
            Moment::RunStart => "before the run".to_owned(),
            Moment::NodeStart { node } => format!("before node {node}"),
            Moment::BeforeCall { call } => match run.calls.get(call) {
                Some(call) => format!("before {} {}", excerpt(&call.tool, 30), excerpt(&call.action, 70)),
                None => format!("before call {call}"),
            },
            Moment::NodeEnd { node } => format!("after node {node}"),
            Moment::TurnStart => "before a turn".to_owned(),
            Moment::TurnEnd => "after a turn".to_owned(),
            Moment::RunEnd => "after the run".to_owned(),
            Moment::Saved { name } => format!("saved {}", name.as_deref().unwrap_or_default()),
        };
        format!("\n  {}  {}  {moment}", point.id.short(), local_time(point.time, "%F %T"))
    });
    title + &points.collect::<String>()
}
