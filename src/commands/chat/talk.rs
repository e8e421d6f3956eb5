//! The conversation in a terminal.

use std::io;
use std::process::{Command, ExitCode};

use anyhow::{Context as _, Result};
use hobble_agents::{AgentError, Audience, Model, Setback, Shown};
use hobble_broker::{BrokerError, Stop};
use hobble_engine::{Catalog, Chat, Sitting};
use hobble_policy::{Dollars, Grant, Remembered, printable_line};

use super::attendant::Attendant;
use super::choose::{choose, remember};
use super::prompt::Prompt;
use super::slash::{self, Aside, Break, Line, Work};
use super::{Args, mention_price};
use crate::commands::Context;
use crate::commands::interactive::choose_level;
use crate::output::{Colour, aside, labelled};
use crate::report::dollars;

const WARN_AT: f64 = 0.8;
const PLANNING: &str =
    "[hobble: the user has turned plan mode on. Look, and propose a plan. Change nothing.]\n";
const NOT_PLANNING: &str = "[hobble: the user has turned plan mode off. You may change the project.]\n";
const UNDONE: &str = "[hobble: the user may have taken back your last change. Read files again.]\n";

struct Talk<'a> {
    context: &'a Context,
    attendant: &'a Attendant,
    prompt: &'a mut Prompt,
}

pub(super) fn run(args: &Args, mut context: Context) -> Result<ExitCode> {
    context.workspace()?;
    let attendant = Attendant::new(args.questions)?;
    let (machine, terminal) = (&context.machine, &attendant.terminal);
    let model = match Model::find(machine, args.model.as_deref()) {
        Err(AgentError::NoModel(_)) => {
            let (chosen, _) = attendant.interruptibly(|stop| choose(machine, terminal, stop));
            chosen?.context("no model was chosen")?
        }
        found => found?,
    };
    if !machine.terms(Some(context.workspace()?.root()))?.level_is_chosen {
        attendant.interruptibly(|stop| choose_level(&context, terminal, stop)).0?;
    }
    let mut chat = super::open(args, &context, model)?;
    if let Some(reply) = chat.dialogue.last_reply() {
        dim(&format!("Conversation {} goes on. The agent last said:", chat.id));
        [Shown::Words(reply), Shown::EndOfWords].into_iter().for_each(|shown| attendant.show(shown));
    }
    chat.news = if chat.is_read_only { PLANNING } else { "" }.to_owned();
    dim(&format!(
        "{}. `/help` lists the commands, and Esc interrupts.",
        printable_line(chat.dialogue.model().name())
    ));

    let mut prompt = Prompt::new(chat.typed_before())?;
    loop {
        let mut talk = Talk { context: &context, attendant: &attendant, prompt: &mut prompt };
        let next = match talk.next(&mut chat)? {
            Err(next) => next,
            Ok(first) => {
                let stop = attendant.end.or(&Stop::default());
                let converse = |sitting: &mut Sitting| (talk.converse(sitting, first, &stop), true);
                chat.sit(&context.machine, (&attendant, Some(&attendant)), &stop, converse)??
            }
        };
        match next {
            Break::Exit => break,
            other => take_break(other, &mut chat, &mut context, &attendant)
                .unwrap_or_else(|error| complain(&error)),
        }
    }
    if chat.dialogue.runs().next().is_some() {
        dim(
            "`hobble chat --resume` goes on from here. `hobble diff` shows what changed, and `hobble undo` takes it back.",
        );
    }
    Ok(ExitCode::SUCCESS)
}

