//! How a run went: its table of verdicts, time and cost, and what it changed.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::error::Result;
use hobble_broker::Machine;
use hobble_engine::Evidence;
use hobble_history::{Call, Catalog, FileRole, NodeRun, Run, RunChange, Status, changes_of};
use hobble_journal::{Artifact, Basis, Origin};
use hobble_policy::{outer_lines, printable, printable_line};
use hobble_workspace::{Change, ChangeKind, Changes, FolderChange, GitChange};
use serde_json::{Value, json};

use crate::output::{self, Colour, counted, excerpt, local_time, shown};
use crate::table::{Cell, table};

const MAX_NAMED_FILES: usize = 12;
const MAX_OUTPUT_LINES: usize = 30;
const IN_DISPUTE: &str = "In dispute, as you may have changed it yourself meanwhile";

pub(crate) fn as_json(machine: &Machine, run: &Run) -> Result<Value> {
    let catalog = &Catalog::open(&machine.places)?;
    let nodes = run.nodes.iter().map(|node| node_as_json(catalog, run, node)).collect::<Result<Value>>()?;
    let changes = changes_of(&machine.places, run)?.into_iter().map(|RunChange { workspace, changes, why_unknown, disputed, .. }| {
        json!({"workspace": workspace, "files": changes_as_json(&changes), "git_changed": changes.git_moved, "git": git_as_json(&changes.git), "disputed": paths_as_json(&disputed), "pruned": why_unknown.is_some(), "why_unknown": why_unknown})
    });
    let (cost_usd, cost_complete) = run.cost_usd();
    let refusal = |call: &Call| json!({"node": call.node, "tool": call.tool, "action": call.action, "reason": call.reason});
    Ok(json!({
        "run": run.id, "title": run.title(), "status": run.status, "started": run.started, "seconds": run.seconds,
        "cost_usd": cost_usd, "cost_complete": cost_complete, "nodes": nodes, "notices": run.notices,
        "pause": run.pause, "questions": Vec::from_iter(run.questions.open()),
        "changes": changes.collect::<Vec<_>>(), "worktrees": run.worktrees,
        "evidence": Evidence::of(catalog, run)?, "changed_nothing": run.changed_nothing,
        "refused": Vec::from_iter(run.refusals().map(refusal)),
    }))
}

/// A node as JSON, with the replies, which the journal keeps apart.
pub(crate) fn node_as_json(catalog: &Catalog, run: &Run, node: &NodeRun) -> Result<Value> {
    let reply =
        |reply: &Option<Artifact>| catalog.text(run, reply.as_ref()).map(|text| json!({"reply": text}));
    let attempts = node.attempts.iter().map(|attempt| Ok(joined([json!(attempt), reply(&attempt.reply)?])));
    let instances = node.instances.iter().map(|node| node_as_json(catalog, run, node));
    let (attempts, instances) = (attempts.collect::<Result<Value>>()?, instances.collect::<Result<Value>>()?);
    Ok(joined([json!(node), reply(&node.reply)?, json!({"attempts": attempts, "instances": instances})]))
}

/// One object with the fields of all. A later field replaces an earlier one of its name.
pub(crate) fn joined<const N: usize>(objects: [Value; N]) -> Value {
    objects.iter().filter_map(Value::as_object).flatten().map(|(name, value)| (name, value.clone())).collect()
}

pub(crate) fn files_as_json(files: &[Change]) -> Vec<Value> {
    let file = |change: &Change| json!({"path": change.path.to_string_lossy(), "change": kind(change.kind), "role": FileRole::of(&change.path)});
    files.iter().map(file).collect()
}

/// The files, and one entry for each dependency or build folder.
pub(crate) fn changes_as_json(changes: &Changes) -> Vec<Value> {
    [files_as_json(&changes.files), folders_as_json(&changes.folders)].concat()
}

pub(crate) fn folders_as_json(folders: &[FolderChange]) -> Vec<Value> {
    let one = |folder: &FolderChange| {
        json!({
            "path": folder.path.to_string_lossy(), "change": kind(folder.kind), "role": null, "folder": folder.content(),
            "added": folder.added, "modified": folder.modified, "deleted": folder.deleted,
        })
    };
    folders.iter().map(one).collect()
}

