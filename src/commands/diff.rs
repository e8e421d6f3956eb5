use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use hobble_engine::{Diff, Subject, Timeline};
use hobble_policy::printable;
use serde_json::json;

use super::Context;
use super::target::{TargetArgs, in_words, mention_worktrees, run_of, together_with};
use crate::output::{self, Colour, aside};
use crate::report::{GIT_MOVED, files_as_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let Context { machine, directory } = context;
    let (timeline, _) = context.with_catalog(|catalog| Ok(Timeline::open(machine, catalog, directory)?))?;
    let target = args.target.target();
    mention_worktrees(&timeline, &target);
    let diff = timeline.diff(&target, &timeline.paths(directory, &args.target.paths)?)?;
    let (Diff { subject, from, to, changes, is_in_doubt, .. }, patches) = (&diff, diff.patches(machine)?);
    if args.json {
        let patch = patches.collect::<Result<Vec<_>, _>>()?.concat();
        output::json(&json!({
            "run": run_of(subject), "together_with": together_with(subject), "from": from.to_string(),
            "to": to.to_string(), "files": files_as_json(&changes.files), "git_changed": changes.git_moved,
            "in_doubt": is_in_doubt, "patch": String::from_utf8_lossy(&patch),
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let word = if matches!(subject, Subject::Point(_)) { "since" } else { "by" };
    aside(&format!("Changed {word} {}:", in_words(subject)));
    if *is_in_doubt {
        aside("Some of this may be your own change. `hobble history` says which.");
    }
    for patch in patches {
        show(&patch?)?;
    }
    match (changes.git_moved, changes.files.is_empty()) {
        (true, _) => aside(&format!("Changed {GIT_MOVED}.")),
        (false, true) => aside("Nothing."),
        (false, false) => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// Anything but a terminal gets the exact bytes, so that the patch applies.
fn show(patch: &[u8]) -> io::Result<()> {
    let stdout = io::stdout();
    if !stdout.is_terminal() {
        return output::raw_result(patch);
    }
    let patch = printable(&String::from_utf8_lossy(patch));
    patch.lines().try_for_each(|line| output::result(&Colour::of_patch(line).on(&stdout, line)))
}
