//! `hobble do`: hands a goal, or each of a list's, to one agent.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use crate::error::{Result, bail};
use clap::{ArgAction, ArgMatches, Command};
use hobble_broker::Stop;
use hobble_checkouts::TaskName;
use hobble_flows::{Brief, FlowError, Goal, Handover, List, Tries, VerifyCommand};
use hobble_policy::{Hinted, printable, printable_line};
use serde_json::json;

use super::Context;
use super::ahead::Ahead;
use super::batch::{self, Form};
use super::invocation::{InvocationArgs, time_limit};
use super::workflow::{read_text, text_of};
use crate::linked::Linked;
use crate::output::{self, aside, counted, note, warn};
use crate::table::table;
use crate::tasks::fitted;
use crate::terminal::{Progress, Terminal, stop_on_signals};

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if every task is ready, otherwise with 2 if one needs you, and otherwise with 1: one has \
    failed or changed nothing. Exits with 5 if the verify command fails before the work and you do not go on.",
    mut_arg("runtime", |arg| arg.action(ArgAction::Append).value_delimiter(',')
        .help("claude, codex, builtin, or one from your settings. Tries take several in turn [default: claude]")),
    mut_arg("budget_usd", |arg| arg.help("Start no more agents on a task once it has cost this much")),
    mut_arg("concurrency", |arg| arg.help("How many of a task's tries may run at once [default: all]")),
    mut_arg("auto_approve", |arg| arg.hide(true)),
    mut_arg("continue_on_fail", |arg| arg.hide(true))
)]
pub(crate) struct Args {
    /// What should be done, in your own words
    #[arg(required_unless_present = "each")]
    goal: Option<String>,
    /// Make a task of each open item of a Markdown list, or of each line. `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["goal", "name"])]
    each: Option<PathBuf>,
    /// The command that builds and tests the project. hobble runs it, sandboxed, once the work is done
    #[arg(long, value_name = "COMMAND")]
    verify_cmd: Option<String>,
    /// How long it may take [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = time_limit)]
    verify_timeout: Option<Duration>,
    /// Do not try the verify command before the work
    #[arg(long)]
    no_baseline: bool,
    /// The task's name [default: made from the goal]
    #[arg(long, value_parser = crate::error::parse::<TaskName>)]
    name: Option<TaskName>,
    /// Make this many attempts side by side, and keep the best [default: one for each runtime]
    #[arg(long, value_name = "N")]
    tries: Option<usize>,
    /// For the first runtime [default: the one in your Claude Code settings]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// List the tasks, and begin none
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    runtimes: Runtimes,
    #[command(flatten)]
    pub(super) invocation: InvocationArgs,
}

/// All the values of `--runtime`. It comes before [`InvocationArgs`], which declares the flag and takes the first.
struct Runtimes(Vec<String>);

impl clap::FromArgMatches for Runtimes {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.get_many("runtime").into_iter().flatten().cloned().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|runtimes| *self = runtimes)
    }
}

