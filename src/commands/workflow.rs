//! What `plan` and `build` share: choosing the agents, and printing or running the graph.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use hobble_engine::{GraphFile, GraphRun, Prepared, run_graph};
use hobble_flows::{Team, Workflow, plan_node, require_baseline};
use hobble_history::{Catalog, Run};

use super::Context;
use super::invocation::{self, InvocationArgs};
use super::run::runtime_name;
use crate::linked::Linked;
use crate::output::{self, Colour, aside, labelled};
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
    /// `input` is the request or the plan, with its name in the graph. The graph `baseline` must pass first.
    pub(super) fn run(
        self,
        Context { machine, directory }: &Context,
        input: (&str, String),
        baseline: Option<String>,
        write: impl FnOnce(&Workflow) -> String,
    ) -> Result<ExitCode> {
        let Self { base, model, second, second_model, rounds, print_graph, invocation } = self;
        let (user, stop) = (Terminal::new(invocation.questions, Progress::EveryCall), stop_on_signals()?);
        let runtimes = [invocation.runtime.runtime.as_deref(), second.as_deref()];
        let team = Team::choose(machine, &user, directory, runtimes, [model, second_model], &stop)?;
        team.notes.iter().for_each(|note| aside(&labelled("note", Colour::Yellow, note)));
        let graph = write(&Workflow { team, repairs: rounds - 1 });
        if print_graph {
            output::result(graph.trim_end())?;
            return Ok(ExitCode::SUCCESS);
        }
        if let Some(baseline) = baseline {
            let inputs = BTreeMap::from([("base".to_owned(), base.clone())]);
            let prepared =
                Prepared::new(machine, GraphFile::from_memory("baseline", baseline)?, inputs, directory)?;
            let id = run_graph(machine, &user, &GraphRun::new(prepared), &stop)?;
            if let Err(error) = require_baseline(&Catalog::open(&machine.places)?.read(&id)?) {
                return invocation::stopped_early(error.into());
            }
        }
        let inputs = BTreeMap::from([(input.0.to_owned(), input.1), ("base".to_owned(), base)]);
        let prepared =
            Prepared::new(machine, GraphFile::from_memory("the built-in graph", graph)?, inputs, directory)?;
        let run = GraphRun { prepared, choices: invocation.choices(), waits_at_gates: invocation.wait };
        let id = run_graph(machine, &Linked::new(user, machine, &invocation.page), &run, &stop)?;
        invocation::finish(machine, &id, invocation.json)
    }
}

pub(super) fn read_text(path: &Path) -> Result<String> {
    let read = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_TEXT_BYTES + 1)));
    let text = read.map_err(|cause| anyhow::anyhow!("cannot read {}: {cause}", path.display()))?;
    ensure!(text.len() as u64 <= MAX_TEXT_BYTES, "{} is over the limit of 1 MiB", path.display());
    ensure!(!text.contains('\0'), "{} is not text\nhint: save it as UTF-8", path.display());
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// A run of `hobble plan`, and the plan that it has written.
pub(super) fn find_plan(context: &Context, name: &str) -> Result<(Run, String)> {
    let project = context.project();
    let found = context.with_catalog(|catalog| {
        let run = match name {
            "last" => catalog.of(&project).find(|run| plan_node(run).is_some()),
            _ => catalog.find(name, &project).ok(),
        };
        let hint = "hint: `hobble plan REQUEST` makes one, and `hobble runs` lists them";
        let run = run.with_context(|| format!("no plan is named `{name}`\n{hint}"))?;
        let node = plan_node(&run).with_context(|| format!("run {} made no plan\n{hint}", run.id))?;
        let plan = catalog.text(&run, node.last_verdict())?;
        let plan = plan
            .with_context(|| format!("run {0} has no plan yet\nhint: `hobble show {0}` says why", run.id))?;
        Ok((run, plan))
    })?;
    Ok(found.0)
}
