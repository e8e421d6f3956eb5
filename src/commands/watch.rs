//! `hobble watch`: follows another process's work until it ends or pauses, and takes answers to its questions.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IsTerminal};
use std::process::{Command, ExitCode, Stdio};
use std::thread::{self, ScopedJoinHandle};
use std::time::Duration;

use crate::error::{Result, ensure};
use hobble_broker::{Stop, StopReason, User};
use hobble_flows::{Batch, Followed, Follower, is_handed_over, require_baseline};
use hobble_history::{Catalog, Question, Run, Status};
use hobble_journal::{Answer, Asked, QuestionId, Record};
use serde_json::json;

use super::batch::{self, Form};
use super::{Context, exit, invocation};
use crate::terminal::{Progress, Questions, TaskUser, Terminal, stop_on_signals};
use crate::{asked, output, report};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_QUESTION_LINES: usize = 40;

#[derive(clap::Args)]
#[command(
    after_help = "At a terminal it asks the questions that wait. Ctrl-C stops the watching, and not the work."
)]
pub(crate) struct Args {
    /// A task's name, a run's id, the start of one, or `last`: all that the last command began
    #[arg(default_value = "last")]
    run: String,
    /// Exit as the command that did the work does
    #[arg(long)]
    exit_status: bool,
    /// Print each record as a line of JSON
    #[arg(long)]
    json: bool,
}

/// A question that is on the screen.
struct Asking<'s> {
    /// Its run's index among those followed, and its number.
    question: (usize, QuestionId),
    withdraw: Stop,
    thread: ScopedJoinHandle<'s, ()>,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (places, named) = (&context.machine.places, context.find_run_at_work(&args.run)?);
    // A baseline or a planner leads on to the work.
    let is_whole = args.run == "last" || named.tasks.is_empty() && named.status == Status::Running;
    let mut follower =
        if is_whole { Follower::of_batch(places, &named) } else { Follower::of_run(places, &named) }?;
    follow(args, context, &mut follower)?;

    let catalog = Catalog::open(places)?;
    let runs =
        follower.followed().iter().map(|one| catalog.read(&one.run.id)).collect::<Result<Vec<_>, _>>()?;
    let was_killed = runs.iter().any(|run| run.status == Status::Abandoned);
    let handed_over = Vec::from_iter(runs.iter().filter(|run| is_handed_over(run)).map(|run| run.id.clone()));
    if !handed_over.is_empty() {
        let context = &Context { machine: context.machine.clone(), directory: named.directory };
        let tasks = batch::tasks_of(context, &handed_over)?;
        if !args.json {
            batch::print(context, &tasks, Form::Text)?;
        }
        let is_whole = tasks.len() == handed_over.len();
        return Ok(if args.exit_status { batch::exit_code(&tasks, is_whole) } else { exit(!was_killed) });
    }
    let last = runs.last().unwrap_or(&named);
    let batch = is_whole.then(|| Batch::of(&catalog, last.clone()));
    let work = batch.as_ref().map_or(Some(last), Batch::work);
    if !args.json {
        output::aside("");
        report::print(&context.machine, work.unwrap_or(last))?;
    }
    let is_goal_unmet = batch.as_ref().map_or(Ok(false), |batch| batch.is_goal_unmet(places, &catalog))?;
    Ok(match work {
        _ if !args.exit_status => exit(!was_killed),
        _ if last.status == Status::Paused => invocation::exit_code(last),
        Some(work) if !is_goal_unmet => invocation::exit_code(work),
        None if let Err(error) = require_baseline(last) => invocation::code_of(&error.into()).into(),
        _ => ExitCode::FAILURE,
    })
}