/// Those with dependencies come first, so that no number of caches crowds them out of a list that is cut.
pub(crate) fn by_weight(folders: &[FolderChange]) -> impl Iterator<Item = &FolderChange> {
    let (dependencies, output): (Vec<_>, Vec<_>) = folders.iter().partition(|folder| folder.has_dependencies);
    dependencies.into_iter().chain(output)
}

fn kind(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Added => "added",
        ChangeKind::Modified => "modified",
        ChangeKind::Deleted => "deleted",
    }
}

/// Prints the report, and gives the changes that it names.
pub(crate) fn print(machine: &Machine, run: &Run) -> Result<Vec<RunChange>> {
    let mut parts = Vec::new();
    // Its nodes' passes rest on files that are as they were.
    if !run.nodes.is_empty() && !run.is_no_change() {
        let heads = ["NODE", "VERDICT", "RESTS ON", "TIME", "COST", "CALLS"];
        parts.push(table(heads, run.nodes.with_instances().map(row)));
    }
    parts.extend(troubles(run));
    parts.extend(crate::evidence::describe(machine, run)?);
    let (word, colour) = verdict_of_run(run);
    let (title, time, cost) = (excerpt(&run.title(), 60), time(run.seconds), spent(run.cost_usd()));
    let mut summary = vec![format!("{} {title} in {time}, {cost} (run {})", colour.out(word), run.id)];
    let changes = changes_of(&machine.places, run)?;
    summary.extend(changes.iter().flat_map(|change| describe(run, change)));
    if run.is_no_change() {
        let text =
            "Its agents changed nothing that git would commit, so this is no pass, whatever a check said.";
        summary.push(text.to_owned());
    } else if changes.is_empty() && matches!(run.status, Status::Passed | Status::Failed) {
        let place = if run.worktrees.is_empty() { "" } else { " in your checkout" };
        summary.push(format!("No file changed{place}."));
    }
    summary.extend(crate::worktrees::describe(machine, run)?);
    parts.push(summary.join("\n"));
    output::result(&parts.join("\n\n"))?;
    Ok(changes)
}

/// Each reply that is not blank, as a paragraph.
pub(crate) fn replies(catalog: &Catalog, run: &Run) -> Result<Vec<String>> {
    let mut replies = Vec::new();
    for node in run.nodes.with_instances().filter(|node| node.instances.is_empty()) {
        if let Some(reply) = catalog.reply(run, node)?.filter(|reply| !reply.trim().is_empty()) {
            replies.push(self::reply(node, &reply));
        }
    }
    Ok(replies)
}

pub(crate) fn reply(node: &NodeRun, text: &str) -> String {
    format!("{} replied:{}\n", Colour::Bold.out(&node.id), quoted(text))
}

pub(crate) fn refusal(call: &Call) -> String {
    let action = excerpt(&format!("{} {}", call.tool, call.action), 100);
    let (node, why) = (call.node.as_deref().unwrap_or_default(), printable_line(&call.reason));
    format!("refused: {node}: {action}\n    {why}")
}

pub(crate) fn verdict_of_run(run: &Run) -> (&'static str, Colour) {
    if run.is_no_change() { ("NO CHANGE", Colour::Yellow) } else { verdict(run.status) }
}

pub(crate) fn verdict_of_node(node: &NodeRun) -> (&'static str, Colour) {
    if node.is_stopped { ("stopped", Colour::Dim) } else { verdict(node.status) }
}

pub(crate) fn verdict(status: Status) -> (&'static str, Colour) {
    match status {
        Status::NotStarted => ("not run", Colour::Dim),
        Status::Running => ("RUNNING", Colour::Blue),
        Status::Waiting => ("WAITING", Colour::Yellow),
        Status::Paused => ("PAUSED", Colour::Yellow),
        Status::Skipped => ("skipped", Colour::Dim),
        Status::Cancelled => ("CANCELLED", Colour::Red),
        Status::Passed => ("PASS", Colour::Green),
        Status::Failed => ("FAIL", Colour::Red),
        Status::Abandoned => ("ABANDONED", Colour::Red),
    }
}

