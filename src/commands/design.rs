//! `hobble design`: plans a graph and writes it to a new file, without running it.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::error::{Result, ensure};
use hobble_engine::GraphFile;
use hobble_flows::Goal;
use hobble_journal::Choices;
use hobble_policy::{Hinted, printable_line};
use serde_json::json;

use super::goal::{self, GoalArgs};
use super::{Context, RuntimeArg};
use crate::output::{self, aside};
use crate::report::spent;
use crate::terminal::{Progress, Questions, Terminal, stop_on_signals};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    goal: GoalArgs,
    /// Where to write the graph. It must not exist yet
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Ask me nothing first
    #[arg(long)]
    no_interview: bool,
    #[command(flatten)]
    pub(super) runtime: RuntimeArg,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (Context { machine, directory }, out) = (context, &args.out);
    let shown = printable_line(&out.to_string_lossy());
    ensure!(
        out.symlink_metadata().is_err(),
        Hinted::new(format!("{shown} is already there"), "name another file")
    );
    ensure!(
        directory.join(out).with_file_name("").is_dir(),
        Hinted::new(format!("the folder of {shown} does not exist"), "make it first")
    );
    let brief =
        args.goal.brief(context, Choices { runtime: args.runtime.runtime.clone(), ..Choices::default() })?;
    let stop = stop_on_signals()?;
    let terminal = Terminal::new(Questions::Auto, Progress::EveryCall);
    let mut goal = Goal::new(machine, directory, brief, &terminal, &stop)?;
    goal.check_the_start(false)?;
    if !args.no_interview && goal::can_interview() {
        goal::interview(&mut goal, &stop)?;
    }
    let plan = goal::plan(&mut goal)?;
    let source = if out.extension().is_some_and(|kind| kind == "json") { "json" } else { "yaml" };
    let text = std::fs::read(plan.file.with_extension(source))?;
    File::create_new(out).and_then(|mut file| file.write_all(&text)).map_err(|cause| {
        Hinted::new(
            format!("cannot write {shown}: {cause}"),
            format!("the plan is in {}", plan.file.display()),
        )
    })?;
    let warnings = GraphFile::lint(out)?.loaded.warnings;
    if !warnings.is_empty() {
        aside(&warnings.to_string());
    }
    if args.json {
        output::json(&json!({"file": out, "cost_usd": goal.spent().0, "cost_complete": goal.spent().1}))?;
    } else {
        output::result(&format!("wrote {shown} ({})", spent(goal.spent())))?;
        aside(&format!("Next: read it, then `hobble run {shown}`."));
    }
    Ok(ExitCode::SUCCESS)
}
