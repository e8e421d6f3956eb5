//! `hobble claude` and `hobble codex`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::error::Result;
use hobble_agents::{AgentError, Interactive, InteractiveCodex};
use hobble_broker::{Machine, Stop};
use hobble_engine::interactive;
use hobble_flows::{ByHand, VerifyCommand};
use hobble_history::{Catalog, changes_during, changes_of};
use hobble_policy::Hinted;
use hobble_workspace::Workspace;

use super::ahead::Ahead;
use super::{Context, TermsArgs};
use crate::output::{self, aside, dim};
use crate::report;
use crate::terminal::{Progress, Questions, Terminal, stop_on_signals};

mod task;

#[derive(clap::Args)]
#[command(
    after_help = "hobble's own options come first. All from the first other word on, or after `--`, is the CLI's.\n\n\
    With `-w [NAME]` among those, it works on that task, or on a new one, in a private checkout."
)]
pub(crate) struct Args {
    /// What to do when an action needs your yes
    #[arg(long, value_enum, default_value_t)]
    questions: Questions,
    #[command(flatten)]
    terms: TermsArgs,
    /// With -w, the command that checks a new task's work when you leave [default: the project's]
    #[arg(long, value_name = "COMMAND")]
    verify_cmd: Option<String>,
    /// For the CLI
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

/// With `--cd`, all is as if hobble had been started in that folder.
pub(super) fn run_codex(args: &Args) -> Result<ExitCode> {
    let started_in = Context::as_found()?.directory;
    if let Some(folder) = InteractiveCodex::folder(&take_added(&args.args, &mut Vec::new()))? {
        std::env::set_current_dir(&folder).map_err(|cause| {
            Hinted::new(format!("cannot enter {folder}: {cause}"), "give `--cd` a folder")
        })?;
    }
    run(args, |machine, workspace, cwd, args, stop| {
        InteractiveCodex::find(machine, workspace, &started_in, cwd, args, stop)
    })
}

pub(super) fn run<C: Interactive + 'static>(
    args: &Args,
    find: impl FnOnce(&Machine, &Workspace, &Path, &[String], &Stop) -> Result<C, AgentError>,
) -> Result<ExitCode> {
    let mut terms = args.terms.clone();
    let mut for_the_cli = take_added(&args.args, &mut terms.add_dir);
    // It can stand among the CLI's arguments too, and is read from there.
    for_the_cli.splice(..0, args.verify_cmd.iter().map(|command| format!("--verify-cmd={command}")));
    let context = Context::on(&terms)?;
    let Context { machine, directory } = &context;
    let (terminal, stop) = (Terminal::new(args.questions, Progress::NoticesOnly), stop_on_signals()?);
    if matches!(&for_the_cli[..], [only] if ["--version", "-V", "-v"].contains(&only.as_str())) {
        output::result(&C::version(machine, &Vec::from_iter(context.workspace()), &stop)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    choose_level(&context, &terminal, &stop)?;
    let workspace = Workspace::find_for_run(directory, &machine.places)?;
    let find = || find(machine, &workspace, directory, &for_the_cli, &stop);
    if let Some(options) = C::task_options(&for_the_cli)? {
        let mut task = ByHand::choose(machine, directory, options, &context.tasks()?)?;
        if let ByHand::New { verify: verify @ None, .. } = &mut task {
            let command =
                Ahead { context: &context, terminal: &terminal, stop: &stop }.check(None)?.command();
            *verify =
                command.map(|command| VerifyCommand::new(machine, directory, command, None)).transpose()?;
        }
        return task::work(&context, task, Box::new(find()?), &terminal.without_board(), &stop);
    }
    let cli = find()?;
    let (id, exit) = interactive(machine, &terminal, directory, &cli, &stop)?;

    let run = Catalog::open(&machine.places)?.read_just_ended(&id)?;
    let changes = changes_of(&machine.places, &run)?;
    changes.iter().flat_map(|change| report::describe(&run, change)).for_each(|line| aside(&line));
    let scanned = changes_during(&machine.places, &run)?;
    let others = Vec::from_iter(scanned.iter().filter_map(|all| report::not_by_calls(&run, all, &changes)));
    others.iter().for_each(|line| aside(line));
    let next = match changes.is_empty() {
        true if !others.is_empty() => format!("`hobble history` lists the restore points (run {id})."),
        true => format!("No file changed (run {id}). `hobble audit` lists each call."),
        false => format!(
            "`hobble diff` shows it, `hobble undo` takes it back, and `hobble history` lists each turn (run {id})."
        ),
    };
    let has_done_nothing = run.turns == 0 && changes.is_empty() && others.is_empty();
    // A CLI that did not start has its error, and no summary.
    if !has_done_nothing || matches!(exit, Ok(0)) {
        dim(&next);
    }
    if run.turns > 0 && io::stdout().is_terminal() {
        dim(cli.how_to_resume());
    }
    Ok((exit? as u8).into())
}

/// `--add-dir` is hobble's wherever it stands. As in Claude Code, several folders may follow it. Gives the other words.
fn take_added(words: &[String], added: &mut Vec<PathBuf>) -> Vec<String> {
    let (mut words, mut others, mut is_listing) = (words.iter(), Vec::new(), !added.is_empty());
    while let Some(word) = words.next() {
        let folder = match word.as_str() {
            "--" => return others.into_iter().chain([word]).chain(words).cloned().collect(),
            "--add-dir" => words.next().map(String::as_str),
            _ if is_listing && word.contains('/') && Path::new(word).is_dir() => Some(word.as_str()),
            _ => word.strip_prefix("--add-dir="),
        };
        is_listing = folder.is_some();
        match folder {
            Some(folder) => added.push(folder.into()),
            None => others.push(word),
        }
    }
    others.into_iter().cloned().collect()
}

/// Asks for the level, once for each project.
pub(super) fn choose_level(context: &Context, terminal: &Terminal, stop: &Stop) -> Result<()> {
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        Ahead { context, terminal, stop }.ask_level()?;
    }
    Ok(())
}