fn row(node: &NodeRun) -> [Cell; 6] {
    let (word, colour) = verdict_of_node(node);
    let basis = match node.basis {
        Some(Basis::Verified) => "a check that hobble ran",
        Some(Basis::Approved) => "your approval",
        Some(_) if node.runtime.as_deref() == Some("shell") => "a command that hobble ran",
        Some(_) if node.runtime.is_none() && node.instances.is_empty() => "nothing: its list was empty",
        Some(Basis::SelfReported) => "the agent's word only",
        Some(Basis::ExitOnly) => "no check: the agent finished",
        None => "-",
    };
    let attempts = || [node].into_iter().chain(&node.instances).flat_map(|node| &node.attempts);
    let reported = attempts().filter_map(|attempt| attempt.cost_usd).fold(0.0, |sum, cost| sum + cost);
    let cost = attempts()
        .next()
        .map_or("-".into(), |_| spent((reported, node.cost_usd.is_some())).replace("cost ", ""));
    let word = match node.attempts.len() {
        ..2 => word.to_owned(),
        attempts => format!("{word} ({attempts} attempts)"),
    };
    let refused = if node.refused > 0 { format!(" ({} refused)", node.refused) } else { String::new() };
    [
        node.id.as_str().into(),
        Cell::coloured(word, colour),
        basis.into(),
        node.seconds.map_or_else(|| "-".to_owned(), time).into(),
        cost.into(),
        format!("{}{refused}", node.calls).into(),
    ]
}

/// Why each node failed or waits. With both ends of what the user's own command printed, which is usually the cause.
fn troubles(run: &Run) -> impl Iterator<Item = String> {
    let last_calls: HashMap<&str, &Call> =
        run.calls.values().filter_map(|call| Some((call.node.as_deref()?, call))).collect();
    let troubled =
        |node: &&NodeRun| matches!(node.status, Status::Failed | Status::Waiting) && !node.detail.is_empty();
    run.nodes.with_instances().filter(troubled).map(move |node| {
        let own =
            last_calls.get(&*node.id).filter(|call| matches!(call.origin, Origin::Check | Origin::User));
        let check = node.attempts.last().and_then(|last| last.check.as_ref());
        let output = own.map(|call| check.map_or(&call.output, |check| &check.output));
        let output = output
            .map(|output| quoted(&outer_lines(output, MAX_OUTPUT_LINES).join("\n")))
            .unwrap_or_default();
        let until = node.waits_until.map(|at| local_time(at, " (waits until %a %b %d %H:%M)"));
        format!("{}: {}{}{output}", node.id, printable(&node.detail), until.unwrap_or_default())
    })
}

/// Quotes `text` on lines of its own, each marked as not hobble's own.
pub(crate) fn quoted(text: &str) -> String {
    printable(text).trim_end().lines().map(|line| format!("\n    | {line}")).collect()
}

pub(crate) fn describe(run: &Run, change: &RunChange) -> Vec<String> {
    let RunChange { workspace, changes, why_unknown, together_with, disputed, .. } = change;
    if let Some(why) = why_unknown {
        return vec![format!("What it changed is not known: {why}.")];
    }
    let mut files = Vec::new();
    for change in &changes.files {
        let path = change.path.to_string_lossy();
        let is_modified = change.kind == ChangeKind::Modified;
        let name = if is_modified { path.into() } else { format!("{path} ({})", kind(change.kind)) };
        files.push((name, FileRole::of(&change.path)));
    }
    let is_here = run.directory.starts_with(workspace);
    let place = if is_here { String::new() } else { format!(" in {}", shown(workspace)) };
    let mut lines = Vec::new();
    if !files.is_empty() {
        let names = some_of(files.iter().map(|(name, _)| &**name), files.len());
        lines.push(format!("Changed {}{place}: {names}", counted(files.len(), "file")));
    }
    let folders = by_weight(&changes.folders).map(|folder| format!("Changed {folder}{place}"));
    let more = |more| format!("Changed {}{place}.", counted(more, "more dependency or build folder"));
    lines.extend(output::at_most(MAX_NAMED_FILES, folders.collect(), more));
    lines.extend(git_in_words(changes, &place));
    lines.extend(disputed_in_words(disputed));
    if !together_with.is_empty() {
        let others = together_with.join(" and ");
        lines.push(format!("That includes the change of {others}, which ran at the same time."));
    }
    if !files.iter().any(|(_, role)| matches!(role, Some(FileRole::Test | FileRole::Build))) {
        lines.push("No test or build file changed.".to_owned());
    }
    lines.extend(warnings(&files));
    lines
}

