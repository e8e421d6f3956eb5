//! A line for each thing that happens in a run.

use hobble_flows::is_handed_over;
use hobble_graph::{pins, telling_line};
use hobble_history::{NodeRun, Run};
use hobble_journal::{Asked, CallId, Event, Fault, Next, NoticeKind, Origin, Purpose, Record};
use hobble_policy::Outcome;
use jiff::Timestamp;

use super::batch::label;
use crate::output::{Colour, excerpt, labelled, local_time};
use crate::report::{dollars, time};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    #[default]
    NoticesOnly,
    EveryCall,
    /// For another process's run, whose questions would not be seen otherwise.
    EveryCallAndQuestion,
}

/// What a node waits out.
pub(crate) fn awaited(fault: Option<Fault>) -> &'static str {
    match fault {
        Some(Fault::Outage) => "outage",
        Some(Fault::BudgetExceeded) => "end of its share of the budget",
        _ => "usage limit",
    }
}

/// A CLI's own calls are shown only if they need a yes or are refused.
fn is_shown(origin: Origin, outcome: Outcome) -> bool {
    origin != Origin::Runtime || outcome > Outcome::Snapshot
}

/// The node of a call that has been shown and has not ended.
fn node_of<'a>(run: &'a Run, id: &CallId) -> Option<&'a str> {
    let call = run.calls.get(run.open_calls.get(id)?)?;
    is_shown(call.origin, call.outcome).then(|| call.node.as_deref().unwrap_or_default())
}

