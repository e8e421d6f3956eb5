//! What a package installs beside the program. Both come from the same definitions as `--help`.

use std::path::PathBuf;

use crate::error::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    shell: Shell,
}

#[derive(clap::Args)]
pub(crate) struct ManArgs {
    folder: PathBuf,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "hobble", &mut script);
    output::raw_result(&script)
}

pub(super) fn write_man_pages(ManArgs { folder }: &ManArgs) -> Result<()> {
    clap_mangen::generate_to(Cli::command(), folder)
        .map_err(|cause| format!("cannot write the man pages in {}: {cause}", folder.display()))?;
    Ok(())
}
