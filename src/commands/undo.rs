//! `hobble undo`: shows a plan, settles what is in dispute, and applies it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::error::{Result, bail};
use hobble_broker::Stop;
use hobble_checkouts::Tasks;
use hobble_engine::apply_undo;
use hobble_history::{Call, Catalog, Subject, Target, Timelines, Undo};
use hobble_policy::{Hinted, printable_line};
use hobble_workspace::{
    ChangeKind, GitChange, GitUndo, KeptShared, LostFile, Move, Paths, PointId, StoreError,
};
use serde_json::{Value, json};

use super::target::{TargetArgs, as_one, in_words, mention_worktrees, place, run_of};
use super::{Context, undo_caches};
use crate::output::{self, at_most, counted, excerpt, shown, some};
use crate::report::{by_weight, files_as_json, folders_as_json, git_as_json};
use crate::terminal::Terminal;

/// How many files of each kind are listed, so that a few deletions are not lost among many files that come back.
const MAX_LISTED: usize = 40;

const MAX_NAMED_REFS: usize = 6;

const COMMITS_STAY: &str = "The files are restored, but commits stay on their branch and none comes back, since git was used \
    afterwards. So `git status` shows the undo as changes: commit them, or move the branch with git.";

#[derive(Default, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Do not ask first
    #[arg(long, short)]
    pub(super) yes: bool,
    /// Only show what it would do
    #[arg(long, short = 'n')]
    pub(super) dry_run: bool,
    /// Keep every change that is or may be yours, and take back the rest
    #[arg(long)]
    skip_conflicts: bool,
    /// Take back what is in dispute too, and with a restore point all your own changes since
    #[arg(long, conflicts_with = "skip_conflicts")]
    overwrite_conflicts: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Args {
    /// JSON has standard output to itself.
    pub(super) fn say(&self, text: &str) -> Result<()> {
        if self.json {
            output::aside(text)
        } else {
            output::result(text)?
        }
        Ok(())
    }
}

impl From<TargetArgs> for Args {
    fn from(target: TargetArgs) -> Self {
        Self { target, ..Self::default() }
    }
}

pub(super) fn run(args: &Args, context: &Context, stop: &Stop) -> Result<()> {
    let (machine, mut target) = (&context.machine, args.target.target());
    let (timelines, directory) =
        context.with_catalog(|catalog| timelines_for(&mut target, catalog, context))?;
    context.mention_damage();
    let undos = timelines.undo(&target, &directory, &args.target.paths);
    let run = undos.iter().flatten().find_map(|undo| undo.subject.run());
    timelines.left_out(run).for_each(output::aside);
    let mut open = Vec::new();
    let mut undos = match undos {
        Ok(undos) => undos,
        Err(error) => return undo_caches::alone(error, args, context, stop),
    };
    for undo in &mut undos {
        Catalog::open(&machine.places)?.require_no_work(undo.workspace())?;
        if args.overwrite_conflicts {
            undo.overwrite(Paths::all())?;
        }
        for run in &undo.passed_over {
            let (id, title) = (&run.id, excerpt(&run.title(), 60));
            args.say(&format!(
                "Passing over run {id} ({title}): what it changed has since been moved or reverted."
            ))?;
        }
        args.say(&preview(undo, &place(context, undo.workspace())))?;
        open.extend(undo.store().open_files(&undo.plan)?);
        undo_caches::with(undo, args, context, stop)?;
    }
    let mut ways_back = vec![None; undos.len()];
    let done = if args.dry_run {
        open.iter().try_for_each(|file| args.say(&format!("This cannot be done while {file}.")))
    } else if open.is_empty() {
        carry_out(args, context, &mut undos, &mut ways_back, stop)
    } else {
        Err(StoreError::OpenForWriting(open).into())
    };
    if args.json {
        output::json(&as_one(undos.iter().zip(ways_back).map(|(undo, back)| as_json(undo, back)).collect()))?;
    }
    done
}

