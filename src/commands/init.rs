//! `hobble init`: writes the starter graphs, and never over a file that is there.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::{Result, bail};
use serde_json::json;

use crate::output::{self, shown};
use crate::terminal::stop_on_signals;

const FOR_EDITORS: &str = "# yaml-language-server: $schema=graph.schema.json\n";
const FILES: [(&str, &[&str]); 5] = [
    ("fix.yaml", &[FOR_EDITORS, include_str!("starters/fix.yaml")]),
    ("review.yaml", &[FOR_EDITORS, include_str!("starters/review.yaml")]),
    ("sweep.yaml", &[FOR_EDITORS, include_str!("starters/sweep.yaml")]),
    ("fragments/tested-change.yaml", &[include_str!("starters/fragments/tested-change.yaml")]),
    ("graph.schema.json", &[hobble_graph::SCHEMA]),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The files go into DIR/graphs [default: the current folder]
    dir: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let folder = args.dir.clone().unwrap_or_default().join("graphs");
    stop_on_signals()?;
    let _exit = hobble_checkouts::exit::defer();
    let (mut written, mut kept) = (Vec::new(), Vec::new());
    for (name, parts) in FILES {
        let path = folder.join(name);
        let name = shown(&path);
        match write_new(&path, &parts.concat()) {
            Ok(()) => written.push(name),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.symlink_metadata().is_ok() => {
                kept.push(name)
            }
            Err(error) => bail!("cannot write {name}: {error}"),
        }
    }
    if args.json {
        output::json(&json!({"written": written, "kept": kept}))?;
    } else {
        written.iter().try_for_each(|path| output::result(&format!("wrote {path}")))?;
        kept.iter().try_for_each(|path| output::result(&format!("kept  {path}, which was already there")))?;
        output::aside("Each graph says at its top how to run it.");
    }
    Ok(())
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    File::create_new(path)?.write_all(text.as_bytes())
}
