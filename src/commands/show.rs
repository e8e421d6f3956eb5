//! `hobble show`: describes one task or run, or one of its nodes.

use crate::error::{Result, bail};
use hobble_broker::Machine;
use hobble_checkouts::{Task, TaskSummary};
use hobble_history::{Attempt, Catalog, NodeRun, Run, Undone};
use hobble_policy::{Hinted, printable, printable_line};
use serde_json::json;

use super::Context;
use crate::output::{self, Colour, aside, excerpt};
use crate::report::{self, quoted};
use crate::tasks;
use crate::terminal::outcome;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A task, a run's id, the start of one, or `last`
    #[arg(default_value = "last")]
    run: String,
    /// Show each attempt of this node, with its prompt, reply and check
    node: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let task = match context.task_on_record(&args.run)? {
        Some(task) => context.tasks()?.named(task.name()).cloned(),
        None => None,
    };
    context.with_catalog(|catalog| {
        let run = match (&task, &args.node) {
            (Some(task), _) => Run::clone(&task.run),
            (None, Some(_)) => catalog.find_usable(&args.run, &context.project(), Run::is_graph)?,
            (None, None) => catalog.find(&args.run, &context.project())?,
        };
        let name = match &args.node {
            Some(name) => name,
            None if let Some(task) = &task => return one_task(&context.machine, catalog, task, args.json),
            None if args.json => return output::json(&report::as_json(&context.machine, &run)?),
            None => return whole(&context.machine, catalog, &run),
        };
        let hint = format!("`hobble show {}` lists its nodes", run.id);
        match run.nodes.named(name) {
            Some(node) if args.json => output::json(&report::node_as_json(catalog, &run, node)?),
            Some(node) => one_node(catalog, &run, node),
            None => bail!(Hinted::new(format!("this run has no node `{name}`"), hint)),
        }
    })
}

fn one_task(machine: &Machine, catalog: &Catalog, task: &Task, as_json: bool) -> Result<()> {
    let (summary, reply) = (TaskSummary::of(catalog, [task]).pop(), task.last_reply(catalog));
    if as_json {
        let of_run = report::as_json(machine, &task.run)?;
        return output::json(&report::joined([json!(summary), of_run, json!({"reply": reply})]));
    }
    let (name, state) =
        (Colour::Bold.out(task.name()), tasks::colour(task.state).out(&task.state.to_string()));
    output::result(&format!("Task {name}: {state}\nGoal:{}", quoted(task.goal())))?;
    if let Some(detail) =
        summary.and_then(|summary| summary.detail).filter(|text| Some(text) != reply.as_ref())
    {
        output::result(&printable(&detail))?;
    }
    if let Some(reply) = reply {
        output::result(&format!("The agent's last reply:{}", quoted(&reply)))?;
    }
    output::result("")?;
    after_replies(machine, &task.run)
}

fn whole(machine: &Machine, catalog: &Catalog, run: &Run) -> Result<()> {
    report::replies(catalog, run)?.iter().try_for_each(|reply| output::result(reply))?;
    after_replies(machine, run)
}

fn after_replies(machine: &Machine, run: &Run) -> Result<()> {
    for notice in &run.notices {
        let node = notice.node.as_ref().map(|node| format!("{node}: ")).unwrap_or_default();
        output::result(&format!("note: {node}{}", printable(&notice.text)))?;
    }
    refusals(run, None)?;
    report::print(machine, run)?;
    if let Some(undone) = Undone::of(&machine.places, run) {
        output::result(&format!("It has since been {undone}."))?;
    }
    if run.is_asking() {
        aside(&format!("It needs your answer: `hobble answer {}` shows the question.", run.name()));
    }
    Ok(())
}

fn refusals(run: &Run, only: Option<&str>) -> Result<()> {
    let mut refused = run.refusals().filter(|call| only.is_none() || call.node.as_deref() == only);
    refused.try_for_each(|call| output::result(&report::refusal(call)))
}

fn one_node(catalog: &Catalog, run: &Run, whole: &NodeRun) -> Result<()> {
    for node in [whole].into_iter().chain(&whole.instances) {
        let (word, colour) = report::verdict_of_node(node);
        let item = node.item.as_ref().map(|item| format!(" for {}", excerpt(item, 100))).unwrap_or_default();
        output::result(&format!("{} {}{item}", Colour::Bold.out(&node.id), colour.out(word)))?;
        if node.attempts.is_empty() && !node.detail.is_empty() {
            output::result(&printable(&node.detail))?;
        }
        for (number, attempt) in (1..).zip(&node.attempts) {
            output::result(&format!(
                "\n{}: {}",
                Colour::Bold.out(&format!("Attempt {number}")),
                summary(attempt)
            ))?;
            let reply = catalog.text(run, attempt.reply.as_ref())?.unwrap_or_default();
            let check = attempt.check.as_ref().map(|check| format!("$ {}\n{}", check.command, check.output));
            for (label, text) in
                [("Prompt", &*attempt.prompt), ("Reply", &reply), ("Check", &check.unwrap_or_default())]
            {
                if !text.trim().is_empty() {
                    output::result(&format!("  {label}:{}", quoted(text)))?;
                }
            }
        }
        refusals(run, Some(&node.id))?;
    }
    Ok(())
}

fn summary(attempt: &Attempt) -> String {
    let word =
        attempt.next.as_ref().map_or("not finished", |next| outcome(next, attempt.fault, attempt.started).0);
    let parts = [
        Some(word.to_owned()),
        (attempt.round > 0).then(|| format!("round {}", attempt.round + 1)),
        attempt.seconds.map(report::time),
        Some(report::spent((attempt.cost_usd.unwrap_or_default(), attempt.cost_usd.is_some()))),
        attempt.tokens.map(|used| format!("{} tokens in and {} out", used.input, used.output)),
        (!attempt.detail.is_empty()).then(|| printable_line(&attempt.detail)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
