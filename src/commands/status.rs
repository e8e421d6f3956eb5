//! `hobble status`: this project's open tasks, on one screen.

use std::io;

use crate::error::Result;
use hobble_checkouts::{TaskState, TaskSummary, Tasks, Tidying, asked_in_words};
use hobble_history::{Catalog, Run};
use rustix::termios::tcgetwinsize;

use super::Context;
use crate::output::{self, Colour, aside, at_most, counted};
use crate::tasks::{WIDTH, fitted, screen};
use crate::terminal::Terminal;

/// The height of a screen that is no terminal.
const USUAL_ROWS: usize = 24;
const MAX_WAITING_RUNS: usize = 3;

#[derive(Default, clap::Args)]
pub(crate) struct Args {
    /// Also the closed tasks, and leave none out to fit the screen
    #[arg(long)]
    all: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let (machine, project, user) = (&context.machine, context.project(), Terminal::quiet());
    context.with_catalog(|catalog| {
        context.mention_detached_failures(catalog);
        let tasks = if args.all {
            Tasks::read(machine, &user, catalog, &project)?
        } else {
            Tasks::recent(machine, &user, catalog, &project)
        };
        let listed = tasks.all().iter().filter(|task| args.all || !task.state.is_closed());
        let summaries = TaskSummary::of(catalog, listed);
        if args.json {
            output::json(&summaries)?;
        } else {
            let mut waiting = catalog.waiting(&project);
            let is_shown = |run: &Run| {
                summaries.iter().any(|task| task.run == run.id && task.state == TaskState::NeedsYou)
            };
            waiting.retain(|run| run.tasks.is_empty() || run.is_asking() && !is_shown(run));
            print(&summaries, &waiting, args.all)?;
        }
        context.tidy_these(catalog, &tasks, Tidying::Usual);
        Ok(())
    })
}

/// Whether `hobble` alone is to show the status: in a git repository, or where it has worked.
pub(super) fn is_in_a_project(context: &Context) -> bool {
    let project = context.project();
    context.workspace().is_ok() && project.join(".git").exists()
        || Catalog::open(&context.machine.places).is_ok_and(|catalog| catalog.of(&project).next().is_some())
}

fn print(tasks: &[TaskSummary], waiting: &[Run], is_whole: bool) -> Result<()> {
    let most = if is_whole { usize::MAX } else { MAX_WAITING_RUNS };
    let more = |more| format!("and {}: hobble status --all", counted(more, "more waiting run"));
    let runs = at_most(most, waiting.iter().map(waiting_run).collect(), more).join("\n");
    if !runs.is_empty() {
        output::result(&format!("{runs}\n"))?;
    }
    if tasks.is_empty() {
        output::result("No task is open. `hobble do \"GOAL\"` hands one to an agent.")?;
        aside("`hobble --help` lists all commands, and `hobble demo` shows them at work.");
        return Ok(());
    }
    let size = tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_row > 0);
    // The hint and the shell's prompt take a line each.
    let taken = 2 + if runs.is_empty() { 0 } else { runs.lines().count() + 1 };
    let rows = size.map_or(USUAL_ROWS, |size| size.ws_row.into()).saturating_sub(taken);
    output::result(&screen(tasks, if is_whole { usize::MAX } else { rows }))?;
    if tasks.iter().any(|task| matches!(task.state, TaskState::Ready | TaskState::Failed)) {
        output::dim("Also: hobble diff TASK, hobble revise TASK COMMENT, hobble discard TASK");
    }
    Ok(())
}

fn waiting_run(run: &Run) -> String {
    let (text, verb) = match run.questions.open().next() {
        Some(question) => (asked_in_words(question), "answer"),
        None => (format!("paused: {}", run.pause.as_deref().unwrap_or_default()), "resume"),
    };
    let (title, text) = (fitted(&run.goal(), WIDTH - 17), fitted(&text, WIDTH - 2));
    format!("{} {title}\n  {text}\n  hobble {verb} {}", Colour::Yellow.out("A run needs you:"), run.id)
}