/// With the folder that typed paths count from. The name of a task that the user has open means its checkout.
fn timelines_for(target: &mut Target, catalog: &Catalog, context: &Context) -> Result<(Timelines, PathBuf)> {
    let (places, directory, project) = (&context.machine.places, &context.directory, context.workspace()?);
    let task =
        target.name.as_ref().and_then(|name| Tasks::on_record(catalog, project.root()).named(name).cloned());
    if let Some(task) = task
        && let Some(checkout) = task.checkout_in_use()
    {
        catalog.require_no_work(&checkout)?;
        target.name = Some(task.run.id.to_string());
        let inside = checkout.root().join(directory.strip_prefix(project.root()).unwrap_or("".as_ref()));
        return Ok((Timelines::of_checkout(places, catalog, checkout)?, inside));
    }
    catalog.require_no_work(&project)?;
    let timelines = Timelines::open(places, catalog, directory)?;
    mention_worktrees(&timelines.own, target);
    Ok((timelines, directory.clone()))
}

/// No workspace is changed before all is settled. Notes the way back for each that is changed.
fn carry_out(
    args: &Args,
    context: &Context,
    undos: &mut [Undo],
    ways_back: &mut [Option<PointId>],
    stop: &Stop,
) -> Result<()> {
    let terminal = Terminal::quiet();
    if !args.skip_conflicts && !args.overwrite_conflicts {
        for undo in undos.iter_mut() {
            let place = place(context, undo.workspace());
            let overwrite = settle(&disputes(undo), &place, (!args.yes).then_some(&terminal), stop)?;
            if overwrite != Paths::default() {
                undo.overwrite(overwrite)?;
                args.say(&preview(undo, &place))?;
            }
        }
    }
    if undos.iter().any(|undo| !undo.plan.is_empty()) {
        match args.yes.then_some(true).or_else(|| terminal.confirm("Go ahead?", stop)) {
            Some(true) if stop.reason().is_none() => {}
            Some(_) => bail!("nothing was undone"),
            None => {
                bail!(Hinted::new("nothing was undone, since there is no terminal to ask on", "add `--yes`"))
            }
        }
    }
    for (undo, way_back) in undos.iter().zip(ways_back) {
        *way_back = apply(args, context, &terminal, undo)?;
    }
    Ok(())
}

/// Gives the way back, if anything was changed.
fn apply(args: &Args, context: &Context, terminal: &Terminal, undo: &Undo) -> Result<Option<PointId>> {
    let place = place(context, undo.workspace());
    if undo.plan.is_empty() {
        // On record all the same, so that the next undo goes further back.
        if undo.plan.has_something_to_tell() || matches!(undo.subject, Subject::Interrupted { .. }) {
            apply_undo(&context.machine, terminal, undo)?;
        }
        if undo.disputes.is_empty() {
            args.say(&format!("There is nothing to change{place}."))?;
        } else {
            args.say(&format!("All that is in dispute{place} is kept, so there is nothing to change."))?;
            if let Subject::Work { run, .. } = &undo.subject {
                let next = if undo.has_earlier_run() { "The next undo goes further back. " } else { "" };
                args.say(&format!(
                    "{next}To take this back after all: hobble undo {} --overwrite-conflicts",
                    run.id
                ))?;
            }
        }
        return Ok(None);
    }
    let way_back = apply_undo(&context.machine, terminal, undo)?;
    if undo.plan.kept_refs().iter().any(|name| name.starts_with("branch ")) {
        args.say(COMMITS_STAY)?;
    }
    let but = match (undo.plan.kept_shared().is_empty(), undo.remote_changes().is_empty()) {
        (true, true) => "",
        (false, true) => ", but for what worktrees share",
        (true, false) => ", but for what the remote keeps",
        (false, false) => ", but for what worktrees share and what the remote keeps",
    };
    args.say(&format!("Done{place}{but}. To reverse this: hobble undo {}", way_back.short()))?;
    Ok(Some(way_back))
}

fn disputes<'a>(undo: &'a Undo) -> Vec<(&'a PathBuf, &'static str)> {
    undo.disputes.iter().map(|dispute| (&dispute.path, dispute.why(&undo.subject))).collect()
}

