//! What `run`, `resume` and `answer` share: the options of an invocation, and its report and exit code.

use std::process::ExitCode;
use std::time::Duration;

use crate::error::Result;
use hobble_broker::Machine;
use hobble_checkouts::{Task, TaskState, TaskSummary, Tasks};
use hobble_flows::FlowError;
use hobble_history::{Catalog, Run, Status};
use hobble_journal::{Answer, Choices, RunId};
use serde_json::json;

use super::{RuntimeArg, TermsArgs, pick};
use crate::linked::PageArgs;
use crate::output::{self, aside, complain, dim, excerpt};
use crate::terminal::Questions;
use crate::{asked, report, tasks};

pub(super) const WAITING: u8 = 2;
const NO_BUILD_EVIDENCE: u8 = 3;
const BASELINE_FAILED: u8 = 5;
const REMOTE_CHANGED: u8 = 6;
const MAX_QUESTION_LINES: usize = 40;

#[derive(clap::Args)]
pub(super) struct InvocationArgs {
    #[command(flatten)]
    pub(super) runtime: RuntimeArg,
    /// At a usage limit, go on with this runtime instead of waiting
    #[arg(long, value_name = "RUNTIME")]
    fallback: Option<String>,
    /// How many nodes may run at once [default: the graph's, or 4]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    concurrency: Option<i64>,
    /// After a failure, go on with the nodes that do not depend on it
    #[arg(long)]
    continue_on_fail: bool,
    /// Start no more agents once the whole run has cost this much
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget_usd: Option<f64>,
    /// How long to wait for usage limits and outages before pausing; 0s never waits [default: 12h]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_wait: Option<Duration>,
    /// Pass this gate without asking
    #[arg(long, value_name = "GATE")]
    auto_approve: Vec<String>,
    /// Stay at a gate until `hobble answer` is used, instead of exiting with 2
    #[arg(long)]
    pub(super) wait: bool,
    /// Return once the run has started, and go on in the background
    #[arg(long)]
    pub(super) detach: bool,
    /// Exit with 6 if the run has pushed, opened a pull request or sent data
    #[arg(long)]
    forbid_remote_changes: bool,
    /// What to do when an action needs your yes
    #[arg(long, value_enum, default_value_t)]
    pub(super) questions: Questions,
    #[command(flatten)]
    pub(super) terms: TermsArgs,
    /// Print the result as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) page: PageArgs,
}

impl InvocationArgs {
    /// Prints the nodes of a dry run.
    pub(super) fn list(&self, nodes: &[&str]) -> Result<ExitCode> {
        if self.json { output::json(&json!({"nodes": nodes})) } else { output::result(&nodes.join("\n")) }?;
        Ok(ExitCode::SUCCESS)
    }

    pub(super) fn choices(&self) -> Choices {
        Choices {
            runtime: self.runtime.runtime.clone(),
            fallback: self.fallback.clone(),
            concurrency: self.concurrency.and_then(|count| count.try_into().ok()).filter(|count| *count > 0),
            continue_on_fail: self.continue_on_fail,
            budget_usd: self.budget_usd,
            max_wait: self.max_wait,
            auto_approve: self.auto_approve.iter().cloned().collect(),
            forbid_remote_changes: self.forbid_remote_changes,
        }
    }
}

pub(super) fn dollars(text: &str) -> Result<f64, &'static str> {
    let usd = text.parse().ok().filter(|usd: &f64| usd.is_finite() && *usd > 0.0);
    usd.ok_or("write a number above 0, such as 2.50")
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = jiff::fmt::friendly::SpanParser::new().parse_unsigned_duration(text).ok();
    parsed.or((text == "0").then_some(Duration::ZERO)).ok_or("write it like 90m or 6h")
}

pub(super) fn time_limit(text: &str) -> Result<Duration, &'static str> {
    const A_YEAR: Duration = Duration::from_hours(365 * 24);
    let limit = Some(duration(text)?).filter(|limit| !limit.is_zero() && *limit <= A_YEAR);
    limit.ok_or("write a time above zero and under a year, such as 90m")
}