fn follow(args: &Args, context: &Context, follower: &mut Follower) -> Result<()> {
    let stop = &stop_on_signals()?;
    let questions = if io::stdin().is_terminal() && !args.json { Questions::Auto } else { Questions::Refuse };
    let terminal = &Terminal::new(questions, Progress::EveryCallAndQuestion);
    let mut tasks = BTreeMap::<usize, TaskUser>::new();
    let show = |tasks: &mut BTreeMap<usize, _>, index: usize, one: &Followed, record: &Record| {
        match (&one.task, args.json) {
            (None, true) => return output::result(&serde_json::to_string(record)?),
            (Some(_), true) => {
                return output::result(
                    &report::joined([json!({"run": one.run.id}), json!(record)]).to_string(),
                );
            }
            (None, false) => terminal.observe(record),
            (Some(name), false) => {
                tasks.entry(index).or_insert_with(|| terminal.for_task(name, terminal)).observe(record)
            }
        }
        Ok(())
    };
    let (mut asked, withdraw_all) = (BTreeSet::new(), stop.or(&Stop::default()));
    thread::scope(|scope| {
        let mut asking: Option<Asking> = None;
        let followed = loop {
            // Before the records are read, since an answer may have resumed a run.
            asking.take_if(|asking| asking.thread.is_finished());
            let goes_on = match follower.poll(|index, one, record| show(&mut tasks, index, one, record)) {
                Ok(goes_on) => goes_on,
                Err(error) => break Err(error),
            };
            for (index, one) in follower.followed().iter().enumerate() {
                if let Some(task) = tasks.get(&index) {
                    task.set_status(one.status());
                }
            }
            let mut open = follower.questions();
            if let Some(Asking { question: shown, withdraw, .. }) = &asking {
                if !open.any(|(index, _, question)| (index, question.id) == *shown) {
                    withdraw.trigger(StopReason::Cancelled);
                }
            } else if terminal.can_ask()
                && let Some((index, one, question)) =
                    open.find(|(index, _, question)| asked.insert((*index, question.id)))
            {
                let (run, task, question) = (one.run.clone(), one.task.clone(), question.clone());
                let (id, withdraw) = (question.id, withdraw_all.or(&Stop::default()));
                let until = withdraw.clone();
                let thread = scope.spawn(move || {
                    if let Err(error) = ask(context, terminal, &run, task.as_deref(), &question, &until) {
                        terminal.undisturbed(|| output::complain(&error.explain()));
                    }
                });
                asking = Some(Asking { question: (index, id), withdraw, thread });
            }
            if stop.reason().is_some() || !goes_on && asking.is_none() {
                break Ok(());
            }
            thread::sleep(POLL_INTERVAL);
        };
        withdraw_all.trigger(StopReason::Cancelled);
        followed
    })
}

/// Asks a question, and has `hobble answer --detach` deliver the answer. Work that this resumes is then no part of
/// the watching process.
fn ask(
    context: &Context,
    terminal: &Terminal,
    run: &Run,
    task: Option<&str>,
    question: &Question,
    stop: &Stop,
) -> Result<()> {
    let line = |prompt: &str| {
        let text = asked::describe(&context.machine, run, question, MAX_QUESTION_LINES)?;
        Result::<_>::Ok(terminal.line(&format!("\n{text}\n{prompt}"), stop).unwrap_or_default())
    };
    let (flag, comment) = match &question.asked {
        Asked::Call(call) => match terminal.ask_for(task, question.node.as_deref(), call, stop) {
            Answer::Yes => ("--yes", None),
            Answer::No => ("--no", None),
            Answer::Always => ("--always", None),
            Answer::Everywhere => ("--everywhere", None),
            Answer::NobodyToAsk | Answer::Ahead => return Ok(()),
        },
        Asked::Gate { .. } => {
            match line("Type `yes` to approve it, or press Enter to leave it open: ")?.to_lowercase().as_str()
            {
                "y" | "yes" => ("--yes", None),
                _ => return Ok(()),
            }
        }
        Asked::Agent { .. } => match line("Your answer, or Enter to leave it open: ")? {
            words if words.is_empty() => return Ok(()),
            words => ("--yes", Some(format!("--comment={words}"))),
        },
    };
    // Neither Ctrl-C nor a closed terminal is a no.
    if stop.reason().is_some() || !terminal.can_ask() {
        return Ok(());
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["answer", run.id.as_str(), &question.id.to_string(), "--detach", flag]).args(comment);
    let answered = command.stdin(Stdio::null()).output()?;
    let said = String::from_utf8_lossy(&answered.stderr);
    ensure!(answered.status.success(), "{}", said.trim().trim_start_matches("error: "));
    Ok(())
}
