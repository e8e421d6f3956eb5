use std::process::ExitCode;

use anyhow::{Result, bail};
use hobble_broker::Stop;
use hobble_policy::{ProjectFile, Remembered, printable_line};
use serde_json::json;

use super::Context;
use crate::output;
use crate::terminal::{Progress, Questions, Terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Do not ask first. With no terminal, nothing is asked anyway
    #[arg(long, short)]
    yes: bool,
    /// Stop trusting it
    #[arg(long)]
    remove: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (places, workspace) = (&context.machine.places, context.workspace()?);
    let path = workspace.root().join("hobble.toml");
    let mut allowed = Vec::new();
    if args.remove {
        Remembered::change(places, |remembered| remembered.distrust(&path))?;
    } else if !path.exists() {
        bail!("there is no hobble.toml in {}", workspace.root().display());
    } else {
        let file = ProjectFile::load(workspace.root())?;
        allowed = file.loosenings();
        let list: String = allowed.iter().map(|wish| format!("\n  {}", printable_line(wish))).collect();
        output::aside(&format!("hobble.toml allows:{}", if list.is_empty() { " nothing" } else { &list }));
        let terminal = Terminal::new(Questions::Auto, Progress::NoticesOnly);
        if !args.yes && terminal.confirm("Trust it?", &Stop::default()) == Some(false) {
            bail!("nothing was changed");
        }
        Remembered::change(places, |remembered| remembered.trust(&file))?;
    }
    match (args.json, args.remove) {
        (true, _) => {
            output::json(&json!({"file": path.to_string_lossy(), "trusted": !args.remove, "allows": allowed}))
        }
        (false, true) => output::result("hobble.toml now only tightens."),
        (false, false) => output::result("Trusted, until the file changes."),
    }?;
    Ok(ExitCode::SUCCESS)
}