/// The exit code for an error. Some that come before the work have their own.
pub(super) fn code_of(error: &crate::error::CommandError) -> u8 {
    match error.downcast_ref() {
        Some(FlowError::NoBuildEvidence { .. }) => NO_BUILD_EVIDENCE,
        Some(FlowError::Baseline(_)) => BASELINE_FAILED,
        Some(FlowError::Unfinished { is_paused: true, .. }) => WAITING,
        _ => 1,
    }
}

/// Reports on a run that has ended or paused, and gives its exit code.
pub(super) fn finish(machine: &Machine, id: &RunId, as_json: bool) -> Result<ExitCode> {
    let run = Catalog::open(&machine.places)?.read_just_ended(id)?;
    if as_json {
        output::json(&report::as_json(machine, &run)?)?
    } else {
        print(machine, &run)?
    }
    Ok(exit_code(&run))
}

pub(super) fn print(machine: &Machine, run: &Run) -> Result<()> {
    aside("");
    if let Some(task) = with_tries(run).filter(|task| task.state == TaskState::Ready) {
        pick::print(&task)?;
        let summary = TaskSummary::of(&Catalog::open(&machine.places)?, [&task]);
        return output::result(&format!("\n{}", tasks::rows(&summary)));
    }
    if run.changed_nothing {
        for reply in report::replies(&Catalog::open(&machine.places)?, run)? {
            output::result(&reply)?;
        }
        for call in run.refusals() {
            output::result(&format!("{}\n", report::refusal(call)))?;
        }
    }
    let changes = report::print(machine, run)?;
    for question in run.questions.open() {
        output::result(&format!("\n{}", asked::describe(machine, run, question, MAX_QUESTION_LINES)?))?;
    }
    dim(&what_next(run, !changes.is_empty()));
    Ok(())
}

/// The exit code for a run. It also names each remote change that was forbidden.
pub(super) fn exit_code(run: &Run) -> ExitCode {
    let forbidden = run.forbidden_remote_changes();
    for call in &forbidden {
        complain(&format!("a remote change was made: {}", excerpt(&call.action, 100)));
    }
    match run.status {
        _ if !forbidden.is_empty() => REMOTE_CHANGED.into(),
        Status::Passed => ExitCode::SUCCESS,
        _ if with_tries(run).is_some_and(|task| task.state == TaskState::Ready) => ExitCode::SUCCESS,
        Status::Paused => WAITING.into(),
        _ => ExitCode::FAILURE,
    }
}

/// The task of a run that makes several tries. One that is ready counts, however the others have ended.
fn with_tries(run: &Run) -> Option<Task> {
    run.tasks.iter().find(|task| task.spec.are_tries)?;
    Tasks::of_run(&run.clone().into()).pop()
}

fn what_next(run: &Run, has_changes: bool) -> String {
    let undo = if has_changes { ", `hobble diff`, `hobble undo`" } else { "" };
    let name = run.name();
    // A resumed run may no longer be the last.
    let id = if run.invocations > 1 || run.tasks.len() == 1 { format!(" {name}") } else { String::new() };
    let look = format!("`hobble show{id}` for the replies, `hobble audit` for each call{undo}");
    match &run.pause {
        Some(why) if run.is_asking() => format!("Paused: {}.", excerpt(why, 400)),
        Some(why) => format!("Paused: {}\nNext: `hobble resume {name}` goes on.", excerpt(why, 400)),
        None if run.is_no_change() => format!(
            "Next: `hobble resume {name}` starts the work again, and its `--allow` says yes to what was refused; \
             `hobble audit` lists each call."
        ),
        None if run.status == Status::Passed || is_rejected(run) => format!("Next: {look}."),
        None => format!("Next: `hobble resume {name}` runs what has not passed; {look}."),
    }
}

/// Whether all that failed is gates that were rejected for good, which resuming does not ask again.
fn is_rejected(run: &Run) -> bool {
    let refused =
        run.questions.closed().filter(|question| question.is_gate() && question.answer == Some(Answer::No));
    let gates: Vec<&String> = refused.filter_map(|question| question.node.as_ref()).collect();
    let mut failed = run.nodes.iter().filter(|node| node.status == Status::Failed).peekable();
    run.status == Status::Failed && failed.peek().is_some() && failed.all(|node| gates.contains(&&node.id))
}
