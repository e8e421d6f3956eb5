//! The work in a run's worktrees, as patches. The whole of it is read from the user's repository, and a part of
//! it from restore points, so neither needs the checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hobble_broker::{Broker, Machine, OwnGit, User};
use hobble_history::{Diff, HistoryError, Part, Run, Status, Target, Timeline};
use hobble_journal::{Remains, Worktree};
use hobble_policy::printable_line;
use hobble_workspace::{Change, ChangeKind, Paths, Workspace};

use crate::branch::{self, Branches};
use crate::dropped::dropped_base;
use crate::git::{COMPARE, branch_tip, commit_of, ignored_among, is_ancestor};
use crate::look::look_at;
use crate::submodules::{GITLINK, Repository};
use crate::worktrees::checkout_of;
use crate::{CheckoutError, Result, Task};

pub(crate) const SO_FAR: &str = "this is its work so far";

/// All that a run with worktrees changed.
pub struct RunDiff<'a> {
    pub run: &'a Run,
    pub in_checkout: Option<Diff<'a>>,
    pub worktrees: Vec<WorktreeDiff>,
}

pub struct WorktreeDiff {
    pub name: String,
    pub repository: PathBuf,
    /// What is compared: commits, or restore points for a part of the run.
    pub from: String,
    pub to: String,
    pub files: Vec<Change>,
    /// The patch, with secrets masked. The other bytes are exact, so not yet fit for a terminal.
    pub patch: Vec<u8>,
    /// What the patch does not show by itself, in words.
    pub note: Option<String>,
}

/// The change of the run that `target` means. `None` if it means a change that lies wholly in the checkout.
/// With no `names`, every worktree is shown.
pub fn diff_with_worktrees<'a>(
    timeline: &'a Timeline,
    machine: &Machine,
    user: &dyn User,
    target: &'a Target,
    only: &Paths,
    names: &[String],
) -> Result<Option<RunDiff<'a>>> {
    let Some(run) = timeline.meant_run(target, only, !names.is_empty())? else { return Ok(None) };
    if let Some(unknown) = names.iter().find(|name| !run.worktrees.contains_key(*name)) {
        return Err(CheckoutError::Unknown(printable_line(unknown)));
    }
    let mut wanted = Vec::from_iter(run.worktrees.values().filter(|one| one.reference.is_some()));
    wanted.retain(|one| names.is_empty() || names.contains(&one.name));
    // The user's paths are those of this project.
    wanted.retain(|one| *only == Paths::all() || one.repository == timeline.workspace.root());
    let worktrees = match &target.part {
        Some(part) => from_points(machine, user, run, &wanted, Some(part), only)?,
        None => wholes(machine, user, run, &wanted, names.is_empty(), with_patch(only))?,
    };
    let in_checkout = match timeline.diff_of_run(run, target, only) {
        Err(HistoryError::NoSuchPart { .. }) if !worktrees.is_empty() => None,
        diff => Some(diff?).filter(|diff| names.is_empty() && !diff.changes.is_empty()),
    };
    Ok(Some(RunDiff { run, in_checkout, worktrees }))
}

/// The work of a task, or of `part` of it. With no `names`, that is its chosen worktrees. What an agent has not
/// finished is read from the checkout's restore points, since it has not been collected.
pub fn diff_of_task<'a>(
    timeline: &Timeline,
    machine: &Machine,
    user: &dyn User,
    task: &'a Task,
    part: Option<&Part>,
    only: &Paths,
    names: &[String],
) -> Result<RunDiff<'a>> {
    let run = &*task.run;
    let mut wanted = worktrees_of(task, names)?;
    wanted.retain(|one| *only == Paths::all() || one.repository == timeline.workspace.root());
    if let Some(part) = part {
        let worktrees = from_points(machine, user, run, &wanted, Some(part), only)?;
        if worktrees.is_empty() {
            return Err(HistoryError::NoSuchPart { run: run.id.clone(), part: part.clone() }.into());
        }
        return Ok(RunDiff { run, in_checkout: None, worktrees });
    }
    let (unfinished, collected): (Vec<_>, Vec<_>) =
        wanted.into_iter().partition(|one| is_uncollected(run, one));
    let collected = from_origins(collected);
    let mut worktrees = wholes(machine, user, run, &Vec::from_iter(&collected), false, with_patch(only))?;
    for mut diff in from_points(machine, user, run, &unfinished, None, only)? {
        diff.note = Some(SO_FAR.to_owned());
        worktrees.push(diff);
    }
    Ok(RunDiff { run, in_checkout: None, worktrees })
}

