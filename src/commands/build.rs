//! `hobble build`: reads a plan, and runs the built-in graph that builds it.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use crate::error::{Result, ensure};
use hobble_broker::Stop;
use hobble_flows::{Batches, Checks, WrittenPlan, goal_of_plan, pinned_commit, require_writer};
use hobble_policy::Hinted;

use super::Context;
use super::ahead::Ahead;
use super::invocation::time_limit;
use super::workflow::{WorkflowArgs, read_text};
use crate::output::{aside, counted, excerpt};
use crate::terminal::{Progress, Terminal};

#[derive(clap::Args)]
#[command(
    after_help = "It works in a private checkout. Only `hobble integrate` changes your branch. Exits as `hobble run` does, \
    and with 5 if a verify command fails before the work."
)]
pub(crate) struct Args {
    /// A Markdown file, the id of a run of `hobble plan`, or `last`
    plan: String,
    /// A command that must pass after every batch, beside the reviewer's (repeatable)
    #[arg(long, value_name = "COMMAND")]
    verify_cmd: Vec<String>,
    /// How long each command may take
    #[arg(long, value_name = "TIME", value_parser = time_limit, default_value = "30m")]
    verify_timeout: Duration,
    /// Do not require the verify commands to pass before the work
    #[arg(long)]
    no_baseline: bool,
    /// A folder, such as .venv, that no check may change (repeatable)
    #[arg(long, value_name = "DIR")]
    unchanged: Vec<String>,
    #[command(flatten)]
    pub(super) workflow: WorkflowArgs,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let Args { plan, mut verify_cmd, verify_timeout, no_baseline, unchanged, workflow } = args;
    let context = &Context::on(&workflow.invocation.terms)?;
    // No run's id holds these, so a mistyped path is reported as one.
    let is_file = plan.contains(['/', '.']) || Path::new(&plan).is_file();
    let (text, request) =
        if is_file { (read_text(plan.as_ref())?, None) } else { approved_plan(context, &plan)? };
    ensure!(!text.trim().is_empty(), Hinted::new("the plan is empty", "`hobble plan REQUEST` writes one"));
    ensure!(verify_cmd.iter().all(|command| !command.trim().is_empty()), "--verify-cmd needs a command");
    if let Some(first) = &workflow.invocation.runtime.runtime {
        require_writer(&context.machine, &first.parse()?)?;
    }
    let batches = Batches::of(&text)?;
    let (terminal, stop) =
        (&Terminal::new(workflow.invocation.questions, Progress::NoticesOnly), &Stop::default());
    let ahead = Ahead { context, terminal, stop };
    match &verify_cmd[..] {
        _ if workflow.print_graph => {}
        [] => verify_cmd.extend(ahead.ask_all(None)?.command()),
        _ => _ = ahead.ask_level_and_grants()?,
    }
    let headings = batches.headings();
    aside(&format!("Building in {}:", counted(headings.len(), "step")));
    headings.iter().for_each(|heading| aside(&format!("  {}", excerpt(heading, 100))));
    let goal = request.unwrap_or_else(|| goal_of_plan(&text));
    let checks = Checks { commands: verify_cmd, unchanged, timeout: verify_timeout };
    let baseline = if no_baseline { None } else { Some(&checks) };
    workflow.run(context, ("plan", text), baseline, |workflow| workflow.build(&goal, &batches, &checks))
}

/// The text of a plan that the user has approved, and the request that it was made for.
fn approved_plan(context: &Context, name: &str) -> Result<(String, Option<String>)> {
    let project = context.project();
    let plan = context.with_catalog(|catalog| Ok(WrittenPlan::find(catalog, &project, name)?))?;
    plan.require_buildable(&project)?;
    aside(&format!("The plan was made at commit {:.12}.", pinned_commit(&plan.run).unwrap_or_default()));
    Ok((plan.text, plan.run.stated_goal().map(str::to_owned)))
}
