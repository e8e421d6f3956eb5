//! The commands of a conversation that need its run to have ended. They work in this process, so Ctrl-C stops
//! the command and not the conversation, and their errors come back to the prompt.

use std::process::ExitCode;

use crate::error::{Result, ensure};
use hobble_broker::Stop;
use hobble_checkouts::{Integration, Wanted};
use hobble_flows::{Chat, Goal, VerifyCommand};
use hobble_history::Catalog;

use super::slash::Command;
use super::talk::show_level;
use super::ui::TerminalUi;
use crate::commands::target::TargetArgs;
use crate::commands::{Context, auto, integrate, undo};
use crate::linked::{Linked, PageArgs};
use crate::output::dim;
use crate::terminal::{Progress, Terminal};

pub(super) fn perform(what: Command, chat: &mut Chat, context: &mut Context, ui: &TerminalUi) -> Result<()> {
    match what {
        Command::Exit => {}
        Command::Clear => {
            chat.clear(&context.machine)?;
            dim("This is a new conversation.");
        }
        Command::Plan => {
            chat.set_read_only(!chat.is_read_only());
            dim(match chat.is_read_only() {
                true => "The project is read-only now. `/plan` again lets the agent change it.",
                false => "The agent may change the project again.",
            });
        }
        Command::Level(level) => {
            context.level(Some(level))?;
            context.machine.options.level = None;
            show_level(context)?;
        }
        Command::Undo => match chat.last_change(&context.machine)? {
            Some((run, turn)) => {
                ui.command(|stop| undo::run(&TargetArgs::of(&run, turn).into(), context, stop))?;
            }
            None => dim("This conversation has changed nothing that is left to take back."),
        },
        Command::Auto(goal) => hand_on(goal, chat, context, ui)?,
        Command::Integrate => ui.command(|stop| merge(chat, context, stop))?,
    }
    Ok(())
}

/// Has `auto` work on a goal. Its runs become the conversation's, however they end.
fn hand_on(goal: String, chat: &mut Chat, context: &Context, ui: &TerminalUi) -> Result<()> {
    let Context { machine, directory } = context;
    let mut brief = chat.brief(goal)?;
    let question = "Which command builds and tests this project? Enter alone goes on without one: ";
    let (command, _) = ui.interruptibly(|stop| {
        let line = ui.terminal.line(question, stop);
        if stop.reason().is_some() { None } else { line }
    });
    let command = command.ok_or("the goal was not handed on")?;
    if !command.is_empty() {
        brief.verify = Some(VerifyCommand::new(machine, directory, command, None)?);
    }
    let terminal = Terminal::new(ui.terminal.questions, Progress::EveryCall);
    let code = ui.command(|stop| {
        let mut goal = Goal::new(machine, directory, brief, &terminal, stop)?;
        // No baseline: the goal may be to make that command pass, and there is no way to say so here.
        goal.check_the_start(false)?;
        auto::pursue(machine, &mut goal, &Linked::new(&terminal, machine, &PageArgs::default()), false)
    });
    chat.adopt(machine, &terminal.runs())?;
    ensure!(code? == ExitCode::SUCCESS, "the goal's run has not passed");
    Ok(())
}

fn merge(chat: &mut Chat, context: &Context, stop: &Stop) -> Result<()> {
    let machine = &context.machine;
    let run = chat.last_to_integrate(&Catalog::open(&machine.places)?)?;
    let terminal = Terminal::quiet();
    let (wanted, how) = (Wanted::Named(vec![run.id.to_string()]), Integration::default());
    let report = integrate::merge(context, &terminal, &wanted, &how, stop);
    chat.adopt(machine, &terminal.runs())?;
    let report = report?;
    integrate::print(&report, &how, &context.project())?;
    report.tasks.iter().filter(|task| !task.outcome.is_merged()).for_each(integrate::complain);
    Ok(())
}
