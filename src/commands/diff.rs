//! `hobble diff`: prints what a task or a run changed, or what has changed since a restore point.

use std::io::{self, IsTerminal};

use crate::error::{Result, bail};
use hobble_broker::Machine;
use hobble_checkouts::{RunDiff, Task, TaskState, WorktreeDiff, diff_of_task, diff_with_worktrees};
use hobble_history::{Diff, Subject, Timeline, Timelines};
use hobble_policy::{Hinted, printable};
use serde_json::{Value, json};

use super::Context;
use super::target::{TargetArgs, as_one, in_words, place, run_of};
use crate::output::{self, Colour, aside, shown};
use crate::report::{
    changes_as_json, disputed_in_words, files_as_json, git_as_json, git_in_words, joined, paths_as_json,
    quoted,
};
use crate::tasks::fitted;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Only the work in this worktree (repeatable)
    #[arg(long, value_name = "NAME")]
    worktree: Vec<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl From<TargetArgs> for Args {
    fn from(target: TargetArgs) -> Self {
        Self { target, worktree: Vec::new(), json: false }
    }
}

pub(super) fn run(args: &Args, context: &Context) -> Result<()> {
    let Context { machine, directory } = context;
    let timelines =
        context.with_catalog(|catalog| Ok(Timelines::open(&machine.places, catalog, directory)?))?;
    let (target, typed, own) = (args.target.target(), &args.target.paths, &timelines.own);
    if let Some(name) = &target.name {
        if !own.has_point(name) {
            if let Some(task) = context.task_on_record(name)? {
                return of_task(args, context, own, &task);
            }
        } else if let Ok(Some(task)) = context.task_on_record(name) {
            output::note(&format!("this is a restore point; `hobble diff {}` shows the task", task.run.id));
        }
    }
    let mut of_run = match own.paths(directory, typed) {
        Ok(only) => diff_with_worktrees(own, machine, &Terminal::quiet(), &target, &only, &args.worktree)?,
        Err(_) => None,
    };
    let diffs = match of_run.as_ref().map(|diff| diff.run.id.as_str()) {
        None if !args.worktree.is_empty() => {
            bail!(Hinted::new("there is no work in a worktree to show", "leave out --worktree"))
        }
        None => {
            let diffs = timelines.diff(&target, directory, typed);
            let run = diffs.iter().flatten().find_map(|diff| diff.subject.run());
            timelines.left_out(run).for_each(output::aside);
            diffs?
        }
        Some(_) if timelines.added.is_empty() || !args.worktree.is_empty() => Vec::new(),
        Some(run) => {
            // The project's own timeline cannot know of a later run that changed only an added workspace.
            let mut diffs = timelines.diff(&target, directory, typed).unwrap_or_default();
            diffs.retain(|diff| *diff.workspace() != own.workspace && run_of(&diff.subject) >= Some(run));
            of_run.take_if(|of| diffs.iter().any(|diff| run_of(&diff.subject) != Some(of.run.id.as_str())));
            diffs
        }
    };
    if args.json {
        let objects = of_run.iter().map(|diff| as_json(machine, diff.in_checkout.as_ref(), Some(diff)));
        let objects = objects.chain(diffs.iter().map(|diff| as_json(machine, Some(diff), None)));
        return output::json(&as_one(objects.collect::<Result<_>>()?));
    }
    of_run.iter().try_for_each(|diff| print_run(context, diff))?;
    diffs.iter().try_for_each(|diff| print(context, diff))
}

fn of_task(args: &Args, context: &Context, own: &Timeline, task: &Task) -> Result<()> {
    let (machine, part) = (&context.machine, args.target.target().part);
    let only = own.paths(&context.directory, &args.target.paths)?;
    let diff = diff_of_task(own, machine, &Terminal::quiet(), task, part.as_ref(), &only, &args.worktree)?;
    let has_no_work = diff.worktrees.is_empty() && task.work().next().is_none();
    let reply =
        context.with_catalog(|catalog| Ok(has_no_work.then(|| task.last_reply(catalog)).flatten()))?;
    if args.json {
        let own = json!({"task": task.name(), "reply": reply});
        return output::json(&joined([as_json(machine, None, Some(&diff))?, own]));
    }
    let heading = format!("Changed by task {} ({})", task.name(), fitted(task.goal(), 60));
    print_worktrees(context, &heading, &diff.worktrees)?;
    if diff.worktrees.is_empty() {
        let is_at_work = matches!(task.state, TaskState::Working | TaskState::Queued);
        aside(&format!("{heading}:\nNothing{}.", if is_at_work { " yet" } else { "" }));
    }
    // `git apply` finds no patch in it, since each of its lines is marked.
    reply.map_or(Ok(()), |reply| output::result(&format!("The agent replied:{}", quoted(&reply))))
}

