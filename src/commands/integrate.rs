use std::process::ExitCode;

use anyhow::{Context as _, Result};
use hobble_engine::{CATCH_UP, EngineError, Integrated, Integration, LaneError, Run, integrate};
use hobble_policy::printable_line;
use serde_json::json;

use super::Context;
use crate::output::{self, counted};
use crate::terminal::{Progress, Questions, Terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's id, the start of one, or `last`, which is this project's last run with work in a worktree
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
    /// Take the work of a run that has not passed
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
    let project = context.project();
    let (run, _) = context.with_catalog(|catalog| match args.run.as_str() {
        "last" => {
            let run = catalog.of(&project).find(Run::has_work_in_worktrees);
            Ok(catalog.as_last(run.context("no run of this project has left work in a worktree")?)?)
        }
        name => Ok(catalog.find(name, &project)?),
    })?;
    let how = Integration {
        worktrees: args.worktree,
        into: args.into,
        // A build's word covers only the commit that it checked and reviewed.
        fast_forward_only: args.ff_only || run.is_build(),
        takes_unfinished: args.unfinished,
        accepts_triggers: args.yes,
    };
    let branches =
        integrate(&context.machine, &Terminal::new(Questions::Auto, Progress::NoticesOnly), &run, &how);
    if let (Err(EngineError::Lane(LaneError::Moved(branch))), true) = (&branches, run.is_build()) {
        anyhow::bail!(
            "nothing was merged, since `{branch}` has moved and no check has seen it with this work\n\
             hint: `hobble resume {0} --again {CATCH_UP}` merges the branch that it started from, verifies and \
             reviews. `git merge hobble/{0}/work` takes the work as it is",
            run.id
        );
    }
    let branches = branches?;
    if args.json {
        output::json(&json!({"run": run.id, "branches": branches}))?;
    } else {
        let place = |done: &Integrated| match done.repository == project {
            true => String::new(),
            false => format!(" in {}", printable_line(&done.repository.to_string_lossy())),
        };
        branches.iter().try_for_each(|done| output::result(&describe(done, &place(done))))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(done: &Integrated, place: &str) -> String {
    let Integrated { from, to, .. } = done;
    let (branch, worktrees) = (printable_line(&done.branch), done.worktrees.join(", "));
    if from == to {
        return format!("{branch}{place} already has all that is in the worktree {worktrees}.");
    }
    let files = counted(done.files.len(), "file");
    let mut text = format!("Merged {worktrees} into {branch}{place}: {from:.8}..{to:.8}, {files}.\n");
    if done.is_new_merge {
        text += "That took a merge commit, which no check of the run has seen.\n";
    }
    if !done.is_checked_out {
        text += "That branch is not checked out, so your files are as they were.\n";
    }
    format!("{text}Nothing was pushed. To take it back{place}: hobble undo")
}
