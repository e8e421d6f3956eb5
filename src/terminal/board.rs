//! The live view: a few lines under the progress, with what each node is doing now. It is drawn from the run,
//! or from those of a batch's tasks.

use std::fmt::Write;
use std::io;

use hobble_graph::pins;
use hobble_history::{Attempt, NodeRun, Run, Status};
use hobble_journal::{Next, Origin};
use jiff::Timestamp;
use rustix::termios::{tcgetpgrp, tcgetwinsize};

use super::batch::label;
use super::progress::awaited;
use crate::output::{Colour, excerpt, local_time};
use crate::report::{clock, spent};

const MAX_ROWS: usize = 10;
const MAX_NAME_CHARS: usize = 32;

/// A node that is at work or waits.
struct Row<'a> {
    node: &'a NodeRun,
    /// How long its attempt has run.
    seconds: Option<f64>,
    doing: String,
    colour: Colour,
}

/// There is a board for as long as a graph is running.
pub(super) fn is_wanted(run: &Run) -> bool {
    run.is_graph() && run.status == Status::Running
}

/// The text that draws the board. It leaves the cursor at the board's start, so that whatever is printed next
/// takes its place. `None` unless standard error is a terminal that hobble has to itself.
pub(super) fn drawn(run: &Run, tasks: &[(String, Run)], now: Timestamp) -> Option<String> {
    let at_work = Vec::from_iter(
        tasks.iter().filter(|(_, run)| is_wanted(run)).map(|(name, run)| (Some(&**name), run)),
    );
    let (summary, runs) = match at_work.is_empty() {
        false => (summary_of_batch(tasks, now), at_work),
        true if is_wanted(run) => (summary(run, now), vec![(None, run)]),
        true => return None,
    };
    let stderr = io::stderr();
    let size = tcgetwinsize(&stderr).ok().filter(|size| size.ws_row > 4 && size.ws_col > 20)?;
    std::env::var_os("TERM").filter(|name| name != "dumb")?;
    tcgetpgrp(&stderr).ok().filter(|group| *group == rustix::process::getpgrp())?;
    let lines = lines(summary, &runs, now, MAX_ROWS.min(usize::from(size.ws_row) - 4));
    // With wrapping off, no wide character can make a line take two.
    let mut text = "\x1b[?7l".to_owned();
    for (line, colour) in &lines {
        let line: String = line.chars().take(usize::from(size.ws_col) - 1).collect();
        let _ = write!(text, "\n{}", colour.err(&line));
    }
    Some(format!("{text}\x1b[?7h\r\x1b[{}A", lines.len()))
}

fn lines(
    summary: String,
    runs: &[(Option<&str>, &Run)],
    now: Timestamp,
    most: usize,
) -> Vec<(String, Colour)> {
    let mut lines = vec![(summary, Colour::Bold)];
    let mut rows = Vec::new();
    for (task, run) in runs {
        let own = run.nodes.with_instances().filter_map(|node| row(run, node, now));
        rows.extend(own.map(|row| (label(*task, &row.node.id), row)));
    }
    let shown = || rows.iter().take(most);
    let width = shown().map(|(name, _)| name.len().min(MAX_NAME_CHARS)).max().unwrap_or_default();
    for (name, Row { node, seconds, doing, colour }) in shown() {
        let cost = match cost(node.attempts.iter()) {
            (0.0, _) => String::new(),
            cost => format!("{}  ", spent(cost)),
        };
        let (name, time) = (excerpt(name, MAX_NAME_CHARS), seconds.map(clock).unwrap_or_default());
        lines.push((format!("  {name:<width$} {time:>7}  {cost}{doing}"), *colour));
    }
    if rows.len() > most {
        lines.push((format!("  and {} more", rows.len() - most), Colour::Dim));
    }
    lines
}

fn summary(run: &Run, now: Timestamp) -> String {
    let nodes = || run.nodes.with_instances();
    let done = nodes().filter(|node| node.is_done() || node.status == Status::Failed).count();
    // The process that resumes a run is shown only its own records.
    let done = if !run.has_its_start() {
        format!("Since resuming: {done} done")
    } else {
        format!("{done} of {} done", nodes().count())
    };
    let time = clock(run.seconds + seconds(run.updated, now));
    format!("{done}, {time}, {}", spent(cost(nodes().flat_map(|node| &node.attempts))))
}

fn summary_of_batch(tasks: &[(String, Run)], now: Timestamp) -> String {
    let runs = || tasks.iter().map(|(_, run)| run);
    let ended = runs().filter(|run| !matches!(run.status, Status::NotStarted | Status::Running)).count();
    let has_rows = |run: &&Run| run.nodes.iter().any(|node| row(run, node, now).is_some());
    let at_work = runs().filter(|run| is_wanted(run)).filter(has_rows).count();
    let queued = tasks.len() - ended - at_work;
    let elapsed = |run: &Run| run.seconds + if is_wanted(run) { seconds(run.updated, now) } else { 0.0 };
    let time = clock(runs().map(elapsed).fold(0.0, f64::max));
    let cost = spent(cost(runs().flat_map(|run| run.nodes.iter()).flat_map(|node| &node.attempts)));
    format!("{at_work} at work, {queued} queued, {ended} ended, {time}, {cost}")
}

fn row<'a>(run: &Run, node: &'a NodeRun, now: Timestamp) -> Option<Row<'a>> {
    let waiting = |doing: String| Some(Row { node, seconds: None, doing, colour: Colour::Yellow });
    if run.questions.open().any(|question| question.node.as_ref() == Some(&node.id)) {
        return waiting("needs you: `hobble answer`".to_owned());
    }
    if node.is_queued {
        // A list's summary counts those that have yet to begin.
        return node.started.and_then(|_| waiting(format!("waits for {}", node.detail)));
    }
    if let Some(attempt) = node.running_attempt() {
        let seconds = Some(seconds(attempt.started, now));
        return Some(Row { node, seconds, doing: doing(run, node), colour: Colour::Blue });
    }
    if node.status != Status::Waiting {
        return None;
    }
    let last = node.attempts.last()?;
    let why = if matches!(last.next, Some(Next::Retry { .. })) { "retry" } else { awaited(last.fault) };
    let Some(until) = node.waits_until else { return waiting(format!("{why}: goes on when resumed")) };
    let (left, at) = (clock(seconds(now, until).ceil()), local_time(until, "%a %H:%M"));
    waiting(format!("{why}: goes on in {left}, at {at}"))
}

/// A running node's newest call that has not ended.
fn doing(run: &Run, node: &NodeRun) -> String {
    let mut open = run.open_calls.iter().rev().filter_map(|id| run.calls.get(id));
    match open.find(|call| call.node.as_ref() == Some(&node.id) && call.origin != Origin::Runtime) {
        Some(call) if call.origin == Origin::Check => {
            excerpt(&format!("verify {}", pins::shown(&call.action)), 200)
        }
        Some(call) => excerpt(&format!("{} {}", call.tool, call.action), 200),
        None if node.runtime.as_deref() == Some("shell") => String::new(),
        None => "thinking".to_owned(),
    }
}

/// What the attempts that have ended reported, and whether each did.
fn cost<'a>(attempts: impl Iterator<Item = &'a Attempt>) -> (f64, bool) {
    let (mut usd, mut is_whole) = (0.0, true);
    for attempt in attempts.filter(|attempt| attempt.next.is_some()) {
        usd += attempt.cost_usd.unwrap_or_default();
        is_whole &= attempt.cost_usd.is_some();
    }
    (usd, is_whole)
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64().max(0.0)
}
