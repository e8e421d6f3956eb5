//! `hobble answer`: shows the open questions, or answers one.

use std::process::ExitCode;

use crate::error::{Result, bail, ensure};
use hobble_broker::Machine;
use hobble_checkouts::Task;
use hobble_engine::{Decision, Delivery, answer};
use hobble_history::{Catalog, Question, Run};
use hobble_journal::Answer;
use hobble_policy::Hinted;
use serde_json::json;

use super::{Context, resume, revise};
use crate::asked;
use crate::linked::PageArgs;
use crate::output::{self, aside};
use crate::terminal::Questions;

const ELSEWHERE: &str =
    "`hobble runs --all` lists the runs of every project, and `hobble answer RUN` works anywhere";

#[derive(clap::Args)]
#[command(
    after_help = "With no answer, it shows what is open. If no process holds the run, it is resumed here.\n\n\
    An agent's question takes words: hobble answer TASK 'Keep the old name'"
)]
pub(crate) struct Args {
    /// A task's name, a run's id, the start of one, or `last` [default: all in this project that have a question]
    #[arg(value_name = "TASK")]
    run: Option<String>,
    /// If several are open: a node's id or a question's number
    question: Option<String>,
    /// For an agent's question: your answer, or an option's number. `-` reads standard input
    #[arg(conflicts_with = "comment")]
    text: Option<String>,
    /// Allow it this once, or pass the gate
    #[arg(long, visible_alias = "approve", group = "answer")]
    yes: bool,
    /// Refuse it. At a gate that is for good, unless --comment sends the work back
    #[arg(long, visible_alias = "reject", group = "answer")]
    no: bool,
    /// Allow it in this project from now on
    #[arg(long, group = "answer")]
    always: bool,
    /// Allow it in every project from now on
    #[arg(long, group = "answer")]
    everywhere: bool,
    /// At a gate: what should change. For an agent's question: your answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
    /// Return once the run has started, and go on in the background
    #[arg(long)]
    pub(super) detach: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub(super) json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let Found { runs, task } = find(args.run.as_deref(), context)?;
    let own = task.as_ref().map(|task| Vec::from_iter(task.questions().iter().map(|question| question.id)));
    let mut open =
        Vec::from_iter(runs.iter().flat_map(|run| run.questions.open().map(move |one| (run, one))));
    open.retain(|(_, question)| own.as_ref().is_none_or(|own| own.contains(&question.id)));

    let (mut which, mut text) = (args.question.as_ref(), args.text.as_ref().or(args.comment.as_ref()));
    let chosen = [
        (args.yes, Answer::Yes),
        (args.no, Answer::No),
        (args.always, Answer::Always),
        (args.everywhere, Answer::Everywhere),
    ];
    let chosen = chosen.into_iter().find_map(|(is_given, answer)| is_given.then_some(answer));
    if text.is_none() && chosen.is_none() {
        text = which.take_if(|word| is_an_answer(word, &open, task.is_some()));
    }
    if text.is_none() && chosen.is_none() {
        open.retain(|(_, question)| which.is_none_or(|name| is_named(question, name)));
        return list(args, &context.machine, &open).map(|()| ExitCode::SUCCESS);
    }

    let (run, question) = match (&runs[..], which, &open[..]) {
        ([run], Some(name), _) => match name.parse() {
            Ok(number) if run.nodes.named(name).is_none() => (run, number),
            _ => (run, resume::question_at(run, name)?),
        },
        (.., [(run, only)]) => (*run, only.id),
        (.., []) if let Some(task) = &task => {
            let hint = format!("`hobble revise {} COMMENT` sends it back", task.name());
            bail!(Hinted::new(format!("the task `{}` has no open question", task.name()), hint))
        }
        (.., []) if args.run.is_none() => {
            bail!(Hinted::new("no question is open in this project", ELSEWHERE))
        }
        (.., []) => bail!("no question is open"),
        _ => {
            let hint = "`hobble answer` lists them, each with its command";
            bail!(Hinted::new("several questions are open", hint))
        }
    };
    let comment = text.map(|text| revise::read_comment(text)).transpose()?.unwrap_or_default();
    if chosen.is_none() {
        let takes_words = run.questions.get(question).is_none_or(Question::is_agents);
        ensure!(takes_words, Hinted::new("that question takes a yes or a no", "add --yes or --no"));
        ensure!(
            !comment.trim().is_empty(),
            Hinted::new("the answer is empty", "say what the agent should do")
        );
    }
    let decision = Decision { question, answer: chosen.unwrap_or(Answer::Yes), comment };
    let of_an_agent = run.questions.get(question).filter(|question| question.is_agents());
    let (machine, task) = (&context.machine, of_an_agent.and_then(|question| asked::task_of(run, question)));
    match answer(machine, &run.id, &decision)? {
        Delivery::ByResuming(resumption) if let Some(task) = &task => {
            revise::carry_out(machine, task, *resumption, Questions::default(), &PageArgs::NONE, args.json)
        }
        Delivery::ByResuming(resumption) => {
            resume::carry_out(machine, *resumption, Questions::default(), &PageArgs::NONE, args.json)
        }
        Delivery::Taken => {
            if args.json {
                output::json(&json!({"run": run.id, "question": question, "answer": decision.answer}))?
            } else {
                aside(&format!("Run {} has your answer to question {question}.", run.id))
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// What a name means.
struct Found {
    runs: Vec<Run>,
    task: Option<Task>,
}

/// With no name, the project's runs that ask, less those whose tasks are all closed.
fn find(name: Option<&str>, context: &Context) -> Result<Found> {
    let Some(name) = name else {
        let is_open = |run: &Run| run.tasks.is_empty() || run.tasks.iter().any(|task| task.closed.is_none());
        let asking = |catalog: &Catalog| {
            Ok(catalog.of(&context.project()).filter(Run::is_asking).filter(is_open).collect())
        };
        return Ok(Found { runs: context.with_catalog(asking)?, task: None });
    };
    let Some(task) = context.task_on_record(name)? else {
        return Ok(Found { runs: vec![context.find_run(name, Run::can_be_followed)?], task: None });
    };
    task.require_not_discarded()?;
    Ok(Found { runs: vec![Run::clone(&task.run)], task: Some(task) })
}

/// Whether the one word after a name is an answer. Otherwise it says which question to show.
fn is_an_answer(word: &str, open: &[(&Run, &Question)], is_for_a_task: bool) -> bool {
    match open {
        // A number is then an option's.
        [(_, only)] if only.is_agents() => only.node.as_deref() != Some(word),
        _ if open.iter().any(|(_, question)| is_named(question, word)) => false,
        _ => is_for_a_task || open.iter().any(|(_, question)| question.is_agents()),
    }
}

fn is_named(Question { id, node, .. }: &Question, name: &str) -> bool {
    node.as_deref() == Some(name) || id.to_string() == name
}

fn list(args: &Args, machine: &Machine, open: &[(&Run, &Question)]) -> Result<()> {
    if args.json {
        let all = open.iter().map(|(run, question)| asked::as_json(machine, run, question));
        return output::json(&all.collect::<Result<Vec<_>>>()?);
    }
    let all = open.iter().map(|(run, question)| asked::describe(machine, run, question, usize::MAX));
    match &*all.collect::<Result<Vec<_>>>()?.join("\n\n") {
        "" if args.run.is_none() => aside(&format!("No question is open in this project. {ELSEWHERE}.")),
        "" => aside("No question is open."),
        text => output::result(text)?,
    }
    Ok(())
}
