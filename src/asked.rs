//! An open question, with all that is needed to answer it.

use crate::error::Result;
use hobble_broker::Machine;
use hobble_checkouts::{Task, Tasks};
use hobble_history::{NodeRun, Question, Run, ShownChange};
use hobble_journal::{Answer, Asked, Basis};
use hobble_policy::{Masked, printable, printable_line};
use serde_json::{Value, json};

use crate::output::{Colour, at_most, counted, excerpt};
use crate::report;

pub(crate) fn as_json(machine: &Machine, run: &Run, question: &Question) -> Result<Value> {
    let changes = run.patches_at(&machine.places, &machine.secret_values(), question)?.into_iter().map(|ShownChange { change, patch, is_cut }| {
        json!({"workspace": change.workspace, "files": report::changes_as_json(&change.changes), "patch": patch, "patch_is_cut": is_cut})
    });
    Ok(report::joined([
        json!({"run": run.id, "task": task_of(run, question).as_ref().map(Task::name)}),
        json!(question),
        json!({"changes": Value::from_iter(changes)}),
    ]))
}

/// Each of its parts is cut to `most` lines.
pub(crate) fn describe(machine: &Machine, run: &Run, question: &Question, most: usize) -> Result<String> {
    let more = |more| format!("    and {}, which `hobble answer` shows", counted(more, "more line"));
    let quoted = |text: &str| {
        at_most(most, printable(text).lines().map(|line| format!("    | {line}")).collect(), more)
    };
    let (node, command) = (question.node.as_deref(), format!("hobble answer {} {}", run.id, question.id));
    let mut lines = Vec::new();
    match &question.asked {
        Asked::Call(call) => {
            let who = node.map_or_else(|| excerpt(&run.title(), 60), |node| format!("Node {node}"));
            lines.push(Colour::Yellow.out(&format!("{who} needs your yes")));
            lines.push(crate::terminal::labelled_parts(call));
            lines.extend(quoted(&call.action));
            lines.push(format!("  {command} --yes     allows {}", printable_line(&call.extent())));
            if call.is_for_once && call.takes(Answer::Always) {
                let grants = printable_line(&call.offered());
                lines.push(format!("  {command} --always  allows {grants} in this project from now on"));
            }
            lines.push(format!("  {command} --no"));
        }
        Asked::Agent { text, options } => {
            let task = task_of(run, question);
            let who = task.as_ref().map(Task::name).or(node).unwrap_or_default();
            lines.push(Colour::Yellow.out(&format!("The agent of {who} asks")));
            lines.extend(quoted(text));
            let option =
                |(number, option): (usize, &Masked)| format!("    {number}. {}", printable_line(option));
            lines.extend((1..).zip(options).map(option));
            let command = match &task {
                Some(task) if task.questions().len() == 1 => format!("hobble answer {who}"),
                Some(_) => format!("hobble answer {who} {}", node.unwrap_or_default()),
                None => command,
            };
            let or_number = if options.is_empty() { "" } else { ", or an option's number" };
            lines.push(format!("  {command} 'YOUR ANSWER'{or_number}"));
        }
        Asked::Gate { text, checks, .. } => {
            lines.push(Colour::Yellow.out(&format!("Gate {} needs your answer", node.unwrap_or_default())));
            lines.extend(quoted(text));
            let checks = checks.iter().filter_map(|id| run.nodes.named(id)).map(check);
            lines.extend(at_most(most, checks.collect(), more));
            let changes = run.patches_at(&machine.places, &machine.secret_values(), question)?;
            lines.extend(changes.is_empty().then(|| "  No file changed.".to_owned()));
            for ShownChange { change, patch, is_cut } in changes {
                lines.extend(report::describe(run, &change).iter().map(|line| format!("  {line}")));
                lines.extend(quoted(&patch));
                lines.extend(is_cut.then(|| "    The rest is too large to show.".to_owned()));
            }
            lines.push(format!("  {command} --approve"));
            let sends_back = run.has_work_before(node.unwrap_or_default());
            let comment = if sends_back { " --comment 'WHAT SHOULD CHANGE'" } else { "" };
            lines.push(format!("  {command} --reject{comment}"));
        }
    }
    Ok(lines.join("\n"))
}

/// The task that waits on it.
pub(crate) fn task_of(run: &Run, question: &Question) -> Option<Task> {
    if run.tasks.is_empty() {
        return None;
    }
    let waits = |task: &Task| task.questions().iter().any(|own| own.id == question.id);
    Tasks::of_run(&run.clone().into()).into_iter().find(waits)
}

fn check(node: &NodeRun) -> String {
    let (word, colour) = report::verdict_of_node(node);
    let verified = node.attempts.last().and_then(|last| last.check.as_ref());
    let basis = match (node.basis, verified) {
        (Some(Basis::Verified), Some(check)) => format!("hobble ran `{}`", excerpt(&check.command, 80)),
        (Some(Basis::Verified), None) => "hobble ran its check".to_owned(),
        (Some(_), _) if node.runtime.as_deref() == Some("shell") => "hobble ran it".to_owned(),
        (Some(Basis::SelfReported), _) => "the agent's word only".to_owned(),
        _ => "no check".to_owned(),
    };
    format!("  {} {}: {basis}", colour.out(word), node.id)
}
