//! `hobble design`: plans a graph and writes it to a new file, without running it.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use crate::error::{Result, ensure};
use hobble_engine::GraphFile;
use hobble_flows::Goal;
use hobble_journal::Choices;
use hobble_policy::Hinted;

use super::goal::{self, GoalArgs};
use super::{Context, RuntimeArg};
use crate::output::{self, aside, shown};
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

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let (Context { machine, directory }, out) = (context, &args.out);
    let name = shown(out);
    let (is_new, has_folder) =
        (out.symlink_metadata().is_err(), directory.join(out).with_file_name("").is_dir());
    ensure!(is_new, Hinted::new(format!("{name} is already there"), "name another file"));
    ensure!(has_folder, Hinted::new(format!("the folder of {name} does not exist"), "make it first"));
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
    let hint = format!("the plan is in {}", plan.file.display());
    let written = File::create_new(out).and_then(|mut file| file.write_all(&text));
    written.map_err(|cause| Hinted::new(format!("cannot write {name}: {cause}"), hint))?;
    let warnings = GraphFile::lint(out)?.loaded.warnings;
    if !warnings.is_empty() {
        aside(&warnings.to_string());
    }
    if args.json {
        return goal::print_json(&goal, out);
    }
    output::result(&format!("wrote {name} ({})", spent(goal.spent())))?;
    aside(&format!("Next: read it, then `hobble run {name}`."));
    Ok(())
}
