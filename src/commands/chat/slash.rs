//! What a line at the prompt means.

use hobble_policy::{Dollars, Level};

pub(super) const HELP: &str = "\
/undo           take back the last turn that changed something
/diff           show all that has changed since this conversation began
/plan           only look and plan, or change things again
/level [LEVEL]  show or set how closely the agent is watched: balanced, careful or read-only
/model [NAME]   choose the model
/compact        sum up the conversation, to make room
/cost [USD]     show what it has cost, or set the ceiling
/auto GOAL      hand a goal to `hobble auto`, which works in a worktree
/integrate      bring in the work of a builder or of /auto
/clear          begin a new conversation
/exit           leave, as Ctrl-D does
Esc or Ctrl-C interrupts the agent. Alt-Enter, Ctrl-J or a space and `\\` at the end begins a new line.";

pub(super) enum Line {
    /// Needs a run.
    Work(Work),
    /// Needs the run to have ended.
    Break(Break),
    Aside(Aside),
}

pub(super) enum Work {
    Message(String),
    Compact,
}

pub(super) enum Break {
    Undo,
    Plan,
    Level(Level),
    Auto(String),
    Integrate,
    Clear,
    Exit,
}

pub(super) enum Aside {
    Diff,
    Level,
    Model(Option<String>),
    Cost(Option<Dollars>),
    Help,
}

pub(super) fn parse(text: String) -> Result<Line, String> {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((&text, ""));
    // A message may begin with a path.
    let Some(name) = word.strip_prefix('/').filter(|name| name.chars().all(char::is_alphabetic)) else {
        return Ok(Line::Work(Work::Message(text)));
    };
    Ok(match (name, Some(rest.trim()).filter(|rest| !rest.is_empty())) {
        ("compact", None) => Line::Work(Work::Compact),
        ("undo", None) => Line::Break(Break::Undo),
        ("plan", None) => Line::Break(Break::Plan),
        ("level", Some(level)) => {
            Line::Break(Break::Level(level.parse::<Level>().map_err(|error| error.to_string())?))
        }
        ("auto", Some(goal)) => Line::Break(Break::Auto(goal.to_owned())),
        ("integrate", None) => Line::Break(Break::Integrate),
        ("clear", None) => Line::Break(Break::Clear),
        ("exit" | "quit", None) => Line::Break(Break::Exit),
        ("diff", None) => Line::Aside(Aside::Diff),
        ("level", None) => Line::Aside(Aside::Level),
        ("model", name) => Line::Aside(Aside::Model(name.map(str::to_owned))),
        ("cost", usd) => Line::Aside(Aside::Cost(usd.map(str::parse).transpose()?)),
        ("help" | "", _) => Line::Aside(Aside::Help),
        _ => return Err(format!("`{text:.60}` is not a command\nhint: `/help` lists them")),
    })
}