/// The worktrees of these names, or else the task's chosen ones.
pub(crate) fn worktrees_of<'a>(task: &'a Task, names: &[String]) -> Result<Vec<&'a Worktree>> {
    if let Some(unknown) = names.iter().find(|name| !task.run.worktrees.contains_key(*name)) {
        return Err(CheckoutError::Unknown(printable_line(unknown)));
    }
    let names = if names.is_empty() { &task.chosen } else { names };
    Ok(names.iter().filter_map(|name| task.run.worktrees.get(name)).collect())
}

pub(crate) fn is_uncollected(run: &Run, worktree: &Worktree) -> bool {
    matches!(run.status, Status::Running | Status::Abandoned) && checkout_of(worktree).is_some()
}

/// Those that have work, each with that of the worktrees that it started from, which is merged with it.
pub(crate) fn from_origins(worktrees: Vec<&Worktree>) -> Vec<Worktree> {
    let whole =
        |one: &Worktree| Worktree { base: one.origin.as_ref().unwrap_or(&one.base).clone(), ..one.clone() };
    worktrees.into_iter().filter(|one| one.reference.is_some()).map(whole).collect()
}

fn with_patch(only: &Paths) -> impl Fn(&Broker, Repository, WorktreeDiff) -> Result<WorktreeDiff> {
    move |broker, repository, mut diff| {
        let (from, to) = (diff.from.clone(), diff.to.clone());
        fill_in(repository, [&from, &to], only, &mut diff)?;
        diff.patch = broker.masker().mask_bytes(&diff.patch);
        Ok(diff)
    }
}

/// What `read` makes of the whole work of each worktree, with one sandbox for each repository. With `merges_once`, a
/// worktree is left out if another holds all its work.
pub(crate) fn wholes<T>(
    machine: &Machine,
    user: &dyn User,
    run: &Run,
    worktrees: &[&Worktree],
    merges_once: bool,
    read: impl Fn(&Broker, Repository, WorktreeDiff) -> Result<T>,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for root in BTreeSet::from_iter(worktrees.iter().map(|worktree| &worktree.repository)) {
        look_at(machine, user, root, |broker, git, repository| {
            let branches = Branches::read(git, run)?;
            let (mut diffs, mut shown) = (Vec::new(), Vec::new());
            for worktree in worktrees.iter().filter(|worktree| worktree.repository == *root) {
                diffs.push(range(git, run, worktree, &branches.tips(worktree))?);
            }
            while let Some(diff) = diffs.pop() {
                if !merges_once || !is_shown_by(git, &diff, &diffs)? && !is_shown_by(git, &diff, &shown)? {
                    shown.push(diff);
                }
            }
            for diff in shown {
                let place = run.commits.iter().position(|commit| commit.worktree == diff.name);
                all.push((place, read(broker, Repository::top(git, repository), diff)?));
            }
            Ok(())
        })?;
    }
    // A patch applies only after that of the worktree which it started from.
    all.sort_by_key(|(place, _)| *place);
    Ok(all.into_iter().map(|(_, diff)| diff).collect())
}

/// The two commits to compare, with no files yet.
fn range(git: &OwnGit, run: &Run, worktree: &Worktree, tips: &[String]) -> Result<WorktreeDiff> {
    let branch = branch::name(run, &worktree.name);
    let to = tips.first().unwrap_or(&worktree.commit).clone();
    if commit_of(git, &to)?.is_none() {
        return Err(CheckoutError::WorkGone(branch));
    }
    let note = match tips {
        [] if run.tasks.iter().any(|task| task.remains != Remains::All) => None,
        [] => Some(format!("the branch {branch} has been deleted")),
        [tip] if tip == branch::left_by_run(run, worktree) => None,
        [_] => Some(format!("this includes what has changed on {branch} since the run")),
        _ => Some(format!("this leaves out your own commits on {branch}")),
    };
    let mut notes = Vec::from_iter(note);
    let mut from = worktree.base.clone();
    if let Some(name) = &worktree.target
        && let Some(target) = branch_tip(git, name)?
    {
        if let Some(base) = dropped_base(git, run, &worktree.repository, &to, &target)? {
            notes.push(format!(
                "the work rests on commits that {name} no longer has, and this leaves them out: \
                 git log {name}..{base:.12}"
            ));
        }
        // What a merge or a rebase brought in from the user's branch is not the run's work.
        if let Some(shared) = git.call(&["merge-base", &target, &to]).answer()?
            && shared != to
            && !run.commits.iter().any(|commit| commit.id == shared)
            && (is_ancestor(git, &from, &shared)? || !is_ancestor(git, &from, &to)?)
        {
            from = shared;
        }
    }
    let note = (!notes.is_empty()).then(|| notes.join("; "));
    let (name, repository) = (worktree.name.clone(), worktree.repository.clone());
    Ok(WorktreeDiff { name, repository, from, to, files: Vec::new(), patch: Vec::new(), note })
}