/// Asks one question about all that is in dispute, and gives what the user wants taken back.
fn settle(
    disputes: &[(&PathBuf, &str)],
    place: &str,
    terminal: Option<&Terminal>,
    stop: &Stop,
) -> Result<Paths> {
    let ask = |question: &str, answers: &[&'static str]| -> Result<&str> {
        loop {
            let prompt = format!("{question} [{}] ", answers.join("/"));
            let Some(typed) = terminal.and_then(|terminal| terminal.prompt(&prompt, stop)) else {
                let places = counted(disputes.len(), "place");
                bail!(Hinted::new(
                    format!("nothing was undone, since it could lose your own edits in {places}"),
                    "`--skip-conflicts` keeps them and takes back the rest; `--overwrite-conflicts` takes back all"
                ))
            };
            match typed.trim_end_matches(" all") {
                "" | "q" | "n" => bail!("nothing was undone"),
                word if let Some(answer) = answers.iter().find(|it| it.starts_with(word)) => {
                    return Ok(*answer);
                }
                _ => {}
            }
        }
    };
    let mut for_all = "choose";
    if disputes.len() > 1 {
        let question = format!(
            "{} changes{place} are in dispute.\nKeep all, take back all, or choose one by one?",
            disputes.len()
        );
        for_all = ask(&question, &["keep", "take", "choose"])?;
    }
    let mut taken = Vec::new();
    for (path, why) in disputes {
        let question = format!("{}{place} was changed {why}.\nKeep it, or take it back?", name(path));
        if for_all == "take" || for_all == "choose" && ask(&question, &["keep", "take"])? == "take" {
            taken.push((*path).clone());
        }
    }
    Ok(Paths::from_iter(taken))
}

pub(super) fn preview(undo: &Undo, place: &str) -> String {
    let (plan, subject) = (&undo.plan, in_words(&undo.subject));
    let mut lines = vec![match &undo.subject {
        Subject::Point(_) => format!("Returning to {subject}{place}:"),
        Subject::Work { .. } => format!("Taking back {subject}{place}:"),
        Subject::Interrupted { began_at, .. } => format!(
            "Finishing {subject}, which was interrupted. `hobble undo {}` reverses it instead.",
            began_at.short()
        ),
    }];
    let mut list = |verb: &str, items: Vec<String>| {
        let items = at_most(MAX_LISTED, items, |more| format!("{more} more (`--json` lists all)"));
        lines.extend(items.iter().map(|item| format!("  {verb:<11} {item}")));
    };
    for (verb, kind) in [
        ("restore", ChangeKind::Modified),
        ("bring back", ChangeKind::Added),
        ("delete", ChangeKind::Deleted),
    ] {
        let steps =
            plan.steps().iter().filter(|step| step.kind == kind && !plan.merged().contains(&step.path));
        list(verb, steps.map(|step| name(&step.path)).collect());
    }
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for folder in by_weight(plan.folders()) {
        let verb = match folder.kind {
            ChangeKind::Added => "bring back",
            ChangeKind::Deleted => "delete",
            ChangeKind::Modified if folder.has_dependencies => "restore",
            ChangeKind::Modified => "clean",
        };
        folders.entry(verb).or_default().push(folder.described(["to bring back", "to restore", "to delete"]));
    }
    folders.into_iter().for_each(|(verb, folders)| list(verb, folders));
    let moved = |Move { from, to, .. }: &Move| format!("{} to {}", name(from), name(to));
    list("move back", plan.unheld().moves.iter().map(moved).collect());
    list(
        "keep",
        plan.unheld().new_secrets.iter().map(|path| format!("{} (a new secret file)", name(path))).collect(),
    );
    list(
        "merge",
        plan.merged().iter().map(|path| format!("{} (your edits to other lines stay)", name(path))).collect(),
    );
    list("git", plan.git_steps().iter().map(GitChange::as_planned).collect());
    let names_git =
        !plan.git_steps().is_empty() || plan.steps().iter().any(|step| step.path.starts_with(".git"));
    if matches!(plan.git(), GitUndo::Restored | GitUndo::Partly) && !names_git {
        list("restore", vec!["git's own files in .git".to_owned()]);
    }
    let name = |path: &Path| match undo.kept_in_git.as_slice() {
        in_git @ [_, ..] if path.ends_with(".git") => {
            format!("{}: {}", name(path), some(MAX_NAMED_REFS, in_git))
        }
        _ => name(path),
    };
    let disputes = disputes(undo);
    let disputed = disputes.iter().map(|(path, why)| format!("{} (changed {why})", name(path)));
    list("in dispute", disputed.collect());
    let named: BTreeSet<_> =
        disputes.iter().map(|(path, _)| *path).chain(plan.steps().iter().map(|step| &step.path)).collect();
    let kept = undo.kept.iter().filter(|path| !named.contains(path));
    list("keep", kept.map(|path| format!("{} (changed by you or another program)", name(path))).collect());
    list("keep", plan.kept_refs().iter().map(|name| format!("{name} (git was used on it since)")).collect());
    if matches!(plan.git(), GitUndo::MovedSince | GitUndo::Partly) && plan.kept_refs().is_empty() {
        list("keep", vec!["some of git's own files in .git (git was used since)".to_owned()]);
    }
    list("keep", plan.kept_shared().iter().map(shared).collect());
    let remote =
        |call: &Call| format!("what `{}` did on a remote (no undo reaches it)", excerpt(&call.action, 70));
    list("keep", undo.remote_changes().into_iter().map(remote).collect());
    list("NOT HELD", plan.lost_files().iter().map(whereabouts).collect());
    if matches!(undo.subject, Subject::Point(_)) && !undo.kept.is_empty() {
        lines.push(
            "Your own changes since that point stay. `--overwrite-conflicts` takes them back too.".to_owned(),
        );
    }
    lines.join("\n")
}

