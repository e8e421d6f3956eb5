//! `hobble run`: loads a graph file with its inputs, and runs it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::error::Result;
use hobble_engine::{GraphFile, GraphRun, Prepared, read_input_file, run_graph};
use hobble_policy::RuntimeName;

use super::Context;
use super::invocation::{self, InvocationArgs};
use crate::linked::Linked;
use crate::output::{aside, note};
use crate::terminal::{Progress, Terminal, stop_on_signals};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if every node passed, 1 if not, and 2 if the run is paused and waits for you."
)]
pub(crate) struct Args {
    /// The graph, in YAML or JSON
    file: PathBuf,
    #[command(flatten)]
    inputs: InputArgs,
    /// Check the graph and its inputs, list the nodes, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub(super) invocation: InvocationArgs,
}

#[derive(clap::Args)]
pub(super) struct InputArgs {
    /// A value for `{{ inputs.NAME }}`
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = name_and_value)]
    inputs: Vec<(String, String)>,
    /// Values in a flat YAML or JSON mapping. A later file wins, and --input beats them all
    #[arg(long = "input-file", value_name = "FILE")]
    input_files: Vec<PathBuf>,
}

impl InputArgs {
    pub(super) fn read(&self) -> Result<BTreeMap<String, String>> {
        let mut inputs = BTreeMap::new();
        for file in &self.input_files {
            inputs.extend(read_input_file(file)?);
        }
        inputs.extend(self.inputs.iter().cloned());
        Ok(inputs)
    }
}

// Also before the subcommand, where oh-my-graph has it.
#[derive(clap::Args)]
pub(crate) struct RuntimeArg {
    /// For a graph's nodes that name none: claude, codex, builtin, or one from your settings [default: claude]
    #[arg(long, value_parser = runtime_name)]
    pub(super) runtime: Option<String>,
}

pub(super) fn runtime_name(name: &str) -> Result<String, String> {
    crate::error::parse::<RuntimeName>(name).map(|name| name.to_string())
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub(super) fn run(Args { file, inputs, dry_run, invocation }: &Args, context: &Context) -> Result<ExitCode> {
    let Context { machine, directory } = context;
    let file = GraphFile::load(file)?;
    if !file.warnings.is_empty() {
        aside(&file.warnings.to_string());
    }
    let inputs = inputs.read()?;
    if let Some(unused) = file.check_input_names(&inputs)? {
        note(&unused);
    }
    let prepared = Prepared::new(machine, file, inputs, directory, invocation.runtime.runtime.as_slice())?;
    let forecast = prepared.forecast(machine);
    if !forecast.is_empty() {
        aside(&forecast.to_string());
    }
    let run = GraphRun {
        choices: invocation.choices(),
        waits_at_gates: invocation.wait,
        ..GraphRun::new(prepared)
    };
    if *dry_run {
        run.rules(machine)?;
        let ids: Vec<&str> = run.prepared.file.graph.nodes().iter().map(|node| node.id.as_str()).collect();
        return invocation.list(&ids);
    }
    let stop = stop_on_signals()?;
    let terminal = Terminal::new(invocation.questions, Progress::EveryCall);
    let id = run_graph(machine, &Linked::new(&terminal, machine, &invocation.page), &run, &stop)?;
    drop((run, terminal));
    invocation::finish(machine, &id, invocation.json)
}
