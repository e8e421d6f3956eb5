//! The live view: a few lines under the progress, with what each node is doing now.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;
use std::io;

use hobble_journal::{CallId, Event, Next, Origin, QuestionId, Record, Task};
use jiff::Timestamp;
use rustix::termios::{tcgetpgrp, tcgetwinsize};

use super::progress::awaited;
use crate::output::{Colour, excerpt, local_time};
use crate::report::{clock, spent};

const MAX_ROWS: usize = 10;
const MAX_NAME_CHARS: usize = 28;

pub(super) struct Board {
    began: Timestamp,
    /// Unknown to a process that resumes a run.
    total: Option<usize>,
    done: HashSet<String>,
    active: BTreeMap<String, Row>,
    cost: Cost,
    /// Of each node's attempts that have ended.
    costs: HashMap<String, Cost>,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    usd: f64,
    has_gaps: bool,
}

enum Row {
    Running {
        since: Timestamp,
        idle: &'static str,
        calls: BTreeMap<CallId, String>,
        asks: Option<QuestionId>,
    },
    Waiting {
        why: &'static str,
        until: Option<Timestamp>,
    },
    Gate(QuestionId),
}

impl Board {
    /// Keeps `board` there for as long as a graph is running.
    pub(super) fn follow(board: &mut Option<Self>, Record { time, event }: &Record) {
        let new = |total| Self {
            began: *time,
            total,
            done: HashSet::new(),
            active: BTreeMap::new(),
            cost: Cost::default(),
            costs: HashMap::new(),
        };
        match event {
            Event::RunStarted { task: Task::Graph(source), .. } => {
                *board = Some(new(Some(source.nodes.len())))
            }
            Event::RunResumed { .. } => *board = Some(new(None)),
            Event::RunPaused { .. } | Event::RunCancelled | Event::RunFinished { .. } => *board = None,
            event => board.iter_mut().for_each(|board| board.apply(*time, event)),
        }
    }

    fn apply(&mut self, time: Timestamp, event: &Event) {
        match event {
            Event::NodeExpanded { items, .. } => self.total = self.total.map(|total| total + items.len()),
            Event::NodeStarted { node, runtime, .. } => {
                let idle = if runtime == "shell" { "" } else { "thinking" };
                self.active.insert(
                    node.clone(),
                    Row::Running { since: time, idle, calls: BTreeMap::new(), asks: None },
                );
            }
            Event::CallJudged { call, node: Some(node), origin, tool, action, .. }
                if *origin != Origin::Runtime =>
            {
                if let Some(Row::Running { calls, .. }) = self.active.get_mut(node) {
                    let tool: &str = if *origin == Origin::Check { "verify" } else { tool };
                    calls.insert(*call, excerpt(&format!("{tool} {action}"), 200));
                }
            }
            Event::CallRefused { call, .. } | Event::CallFinished { call, .. } => {
                for row in self.active.values_mut() {
                    if let Row::Running { calls, .. } = row {
                        calls.remove(call);
                    }
                }
            }
            Event::QuestionAsked { question, node: Some(node), .. } => match self.active.get_mut(node) {
                Some(Row::Running { asks, .. }) => *asks = Some(*question),
                _ => drop(self.active.insert(node.clone(), Row::Gate(*question))),
            },
            Event::QuestionClosed { question, .. } => self.active.retain(|_, row| {
                if let Row::Running { asks, .. } = row {
                    asks.take_if(|open| open == question);
                }
                !matches!(row, Row::Gate(open) if open == question)
            }),
            Event::NodeFinished { node, cost_usd, fault, next, .. } => {
                if let Some(Row::Running { .. }) = self.active.remove(node) {
                    for cost in [&mut self.cost, self.costs.entry(node.clone()).or_default()] {
                        cost.usd += cost_usd.unwrap_or_default();
                        cost.has_gaps |= cost_usd.is_none();
                    }
                }
                let waiting = |why, until| (node.clone(), Row::Waiting { why, until });
                match next {
                    Next::Retry { at } => self.active.extend([waiting("retry", Some(*at))]),
                    Next::Wait { until } => self.active.extend([waiting(awaited(*fault), *until)]),
                    Next::Round { again, .. } => again.iter().for_each(|node| drop(self.done.take(node))),
                    _ => drop(self.done.insert(node.clone())),
                }
            }
            _ => {}
        }
    }

