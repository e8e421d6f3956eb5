//! `hobble history`: lists a project's runs and restore points, with who changed what.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::Result;
use hobble_history::{
    Author, Call, Doubt, Entry, EntryKind, Fate, History, HistoryError, Run, Status, Timelines,
};
use hobble_journal::Purpose;
use hobble_workspace::{ChangeKind, Changes, LeftOut};
use serde_json::{Value, json};

use super::Context;
use super::target::as_one;
use crate::output::{self, Colour, counted, excerpt, local_time, some};
use crate::report::{by_weight, changes_as_json, git_as_json, joined, verdict_of_run};

const DEFAULT_RUNS: usize = 20;
const MAX_NAMED: usize = 6;
/// Past the point and the time.
const INDENT: &str = "\n                      ";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the last N runs [default: 20, and all for JSON]
    #[arg(long, value_name = "N")]
    last: Option<usize>,
    /// Every run
    #[arg(long, conflicts_with = "last")]
    all: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let timelines = context.with_catalog(|catalog| {
        match Timelines::open(&context.machine.places, catalog, &context.directory) {
            Err(HistoryError::NothingChanged(_)) => Ok(None),
            timelines => Ok(Some(timelines?)),
        }
    })?;
    context.mention_damage();
    timelines.iter().flat_map(|timelines| timelines.left_out(None)).for_each(output::aside);
    let runs = args.last.unwrap_or(if args.all || args.json { usize::MAX } else { DEFAULT_RUNS });
    let Some(timelines) = timelines else {
        let nothing = json!({"entries": [], "earlier_runs": 0, "left_out": []});
        return if args.json {
            output::json(&nothing)
        } else {
            output::result("hobble has not run here yet.")
        };
    };
    if args.json {
        let objects = timelines.iter().map(|one| Ok(as_json(one.workspace.root(), &one.history(runs)?)));
        return output::json(&as_one(objects.collect::<Result<_>>()?));
    }
    output::result(&in_words(&timelines.own.history(runs)?))?;
    for added in &timelines.added {
        let root = output::shown(added.workspace.root());
        output::result(&format!("\nIn {root}:\n\n{}", in_words(&added.history(runs)?)))?;
    }
    Ok(())
}

fn in_words(History { entries, earlier_runs, left_out }: &History) -> String {
    let mut lines = Vec::new();
    if *earlier_runs > 0 {
        lines.push(format!("Not shown: {}. `--all` shows them.", counted(*earlier_runs, "earlier run")));
    } else if entries.is_empty() {
        lines.push(
            "No run has worked in this checkout. `hobble status` and `hobble runs` list the tasks."
                .to_owned(),
        );
    }
    let (mut heading, mut day) = (None, String::new());
    let mut previous: Option<&Entry> = None;
    for entry in entries {
        let today = local_time(entry.time, "%F");
        if today != day {
            lines.push(format!("\n{}", Colour::Bold.out(&today)));
            day = today;
        }
        let run = entry.run.filter(|_| !matches!(entry.kind, EntryKind::Saved(_)));
        if let Some(run) = run.filter(|run| heading != Some(&run.id)) {
            lines.push(format!("\n{}", title(run)));
            heading = Some(&run.id);
        }
        if run.is_none() && previous.is_some_and(|previous| matches!(previous.kind, EntryKind::RunEnd)) {
            lines.push(String::new());
            heading = None;
        }
        let repeats = previous.replace(entry).is_some_and(|previous| {
            previous.point == entry.point && matches!(previous.kind, EntryKind::RunStart)
        });
        let text = match &entry.kind {
            EntryKind::RunStart => "before the run".to_owned(),
            EntryKind::Turn { number, prompt: None } => format!("before turn {number}"),
            EntryKind::Turn { number, prompt: Some(prompt) } => {
                format!("before turn {number}: {}", excerpt(prompt, 70))
            }
            EntryKind::RunEnd if repeats => format!("after the run{INDENT}nothing changed"),
            EntryKind::RunEnd => "after the run".to_owned(),
            EntryKind::Saved(Some(name)) => format!("saved as \"{}\"", excerpt(name, 80)),
            EntryKind::Saved(None) => "saved".to_owned(),
            EntryKind::Change { author, calls, changes, fate } => {
                let parts =
                    changes.as_ref().map_or(vec!["no longer known: its points were pruned".into()], changed);
                let since = match fate {
                    Fate::Stands => "",
                    Fate::Kept => " (kept by an undo)",
                    Fate::Undone => " (taken back)",
                };
                let mut refs = changes.iter().flat_map(|changes| &changes.git).map(|moved| &moved.name);
                let is_perhaps_own = *author == Author::Others
                    && refs.any(|name| {
                        name.starts_with("refs/hobble/") || name.starts_with("refs/heads/hobble/")
                    });
                let own = if is_perhaps_own { ", or hobble's refs for the worktrees" } else { "" };
                let what = parts.join(&format!("{since}; "));
                format!("before {}{own}{INDENT}{what}{since}", cause(*author, calls, entry.run))
            }
        };
        let point = Colour::Blue.out(&entry.point.short());
        lines.push(format!("  {point}  {}  {text}", local_time(entry.time, "%T")));
    }
    let mut kinds: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for item in left_out {
        kinds.entry(item.why()).or_default().push(excerpt(&item.path.to_string_lossy(), 80));
    }
    if !kinds.is_empty() {
        lines.push("\nLeft out of restore points, so no undo brings them back:".to_owned());
        lines.extend(kinds.iter().map(|(why, names)| format!("  {why}: {}", some(MAX_NAMED, names))));
    }
    lines.join("\n").trim_start_matches('\n').to_owned()
}

