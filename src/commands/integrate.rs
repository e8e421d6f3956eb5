//! `hobble integrate`: its flags and its report. What may be merged is decided in `hobble_flows`.

use std::path::Path;
use std::process::ExitCode;

use crate::error::Result;
use hobble_broker::Stop;
use hobble_checkouts::{GRACE_DAYS, Integrated, Integration, Wanted};
use hobble_flows::{CheckOutcome, IntegrateEvent, IntegrationReport, Outcome, TaskOutcome, integrate};
use hobble_policy::{Explain, Masked, outer_lines, printable_line};

use super::{Context, exit};
use crate::output::{self, Colour, at_most, counted, excerpt, labelled, shown};
use crate::tasks::fitted;
use crate::terminal::{Progress, Questions, Terminal, stop_on_signals};
use crate::worktrees;

const MAX_LISTED: usize = 40;
const MAX_OUTPUT_LINES: usize = 20;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 1 if a task that was named, or was ready, is left out. With no ready task, it exits with 0."
)]
pub(crate) struct Args {
    /// Tasks or runs, merged in this order [default: this project's last run, and never an earlier one]
    #[arg(value_name = "TASK")]
    names: Vec<String>,
    /// Take every task that is ready and has no pull request, oldest first
    #[arg(long, conflicts_with_all = ["names", "worktree"])]
    ready: bool,
    /// Hand a task that conflicts or breaks a check to its agent, and then take it
    #[arg(long)]
    resolve: bool,
    /// Do not run the checks on the merged result
    #[arg(long)]
    no_check: bool,
    /// Say what would be merged, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take only this worktree (repeatable)
    #[arg(long, value_name = "NAME")]
    worktree: Vec<String>,
    /// The branch to merge into [default: the one that the work started from]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Refuse unless the work is at this commit, given in full (repeatable)
    #[arg(long, value_name = "ID", conflicts_with = "resolve")]
    commit: Vec<String>,
    /// Refuse to make a merge commit
    #[arg(long)]
    ff_only: bool,
    /// Also take work that has not passed, but none that was rejected at a gate
    #[arg(long)]
    unfinished: bool,
    /// Do not ask about files that other tools act on unasked, such as .envrc
    #[arg(long, short)]
    yes: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let wanted = match args.names {
        _ if args.ready => Wanted::Ready,
        names if names.is_empty() => Wanted::Last,
        names => Wanted::Named(names),
    };
    let how = Integration {
        worktrees: args.worktree,
        into: args.into,
        commits: args.commit,
        fast_forward_only: args.ff_only,
        takes_unfinished: args.unfinished,
        accepts_protected_files: args.yes,
        skips_checks: args.no_check,
        resolves: args.resolve,
        is_dry_run: args.dry_run,
    };
    let terminal = Terminal::new(Questions::Auto, Progress::EveryCall);
    let report = merge(context, &terminal, &wanted, &how, &stop_on_signals()?)?;
    if args.json {
        output::json(&report)?;
    } else {
        print(&report, &how, &context.project())?;
    }
    report.tasks.iter().filter(|task| !task.outcome.is_merged()).for_each(complain);
    Ok(exit(report.is_whole()))
}

pub(super) fn merge(
    context: &Context,
    terminal: &Terminal,
    wanted: &Wanted,
    how: &Integration,
    stop: &Stop,
) -> Result<IntegrationReport> {
    let tell = |event: IntegrateEvent| match event {
        IntegrateEvent::Checking { task, command } => {
            output::dim(&format!(
                "Checking the merge of {}: {}",
                printable_line(task),
                excerpt(command, 100)
            ));
        }
        IntegrateEvent::LeavingOut { task, why } => {
            output::dim(&format!("Going on without {}: {}", printable_line(task), fitted(why, 100)));
        }
        IntegrateEvent::Resolving { task } => output::dim(&format!("Handing {task} to its agent")),
        IntegrateEvent::StartingOver => {
            output::note("your branch or your files have changed meanwhile, so this starts over")
        }
    };
    Ok(integrate(&context.machine, terminal, &context.project(), wanted, how, stop, &tell)?)
}

pub(super) fn print(report: &IntegrationReport, how: &Integration, project: &Path) -> Result<()> {
    if report.tasks.is_empty() {
        return output::result("No task is ready. `hobble status` lists the open ones.");
    }
    if let (Some(run), Some(goal)) = (&report.run, &report.goal) {
        output::result(&format!("Run {run}: {}", fitted(goal, 200)))?;
    }
    for done in &report.branches {
        let is_here = done.repository == project;
        let place = if is_here { String::new() } else { format!(" in {}", shown(&done.repository)) };
        output::result(&describe(report, done, &place, how.is_dry_run))?;
    }
    for one in report.tasks.iter().filter(|task| task.outcome.is_merged()).flat_map(|task| &task.left_out) {
        output::result(&format!("Left out: {}", one.why().explain()))?;
    }
    Ok(())
}

