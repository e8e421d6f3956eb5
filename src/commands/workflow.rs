//! What `plan` and `build` share: choosing the agents, and printing or running the graph.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;

use crate::error::{Result, ensure};
use hobble_engine::{GraphRun, run_graph};
use hobble_flows::{Checks, FlowError, Team, Workflow, require_baseline};
use hobble_history::Catalog;
use hobble_journal::Runs;
use hobble_policy::Hinted;

use super::Context;
use super::invocation::{self, InvocationArgs};
use super::run::runtime_name;
use crate::linked::Linked;
use crate::output::{self, note};
use crate::terminal::{Progress, Terminal, stop_on_signals};

const MAX_TEXT_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct WorkflowArgs {
    /// The branch or commit to start from
    #[arg(long, value_name = "REF", default_value = "HEAD")]
    base: String,
    /// The model of the first agent, which --runtime names
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The runtime of the second agent, which reviews [default: claude or codex, whichever is not the first]
    #[arg(long, value_name = "RUNTIME", value_parser = runtime_name)]
    second: Option<String>,
    /// The model of the second agent
    #[arg(long, value_name = "NAME")]
    second_model: Option<String>,
    /// How often work may be reviewed before the run gives up
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(2..=20))]
    rounds: u32,
    /// Print the graph, to edit and give to `hobble run`, and run nothing
    #[arg(long)]
    pub(super) print_graph: bool,
    #[command(flatten)]
    pub(super) invocation: InvocationArgs,
}

impl WorkflowArgs {
    /// Prints or runs the graph that `write` gives. `input` is the request or the plan, with its name in that
    /// graph. The commands of `baseline` must pass first.
    pub(super) fn run(
        self,
        Context { machine, directory }: &Context,
        input: (&str, String),
        baseline: Option<&Checks>,
        write: impl FnOnce(&Workflow) -> Result<String, FlowError>,
    ) -> Result<ExitCode> {
        let Self { base, model, second, second_model, rounds, print_graph, invocation } = self;
        let user = Terminal::new(invocation.questions, Progress::EveryCall);
        let stop = stop_on_signals()?;
        let runtimes = [invocation.runtime.runtime.as_deref(), second.as_deref()];
        let team = Team::choose(machine, &user, directory, runtimes, [model, second_model], &stop)?;
        team.notes.iter().for_each(|text| note(text));
        let workflow = Workflow { team, base, repairs: rounds - 1 };
        let graph = write(&workflow)?;
        if print_graph {
            output::result(graph.trim_end())?;
            return Ok(ExitCode::SUCCESS);
        }
        let open_batch = Runs::new(&machine.places).open_batch()?;
        let batch = Some(open_batch.name().to_owned());
        if let Some(checks) = baseline
            && let Some(run) = workflow.baseline(machine, directory, checks)?
        {
            let id = run_graph(machine, &user, &GraphRun { batch: batch.clone(), ..run }, &stop)?;
            require_baseline(&Catalog::open(&machine.places)?.read(&id)?)?;
        }
        let prepared = workflow.prepare(machine, directory, graph, input)?;
        let run = GraphRun {
            choices: invocation.choices(),
            waits_at_gates: invocation.wait,
            batch,
            ..GraphRun::new(prepared)
        };
        let id = run_graph(machine, &Linked::new(&user, machine, &invocation.page), &run, &stop)?;
        invocation::finish(machine, &id, invocation.json)
    }
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    text_of(File::open(path), path)
}

/// `path` is only for the errors.
pub(super) fn text_of(source: io::Result<impl Read>, path: &Path) -> Result<String> {
    let read = source.and_then(|source| io::read_to_string(source.take(MAX_TEXT_BYTES + 1)));
    let text = read.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    ensure!(text.len() as u64 <= MAX_TEXT_BYTES, "{} is over the limit of 1 MiB", path.display());
    ensure!(!text.contains('\0'), Hinted::new(format!("{} is not text", path.display()), "save it as UTF-8"));
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