/// The line for a record, if it has one. `run` has not taken it in yet. With a `task`, the line names that.
pub(super) fn describe(run: &Run, task: Option<&str>, record: &Record, progress: Progress) -> Option<String> {
    let Record { time: now, event } = record;
    let line = |node: &str, word: &str, colour: Colour, rest: &str| {
        Some(format!("{} {} {rest}", Colour::Bold.err(&label(task, node)), colour.err(&format!("{word:<8}"))))
    };
    let beneath =
        |node: &str, text: &str| line(node, "", Colour::Plain, &Colour::Dim.err(&format!("└ {text}")));
    let note_on = |node: &str, text: &str| match label(task, node).as_str() {
        "" => Some(labelled("note", Colour::Yellow, text)),
        who => Some(labelled("note", Colour::Yellow, &format!("{who}: {text}"))),
    };
    let note = |text: &str| note_on("", text);
    let is_watching = progress == Progress::EveryCallAndQuestion;
    match event {
        Event::Notice { kind: Some(NoticeKind::Quiet), .. } => None,
        Event::Notice { node: Some(node), text, .. } => note_on(node, text),
        Event::Notice { node: None, text, .. } => note(text),
        // Nothing else would say why the screen stands still.
        Event::RunStarted { purpose: Purpose::Graph(source), .. }
            if progress == Progress::NoticesOnly && source.is_step && source.file.ends_with("baseline") =>
        {
            note("waiting for a baseline run, which prepares the check")
        }
        _ if progress == Progress::NoticesOnly => None,
        // `integrate` says itself what it checks, and what comes of that.
        _ if matches!(run.purpose, Purpose::Check { .. }) && !is_watching => None,
        Event::RunPaused { why } if is_watching => note(&format!("paused: {why}")),
        Event::RunResumed { .. } if is_watching => {
            note(&format!("resumed at {}", local_time(*now, "%a %H:%M")))
        }
        Event::QuestionAsked { node, asked, .. } if is_watching => {
            let text = match asked {
                Asked::Gate { text, .. } | Asked::Agent { text, .. } => text.to_string(),
                Asked::Call(hobble_journal::Question { what, target, .. }) => format!("{what}: {target}"),
            };
            line(node.as_deref().unwrap_or("hobble"), "asks", Colour::Yellow, &excerpt(&text, 300))
        }
        // The question itself has had its line.
        Event::NodeFinished { next: Next::Asked, .. } if is_watching => None,
        Event::NodeExpanded { node, items } => {
            line(node, "for each", Colour::Plain, &format!("of {}", items.len()))
        }
        Event::NodeQueued { node, why, until } => {
            let until = until.map(|at| local_time(at, ", at %a %H:%M")).unwrap_or_default();
            line(node, "queued", Colour::Yellow, &format!("waits for {why}{until}"))
        }
        Event::NodeStarted { node, runtime, .. } => line(node, "started", Colour::Plain, runtime),
        // A node that only has a check runs this in place of work.
        Event::CallJudged { origin: Origin::User, action, .. } if &**action == "true" => None,
        Event::CallJudged { node, origin, tool, action, outcome, .. } if is_shown(*origin, *outcome) => {
            let node = node.as_deref().unwrap_or_default();
            let (tool, action) = match origin {
                Origin::Check => ("verify".into(), pins::shown(action)),
                _ => (excerpt(tool, 30), &**action),
            };
            let text = format!("{tool}  {}", excerpt(action, 100));
            line(node, &outcome.to_string(), Colour::of(*outcome), &text)
        }
        Event::CallRefused { call, reason } => beneath(node_of(run, call)?, &excerpt(reason, 400)),
        Event::CallFinished { call, exit, output, .. } => {
            let (node, exit) = (node_of(run, call)?, exit.filter(|exit| *exit != 0)?);
            // The end of its attempt says why, from all that it printed.
            if run.calls.get(call).is_some_and(|call| call.origin == Origin::Check) {
                return beneath(node, &format!("exit {exit}"));
            }
            let last_line = output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
            beneath(node, &format!("exit {exit}  {}", excerpt(last_line, 200)))
        }
        Event::NodeFinished { node, detail, cost_usd, fault, next, check, .. } => {
            let attempt = run.nodes.named(node).and_then(NodeRun::running_attempt);
            let took = attempt.map(|attempt| time(now.duration_since(attempt.started).as_secs_f64()));
            let figures = took.into_iter().chain(cost_usd.filter(|cost| *cost > 0.0).map(dollars));
            // A task with nothing to merge does not pass, whatever its check said.
            let is_empty = run.worktrees.get(node).is_some_and(|worktree| worktree.changed == 0);
            let (word, colour, then) = match next {
                Next::Passed if is_empty && is_handed_over(run) => ("ended", Colour::Yellow, String::new()),
                _ => outcome(next, *fault, *now),
            };
            let failed = check.as_ref().filter(|_| *fault == Some(Fault::VerifyFailed));
            let why = excerpt(failed.and_then(|check| telling_line(&check.output)).unwrap_or_default(), 200);
            let parts =
                [excerpt(&detail.replace('\n', "; "), 200), why, then, Vec::from_iter(figures).join(", ")];
            let parts = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()));
            line(node, word, colour, &parts.join("; "))
        }
        _ => None,
    }
}

/// A word for how an attempt ended, and what comes of it.
pub(crate) fn outcome(next: &Next, fault: Option<Fault>, now: Timestamp) -> (&'static str, Colour, String) {
    let when = |at: Timestamp| match at.duration_since(now).as_secs_f64() {
        ..0.5 => "now".to_owned(),
        wait => format!("in {}, at {}", time(wait), local_time(at, "%a %H:%M")),
    };
    match next {
        Next::Passed => ("passed", Colour::Green, String::new()),
        Next::Skipped => ("skipped", Colour::Dim, String::new()),
        Next::Failed => ("failed", Colour::Red, String::new()),
        Next::Rejected => ("rejected", Colour::Red, String::new()),
        Next::Asked => ("asks", Colour::Yellow, String::new()),
        Next::Stopped => ("stopped", Colour::Red, String::new()),
        Next::Retry { at } => ("retries", Colour::Yellow, format!("tries again {}", when(*at))),
        Next::Wait { until } => {
            let when = until.map_or_else(|| "when resumed".to_owned(), when);
            ("waits", Colour::Yellow, format!("{}: goes on {when}", awaited(fault)))
        }
        Next::Round { again, .. } => {
            ("loops", Colour::Yellow, format!("runs {} again", excerpt(&again.join(", "), 100)))
        }
    }
}
