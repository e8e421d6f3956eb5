use std::io;
use std::process::ExitCode;

use anyhow::Result;
use hobble_engine::{Call, CallState, Catalog, Run};
use hobble_journal::{Answer, Origin};

use super::{Context, exit};
use crate::output::{self, Colour, counted, excerpt, local_time};
use crate::table::{Cell, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's id, the start of one, or `last` [default: all of this project's]
    run: Option<String>,
    /// Only check that the record and its replies are whole and unchanged
    #[arg(long)]
    verify: bool,
    /// Print the calls as JSON, each in full
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (runs, whole) = context.with_catalog(|catalog| {
        let project = context.project();
        let mut runs: Vec<Run> = match &args.run {
            Some(name) => vec![catalog.find(name, &project)?],
            None => catalog.of(&project).collect(),
        };
        runs.reverse();
        if args.verify {
            runs.iter().try_for_each(|run| read_replies(catalog, run))?;
        }
        Ok(runs)
    })?;
    let with_calls = || runs.iter().filter(|run| !run.calls.is_empty());
    match (args.verify, args.json) {
        (true, true) => output::json(&serde_json::json!({"verified": whole, "runs": runs.len()}))?,
        (true, false) if whole => {
            output::result(&format!("The record of {} is whole.", counted(runs.len(), "run")))?
        }
        (true, false) => output::result("The record is not whole.")?,
        (false, true) => output::json(&runs.iter().flat_map(|run| run.calls.values()).collect::<Vec<_>>())?,
        (false, false) if with_calls().count() == 0 => output::result("No calls are recorded here.")?,
        (false, false) => output::result(&with_calls().map(listing).collect::<Vec<_>>().join("\n\n"))?,
    }
    Ok(exit(whole))
}

fn read_replies(catalog: &Catalog, run: &Run) -> Result<()> {
    Ok(run.nodes.iter().try_for_each(|node| catalog.reply(run, node).map(drop))?)
}

fn listing(run: &Run) -> String {
    let title =
        format!("run {}  {}  {}", run.id, local_time(run.started, "%F %R"), excerpt(&run.title(), 60));
    let heads = ["TIME", "NODE", "BY", "VERDICT", "RULE", "RESULT", "CALL"];
    format!("{}\n{}", Colour::Bold.on(&io::stdout(), &title), table(heads, run.calls.values().map(row)))
}

fn row(call: &Call) -> [Cell; 7] {
    let by = match call.origin {
        Origin::Agent => "agent",
        Origin::Runtime => "runtime",
        Origin::User => "you",
        Origin::Check => "verify",
    };
    let result = match (call.state, call.exit, call.answer) {
        (CallState::Refused, _, Some(Answer::No)) => "you said no".to_owned(),
        (CallState::Refused, _, Some(Answer::NobodyToAsk)) => "refused: no one to ask".to_owned(),
        (CallState::Refused, ..) => "refused".to_owned(),
        (CallState::NotRun, ..) => "not run".to_owned(),
        (CallState::Started, ..) | (CallState::Finished, None, _) => "unfinished".to_owned(),
        (CallState::Finished, Some(exit), Some(Answer::Ahead)) => format!("allowed ahead; exit {exit}"),
        (CallState::Finished, Some(exit), Some(_)) => format!("you said yes; exit {exit}"),
        (CallState::Finished, Some(exit), None) => format!("exit {exit}"),
    };
    let hosts = [("reached", &call.hosts), ("was refused", &call.refused_hosts)]
        .into_iter()
        .flat_map(|(verb, hosts)| hosts.iter().map(move |host| format!("  [{verb} {}]", excerpt(host, 100))));
    [
        local_time(call.time, "%T").into(),
        call.node.as_deref().unwrap_or("-").into(),
        by.into(),
        Cell::coloured(call.outcome.to_string(), Colour::of(call.outcome)),
        call.rule.as_str().into(),
        result.into(),
        format!("{} {}{}", excerpt(&call.tool, 30), excerpt(&call.action, 100), hosts.collect::<String>())
            .into(),
    ]
}