fn shared(KeptShared { name, was }: &KeptShared) -> String {
    let change = was.as_ref().map_or("made or changed meanwhile".to_owned(), |id| format!("was {id}"));
    format!("git's {}, which all worktrees share ({change})", printable_line(name))
}

fn whereabouts(LostFile { was, perhaps_at }: &LostFile) -> String {
    let advice = match perhaps_at {
        Some(path) => format!("It may be {} now, which stays: move it back yourself", name(path)),
        None if was.is_rebuilt() => {
            return format!(
                "{} ({}) lacks files that no undo brings back. Install or build it again.",
                name(&was.path),
                was.why()
            );
        }
        None => "Take it from a backup".to_owned(),
    };
    format!("{} ({}) is gone as it was, and no undo brings it back. {advice}.", name(&was.path), was.why())
}

fn as_json(undo: &Undo, way_back: Option<PointId>) -> Value {
    let plan = &undo.plan;
    let texts =
        |paths: &[PathBuf]| -> Vec<String> { paths.iter().map(|p| p.to_string_lossy().into()).collect() };
    let lost_files = plan.lost_files().iter().map(|LostFile { was, perhaps_at }| {
        let perhaps_at = perhaps_at.as_ref().map(|path| path.to_string_lossy());
        json!({"path": was.path.to_string_lossy(), "why": was.why(), "perhaps_at": perhaps_at})
    });
    let files = [files_as_json(plan.steps()), folders_as_json(plan.folders())].concat();
    let doubts =
        Vec::from_iter(undo.disputes.iter().filter(|it| it.doubt.is_some()).map(|it| it.path.clone()));
    json!({
        "workspace": undo.workspace().root(), "run": run_of(&undo.subject), "together_with": undo.subject.together_with(),
        "files": files, "conflicts": texts(plan.conflicts()), "doubts": texts(&doubts),
        "merged": texts(plan.merged()), "git": git_as_json(plan.git_steps()), "kept_refs": plan.kept_refs(),
        "changed_by_others": texts(&undo.kept), "stranded": lost_files.collect::<Vec<_>>(),
        "moved_back": Vec::from_iter(plan.unheld().moves.iter().map(|one| json!({"from": one.from.to_string_lossy(), "to": one.to.to_string_lossy()}))),
        "new_secrets": texts(&plan.unheld().new_secrets),
        "git_restored": matches!(plan.git(), GitUndo::Restored | GitUndo::Partly),
        "kept_shared": Vec::from_iter(plan.kept_shared().iter().map(|kept| json!({"name": kept.name, "was": kept.was}))),
        "kept_on_remote": Vec::from_iter(undo.remote_changes().iter().map(|call| &call.action)),
        "passed_over": Vec::from_iter(undo.passed_over.iter().map(|run| &run.id)),
        "applied": way_back.is_some(), "reverse": way_back.map(|point| point.to_string()),
    })
}

fn name(path: &Path) -> String {
    if path == "" { ".".to_owned() } else { shown(path) }
}
