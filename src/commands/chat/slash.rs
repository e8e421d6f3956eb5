//! What a line at the prompt means.

use hobble_policy::{Dollars, Hinted, Level};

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
    /// Work for the agent, which needs a run.
    Turn(Turn),
    /// A command that needs the run to have ended.
    Command(Command),
    /// A command that works with or without a run.
    Query(Query),
}

pub(super) enum Turn {
    Message(String),
    Compact,
}

pub(super) enum Command {
    Undo,
    Plan,
    Level(Level),
    Auto(String),
    Integrate,
    Clear,
    Exit,
}

pub(super) enum Query {
    Diff,
    Level,
    Model(Option<String>),
    Cost(Option<Dollars>),
    Help,
}

pub(super) fn parse(text: String) -> Result<Line, Hinted> {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((&text, ""));
    // A message may begin with a path.
    let Some(name) = word.strip_prefix('/').filter(|name| name.chars().all(char::is_alphabetic)) else {
        return Ok(Line::Turn(Turn::Message(text)));
    };
    Ok(match (name, Some(rest.trim()).filter(|rest| !rest.is_empty())) {
        ("compact", None) => Line::Turn(Turn::Compact),
        ("undo", None) => Line::Command(Command::Undo),
        ("plan", None) => Line::Command(Command::Plan),
        ("level", Some(level)) => {
            Line::Command(Command::Level(level.parse::<Level>().map_err(|error| error.to_string())?))
        }
        ("auto", Some(goal)) => Line::Command(Command::Auto(goal.to_owned())),
        ("integrate", None) => Line::Command(Command::Integrate),
        ("clear", None) => Line::Command(Command::Clear),
        ("exit" | "quit", None) => Line::Command(Command::Exit),
        ("diff", None) => Line::Query(Query::Diff),
        ("level", None) => Line::Query(Query::Level),
        ("model", name) => Line::Query(Query::Model(name.map(str::to_owned))),
        ("cost", usd) => Line::Query(Query::Cost(usd.map(str::parse).transpose()?)),
        ("help" | "", _) => Line::Query(Query::Help),
        _ => return Err(Hinted::new(format!("`{text:.60}` is not a command"), "`/help` lists them")),
    })
}