fn is_shown_by(git: &OwnGit, diff: &WorktreeDiff, others: &[WorktreeDiff]) -> Result<bool> {
    for other in others.iter().filter(|other| other.repository == diff.repository) {
        if is_ancestor(git, &diff.to, &other.to)? && is_ancestor(git, &other.from, &diff.from)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Adds the files that differ between two commits of a repository, and their patch. A submodule is looked into
/// if `only` names paths in it.
fn fill_in(repository: Repository, commits: [&str; 2], only: &Paths, diff: &mut WorktreeDiff) -> Result<()> {
    let compare = [&COMPARE[..], &commits].concat();
    let listed = repository.call(&[&compare[..], &["-z", "--raw", "--"]].concat()).paths()?;
    let mut asked_for = BTreeSet::new();
    for [fields, relative] in listed.as_chunks().0 {
        let path = repository.at.join(relative);
        let fields = fields.to_string_lossy();
        let [old_mode, new_mode, old, new, status] = *Vec::from_iter(fields.split([':', ' ']).skip(1)) else {
            continue;
        };
        if let Some(top) = relative.ancestors().filter(|part| only.hold(&repository.at.join(part))).last() {
            asked_for.insert(Path::new(".").join(top).to_string_lossy().into_owned());
            let kind = match status {
                "A" => ChangeKind::Added,
                "D" => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            };
            diff.files.push(Change { path, kind });
        } else if [old_mode, new_mode] == [GITLINK; 2] && only.lie_in(&path) {
            let submodule = Repository { at: &path, ..repository };
            if submodule.is_checked_out() {
                fill_in(submodule, [old, new], only, diff)?;
            }
        }
    }
    if asked_for.is_empty() {
        return Ok(());
    }
    let folder = repository.at.join("");
    let prefixes =
        [format!("--src-prefix=a/{}", folder.display()), format!("--dst-prefix=b/{}", folder.display())];
    let mut args = compare;
    args.extend(prefixes.iter().map(String::as_str));
    // Git gives a rename's names with no prefix, so a patch of one in a submodule would not apply.
    args.extend(repository.at.as_os_str().is_empty().then_some("-M"));
    args.extend(["-p", "--no-ext-diff", "--no-textconv", "--submodule=diff", "--"]);
    args.extend(asked_for.iter().map(String::as_str));
    diff.patch.extend(repository.call(&args).output()?.checked()?.bytes()?);
    Ok(())
}

/// What the calls of `part` changed in each worktree that they ran in. With none, it is what the run would deliver
/// now, so without the files that the project ignores.
fn from_points(
    machine: &Machine,
    user: &dyn User,
    run: &Run,
    worktrees: &[&Worktree],
    part: Option<&Part>,
    only: &Paths,
) -> Result<Vec<WorktreeDiff>> {
    let target = Target { name: Some(run.id.to_string()), part: part.cloned() };
    let mut all = Vec::new();
    for worktree in worktrees {
        let Some(folder) = run.commits.of(&worktree.name).find_map(|commit| commit.folder.as_ref()) else {
            continue;
        };
        let Some(timeline) = Timeline::around(&machine.places, run, folder)? else { continue };
        // Between the turns of a conversation, an undo may have changed the checkout.
        let start = run.first_point(folder).filter(|_| part.is_none() && run.turns > 0);
        let start = start.map(|point| point.to_string()).filter(|point| timeline.has_point(point));
        let since_start = Target { name: start, part: None };
        let found = match since_start.name {
            Some(_) => timeline.diff(&since_start, only),
            None => timeline.diff_of_run(run, &target, only),
        };
        let mut diff = match found {
            Err(HistoryError::NoSuchPart { .. }) => continue,
            diff => diff?,
        };
        if part.is_none() {
            let files = Vec::from_iter(diff.changes.files.iter().map(|file| file.path.clone()));
            let ignored =
                look_at(machine, user, &worktree.repository, |_, git, _| ignored_among(git, &files))?;
            let ignored = BTreeSet::from_iter(ignored);
            diff.changes.files.retain(|file| !ignored.contains(&file.path));
            diff.changes.folders.clear();
        }
        let mut secrets = machine.secret_values();
        if worktree.repository.is_dir() {
            secrets
                .extend(Workspace::recorded(&worktree.repository).secrets()?.values.into_values().flatten());
        }
        let patch = diff.patches(&secrets)?.collect::<Result<Vec<_>, _>>()?.concat();
        let is_shared = !diff.subject.together_with().is_empty();
        all.push(WorktreeDiff {
            name: worktree.name.clone(),
            repository: worktree.repository.clone(),
            from: diff.from.to_string(),
            to: diff.to.to_string(),
            files: diff.changes.files,
            patch,
            note: is_shared.then(|| "this includes what other calls changed at the same time".to_owned()),
        });
    }
    Ok(all)
}
