//! `hobble watch`: follows another process's run until it ends or pauses.

use std::process::ExitCode;

use crate::error::Result;
use hobble_broker::User;
use hobble_history::{Run, Status};

use super::{Context, exit};
use crate::terminal::{Progress, Questions, Terminal, stop_on_signals};
use crate::{output, report};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's id, the start of one, or `last`
    #[arg(default_value = "last")]
    run: String,
    /// Print each record as a line of JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let passed = context.with_catalog(|catalog| {
        let id = context.find_run(&args.run, Run::can_be_followed)?.id;
        let stop = stop_on_signals()?;
        let terminal = Terminal::new(Questions::Refuse, Progress::EveryCallAndQuestion);
        let show = |record| {
            if args.json {
                return output::result(&serde_json::to_string(&record)?);
            }
            terminal.observe(&record);
            Ok(())
        };
        catalog.follow(&id, || stop.reason().is_none(), show)?;
        drop(terminal);
        let run = catalog.read(&id)?;
        if !args.json {
            output::aside("");
            report::print(&context.machine, &run)?;
        }
        Ok(run.status != Status::Abandoned)
    })?;
    Ok(exit(passed))
}