    /// The cursor is left at the board's start, so that whatever is printed next takes its place. `None`
    /// unless standard error is a terminal that hobble has to itself.
    pub(super) fn drawn(&self, now: Timestamp) -> Option<String> {
        let stderr = io::stderr();
        let size = tcgetwinsize(&stderr).ok().filter(|size| size.ws_row > 4 && size.ws_col > 20)?;
        std::env::var_os("TERM").filter(|name| name != "dumb")?;
        tcgetpgrp(&stderr).ok().filter(|group| *group == rustix::process::getpgrp())?;
        let lines = self.lines(now, MAX_ROWS.min(usize::from(size.ws_row) - 4));
        // With wrapping off, no wide character can make a line take two.
        let mut text = "\x1b[?7l".to_owned();
        for (line, colour) in &lines {
            let line: String = line.chars().take(usize::from(size.ws_col) - 1).collect();
            let _ = write!(text, "\n{}", colour.on(&stderr, &line));
        }
        Some(format!("{text}\x1b[?7h\r\x1b[{}A", lines.len()))
    }

    fn lines(&self, now: Timestamp, most: usize) -> Vec<(String, Colour)> {
        let seconds = |from: Timestamp, to: Timestamp| to.duration_since(from).as_secs_f64().max(0.0);
        let shown = || self.active.iter().take(most);
        let width = shown().map(|(name, _)| name.len().min(MAX_NAME_CHARS)).max().unwrap_or_default();
        let row = |(name, row): (&String, &Row)| {
            let (time, doing, colour) = match row {
                Row::Gate(_) | Row::Running { asks: Some(_), .. } => {
                    (None, "needs you: `hobble answer`".to_owned(), Colour::Yellow)
                }
                Row::Running { since, idle, calls, .. } => {
                    let doing = calls.values().next_back().map_or(*idle, String::as_str);
                    (Some(seconds(*since, now)), doing.to_owned(), Colour::Blue)
                }
                Row::Waiting { why, until: Some(until) } => {
                    let (left, at) = (clock(seconds(now, *until).ceil()), local_time(*until, "%a %H:%M"));
                    (None, format!("{why}: goes on in {left}, at {at}"), Colour::Yellow)
                }
                Row::Waiting { why, until: None } => {
                    (None, format!("{why}: goes on when resumed"), Colour::Yellow)
                }
            };
            let cost = self.costs.get(name).filter(|cost| cost.usd > 0.0);
            let cost =
                cost.map(|cost| format!("{}  ", spent((cost.usd, !cost.has_gaps)))).unwrap_or_default();
            let (name, time) = (excerpt(name, MAX_NAME_CHARS), time.map(clock).unwrap_or_default());
            (format!("  {name:<width$} {time:>7}  {cost}{doing}"), colour)
        };
        let done = match self.total {
            Some(total) => format!("{} of {total} done", self.done.len()),
            None => format!("Since resuming: {} done", self.done.len()),
        };
        let (time, cost) = (clock(seconds(self.began, now)), spent((self.cost.usd, !self.cost.has_gaps)));
        let more = self
            .active
            .len()
            .checked_sub(most + 1)
            .map(|more| (format!("  and {} more", more + 1), Colour::Dim));
        [(format!("{done}, {time}, {cost}"), Colour::Bold)]
            .into_iter()
            .chain(shown().map(row))
            .chain(more)
            .collect()
    }
}
