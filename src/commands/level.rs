//! `hobble level`: shows or chooses the project's level.

use std::process::ExitCode;

use crate::error::Result;
use hobble_policy::{Level, Remembered};
use serde_json::json;

use super::Context;
use crate::output::{self, Colour, aside, labelled};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// balanced, careful or read-only [default: show the level]
    level: Option<Level>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (machine, workspace) = (&context.machine, context.workspace()?);
    if let Some(level) = args.level {
        Remembered::change(&machine.places, |remembered| remembered.choose_level(workspace.root(), level))?;
    }
    let level = machine.terms(Some(workspace.root()))?.level;
    if args.level.is_some_and(|chosen| chosen != level) {
        aside(&labelled(
            "note",
            Colour::Yellow,
            &format!("the project's hobble.toml tightens that to {level}"),
        ));
    }
    if args.json {
        output::json(&json!({"level": level}))?;
    } else {
        let line =
            |each: Level| format!("{} {each:<9}  {}", if each == level { '*' } else { ' ' }, each.meaning());
        output::result(&Level::ALL.map(line).join("\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}
