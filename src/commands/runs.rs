//! `hobble runs`: lists the latest runs.

use std::io;
use std::process::ExitCode;

use crate::error::Result;
use hobble_history::{Listed, Run, Status, UndoneRuns};
use hobble_journal::Purpose;
use hobble_policy::printable_line;
use jiff::Timestamp;
use rustix::termios::tcgetwinsize;
use serde_json::{Value, json};

use super::Context;
use crate::output::{self, Colour, local_time};
use crate::report;
use crate::table::{Cell, Narrowing, narrowed};
use crate::tasks::fitted;

const IN_FLIGHT: u8 = 4;
const USUAL_LIMIT: usize = 20;
const GOAL_WIDTH: usize = 36;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only runs whose goal or task holds each of these. A first `list` means nothing
    #[arg(value_name = "TEXT")]
    words: Vec<String>,
    /// Those of every project, as --json has it
    #[arg(long)]
    all: bool,
    /// With --json: only this project's
    #[arg(long, conflicts_with = "all")]
    here: bool,
    /// Only these: running, paused, passed, failed, cancelled, abandoned
    #[arg(long, value_delimiter = ',', value_parser = status)]
    status: Vec<Status>,
    /// Only those begun since a time, such as 2h, 3d or 2031-01-15
    #[arg(long, value_name = "WHEN", value_parser = super::audit::time)]
    since: Option<Timestamp>,
    /// At most this many, or 0 for all [default: 20, and all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Exit with 4 while any run is working, in any project
    #[arg(long)]
    exit_in_flight: bool,
    /// A run that cannot be read is always named
    #[arg(long = "show-skipped", hide = true)]
    _show_skipped: bool,
    /// Print the result as JSON, with each run by itself
    #[arg(long)]
    json: bool,
}

fn status(text: &str) -> Result<Status, &'static str> {
    use Status::{Abandoned, Cancelled, Failed, Passed, Paused, Running};
    let mut all = [Running, Paused, Passed, Failed, Cancelled, Abandoned].into_iter();
    // The table says PASS and FAIL.
    let is_named = |status: &Status| {
        json!(status) == text.to_lowercase() || report::verdict(*status).0.eq_ignore_ascii_case(text)
    };
    all.find(is_named).ok_or("not running, paused, passed, failed, cancelled or abandoned")
}

impl Args {
    fn fit(&self, run: &Run) -> bool {
        let text = format!("{} {} {}", run.title(), run.goal(), task_names(run).join(" ")).to_lowercase();
        let is_list = self.words.first().is_some_and(|first| first == "list");
        self.words.iter().skip(is_list.into()).all(|word| text.contains(&word.to_lowercase()))
            && (self.status.is_empty() || self.status.contains(&run.status))
            && self.since.is_none_or(|since| run.started >= since)
    }

    fn limit(&self, usual: usize) -> usize {
        Some(self.limit.unwrap_or(usual)).filter(|limit| *limit > 0).unwrap_or(usize::MAX)
    }
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (project, is_of_all) = (context.project(), args.all || args.json && !args.here);
    let is_listed = |run: &Run| !matches!(run.purpose, Purpose::Save | Purpose::Undo { .. });
    context.with_catalog(|catalog| {
        let is_in_flight = args.exit_in_flight && catalog.running().any(|run| is_listed(&run));
        let runs: Box<dyn Iterator<Item = Run>> =
            if is_of_all { Box::new(catalog.all()) } else { Box::new(catalog.of(&project)) };
        let mut undone = UndoneRuns::default();
        let runs = runs.inspect(|run| undone.note(run)).filter(is_listed);
        if args.json {
            let fitting = runs.filter(|run| args.fit(run)).take(args.limit(0));
            output::json(&Vec::from_iter(fitting.map(|run| as_json(&run))))?;
        } else {
            let listed = Listed::fold(runs.collect());
            undone.refresh(&context.machine.places);
            print(args, context, listed, &undone, !is_of_all && catalog.has_others(&project))?;
        }
        Ok(if is_in_flight { IN_FLIGHT.into() } else { ExitCode::SUCCESS })
    })
}

