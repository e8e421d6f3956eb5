//! `hobble revise`: sends a task back to its agent, with a comment.

use std::io::{self, Read};
use std::process::ExitCode;
use std::sync::Arc;

use hobble_broker::Machine;
use hobble_checkouts::{Task, TaskState, TaskSummary, Tasks};
use hobble_engine::{Amendments, Delivery, Resumption};
use hobble_flows::is_handed_over;
use hobble_history::Catalog;
use serde_json::json;

use super::invocation::InvocationArgs;
use super::{Context, batch};
use crate::error::Result;
use crate::linked::{Linked, PageArgs};
use crate::output::{self, aside, note};
use crate::terminal::{Progress, Questions, Terminal, stop_on_signals};
use crate::{asked, report, tasks};

/// More than a comment may have, so that the engine refuses one that is cut here.
const MAX_READ_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(
    after_help = "The agent goes on in the same conversation and checkout, and the task is checked again. If \
    it has asked a question, the comment is the answer."
)]
pub(crate) struct Args {
    /// A task's name, or the start of one
    task: String,
    /// What should change. `-` reads standard input
    #[arg(allow_hyphen_values = true)]
    comment: String,
    #[command(flatten)]
    pub(super) invocation: InvocationArgs,
}

pub(super) fn run(Args { task, comment, invocation }: &Args, context: &Context) -> Result<ExitCode> {
    let (machine, all) = (&context.machine, context.tasks()?);
    let task = all.find(task)?;
    let amendments = Amendments {
        choices: invocation.choices(),
        waits_at_gates: invocation.wait,
        ..Amendments::default()
    };
    match hobble_engine::comment(machine, task, &read_comment(comment)?, amendments)? {
        Delivery::ByResuming(resumption) => {
            carry_out(machine, task, *resumption, invocation.questions, &invocation.page, invocation.json)
        }
        Delivery::Taken => {
            aside(&format!("The agent of {} has your answer.", task.name()));
            if invocation.json {
                output::json(&json!({"task": task.name(), "run": task.run.id, "state": TaskState::Working}))?;
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Runs a task's next turn, and reports on it. The exit code is the task's own, whatever else its run holds.
pub(super) fn carry_out(
    machine: &Machine,
    before: &Task,
    resumption: Resumption,
    questions: Questions,
    page: &PageArgs,
    as_json: bool,
) -> Result<ExitCode> {
    resumption.notes.iter().for_each(|text| note(text));
    let terminal = Terminal::new(questions, Progress::EveryCall);
    let (linked, stop) = (Linked::new(&terminal, machine, page), stop_on_signals()?);
    let id = if is_handed_over(&before.run) {
        resumption.run(&terminal.for_task(before.name(), &linked), &stop)?
    } else {
        resumption.run(&linked, &stop)?
    };
    drop(linked);
    drop(terminal);
    let catalog = Catalog::open(&machine.places)?;
    let run = Arc::new(catalog.read_just_ended(&id)?);
    let task = Tasks::of_run(&run).into_iter().find(|task| task.name() == before.name());
    let task = task.ok_or("the run no longer has that task")?;
    if as_json {
        let own = json!({"task": task.name(), "state": task.state});
        output::json(&report::joined([report::as_json(machine, &run)?, own]))?;
    } else {
        print(machine, &catalog, before, &task)?;
    }
    Ok(batch::exit_code(&[task], true))
}

/// The text itself, or for `-` what standard input holds.
pub(super) fn read_comment(text: &str) -> Result<String> {
    if text != "-" {
        return Ok(text.to_owned());
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8(bytes)
        .map_err(|_| "standard input is not UTF-8 text, or is too long for a comment")?)
}

fn print(machine: &Machine, catalog: &Catalog, before: &Task, task: &Task) -> Result<()> {
    aside("");
    let attempts_before = |id: &str| before.run.nodes.named(id).map_or(0, |node| node.attempts.len());
    for node in task.run.nodes.with_instances() {
        let Some(last) = node.attempts.get(attempts_before(&node.id)..).and_then(<[_]>::last) else {
            continue;
        };
        let reply = catalog.text(&task.run, last.reply.as_ref())?.filter(|_| last.conversation.is_some());
        if let Some(reply) = reply.filter(|reply| !reply.trim().is_empty()) {
            output::result(&report::reply(node, &reply))?;
        }
    }
    for question in task.questions() {
        output::result(&format!("{}\n", asked::describe(machine, &task.run, question, usize::MAX)?))?;
    }
    let commits = |task: &Task| Vec::from_iter(task.work().map(|worktree| worktree.commit.clone()));
    if task.state == TaskState::Ready && commits(before) == commits(task) {
        output::result("No file changed this time.")?;
    }
    output::result(&tasks::rows(&TaskSummary::of(catalog, [task])))
}
