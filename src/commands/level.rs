//! `hobble level`: shows or chooses the project's level.

use crate::error::Result;
use hobble_policy::Level;
use serde_json::json;

use super::Context;
use crate::output::{self, note};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// balanced, careful or read-only [default: show the level]
    level: Option<Level>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let level = context.level(args.level)?;
    if args.level.is_some_and(|chosen| chosen != level) {
        note(&format!("the project's hobble.toml tightens that to {level}"));
    }
    let line =
        |each: Level| format!("{} {each:<9}  {}", if each == level { '*' } else { ' ' }, each.meaning());
    if args.json {
        output::json(&json!({"level": level}))
    } else {
        output::result(&Level::ALL.map(line).join("\n"))
    }
}
