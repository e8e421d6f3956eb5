//! `hobble trust`: shows what a project's settings or a graph ask for, and remembers the user's yes.

use std::path::PathBuf;

use crate::error::{Result, bail};
use hobble_broker::Stop;
use hobble_engine::GraphFile;
use hobble_policy::{ProjectFile, Remembered, printable_line};
use serde_json::json;

use super::Context;
use crate::output;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A graph, in place of this project's hobble.toml
    graph: Option<PathBuf>,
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

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let places = &context.machine.places;
    let path = match &args.graph {
        Some(graph) => graph.canonicalize().unwrap_or_else(|_| context.directory.join(graph)),
        None => context.workspace()?.root().join("hobble.toml"),
    };
    let name = printable_line(&path.file_name().unwrap_or_default().to_string_lossy());
    let mut allowed = Vec::new();
    if args.remove {
        Remembered::change(places, |remembered| remembered.distrust(&path))?;
    } else if let Some(graph) = &args.graph {
        let file = GraphFile::load(graph)?;
        allowed = confirmed(args, &name, file.loosenings())?;
        Remembered::change(places, |remembered| file.trust(remembered))?;
    } else if !path.exists() {
        bail!("there is no hobble.toml in {}", context.project().display());
    } else {
        let file = ProjectFile::load(&context.project())?;
        allowed = confirmed(args, &name, file.loosenings())?;
        Remembered::change(places, |remembered| remembered.trust(&file))?;
    }
    match (args.json, args.remove) {
        (true, _) => {
            output::json(&json!({"file": path.to_string_lossy(), "trusted": !args.remove, "allows": allowed}))
        }
        (false, true) => output::result(&format!("{name} now only tightens.")),
        (false, false) => output::result("Trusted, until the file changes."),
    }
}

fn confirmed(args: &Args, name: &str, loosenings: Vec<String>) -> Result<Vec<String>> {
    let list: String = loosenings.iter().map(|one| format!("\n  {}", printable_line(one))).collect();
    output::aside(&format!("{name} allows:{}", if list.is_empty() { " nothing" } else { &list }));
    if !args.yes && Terminal::quiet().confirm("Trust it?", &Stop::default()) == Some(false) {
        bail!("nothing was changed");
    }
    Ok(loosenings)
}
