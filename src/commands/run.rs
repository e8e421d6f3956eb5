use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use hobble_engine::{Catalog, GraphFile, GraphRun, Prepared, Status, changes_of, run_graph};
use hobble_graph::{Cli, OnFail};
use serde_json::json;

use super::{Context, TermsArgs, exit};
use crate::output::{self, Colour, aside};
use crate::report;
use crate::terminal::{Progress, Questions, Terminal, stop_on_signals};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The graph, in YAML or JSON
    file: PathBuf,
    /// A value for `{{ inputs.NAME }}`
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = name_and_value)]
    inputs: Vec<(String, String)>,
    #[command(flatten)]
    pub(super) runtime: RuntimeArg,
    /// How many nodes may run at once [default: the graph's, or 4]
    #[arg(long, value_name = "N")]
    concurrency: Option<usize>,
    /// After a failure, go on with the nodes that do not depend on it
    #[arg(long)]
    continue_on_fail: bool,
    /// Check the graph and its inputs, list the nodes, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// What to do when an action needs your yes
    #[arg(long, value_enum, default_value_t)]
    questions: Questions,
    #[command(flatten)]
    pub(super) terms: TermsArgs,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// Also before the subcommand, where oh-my-graph has it.
#[derive(clap::Args)]
pub(crate) struct RuntimeArg {
    /// For a graph's nodes that name none: claude or codex [default: claude]
    #[arg(long, value_parser = cli)]
    pub(super) runtime: Option<Cli>,
}

fn cli(name: &str) -> Result<Cli, &'static str> {
    match name {
        "claude" => Ok(Cli::Claude),
        "codex" => Ok(Cli::Codex),
        _ => Err("use `claude` or `codex`"),
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub(super) fn run(args: Args, Context { machine, directory }: &Context) -> Result<ExitCode> {
    let file = GraphFile::load(&args.file)?;
    if !file.warnings.is_empty() {
        aside(&file.warnings.to_string());
    }
    let concurrency = args.concurrency.and_then(NonZeroUsize::new).unwrap_or(file.graph.concurrency());
    let on_fail = if args.continue_on_fail { OnFail::Continue } else { file.graph.on_fail() };
    let prepared = Prepared::new(machine, file, args.inputs.into_iter().collect(), directory)?;
    if args.dry_run {
        let ids: Vec<&str> = prepared.file.graph.nodes().iter().map(|node| node.id.as_str()).collect();
        if args.json { output::json(&json!({"nodes": ids})) } else { output::result(&ids.join("\n")) }?;
        return Ok(ExitCode::SUCCESS);
    }

    let cli = args.runtime.runtime.unwrap_or_default();
    let terminal = Terminal::new(args.questions, Progress::EveryCall);
    let id = run_graph(
        machine,
        &terminal,
        &GraphRun { prepared, concurrency, on_fail, cli },
        &stop_on_signals()?,
    )?;
    let catalog = Catalog::open(&machine.places)?;
    let run = catalog.read(&id)?;
    if args.json {
        output::json(&report::as_json(machine, &catalog, &run)?)?;
    } else {
        aside("");
        report::print(machine, &run)?;
        let undo =
            if changes_of(&machine.places, &run)?.is_empty() { "" } else { ", `hobble diff`, `hobble undo`" };
        let next = format!("Next: `hobble show` for the replies, `hobble audit` for each call{undo}.");
        aside(&Colour::Dim.on(&std::io::stderr(), &next));
    }
    Ok(exit(run.status == Status::Passed))
}
