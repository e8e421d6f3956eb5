//! `hobble resume`: goes on with a run, with the changes that the flags ask for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::error::{Result, bail, ensure};
use hobble_broker::Machine;
use hobble_engine::{Amendments, Decision, Resumption, WhichGraph};
use hobble_flows::{Batch, is_handed_over, task_name};
use hobble_history::{Run, Status};
use hobble_journal::{Answer, Purpose};
use hobble_policy::{Explain, Hinted};
use serde_json::{Value, json};

use super::Context;
use super::batch::{self, Form};
use super::invocation::{self, InvocationArgs};
use super::run::InputArgs;
use crate::linked::{Linked, PageArgs};
use crate::output::{self, aside, counted, note, some, warn};
use crate::terminal::{Progress, Questions, Terminal, stop_on_signals};

const MAX_NAMED_NODES: usize = 12;

#[derive(clap::Args)]
#[command(
    after_help = "It runs where the run began. If you have edited the graph's file, only the nodes that \
    differ, and those that depend on them, run again."
)]
pub(crate) struct Args {
    /// A task's name, a run's id, the start of one, or `last`: after `hobble do`, all its unfinished tasks
    #[arg(default_value = "last")]
    run: String,
    /// Pass this gate
    #[arg(long, value_name = "GATE")]
    approve: Vec<String>,
    /// Say no at this gate: for good, or with --comment to send the work back
    #[arg(long, value_name = "GATE")]
    reject: Vec<String>,
    /// What should change
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
    /// Also run the failed nodes of a run that was paused or killed
    #[arg(long)]
    retry_failed: bool,
    /// Run this node again, with all that depends on it
    #[arg(long, value_name = "NODE")]
    again: Vec<String>,
    /// Go on with this file as the graph
    #[arg(long, value_name = "FILE", conflicts_with = "keep_graph")]
    graph: Option<PathBuf>,
    /// Go on with the stored graph, even if its file was edited
    #[arg(long)]
    keep_graph: bool,
    #[command(flatten)]
    inputs: InputArgs,
    /// List what would run, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub(super) invocation: InvocationArgs,
    #[arg(long, hide = true)]
    no_skill_activation: bool,
    /// oh-my-graph needs these two again. Here they are stored with the run.
    #[arg(long, hide = true)]
    verify_cmd: Option<String>,
    #[arg(long, hide = true, requires = "verify_cmd")]
    verify_timeout: Option<String>,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (run, invocation) = (context.find_run(&args.run, Run::is_graph)?, &args.invocation);
    if let Some(command) = &args.verify_cmd {
        let hint = "leave out --verify-cmd; to change it, edit the graph's file";
        ensure!(is_verified_by(&run, command), Hinted::new("that is not this run's verify command", hint));
        note("the verify command and its timeout are those in the graph");
    }
    let answers = args.approve.iter().map(|gate| (gate, Answer::Yes));
    let answers = answers.chain(args.reject.iter().map(|gate| (gate, Answer::No)));
    let comment = args.comment.clone().unwrap_or_default();
    let decide = |(gate, answer): (&String, Answer)| {
        Result::<_>::Ok(Decision { question: question_at(&run, gate)?, answer, comment: comment.clone() })
    };
    let decisions = answers.map(decide).collect::<Result<Vec<_>>>()?;
    ensure!(!args.approve.iter().any(|gate| args.reject.contains(gate)), "a gate takes one answer");
    ensure!(args.comment.is_none() || !decisions.is_empty(), "--comment goes with --reject or --approve");
    if let (Status::Running, Some(Decision { question, .. })) = (run.status, decisions.first()) {
        let hint = format!("`hobble answer {} {question} --yes`, or `--no`", run.id);
        bail!(Hinted::new(format!("run {} is still running", run.id), hint));
    }
    let graph = match &args.graph {
        Some(file) => WhichGraph::File(context.directory.join(file)),
        // An answer is about the graph that asked.
        None if args.keep_graph || !decisions.is_empty() => WhichGraph::Stored,
        None => WhichGraph::Edited,
    };
    let amendments = Amendments {
        graph,
        inputs: args.inputs.read()?,
        choices: invocation.choices(),
        retry_failed: args.retry_failed,
        again: args.again.clone(),
        decisions,
        waits_at_gates: invocation.wait,
    };
    let is_for_one_run = args.graph.is_some()
        || !(amendments.decisions.is_empty() && amendments.again.is_empty() && amendments.inputs.is_empty());
    if args.run == "last" && is_handed_over(&run) && !is_for_one_run {
        return resume_batch(args, context, run, &amendments);
    }
    let resumption = Resumption::plan(&context.machine, &run.id, amendments)?;
    drop(run);
    if args.dry_run {
        announce(&resumption);
        return invocation.list(&resumption.to_run());
    }
    carry_out(&context.machine, resumption, invocation.questions, &invocation.page, invocation.json)
}

