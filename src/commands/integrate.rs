//! `hobble integrate`: its flags and its report. What may be merged is decided in `hobble_checkouts`.

use std::path::Path;

use crate::error::Result;
use hobble_checkouts::{Integrated, Integration, IntegrationReport, integrate, last_to_integrate};
use hobble_history::Run;
use hobble_policy::{Explain, Masked, printable_line};
use serde_json::json;

use super::Context;
use crate::output::{self, at_most, counted, excerpt, shown};
use crate::terminal::{Terminal, stop_on_signals};
use crate::worktrees;

const MAX_LISTED: usize = 40;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's id, the start of one, or `last`, which is this project's last run and never an earlier one
    #[arg(default_value = "last")]
    run: String,
    /// Take only this worktree (repeatable)
    #[arg(long, value_name = "NAME")]
    worktree: Vec<String>,
    /// The branch to merge into [default: the one that the work started from]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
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

pub(super) fn run(args: Args, context: &Context) -> Result<()> {
    let project = context.project();
    let run = context.with_catalog(|catalog| match args.run.as_str() {
        "last" => Ok(last_to_integrate(catalog, &project)?),
        name => Ok(catalog.find(name, &project)?),
    })?;
    let how = Integration {
        worktrees: args.worktree,
        into: args.into,
        fast_forward_only: args.ff_only,
        takes_unfinished: args.unfinished,
        accepts_protected_files: args.yes,
    };
    let terminal = Terminal::quiet();
    let report = integrate(&context.machine, &terminal, &run, &how, &stop_on_signals()?)?;
    if !args.json {
        return print(&run, &report, &project);
    }
    let IntegrationReport { branches, left_out } = report;
    output::json(&json!({"run": run.id, "goal": run.goal(), "branches": branches, "left_out": left_out}))
}

pub(super) fn print(run: &Run, report: &IntegrationReport, project: &Path) -> Result<()> {
    output::result(&format!("Run {}: {}", run.id, excerpt(&run.goal(), 200)))?;
    for done in &report.branches {
        let is_here = done.repository == project;
        let place = if is_here { String::new() } else { format!(" in {}", shown(&done.repository)) };
        output::result(&describe(run, done, &place))?;
    }
    for one in &report.left_out {
        output::result(&format!("Left out: {}", one.why().explain()))?;
    }
    Ok(())
}

fn describe(run: &Run, done: &Integrated, place: &str) -> String {
    let Integrated { from, to, .. } = done;
    let (branch, names) = (printable_line(&done.branch), done.worktrees.join(", "));
    if from == to {
        return format!("{branch}{place} already has all that is in the worktree {names}.");
    }
    let files = counted(done.files.len(), "file");
    let mut text = format!("Merged {names} into {branch}{place}: {from:.8}..{to:.8}, {files}.\n");
    text += &list(&done.files);
    for warning in worktrees::warnings(&done.files) {
        text += &format!("{warning}\n");
    }
    for folder in done.worktrees.iter().filter_map(|name| run.worktrees.get(name)?.folder.as_ref()) {
        text += &format!("What no commit holds was not merged, and is still in {}\n", shown(folder));
    }
    if !done.unfinished.is_empty() {
        text += &format!("The work in {} has not passed.\n", done.unfinished.join(", "));
    }
    for unchecked in &done.unchecked {
        let what = match unchecked.commits.len() {
            0 => "as it was cut back after the run".to_owned(),
            count => format!("with {} from after the run", counted(count, "commit")),
        };
        text += &format!("That took {} {what}, which no check has seen.\n", unchecked.branch);
        text += &list(&unchecked.commits);
    }
    for submodule in done.submodules.iter().map(|path| printable_line(path)) {
        text += &format!("The submodule {submodule} has a new commit. When you push, push it too.\n");
    }
    if done.is_new_merge {
        text += "That took a merge commit, which no check of the run has seen.\n";
    }
    if !done.is_checked_out {
        text += "That branch is not checked out, so your files are as they were. `--into BRANCH` names another.\n";
    }
    format!("{text}Nothing was pushed. To take it back{place}: hobble undo")
}

fn list(items: &[Masked]) -> String {
    let lines = items.iter().map(|item| printable_line(item)).collect();
    at_most(MAX_LISTED, lines, |more| format!("and {more} more"))
        .iter()
        .map(|line| format!("  {line}\n"))
        .collect()
}