fn title(run: &Run) -> String {
    let (word, colour) = verdict_of_run(run);
    format!("run {}  {}  {}", run.id, colour.out(word), excerpt(&run.title(), 60))
}

fn cause(author: Author, calls: &[&Call], run: Option<&Run>) -> String {
    let call = |call: &&Call| {
        let node = call.node.as_ref().map(|node| format!(", node {}", excerpt(node, 40))).unwrap_or_default();
        let other = run.filter(|run| run.id != call.run).map(|_| format!(", run {}", call.run));
        let (tool, action) = (excerpt(&call.tool, 30), excerpt(&call.action, 70));
        format!("{tool} {action} (step {}{node}{})", call.call, other.unwrap_or_default())
    };
    let calls = match run.map(|run| &run.purpose) {
        _ if !calls.is_empty() => some(MAX_NAMED, &Vec::from_iter(calls.iter().map(call))),
        Some(Purpose::Integrate { .. }) => "the merge".to_owned(),
        Some(Purpose::Undo { .. }) => "the undo".to_owned(),
        _ => "the run".to_owned(),
    };
    match author {
        Author::Calls => calls,
        Author::Unknown(Doubt::NoEndPoint) if run.is_some_and(|run| run.status == Status::Abandoned) => {
            format!("a change by you, or by {calls} until hobble was killed")
        }
        Author::Unknown(Doubt::NoEndPoint) => {
            format!("{calls}, whose end has no restore point (your own edits may be among it)")
        }
        Author::Unknown(Doubt::Background) => {
            format!("a change by you, or by what was left running by {calls}")
        }
        Author::Unknown(_) => format!("a change by you, or by {calls}"),
        Author::Others => "a change by you or another program".to_owned(),
    }
}

fn changed(changes: &Changes) -> Vec<String> {
    let kinds =
        [("changed", ChangeKind::Modified), ("added", ChangeKind::Added), ("deleted", ChangeKind::Deleted)];
    let parts = kinds.into_iter().filter_map(|(verb, kind)| {
        let files = changes.files.iter().filter(|file| file.kind == kind);
        let names: Vec<String> = files.map(|file| excerpt(&file.path.to_string_lossy(), 80)).collect();
        (!names.is_empty()).then(|| format!("{verb} {}", some(MAX_NAMED, &names)))
    });
    let folders = Vec::from_iter(by_weight(&changes.folders).map(ToString::to_string));
    let parts = parts.chain((!folders.is_empty()).then(|| format!("changed {}", some(MAX_NAMED, &folders))));
    let git = Some(changes.git_in_words()).filter(|all| !all.is_empty());
    parts.chain(git.map(|all| format!("changed {}", some(MAX_NAMED, &all)))).collect()
}

fn as_json(root: &Path, History { entries, earlier_runs, left_out }: &History) -> Value {
    let entry = |Entry { time, point, run, kind }: &Entry| {
        let (kind, details) = match kind {
            EntryKind::RunStart => {
                ("run-start", json!({"title": run.map(Run::title), "status": run.map(|run| run.status)}))
            }
            EntryKind::Turn { number, prompt } => ("turn", json!({"turn": number, "prompt": prompt})),
            EntryKind::RunEnd => ("run-end", Value::Null),
            EntryKind::Saved(name) => ("saved", json!({"name": name})),
            EntryKind::Change { author, calls, changes, fate } => {
                let call = |call: &&Call| json!({"run": call.run, "step": call.call, "node": call.node, "tool": call.tool, "action": call.action});
                let by = match author {
                    Author::Calls => "calls",
                    Author::Unknown(_) => "unknown",
                    Author::Others => "others",
                };
                let details = json!({
                    "by": by, "calls": Vec::from_iter(calls.iter().map(call)), "taken_back": *fate == Fate::Undone,
                    "kept": *fate == Fate::Kept,
                    "files": changes.as_ref().map(changes_as_json),
                    "git_changed": changes.as_ref().map(|changes| changes.git_moved),
                    "git": changes.as_ref().map(|changes| git_as_json(&changes.git)),
                });
                ("change", details)
            }
        };
        let run = run.map(|run| &run.id);
        joined([json!({"kind": kind, "time": time, "point": point.to_string(), "run": run}), details])
    };
    let item = |item: &LeftOut| json!({"path": item.path.to_string_lossy(), "why": item.why()});
    json!({
        "workspace": root, "entries": Vec::from_iter(entries.iter().map(entry)), "earlier_runs": earlier_runs,
        "left_out": Vec::from_iter(left_out.iter().map(item)),
    })
}
