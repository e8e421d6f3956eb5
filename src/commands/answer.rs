//! `hobble answer`: shows a run's open questions, or answers one.

use std::process::ExitCode;

use crate::error::{Result, bail};
use hobble_broker::Machine;
use hobble_engine::{Decision, Delivery, answer};
use hobble_history::{Question, Run};
use hobble_journal::Answer;
use hobble_policy::Hinted;
use serde_json::json;

use super::{Context, resume};
use crate::asked;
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
    let runs = context.with_catalog(|catalog| match &args.run {
        Some(name) => Ok(vec![context.find_run(name, Run::can_be_followed)?]),
        None => Ok(catalog.of(&project).filter(|run| run.is_asking()).collect()),
    })?;
    let chosen = [
        (args.yes, Answer::Yes),
        (args.no, Answer::No),
        (args.always, Answer::Always),
        (args.everywhere, Answer::Everywhere),
    ];
    let Some((_, chosen)) = chosen.into_iter().find(|(is_given, _)| *is_given) else {
        return list(args, machine, &runs).map(|()| ExitCode::SUCCESS);
    };
    let (run, question) = match (&runs[..], &args.question, &Vec::from_iter(open(&runs))[..]) {
        ([run], Some(name), _) => match name.parse() {
            Ok(number) if run.nodes.named(name).is_none() => (run, number),
            _ => (run, resume::question_at(run, name)?),
        },
        (.., [(run, only)]) => (*run, only.id),
        (.., []) if args.run.is_none() => {
            bail!(Hinted::new("no question is open in this project", ELSEWHERE))
        }
        (.., []) => bail!("no question is open"),
        _ => {
            let hint = "`hobble answer` lists them, each with its command";
            bail!(Hinted::new("several questions are open", hint))
        }
    };
    let decision = Decision { question, answer: chosen, comment: args.comment.clone().unwrap_or_default() };
    match answer(machine, &run.id, &decision)? {
        Delivery::ByResuming(resumption) => {
            return resume::carry_out(machine, *resumption, Questions::default(), &PageArgs::NONE, args.json);
        }
        Delivery::Taken if args.json => {
            output::json(&json!({"run": run.id, "question": question, "answer": chosen}))?
        }
        Delivery::Taken => aside(&format!("Run {} has your answer to question {question}.", run.id)),
    }
    Ok(ExitCode::SUCCESS)
}

fn open(runs: &[Run]) -> impl Iterator<Item = (&Run, &Question)> {
    runs.iter().flat_map(|run| run.questions.open().map(move |question| (run, question)))
}

fn list(args: &Args, machine: &Machine, runs: &[Run]) -> Result<()> {
    let open = open(runs).filter(|(_, Question { id, node, .. })| {
        args.question.iter().all(|name| node.as_ref() == Some(name) || id.to_string() == *name)
    });
    if args.json {
        let all = open.map(|(run, question)| asked::as_json(machine, run, question));
        return output::json(&all.collect::<Result<Vec<_>>>()?);
    }
    let all = open.map(|(run, question)| asked::describe(machine, run, question, usize::MAX));
    match &*all.collect::<Result<Vec<_>>>()?.join("\n\n") {
        "" if args.run.is_none() => aside(&format!("No question is open in this project. {ELSEWHERE}.")),
        "" => aside("No question is open."),
        text => output::result(text)?,
    }
    Ok(())
}
