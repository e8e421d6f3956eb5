//! Tasks as rows of text, which fit a terminal of the usual width.

use std::collections::BTreeMap;

use hobble_checkouts::{CheckState, TaskState, TaskSummary};
use hobble_policy::printable_line;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::output::{Colour, counted, local_time};
use crate::report::dollars;
use crate::table::{Cell, table};

pub(crate) const WIDTH: usize = 80;
const HEADS: [&str; 5] = ["TASK", "STATE", "SIZE", "CHECK", "COST"];
const GAP: usize = 2;

/// At most `height` lines, as far as one task allows. Tasks lose their further lines from the last one up, then
/// their rows, and the last line says what is missing. Those that need the user keep theirs longest.
pub(crate) fn screen(tasks: &[TaskSummary], height: usize) -> String {
    let (heads, mut blocks) = blocks(tasks);
    let length = |blocks: &[Block]| 1 + blocks.iter().map(|block| block.lines().count()).sum::<usize>();
    let mut last_line = None;
    if length(&blocks) > height {
        for (index, task) in tasks.iter().enumerate().rev() {
            if length(&blocks) >= height && task.state != TaskState::NeedsYou {
                blocks.get_mut(index).into_iter().for_each(|block| block.more.clear());
            }
        }
        while length(&blocks) >= height && blocks.len() > 1 {
            blocks.pop();
        }
        last_line = Some(left_out(tasks.get(blocks.len()..).unwrap_or_default()));
    }
    let lines = blocks.iter().flat_map(Block::lines).chain(&last_line).map(String::as_str);
    Vec::from_iter([heads.as_str()].into_iter().chain(lines)).join("\n")
}

/// All the lines of every task.
pub(crate) fn rows(tasks: &[TaskSummary]) -> String {
    screen(tasks, usize::MAX)
}

fn left_out(tasks: &[TaskSummary]) -> String {
    if tasks.is_empty() {
        return "Some goals and next commands are left out: hobble status --all".to_owned();
    }
    let mut counts = BTreeMap::<_, usize>::new();
    for task in tasks {
        *counts.entry(task.state).or_default() += 1;
    }
    let counts = Vec::from_iter(counts.iter().map(|(state, count)| format!("{count} {state}"))).join(", ");
    let way = ": hobble status --all";
    fitted(&format!("and {} more ({counts})", tasks.len()), WIDTH - way.len()) + way
}

/// One task's lines.
struct Block {
    /// Its row, after a line with its name if that is too long for the column.
    row: Vec<String>,
    more: Vec<String>,
}

impl Block {
    fn lines(&self) -> impl Iterator<Item = &String> {
        self.row.iter().chain(&self.more)
    }
}

/// The line of heads, and the tasks.
fn blocks(tasks: &[TaskSummary]) -> (String, Vec<Block>) {
    let facts = Vec::from_iter(tasks.iter().map(facts));
    let mut room = WIDTH;
    for (column, head) in HEADS.iter().skip(1).enumerate() {
        let widest = facts.iter().filter_map(|row| row.get(column)).map(|text| text.width()).max();
        room = room.saturating_sub(GAP + widest.unwrap_or(0).max(head.len()));
    }
    let cells = tasks.iter().zip(facts).map(|(task, [state, size, check, cost])| {
        let name = Cell::coloured(if task.task.len() > room { "" } else { &task.task }, Colour::Bold);
        [name, Cell::coloured(state, colour(task.state)), size.into(), check.into(), cost.into()]
    });
    let table = table(HEADS, cells);
    let mut lines = table.lines().map(str::to_owned);
    let heads = lines.next().unwrap_or_default();
    let block = |(task, row): (&TaskSummary, String)| {
        let name = (task.task.len() > room).then(|| Colour::Bold.out(&task.task));
        Block { row: name.into_iter().chain([row]).collect(), more: more(task) }
    };
    (heads, tasks.iter().zip(lines).map(block).collect())
}

fn facts(task: &TaskSummary) -> [String; 4] {
    let check = match task.check {
        CheckState::Passed => "passed",
        CheckState::Failed => "failed",
        CheckState::None => "none",
        CheckState::Due => "due",
        CheckState::ChangedSince => "changed since",
    };
    let cost = match task.cost_usd {
        Some(usd) => dollars(usd) + if task.cost_complete { "" } else { "+" },
        None => "unknown".to_owned(),
    };
    [task.state.to_string(), size(task).unwrap_or_else(|| "-".to_owned()), check.to_owned(), cost]
}

/// `None` if it has changed nothing.
pub(crate) fn size(task: &TaskSummary) -> Option<String> {
    let lines = task.added.zip(task.removed).map(|(added, removed)| format!(" +{added} -{removed}"));
    (task.files > 0).then(|| counted(task.files, "file") + &lines.unwrap_or_default())
}

/// Its detail if it has one, and then its goal beside its next command.
fn more(task: &TaskSummary) -> Vec<String> {
    let until = task.waits_until.map(|at| local_time(at, " (until %a %H:%M)")).unwrap_or_default();
    let detail = task.detail.iter().map(|text| fitted(text, WIDTH - GAP - until.len()) + &until);
    let next = task.next.as_deref().unwrap_or_default();
    let room = WIDTH.saturating_sub(2 * GAP + next.len());
    let goal = fitted(&task.goal, room);
    let padding = " ".repeat(room.saturating_sub(goal.width()) + GAP);
    let last = format!("{}{padding}{next}", Colour::Dim.out(&goal));
    detail.chain([last]).map(|line| format!("  {}", line.trim_end())).collect()
}

pub(crate) fn colour(state: TaskState) -> Colour {
    match state {
        TaskState::NeedsYou | TaskState::NoChange => Colour::Yellow,
        TaskState::Ready => Colour::Green,
        TaskState::Failed => Colour::Red,
        TaskState::Working | TaskState::Queued => Colour::Blue,
        TaskState::Integrated | TaskState::Discarded => Colour::Dim,
    }
}

/// The start of `text`, printable and on one line of at most `columns`.
pub(crate) fn fitted(text: &str, columns: usize) -> String {
    let line = printable_line(&Vec::from_iter(text.split_whitespace().take(columns)).join(" "));
    if line.width() <= columns {
        return line;
    }
    let mut used = 0;
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(0);
        used < columns
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(name: &str, state: TaskState) -> TaskSummary {
        TaskSummary {
            task: name.to_owned(),
            goal: "日本語の\x1b[2J\n".repeat(40),
            state,
            run: Default::default(),
            files: 1234,
            added: Some(123_456),
            removed: Some(12_345),
            check: CheckState::ChangedSince,
            cost_usd: Some(123.0),
            cost_complete: false,
            detail: Some("Which name? ".repeat(20)),
            waits_until: Some(jiff::Timestamp::UNIX_EPOCH),
            obstacle: None,
            next: Some(format!("hobble integrate {name}")),
            pull_request: None,
            follower: None,
            updated: jiff::Timestamp::UNIX_EPOCH,
        }
    }

    #[test]
    fn many_long_tasks_fit_one_screen_that_says_what_it_left_out() {
        let mut tasks = vec![task(&"n".repeat(40), TaskState::NeedsYou)];
        tasks.extend((0..50).map(|number| task(&format!("t{number}"), TaskState::Ready)));
        let text = screen(&tasks, 22);
        assert_eq!(text.lines().count(), 22, "{text}");
        assert!(text.lines().all(|line| line.width() <= WIDTH) && !text.contains("\x1b[2J"), "{text}");
        assert!(text.contains("Which name?") && text.contains("and 34 more (34 ready)"), "{text}");
    }
}
