//! `-w`: an interactive CLI on a task, and what is said of the task afterwards.

use std::process::ExitCode;
use std::sync::Arc;

use hobble_agents::{AgentError, Interactive};
use hobble_broker::{BrokerError, Stop};
use hobble_checkouts::{Task, TaskState, Tasks};
use hobble_engine::{Attended, EngineError};
use hobble_flows::ByHand;
use hobble_history::{Catalog, NodeRun, Status, changes_of};
use hobble_journal::Basis;
use hobble_policy::{outer_lines, printable};

use crate::commands::Context;
use crate::error::Result;
use crate::output::{aside, counted, dim, excerpt};
use crate::report;
use crate::terminal::Terminal;

const INTERRUPTED: u8 = 130;
const MAX_CHECK_LINES: usize = 15;

/// The exit code is the CLI's, as it is without a task.
pub(super) fn work(
    Context { machine, directory }: &Context,
    task: ByHand,
    cli: Box<dyn Interactive>,
    terminal: &Terminal,
    stop: &Stop,
) -> Result<ExitCode> {
    let existing = if let ByHand::Existing(task) = &task { Some(task.name().to_owned()) } else { None };
    let cli_name = cli.name();
    let Attended { run, exit } = task.work(machine, terminal, directory, cli, stop)?;
    let run = Arc::new(Catalog::open(&machine.places)?.read_just_ended(&run)?);
    let outside = changes_of(&machine.places, &run)?;
    outside.iter().flat_map(|change| report::describe(&run, change)).for_each(|line| aside(&line));
    let is_it =
        |task: &Task| !task.state.is_closed() && existing.as_ref().is_none_or(|name| name == task.name());
    match Tasks::of_run(&run).into_iter().find(is_it) {
        Some(task) => describe(&task, cli_name),
        None if matches!(exit, Some(Ok(0))) => dim("Nothing was said or changed, so no task is kept."),
        None if exit.is_none() => run.nodes.iter().for_each(describe_failure),
        None => {}
    }
    Ok(match exit {
        Some(Err(EngineError::Agent(AgentError::Broker(BrokerError::Stopped(_))))) => INTERRUPTED.into(),
        Some(exit) => (exit? as u8).into(),
        None => ExitCode::FAILURE,
    })
}

fn describe(task: &Task, cli: &str) {
    let (name, nodes) = (task.name(), &task.run.nodes);
    let files = counted(task.work().map(|worktree| worktree.changed).sum(), "file");
    let is_checked = nodes.iter().any(|node| node.basis == Some(Basis::Verified));
    let again = format!("`hobble {cli} -w {name}` goes on");
    let (words, next) = match task.state {
        TaskState::Ready => {
            let basis = if is_checked { "its check passes" } else { "it has no check" };
            (
                format!("{files} changed, and {basis}"),
                format!("`hobble diff {name}`, `hobble integrate {name}` or `hobble pr {name}`; {again}"),
            )
        }
        TaskState::NoChange => (
            "there is nothing to merge".to_owned(),
            format!("{again}, and `hobble discard {name}` closes it"),
        ),
        TaskState::NeedsYou => {
            (format!("{files} changed"), format!("`hobble answer {name}` shows its question"))
        }
        _ => {
            nodes.iter().for_each(describe_failure);
            (
                format!("{files} changed"),
                format!(
                    "`hobble diff {name}`; {again}, and `hobble revise {name} COMMENT` hands it to the agent"
                ),
            )
        }
    };
    aside(&format!("Task {name}: {}, {words}.", task.state));
    dim(&format!("Next: {next}."));
}

fn describe_failure(node: &NodeRun) {
    if node.status != Status::Failed {
        return;
    }
    aside(&format!("{}: {}", node.id, excerpt(&node.detail, 400)));
    let check = node.attempts.last().and_then(|attempt| attempt.check.as_ref());
    let output = printable(check.map_or("", |check| &check.output));
    for line in outer_lines(&output, MAX_CHECK_LINES) {
        aside(&format!("    | {}", excerpt(line, 300)));
    }
}