impl clap::Args for Runtimes {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (Context { machine, directory }, invocation) = (context, &args.invocation);
    if let Some(file) = args.goal.as_deref().filter(|goal| directory.join(goal).is_file()).map(printable_line)
    {
        let hint =
            format!("`hobble do --each {file}` makes a task of each item; or say what to do with the file");
        bail!(Hinted::new(format!("`{file}` is a file, not a goal"), hint));
    }
    // Without `--dry-run`, the engine looks for each as the task begins.
    for name in args.runtimes.0.iter().filter(|_| args.dry_run) {
        hobble_engine::require_known(machine, &name.parse()?)?;
    }
    let list = args.each.as_deref().map(read_list).transpose()?;
    let tries = Tries::new(args.tries, args.runtimes.0.clone())?;
    let known = context.tasks()?;
    if let Some(name) = &args.name {
        known.require_free(name)?;
    }
    let stop = stop_on_signals()?;
    let terminal = Terminal::new(invocation.questions, Progress::EveryCall);
    let verify = |command| VerifyCommand::new(machine, directory, command, args.verify_timeout);
    let ahead = Ahead { context, terminal: &terminal, stop: &stop };
    let check = if args.dry_run {
        args.verify_cmd.clone()
    } else {
        ahead.ask_all(args.verify_cmd.as_deref())?.command()
    };
    let first = list.iter().flat_map(|list| &list.items).map(|item| &item.goal).next();
    let brief = Brief {
        goal: args.goal.as_ref().or(first).cloned().unwrap_or_default(),
        verify: check.map(verify).transpose()?,
        model: args.model.clone(),
        choices: invocation.choices(),
        ..Brief::default()
    };
    let has_check = brief.verify.is_some();
    let goal = Goal::new(machine, directory, brief, &terminal, &stop)?;
    let mut handover = match &list {
        Some(list) => Handover::of_list(goal, &list.items, tries, &known)?,
        None => Handover::of_goal(goal, args.name.clone(), tries, &known)?,
    };
    drop(known);
    for (name, item) in &handover.skipped {
        note(&format!("skipped, since the open task {name} has this goal: {}", fitted(&item.goal, 60)));
    }
    if args.dry_run || handover.tasks.is_empty() {
        return list_tasks(&handover, invocation.json).map(|()| ExitCode::SUCCESS);
    }
    if !has_check {
        note("there is no check, so a pass rests on the agent's word. --verify-cmd gives one");
    }
    check_the_start(&mut handover, !args.no_baseline && terminal.can_ask(), &terminal, &stop)?;
    let names = Vec::from_iter(handover.tasks.iter().map(|(name, _)| name.as_str()));
    aside(&format!("Handing over {}: {}", counted(names.len(), "task"), names.join(", ")));
    let linked = Linked::for_tasks(names.len(), &terminal, machine, &invocation.page);
    let (runs, troubles) = handover.run(invocation.wait, |name| terminal.for_task(name, &linked))?;
    drop(linked);
    drop(terminal);
    let form = match (invocation.json, list) {
        (false, _) => Form::Text,
        (true, Some(_)) => Form::JsonList,
        (true, None) => Form::JsonObject,
    };
    batch::finish(context, &runs, &runs, &troubles, form)
}

fn read_list(file: &Path) -> Result<List> {
    let text =
        if file == "-" { text_of(Ok(io::stdin()), "standard input".as_ref()) } else { read_text(file) };
    let list = List::parse(&text?)?;
    if list.done > 0 {
        note(&format!("left out as done: {}", counted(list.done, "item")));
    }
    if list.prose > 0 {
        note(&format!("left out as no part of an item: {}", counted(list.prose, "line")));
    }
    Ok(list)
}

fn list_tasks(handover: &Handover, as_json: bool) -> Result<()> {
    let tasks = handover.tasks.iter();
    if as_json {
        let objects = tasks
            .map(|(name, item)| json!({"task": name.as_str(), "goal": item.goal, "headings": item.headings}));
        return output::json(&Vec::from_iter(objects));
    }
    if handover.tasks.is_empty() {
        aside("Every item has an open task already. `hobble status` lists them.");
        return Ok(());
    }
    let rows = tasks.map(|(name, item)| [name.as_str().into(), fitted(&item.goal, 100).into()]);
    output::result(&table(["TASK", "GOAL"], rows))
}

/// A check that fails before the work is only a question, since the goal is often to make it pass.
fn check_the_start(handover: &mut Handover, baseline: bool, terminal: &Terminal, stop: &Stop) -> Result<()> {
    let failure = match handover.check_the_start(baseline) {
        Err(FlowError::Baseline(failure)) => failure,
        other => return Ok(other?),
    };
    warn(&printable(&failure));
    let answer = terminal.prompt("Go on, so that the agent has to make it pass? [Y/n] ", stop);
    if stop.reason().is_some() {
        bail!(Hinted::new("stopped, and no task was begun", "--no-baseline goes on without asking"));
    }
    if !matches!(answer.as_deref(), None | Some("" | "y" | "yes")) {
        bail!(FlowError::Baseline(
            "the verify command fails before the work, so no task was begun".to_owned()
        ));
    }
    Ok(handover.check_the_start(false)?)
}