impl Talk<'_> {
    /// Reads until a line needs a run, or needs there to be none.
    fn next(&mut self, chat: &mut Chat) -> Result<Result<Work, Break>> {
        while let Some(text) =
            self.prompt.read(&self.attendant.terminal, if chat.is_read_only { "plan> " } else { "> " })?
        {
            match slash::parse(text) {
                Ok(Line::Work(work)) => return Ok(Ok(work)),
                Ok(Line::Break(next)) => return Ok(Err(next)),
                Ok(Line::Aside(aside)) => {
                    self.attend_to(aside, chat).unwrap_or_else(|error| complain(&error))
                }
                Err(error) => complain(&error),
            }
        }
        Ok(Err(Break::Exit))
    }

    fn converse(&mut self, sitting: &mut Sitting, mut work: Work, run: &Stop) -> Result<Break> {
        loop {
            let (done, ahead) = self.attendant.interruptibly(|stop| match &work {
                Work::Message(text) => {
                    sitting.keep_typed(text)?;
                    sitting.say(text, &stop.or(run)).map(drop)
                }
                Work::Compact => sitting.compact(&stop.or(run)),
            });
            self.prompt.ahead = ahead;
            match done {
                Ok(()) => {}
                Err(AgentError::Broker(BrokerError::Stopped(_))) => dim("Interrupted."),
                Err(error @ AgentError::Setback(Setback::OverBudget, _)) => {
                    complain(&format!("{error}\nhint: `/cost USD` raises the ceiling"));
                }
                Err(error) => complain(&error),
            }
            if run.reason().is_some() {
                return Ok(Break::Exit);
            }
            show_meter(sitting.chat);
            work = match self.next(sitting.chat)? {
                Ok(work) => work,
                Err(next) => return Ok(next),
            };
        }
    }

    fn attend_to(&self, aside: Aside, chat: &mut Chat) -> Result<()> {
        let machine = &self.context.machine;
        match aside {
            Aside::Help => crate::output::aside(slash::HELP),
            Aside::Level => {
                let level = machine.terms(Some(self.context.workspace()?.root()))?.level;
                dim(&format!("The level is {level}: the agent {}.", level.meaning()));
            }
            Aside::Cost(ceiling) => {
                let meter = &chat.dialogue.meter;
                meter.set_ceiling(ceiling.map(Dollars::get).or(meter.ceiling()));
                show_meter(chat);
            }
            Aside::Diff => match chat.first_point(&Catalog::open(&machine.places)?) {
                Some(point) => hobble(&["diff", &point.to_string()])?,
                None => dim("Nothing has changed yet."),
            },
            Aside::Model(name) => {
                let terminal = &self.attendant.terminal;
                let chosen = match name {
                    Some(name) => Some(remember(machine, &name)?),
                    None => self.attendant.interruptibly(|stop| choose(machine, terminal, stop)).0?,
                };
                chosen.into_iter().for_each(|model| chat.dialogue.set_model(model));
                dim(&format!("The model is {}.", printable_line(chat.dialogue.model().name())));
                mention_price(chat.dialogue.model());
            }
        }
        Ok(())
    }
}

fn take_break(what: Break, chat: &mut Chat, context: &mut Context, attendant: &Attendant) -> Result<()> {
    match what {
        Break::Exit => {}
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
        Break::Undo => match chat.last_change(&context.machine)? {
            Some((run, turn)) => {
                chat.news += UNDONE;
                hobble(&["undo", run.as_str(), "--turn", &turn.to_string()])?;
            }
            None => dim("This conversation has changed nothing that is left to take back."),
        },
        Break::Auto(goal) => {
            anyhow::ensure!(
                !chat.is_read_only,
                "the project is read-only\nhint: `/plan` lets the agent change it"
            );
            let options = &context.machine.options;
            let mut words =
                vec!["--runtime=builtin".to_owned(), format!("--model={}", chat.dialogue.model().name())];
            let question = "Which command builds and tests this project? Enter alone goes on without one: ";
            let (check, _) = attendant.interruptibly(|stop| {
                attendant.terminal.line(question, stop).filter(|_| stop.reason().is_none())
            });
            words.push(match check.context("the goal was not handed on")?.as_str() {
                "" => "--accept-no-build-evidence".to_owned(),
                command => format!("--verify-cmd={command}"),
            });
            words.extend(options.level.map(|level| format!("--level={level}")));
            words.extend(options.offline.then(|| "--offline".to_owned()));
            words.extend(options.allow.iter().map(|grant: &Grant| format!("--allow={grant}")));
            let limits = serde_json::to_value(options.limits)?;
            let limits = limits.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            words.extend(
                limits.map(|(name, value)| format!("--limit={name}={}", value.to_string().trim_matches('"'))),
            );
            let flags = words.iter().map(String::as_str);
            hobble(&Vec::from_iter(["auto"].into_iter().chain(flags).chain(["--", &goal])))?;
        }
        Break::Integrate => hobble(&["integrate", "last"])?,
    }
    Ok(())
}

/// As a process of its own, which has its own signals and says for itself how it went.
fn hobble(words: &[&str]) -> Result<()> {
    Command::new(std::env::current_exe()?).args(words).status()?;
    Ok(())
}

fn show_meter(chat: &Chat) {
    let (spent, ceiling) =
        (chat.dialogue.meter.spent(), chat.dialogue.meter.ceiling().unwrap_or(f64::INFINITY));
    let cost = match spent.usd() {
        Some(usd) => format!("{} of {}", dollars(usd), dollars(ceiling)),
        None if spent.known_usd > 0.0 => {
            format!("at least {} of {}", dollars(spent.known_usd), dollars(ceiling))
        }
        None => "cost unknown".to_owned(),
    };
    let (tokens, full) = (spent.tokens, chat.dialogue.percent_full());
    let colour = if spent.known_usd >= ceiling * WARN_AT { Colour::Yellow } else { Colour::Dim };
    let text = format!("{cost} · {} tokens in, {} out · context {full}% full", tokens.input, tokens.output);
    aside(&colour.on(&io::stderr(), &text));
}

fn dim(text: &str) {
    aside(&Colour::Dim.on(&io::stderr(), text));
}

fn complain(error: &impl ToString) {
    aside(&labelled("error", Colour::Red, &error.to_string()));
}
