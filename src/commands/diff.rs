use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use hobble_engine::span;
use hobble_policy::{Masker, printable};
use hobble_workspace::Store;
use serde_json::json;

use super::Context;
use crate::output::{self, Colour, aside, excerpt};
use crate::report::{GIT_MOVED, files_as_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A restore point, to see what changed since; or a run [default: the last that changed something]
    point: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let workspace = context.workspace()?;
    let store = Store::open(&context.machine.places, &workspace)?;
    let now = store.save()?.point;
    let (span, _) =
        context.with_catalog(|catalog| Ok(span(catalog, &store, &workspace, args.point.as_deref(), now)?))?;
    let changes = store.changes(span.from, span.to)?;
    let masker = Masker::new([workspace.secrets()?.values, context.machine.secret_values()].concat());
    let patches = changes.files.iter().map(|change| {
        let mut mask = masker.stream();
        anyhow::Ok([mask.push(&store.patch(span.from, span.to, change)?), mask.flush()].concat())
    });
    if args.json {
        let patch = patches.collect::<Result<Vec<_>>>()?.concat();
        output::json(&json!({
            "run": span.run.map(|run| run.id), "from": span.from.to_string(), "to": span.to.to_string(),
            "files": files_as_json(&changes.files), "git_changed": changes.git_moved,
            "patch": String::from_utf8_lossy(&patch),
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    match &span.run {
        Some(run) => aside(&format!("Changed by run {} ({}):", run.id, excerpt(&run.title(), 60))),
        None => aside(&format!("Changed since {}:", span.from.short())),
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
    printable(&String::from_utf8_lossy(patch)).lines().try_for_each(|line| {
        let colour = match line.as_bytes().first() {
            Some(b'+') => Colour::Green,
            Some(b'-') => Colour::Red,
            Some(b'@') => Colour::Blue,
            Some(b' ') => Colour::Plain,
            _ => Colour::Bold,
        };
        output::result(&colour.on(&stdout, line))
    })
}