/// Names what a scan found, `all`, that is not among the changes `by_calls`.
pub(crate) fn not_by_calls(run: &Run, all: &RunChange, by_calls: &[RunChange]) -> Option<String> {
    let own = by_calls.iter().find(|own| own.workspace == all.workspace);
    if let Some(why) = &all.why_unknown {
        return own.is_none().then(|| format!("What changed meanwhile is not known: {why}."));
    }
    let named = HashSet::<_>::from_iter(own.iter().flat_map(|own| own.changes.paths()));
    let paths = all.changes.paths().filter(|path| !named.contains(path));
    let names = Vec::from_iter(paths.map(|path| path.to_string_lossy()));
    let is_here = run.directory.starts_with(&all.workspace);
    let place = if is_here { String::new() } else { format!(" in {}", shown(&all.workspace)) };
    let listed = some_of(names.iter().map(|name| &**name), names.len());
    (!names.is_empty()).then(|| format!("Changed meanwhile{place}, by no call of this run: {listed}"))
}

pub(crate) fn git_in_words(changes: &Changes, place: &str) -> Option<String> {
    let all = crate::output::at_most(MAX_NAMED_FILES, changes.git_in_words(), |more| format!("{more} more"));
    (!all.is_empty()).then(|| format!("Changed in git{place}: {}.", all.join("; ")))
}

pub(crate) fn disputed_in_words(paths: &[PathBuf]) -> Option<String> {
    let names = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
    (!names.is_empty())
        .then(|| format!("{IN_DISPUTE}: {}", some_of(names.iter().map(|name| &**name), names.len())))
}

pub(crate) fn paths_as_json(paths: &[PathBuf]) -> Value {
    paths.iter().map(|path| path.to_string_lossy()).collect()
}

pub(crate) fn git_as_json(changes: &[GitChange]) -> Value {
    let one = |GitChange { checkout, name, from, to, messages, .. }: &GitChange| json!({"checkout": checkout.to_string_lossy(), "name": name, "from": from, "to": to, "reflog": messages});
    changes.iter().map(one).collect()
}

/// A line for each kind of file among these that the user should hear of.
pub(crate) fn warnings(files: &[(String, Option<FileRole>)]) -> Vec<String> {
    let mut lines = Vec::new();
    for (roles, words) in [
        (&[FileRole::Test, FileRole::Build][..], "Test or build files changed"),
        (&[FileRole::ActedOnByOtherTools], "Other tools act on these unasked, so read them first"),
    ] {
        let found =
            Vec::from_iter(files.iter().filter(|(_, role)| role.is_some_and(|role| roles.contains(&role))));
        if !found.is_empty() {
            let names = some_of(found.iter().map(|(name, _)| &**name), found.len());
            lines.push(Colour::Yellow.out(&format!("{words}: {names}")));
        }
    }
    lines
}

/// The first few of `count` names.
pub(crate) fn some_of<'a>(names: impl Iterator<Item = &'a str>, count: usize) -> String {
    let more = (count > MAX_NAMED_FILES).then(|| format!("and {} more", count - MAX_NAMED_FILES));
    Vec::from_iter(names.take(MAX_NAMED_FILES).map(printable_line).chain(more)).join(", ")
}

/// What was reported, and whether that is all.
pub(crate) fn spent(cost: (f64, bool)) -> String {
    match cost {
        (cost, true) => dollars(cost),
        (0.0, false) => "cost unknown".to_owned(),
        (cost, false) => format!("at least {}", dollars(cost)),
    }
}

/// A time as a clock shows it, for one that is seen to run.
pub(crate) fn clock(seconds: f64) -> String {
    match seconds as u64 {
        whole @ ..3600 => format!("{}:{:02}", whole / 60, whole % 60),
        whole => format!("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60),
    }
}

pub(crate) fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.1 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

pub(crate) fn time(seconds: f64) -> String {
    match seconds as u64 {
        ..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
    }
}