/// Says why a task was left out.
pub(super) fn complain(task: &TaskOutcome) {
    let mut text = task.why.clone().unwrap_or_default();
    let printed = task.output.as_deref().unwrap_or_default();
    text.extend(outer_lines(printed, MAX_OUTPUT_LINES).iter().map(|line| format!("\n    | {line}")));
    text.extend(task.hint.iter().map(|hint| format!("\nhint: {hint}")));
    output::aside(&labelled(&format!("Left out {}", printable_line(&task.task)), Colour::Red, &text));
}

fn describe(report: &IntegrationReport, done: &Integrated, place: &str, is_dry_run: bool) -> String {
    let Integrated { from, to, .. } = done;
    let branch = printable_line(&done.branch);
    let having = |outcome| report.tasks.iter().filter(move |task| task.outcome == outcome);
    let mut text = String::new();
    let had = Vec::from_iter(having(Outcome::AlreadyMerged).map(|task| &*task.task)).join(", ");
    if from == to {
        return format!(
            "{branch}{place} already has all that is in {}.",
            if had.is_empty() { "it" } else { &had }
        );
    }
    let tasks = Vec::from_iter(having(Outcome::Merged).filter(|task| done.tasks.contains(&task.task)));
    let (names, files) = (done.tasks.join(", "), counted(done.files.len(), "file"));
    let (merged, took) = if is_dry_run { ("Would merge", "would take") } else { ("Merged", "took") };
    text += &format!("{merged} {names} into {branch}{place}: {from:.8}..{to:.8}, {files}.\n");
    text += &list(&done.files);
    for warning in worktrees::warnings(&done.files) {
        text += &format!("{warning}\n");
    }
    text.extend(tasks.iter().map(|task| describe_task(task)));
    if !had.is_empty() {
        text += &format!("{branch} already has all that is in {had}.\n");
    }
    if !done.unfinished.is_empty() {
        text += &format!("The work in {} has not passed.\n", done.unfinished.join(", "));
    }
    let is_checked = |task: &&TaskOutcome| task.check > Some(CheckOutcome::Skipped);
    let unseen = |words| if tasks.iter().any(is_checked) { "" } else { words };
    for unchecked in &done.unchecked {
        let what = match unchecked.commits.len() {
            0 => "as it was cut back after the run".to_owned(),
            count => format!("with {} from after the run", counted(count, "commit")),
        };
        text += &format!("That {took} {} {what}{}.\n", unchecked.branch, unseen(", which no check has seen"));
        text += &list(&unchecked.commits);
    }
    for submodule in done.submodules.iter().map(|path| printable_line(path)) {
        text += &format!("The submodule {submodule} has a new commit. When you push, push it too.\n");
    }
    if done.is_new_merge {
        text += &format!("That {took} a merge commit{}.\n", unseen(", which no check of the run has seen"));
    }
    if !done.is_checked_out {
        text += "That branch is not checked out, so your files are as they were. `--into BRANCH` names another.\n";
    }
    if is_dry_run {
        return format!("{text}Nothing was changed.");
    }
    format!("{text}Nothing was pushed. To take it back{place}: hobble undo")
}

/// What a merged task's pass rests on, and what else it brings or leaves.
fn describe_task(task: &TaskOutcome) -> String {
    let check = match task.check {
        Some(CheckOutcome::Passed) => "its check passed on the merged result",
        Some(CheckOutcome::Seen) => "its check had passed on this very commit",
        Some(CheckOutcome::Due) => "its check would run on the merged result first",
        Some(CheckOutcome::Skipped) => "unchecked, as you asked",
        Some(CheckOutcome::Unchecked) | None => "unchecked",
    };
    let resolved = if task.was_sent_back { "resolved by its agent, and " } else { "" };
    let mut text = format!("{}: {resolved}{check}.\n", printable_line(&task.task));
    if !task.brings.is_empty() {
        text += &format!("  It holds the work of {} too.\n", task.brings.join(", "));
    }
    for folder in &task.folders {
        text += &format!("  What no commit holds was not merged, and is still in {}\n", shown(folder));
    }
    if !task.folders.is_empty() {
        text += &format!("  A closed task's checkout is deleted after {GRACE_DAYS} days.\n");
    }
    text
}

fn list(items: &[Masked]) -> String {
    let lines = items.iter().map(|item| printable_line(item)).collect();
    at_most(MAX_LISTED, lines, |more| format!("and {more} more"))
        .iter()
        .map(|line| format!("  {line}\n"))
        .collect()
}
