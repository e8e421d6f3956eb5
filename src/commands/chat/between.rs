//! The commands of a conversation that need its run to have ended.

use std::process::Command;

use anyhow::{Context as _, Result, ensure};
use clap::ValueEnum;
use hobble_flows::Chat;
use hobble_history::Catalog;
use hobble_policy::Remembered;

use super::Args;
use super::slash::Break;
use super::talk::dim;
use super::ui::TerminalUi;
use crate::commands::Context;

pub(super) const PLANNING: &str =
    "[hobble: the user has turned plan mode on. Look, and propose a plan. Change nothing.]\n";
const NOT_PLANNING: &str = "[hobble: the user has turned plan mode off. You may change the project.]\n";
const UNDONE: &str = "[hobble: the user may have taken back your last change. Read files again.]\n";
const MERGED: &str = "[hobble: the user may have brought in the work of a worktree. Read files again.]\n";
const READ_ONLY: &str = "the project is read-only\nhint: `/plan` lets the agent change it";

pub(super) fn take_break(
    what: Break,
    chat: &mut Chat,
    context: &mut Context,
    (ui, args): (&TerminalUi, &Args),
) -> Result<()> {
    let machine = &context.machine;
    match what {
        Break::Exit => {}
        Break::Clear => {
            let (ceiling, is_read_only) = (chat.dialogue.meter.ceiling(), chat.is_read_only);
            *chat = Chat::open(machine, &context.directory, chat.dialogue.model().clone(), None)?;
            chat.dialogue.meter.set_ceiling(ceiling);
            (chat.is_read_only, chat.news) = (is_read_only, if is_read_only { PLANNING } else { "" }.into());
            dim("This is a new conversation.");
        }
        Break::Plan => {
            chat.is_read_only ^= true;
            chat.news += if chat.is_read_only { PLANNING } else { NOT_PLANNING };
            dim(match chat.is_read_only {
                true => "The project is read-only now. `/plan` again lets the agent change it.",
                false => "The agent may change the project again.",
            });
        }
        Break::Level(level) => {
            let (root, machine) = (context.workspace()?.root().to_owned(), &mut context.machine);
            Remembered::change(&machine.places, |remembered| remembered.choose_level(&root, level))?;
            machine.options.level = None;
            // A project's own file may hold it tighter.
            let level = machine.terms(Some(&root))?.level;
            dim(&format!("The level is {level}: the agent {}.", level.meaning()));
        }
        Break::Undo => match chat.last_change(machine)? {
            Some((run, turn)) => {
                chat.news += UNDONE;
                hobble(
                    ["undo".into(), run.to_string()]
                        .into_iter()
                        .chain(turn.map(|turn| format!("--turn={turn}"))),
                )?;
            }
            None => dim("This conversation has changed nothing that is left to take back."),
        },
        Break::Auto(goal) => {
            ensure!(!chat.is_read_only, READ_ONLY);
            let mut words = [vec!["auto".to_owned()], terms_for_auto(chat, context, args)?].concat();
            let question = "Which command builds and tests this project? Enter alone goes on without one: ";
            let (check, _) =
                ui.interruptibly(|stop| ui.terminal.line(question, stop).filter(|_| stop.reason().is_none()));
            words.push(match check.context("the goal was not handed on")?.as_str() {
                "" => "--accept-no-build-evidence".to_owned(),
                command => format!("--verify-cmd={command}"),
            });
            // The goal may be to make that command pass, and there is no way to add a flag here.
            words.push("--no-baseline".to_owned());
            chat.adopting(machine, || hobble(words.into_iter().chain(["--".to_owned(), goal])))??;
        }
        Break::Integrate => {
            let runs = chat.runs(&Catalog::open(&machine.places)?);
            let run = runs.iter().find(|run| !run.worktrees.is_empty() && !run.is_assessment());
            let run = run.context("this conversation has left no work in a worktree")?;
            ensure!(
                run.has_work_in_worktrees(),
                "the last builder or goal has left no work in a worktree\nhint: `hobble integrate RUN` takes an earlier run's"
            );
            chat.news += MERGED;
            chat.adopting(machine, || hobble(["integrate".to_owned(), run.id.to_string()]))??;
        }
    }
    Ok(())
}

fn terms_for_auto(chat: &Chat, context: &Context, args: &Args) -> Result<Vec<String>> {
    let (options, meter) = (&context.machine.options, &chat.dialogue.meter);
    let left = meter.ceiling().map(|ceiling| ceiling - meter.spent().against_the_budget());
    ensure!(left.is_none_or(|left| left > 0.0), "the budget is spent\nhint: `/cost USD` raises the ceiling");
    let mut words = vec!["--runtime=builtin".to_owned(), format!("--model={}", chat.dialogue.model().name())];
    words.extend(left.map(|left| format!("--budget-usd={left}")));
    words.extend(args.questions.to_possible_value().map(|value| format!("--questions={}", value.get_name())));
    words.extend(options.level.map(|level| format!("--level={level}")));
    words.extend(options.offline.then(|| "--offline".to_owned()));
    words.extend(options.allow.iter().map(|grant| format!("--allow={grant}")));
    let limits = serde_json::to_value(options.limits)?;
    let limits = limits.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    words.extend(
        limits.map(|(name, value)| format!("--limit={name}={}", value.to_string().trim_matches('"'))),
    );
    Ok(words)
}

/// As a process of its own, which has its own signals and says for itself how it went.
pub(super) fn hobble(words: impl IntoIterator<Item = String>) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    hobble_sandbox::open_files::restore_limit(&mut command);
    command.args(words).status()?;
    Ok(())
}