/// `files` and `patch` are for the checkout and the worktrees together.
fn as_json(machine: &Machine, own: Option<&Diff>, whole: Option<&RunDiff>) -> Result<Value> {
    let run = whole.map(|whole| whole.run.id.as_str()).or_else(|| run_of(&own?.subject));
    let worktrees = whole.map_or(&[][..], |whole| &whole.worktrees);
    let mut files = own.map(|diff| changes_as_json(&diff.changes)).unwrap_or_default();
    files.extend(worktrees.iter().flat_map(|worktree| files_as_json(&worktree.files)));
    let patches = own.map(|diff| diff.patches(&machine.secret_values())).transpose()?;
    let mut patch = patches.into_iter().flatten().collect::<Result<Vec<_>, _>>()?.concat();
    patch.extend(worktrees.iter().flat_map(|worktree| &worktree.patch));
    let (from, to) = match (own, worktrees) {
        (Some(diff), _) => (Some(diff.from.to_string()), Some(diff.to.to_string())),
        (None, [only]) => (Some(only.from.clone()), Some(only.to.clone())),
        (None, _) => (None, None),
    };
    let worktree = |WorktreeDiff { name, repository, from, to, files, patch, note }: &WorktreeDiff| {
        json!({
            "name": name, "repository": repository, "from": from, "to": to, "files": files_as_json(files),
            "patch": String::from_utf8_lossy(patch), "note": note,
        })
    };
    Ok(json!({
        "workspace": own.map(|diff| diff.workspace().root()), "run": run, "together_with": own.map(|diff| diff.subject.together_with()).unwrap_or_default(),
        "from": from, "to": to, "files": files, "git_changed": own.is_some_and(|diff| diff.changes.git_moved),
        "git": git_as_json(own.map_or(&[], |diff| &diff.changes.git)),
        "disputed": paths_as_json(own.map_or(&[], |diff| &diff.disputed)),
        "in_doubt": own.is_some_and(|diff| !diff.disputed.is_empty()), "patch": String::from_utf8_lossy(&patch),
        "worktrees": Vec::from_iter(worktrees.iter().map(worktree)),
    }))
}

fn print(context: &Context, diff: &Diff) -> Result<()> {
    let Diff { subject, changes, disputed, .. } = diff;
    let word = if matches!(subject, Subject::Point(_)) { "since" } else { "by" };
    aside(&format!("Changed {word} {}{}:", in_words(subject), place(context, diff.workspace())));
    if let Some(text) = disputed_in_words(disputed) {
        aside(&text);
    }
    for patch in diff.patches(&context.machine.secret_values())? {
        show(&patch?)?;
    }
    if let Some(text) = git_in_words(changes, "") {
        aside(&text);
    } else if changes.is_empty() {
        aside("Nothing.");
    }
    Ok(())
}

fn print_run(context: &Context, RunDiff { run, in_checkout, worktrees }: &RunDiff) -> Result<()> {
    let heading = format!("Changed by run {} ({})", run.id, fitted(&run.goal(), 60));
    match in_checkout {
        Some(diff) => print(context, diff)?,
        None if worktrees.is_empty() => aside(&format!("{heading}:\nNothing.")),
        None => {}
    }
    print_worktrees(context, &heading, worktrees)
}

fn print_worktrees(context: &Context, heading: &str, worktrees: &[WorktreeDiff]) -> Result<()> {
    for WorktreeDiff { name, repository, patch, note, .. } in worktrees {
        let is_here = *repository == context.project();
        let place = if is_here { String::new() } else { format!(" of {}", shown(repository)) };
        aside(&format!("{heading} in worktree {name}{place}:"));
        if let Some(text) = note {
            output::note(text);
        }
        if patch.is_empty() { aside("Nothing.") } else { show(patch)? }
    }
    Ok(())
}

/// Anything but a terminal gets the exact bytes, so that the patch applies.
fn show(patch: &[u8]) -> Result<()> {
    if !io::stdout().is_terminal() {
        return output::raw_result(patch);
    }
    let patch = printable(&String::from_utf8_lossy(patch));
    patch.lines().try_for_each(|line| output::result(&Colour::of_patch(line).out(line)))
}