fn print(
    args: &Args,
    context: &Context,
    mut listed: Vec<Listed>,
    undone: &UndoneRuns,
    has_others: bool,
) -> Result<()> {
    let all = listed.len();
    listed.retain(|listed| args.fit(&listed.run));
    let fitting = listed.len();
    listed.truncate(args.limit(USUAL_LIMIT));
    if !listed.is_empty() {
        let folder = if args.all { "FOLDER" } else { "" };
        let heads = ["RUN", "TASK", "STATUS", "GOAL", "NODES", "COST", "TOKENS", "STARTED", folder];
        let size = tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0);
        let screen = size.map_or(usize::MAX, |size| size.ws_col.into());
        // The goal is cut, and the tokens, the nodes and the start go.
        let narrowing = Narrowing { screen, cut: 3, dropped: &[6, 4, 7] };
        let rows = listed.iter().flat_map(|listed| rows(listed, undone, args.all, context));
        output::result(&narrowed(heads, rows, &narrowing))?;
    } else if all == 0 {
        let place = if has_others { " in this project" } else { "" };
        output::aside(&format!("No runs yet{place}. `hobble do GOAL` or `hobble run FILE` starts one."));
    }
    let left_out = [
        (fitting > listed.len()).then(|| format!("{} older (--limit 0)", fitting - listed.len())),
        (all > fitting).then(|| format!("{} by the filters", all - fitting)),
        has_others.then(|| "other projects' runs (--all)".to_owned()),
    ];
    let left_out = Vec::from_iter(left_out.into_iter().flatten());
    if !left_out.is_empty() {
        output::dim(&format!("Left out: {}.", left_out.join(", ")));
    }
    Ok(())
}

fn task_names(run: &Run) -> Vec<&str> {
    run.tasks.iter().map(|task| task.spec.name.as_str()).collect()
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

/// Its row, and one that names the runs that are folded into it. Its cost and tokens include theirs.
fn rows(
    listed: &Listed,
    undone: &UndoneRuns,
    with_folder: bool,
    context: &Context,
) -> impl Iterator<Item = [Cell; 9]> {
    let run = &listed.run;
    let (word, colour) = report::verdict_of_run(run);
    let word = if run.status == Status::Running && run.is_asking() { "RUNNING, asks" } else { word };
    let (word, colour) = match undone.get(&run.id) {
        Some(undone) => (format!("{word}, {undone}"), Colour::Dim),
        None => (word.to_owned(), colour),
    };
    let in_home = run.directory.strip_prefix(&context.machine.places.home);
    let folder =
        in_home.map_or_else(|_| run.directory.display().to_string(), |rest| format!("~/{}", rest.display()));
    let cost =
        listed.runs().map(cost).fold((0.0, true), |(sum, all), (usd, is_whole)| (sum + usd, all && is_whole));
    let tokens = listed.runs().filter_map(tokens).reduce(|a, b| a + b);
    let goal =
        if listed.merged.is_empty() { run.goal() } else { format!("integrate {}", listed.merged.join(", ")) };
    let own = [
        run.id.to_string().into(),
        if run.tasks.is_empty() { "-".into() } else { output::some(1, &task_names(run)).into() },
        Cell::coloured(word, colour),
        fitted(&goal, GOAL_WIDTH).into(),
        if run.nodes.is_empty() { "-".into() } else { format!("{}/{}", done(run), run.nodes.len()).into() },
        report::spent(cost).replace("cost ", "").into(),
        tokens.map_or_else(|| "-".to_owned(), |count| count.to_string()).into(),
        local_time(run.started, "%b %d %H:%M").into(),
        if with_folder { printable_line(&folder).into() } else { "".into() },
    ];
    let folded = (!listed.folded.is_empty()).then(|| {
        let mut roles = Vec::from_iter(listed.folded.iter().map(role));
        roles.dedup();
        let text = format!("with {}", roles.join(", "));
        let text = Cell::coloured(fitted(&text, GOAL_WIDTH), Colour::Dim);
        let blank = || Cell::from("");
        [blank(), blank(), blank(), text, blank(), blank(), blank(), blank(), blank()]
    });
    [own].into_iter().chain(folded)
}

/// What a folded run did. A step's graph is named after that.
fn role(run: &Run) -> String {
    match &run.purpose {
        Purpose::Graph(source) if run.tasks.is_empty() => {
            source.file.file_name().unwrap_or_default().display().to_string()
        }
        Purpose::Check { .. } => "merge check".to_owned(),
        _ => "earlier cycle".to_owned(),
    }
}

fn as_json(run: &Run) -> Value {
    let (cost_usd, cost_complete) = cost(run);
    json!({
        "run": run.id, "title": run.title(), "status": run.status, "started": run.started, "seconds": run.seconds,
        "directory": run.directory, "nodes": run.nodes.len(), "nodes_done": done(run), "cost_usd": cost_usd,
        "cost_complete": cost_complete, "tokens": tokens(run), "open_questions": run.questions.open().count(),
        "changed_nothing": run.changed_nothing, "goal": run.goal(), "tasks": task_names(run), "batch": run.batch(),
    })
}