fn resume_batch(args: &Args, context: &Context, last: Run, amendments: &Amendments) -> Result<ExitCode> {
    let (machine, invocation) = (&context.machine, &args.invocation);
    // `last` may be another project's.
    let context = &Context { machine: machine.clone(), directory: last.directory.clone() };
    let batch = context.with_catalog(|catalog| Ok(Batch::of(catalog, last)))?;
    let all = Vec::from_iter(batch.handed_over().map(|run| run.id.clone()));
    let runs = batch.unfinished(&batch::tasks_of(context, &all)?, args.retry_failed);
    let names = Vec::from_iter(runs.iter().map(|run| task_name(run)));
    match names.len() {
        0 => aside("No task of the last batch was stopped or has failed, so none is resumed."),
        count => aside(&format!("Resuming {}: {}", counted(count, "task"), names.join(", "))),
    }
    if args.dry_run {
        let listed = if invocation.json {
            output::json(&json!({"tasks": names}))
        } else {
            output::result(&names.join("\n"))
        };
        return listed.map(|()| ExitCode::SUCCESS);
    }
    let terminal = Terminal::new(invocation.questions, Progress::EveryCall);
    let linked = Linked::for_tasks(runs.len(), &terminal, machine, &invocation.page);
    let user_of = |name: &str| terminal.for_task(name, &linked);
    let troubles = Batch::resume(machine, &runs, amendments, user_of, &stop_on_signals()?)?;
    drop(linked);
    drop(terminal);
    let resumed = Vec::from_iter(runs.iter().map(|run| run.id.clone()));
    let judged = if resumed.is_empty() { &all } else { &resumed };
    batch::finish(context, &all, judged, &troubles, if invocation.json { Form::JsonList } else { Form::Text })
}

pub(super) fn carry_out(
    machine: &Machine,
    resumption: Resumption,
    questions: Questions,
    page: &PageArgs,
    json: bool,
) -> Result<ExitCode> {
    announce(&resumption);
    let stale = resumption.stale.clone();
    let terminal = Terminal::new(questions, Progress::EveryCall);
    let id = resumption.run(&Linked::new(&terminal, machine, page), &stop_on_signals()?)?;
    drop(terminal);
    let code = invocation::finish(machine, &id, json)?;
    stale.iter().for_each(|refusal| warn(&refusal.explain()));
    Ok(code)
}

/// The lines that pin its scripts may come before it.
fn is_verified_by(run: &Run, command: &str) -> bool {
    let Purpose::Graph(source) = &run.purpose else { return false };
    let Ok(linted) = hobble_graph::lint("", &source.text, &BTreeMap::new()) else { return false };
    let nodes = linted.expanded.get("nodes").and_then(Value::as_array).into_iter().flatten();
    let mut stored = nodes.filter_map(|node| node.pointer("/success_check/verify/command")?.as_str());
    stored.any(|stored| stored == command || stored.ends_with(&format!("\n{command}")))
}

/// The last that `gate` asked, so that the engine can say what became of one that is no longer open.
pub(super) fn question_at(run: &Run, gate: &str) -> Result<u64> {
    let mut all = run.questions.open().chain(run.questions.closed().rev());
    let found = all.find(|question| question.node.as_deref() == Some(gate));
    let hint = format!("`hobble answer {}` lists what is open", run.id);
    Ok(found.ok_or_else(|| Hinted::new(format!("`{gate}` has asked nothing in run {}", run.id), hint))?.id)
}

fn announce(resumption: &Resumption) {
    resumption.notes.iter().for_each(|text| note(text));
    let Resumption { run, edited, undone, .. } = resumption;
    let to_run = resumption.to_run();
    let is_done = |id: &&str| run.nodes.named(id).is_some_and(|node| node.status == Status::Passed);
    let again: Vec<&str> = to_run.iter().copied().filter(is_done).collect();
    let kept = run.nodes.iter().filter(|node| node.status == Status::Passed).count() - again.len();
    aside(&format!("Resuming run {}: {} kept, {} left.", run.id, counted(kept, "passed node"), to_run.len()));
    let [edited, undone] = [edited, undone].map(|ids| Vec::from_iter(ids.iter().map(String::as_str)));
    for (label, ids) in [
        ("Edited, or with a new input", edited),
        ("Taken back by an undo", undone),
        ("Passed, and to run again", again),
    ] {
        if !ids.is_empty() {
            aside(&format!("{label}: {}", some(MAX_NAMED_NODES, &ids)));
        }
    }
}
