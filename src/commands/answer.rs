//! `hobble answer`: shows a run's open questions, or answers one.

use std::process::ExitCode;

use crate::error::{Result, bail};
use hobble_engine::{Decision, Delivery, answer};
use hobble_history::Run;
use hobble_journal::Answer;
use hobble_policy::Hinted;

use super::{Context, resume};
use crate::asked::{self, Length};
use crate::linked::PageArgs;
use crate::output::{self, aside};
use crate::terminal::Questions;

const ELSEWHERE: &str =
    "`hobble runs` lists the runs of every project, and `hobble answer RUN` works anywhere";

#[derive(clap::Args)]
#[command(
    after_help = "With no answer, it shows what is open. If no process holds the run, it is resumed here."
)]
pub(crate) struct Args {
    /// A run's id, the start of one, or `last` [default: this project's runs that have a question]
    run: Option<String>,
    /// A gate's id or a question's number, if several are open
    question: Option<String>,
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
    /// At a gate: what should change
    #[arg(long, value_name = "TEXT", requires = "answer", allow_hyphen_values = true)]
    comment: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (machine, project) = (&context.machine, context.project());
    let (runs, _) = context.with_catalog(|catalog| match &args.run {
        Some(name) => Ok(vec![catalog.find_usable(name, &project, Run::can_be_followed)?]),
        None => Ok(catalog.of(&project).filter(|run| run.questions.open().next().is_some()).collect()),
    })?;
    let chosen = [
        (args.yes, Answer::Yes),
        (args.no, Answer::No),
        (args.always, Answer::Always),
        (args.everywhere, Answer::Everywhere),
    ];
    let Some((_, chosen)) = chosen.into_iter().find(|(is_given, _)| *is_given) else {
        return list(args, context, &runs);
    };
    let (run, question) = match (runs.as_slice(), &args.question) {
        ([run], Some(name)) => (
            run,
            name.parse()
                .ok()
                .filter(|_| run.nodes.named(name).is_none())
                .map_or_else(|| resume::question_at(run, name), Ok)?,
        ),
        _ => match open(&runs).collect::<Vec<_>>().as_slice() {
            [(run, only)] => (*run, only.id),
            [] if args.run.is_none() => {
                bail!(Hinted::new("no question is open in this project", ELSEWHERE))
            }
            [] => bail!("no question is open"),
            _ => bail!(Hinted::new(
                "several questions are open",
                "`hobble answer` lists them, each with its command"
            )),
        },
    };
    let decision = Decision { question, answer: chosen, comment: args.comment.clone().unwrap_or_default() };
    match answer(machine, &run.id, &decision)? {
        Delivery::ByResuming(resumption) => {
            resume::carry_out(machine, *resumption, Questions::default(), &PageArgs::NONE, args.json)
        }
        Delivery::Taken if args.json => {
            output::json(&serde_json::json!({"run": run.id, "question": question, "answer": chosen}))?;
            Ok(ExitCode::SUCCESS)
        }
        Delivery::Taken => {
            aside(&format!("Run {} has your answer to question {question}.", run.id));
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn open(runs: &[Run]) -> impl Iterator<Item = (&Run, &hobble_history::Question)> {
    runs.iter().flat_map(|run| run.questions.open().map(move |question| (run, question)))
}

fn list(args: &Args, Context { machine, .. }: &Context, runs: &[Run]) -> Result<ExitCode> {
    let is_meant = |question: &hobble_history::Question| {
        args.question
            .as_ref()
            .is_none_or(|name| question.node.as_ref() == Some(name) || question.id.to_string() == *name)
    };
    let open = open(runs).filter(|(_, question)| is_meant(question));
    if args.json {
        let all = open.map(|(run, question)| asked::as_json(machine, run, question));
        output::json(&all.collect::<Result<Vec<_>>>()?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let all = open.map(|(run, question)| asked::describe(machine, run, question, Length::Whole));
    match all.collect::<Result<Vec<_>>>()?.join("\n\n") {
        none if none.is_empty() && args.run.is_none() => {
            aside(&format!("No question is open in this project. {ELSEWHERE}."))
        }
        none if none.is_empty() => aside("No question is open."),
        text => output::result(&text)?,
    }
    Ok(ExitCode::SUCCESS)
}
