//! The work of a run or a task, for a person to review. What has been collected is read from commits, with a few
//! calls of git however many files there are. The rest is read from restore points.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use hobble_broker::{Broker, Machine, OwnGit, User};
use hobble_history::{Review, Run, RunChange};
use hobble_journal::Worktree;
use hobble_policy::{Explain, Masker};
use hobble_workspace::{FileDiff, FilePair, Renamed, Version};

use crate::diff::{SO_FAR, from_origins, is_uncollected, wholes, worktrees_of};
use crate::git::{COMPARE, files_between, ignored_among};
use crate::look::look_at;
use crate::submodules::{GITLINK, Repository};
use crate::{Result, Task, WorktreeDiff};

const ABSENT: &str = "000000";
const LINK: &str = "120000";
const MAX_LINK_BYTES: u64 = 4096;

/// What a run changed in its workspaces, and then in its worktrees.
pub fn review_of_run(machine: &Machine, user: &dyn User, run: &Run) -> Result<Vec<Review>> {
    let workspaces = run.workspaces.iter().filter(|root| root.is_dir());
    let mut all = run.review(&machine.places, &machine.secret_values(), workspaces, None)?;
    let (unfinished, mut collected): (Vec<_>, Vec<_>) =
        run.worktrees.values().partition(|one| is_uncollected(run, one));
    collected.retain(|one| one.reference.is_some());
    match wholes(machine, user, run, &collected, true, whole) {
        Ok(reviews) => all.extend(reviews),
        // Its worktrees' commits or their repository may be gone, and the rest can still be shown.
        Err(error) => {
            all.push(Review { change: RunChange::unknown("".as_ref(), error.explain()), ..Review::default() })
        }
    }
    all.extend(so_far(machine, user, run, &unfinished)?);
    Ok(all)
}

/// The work of a task, or of the worktrees `names`. With `seen`, which has the commit that a review saw of each,
/// only what has changed since.
pub fn review_of_task(
    machine: &Machine,
    user: &dyn User,
    task: &Task,
    names: &[String],
    seen: Option<&BTreeMap<String, String>>,
) -> Result<Vec<Review>> {
    let (run, wanted) = (&*task.run, worktrees_of(task, names)?);
    let Some(seen) = seen else {
        let (unfinished, collected): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|one| is_uncollected(run, one));
        let mut all = wholes(machine, user, run, &Vec::from_iter(&from_origins(collected)), false, whole)?;
        all.extend(so_far(machine, user, run, &unfinished)?);
        return Ok(all);
    };
    // One that has no work now may have had some then.
    wholes(machine, user, run, &wanted, false, |broker, repository, mut diff| {
        let Some((worktree, seen)) = run.worktrees.get(&diff.name).zip(seen.get(&diff.name)) else {
            return whole(broker, repository, diff);
        };
        // What only a merge of the user's branch has brought in is not the task's work.
        let git = repository.git;
        let mut own = BTreeSet::from_iter(files_between(git, &diff.from, &diff.to)?);
        own.extend(files_between(git, &worktree.base, seen)?);
        let start = worktree.origin.as_ref().unwrap_or(&worktree.base);
        let mut earlier = Vec::new();
        for (from, to) in BTreeSet::from([(start, seen), (start, &diff.to), (&diff.from, &diff.to)]) {
            earlier.extend(
                pairs(git, from, to)?.into_iter().filter_map(|pair| Some((pair.renamed?.from, pair.path))),
            );
        }
        let mut pairs = pairs(git, seen, &diff.to)?;
        pairs.retain(|pair| own.contains(&pair.path));
        for pair in &mut pairs {
            let old_path = pair.renamed.as_ref().map_or(&pair.path, |renamed| &renamed.from);
            let renames = earlier.iter().filter(|(_, to)| *to == pair.path || to == old_path);
            pair.former_paths = renames.map(|(from, _)| from.clone()).collect();
        }
        if is_uncollected(run, worktree) {
            diff.note = Some("this is its work up to its last finished attempt".to_owned());
        }
        review(git, broker.masker(), diff, &pairs)
    })
}

/// What each worktree would deliver now, so without the files that the project ignores.
fn so_far(machine: &Machine, user: &dyn User, run: &Run, worktrees: &[&Worktree]) -> Result<Vec<Review>> {
    let mut all = Vec::new();
    for worktree in worktrees {
        let Some(folder) = &worktree.folder else { continue };
        let Some(mut change) = run.change_in(&machine.places, folder)? else { continue };
        let files = Vec::from_iter(change.changes.files.iter().map(|file| file.path.clone()));
        if !files.is_empty() && worktree.repository.is_dir() {
            let ignored =
                look_at(machine, user, &worktree.repository, |_, git, _| ignored_among(git, &files))?;
            let ignored = BTreeSet::from_iter(ignored);
            change.changes.files.retain(|file| !ignored.contains(&file.path));
            change.disputed.retain(|path| !ignored.contains(path));
        }
        change.changes.folders.clear();
        let review = run.review_of(change, &machine.places, &machine.secret_values())?;
        all.push(Review { note: Some(SO_FAR.to_owned()), ..review });
    }
    Ok(all)
}

fn whole(broker: &Broker, Repository { git, .. }: Repository, diff: WorktreeDiff) -> Result<Review> {
    let pairs = pairs(git, &diff.from, &diff.to)?;
    review(git, broker.masker(), diff, &pairs)
}

fn review(git: &OwnGit, masker: &Masker, diff: WorktreeDiff, pairs: &[FilePair]) -> Result<Review> {
    let files = FileDiff::compare(pairs, masker, |ids| contents(git, ids))?;
    Ok(Review { worktree: Some(diff.name), note: diff.note, files, ..Review::default() })
}

/// The files that differ between two commits, with the renames that git finds.
fn pairs(git: &OwnGit, from: &str, to: &str) -> Result<Vec<FilePair>> {
    let mut listed =
        git.call(&[&COMPARE[..], &["-M", "-z", "--raw", from, to]].concat()).paths()?.into_iter();
    let mut entries = Vec::new();
    while let Some(fields) = listed.next() {
        let fields = fields.to_string_lossy();
        let [old_mode, new_mode, old, new, status] = *Vec::from_iter(fields.split([':', ' ']).skip(1)) else {
            return Err(unexpected().into());
        };
        let similarity = status.strip_prefix('R').and_then(|score| score.parse().ok());
        let renamed = similarity.and_then(|similarity| Some(Renamed { from: listed.next()?, similarity }));
        let [old, new] = [(old_mode, old), (new_mode, new)]
            .map(|(mode, id)| (mode != ABSENT).then(|| (mode.to_owned(), id.to_owned())));
        entries.push(FilePair {
            path: listed.next().ok_or_else(unexpected)?,
            renamed,
            former_paths: Vec::new(),
            old,
            new,
        });
    }

    let sides = || entries.iter().flat_map(|entry| entry.old.iter().chain(&entry.new));
    let blobs = sides().filter(|(mode, _)| mode != GITLINK).map(|(_, id)| format!("{id}\n"));
    let sizes = git.call(&["cat-file", "--batch-check=%(objectname) %(objectsize)", "--buffer"]);
    let sizes = sizes.input(String::from_iter(blobs)).line()?;
    let sizes = sizes.lines().filter_map(|line| line.split_once(' '));
    let sizes: HashMap<_, u64> = sizes.filter_map(|(id, size)| Some((id, size.parse().ok()?))).collect();
    let is_short = |id: &str| sizes.get(id).is_some_and(|size| *size <= MAX_LINK_BYTES);
    let links =
        Vec::from_iter(sides().filter(|(mode, id)| mode == LINK && is_short(id)).map(|(_, id)| &**id));
    let targets: HashMap<_, _> = links.iter().map(|id| id.to_string()).zip(contents(git, &links)?).collect();

    let version =
        |(mode, id): (String, String)| match (mode.as_str(), sizes.get(id.as_str()), targets.get(&id)) {
            (GITLINK, ..) => Version::Other(format!("a submodule at {id:.12}")),
            (_, None, _) => Version::Other(format!("a file that this clone has not fetched ({id:.12})")),
            (LINK, _, Some(target)) => {
                Version::Other(format!("a link to {}", String::from_utf8_lossy(target)))
            }
            (LINK, ..) => Version::Other(format!("a link that is too long ({id:.12})")),
            (mode, Some(&size), _) => {
                Version::File { mode: if mode == "100755" { 0o755 } else { 0o644 }, size, id }
            }
        };
    let pair = |FilePair { path, renamed, former_paths, old, new }: FilePair<_>| FilePair {
        path,
        renamed,
        former_paths,
        old: old.map(version),
        new: new.map(version),
    };
    Ok(entries.into_iter().map(pair).collect())
}

/// The content of each blob, from one process.
fn contents(git: &OwnGit, ids: &[&str]) -> Result<Vec<Vec<u8>>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let call = git.call(&["cat-file", "--batch=%(objectsize)", "--buffer"]).input(ids.join("\n") + "\n");
    let printed = call.output()?.checked()?.bytes()?;
    let mut rest = printed.as_slice();
    // Each is its size on a line, its bytes, and a newline.
    let mut next = || {
        let (size, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
        let (content, after) = after.get(1..)?.split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
        rest = after.get(1..)?;
        Some(content.to_vec())
    };
    Ok(ids.iter().map(|_| next().ok_or_else(unexpected)).collect::<Result<_, _>>()?)
}

fn unexpected() -> io::Error {
    io::Error::other("git's list of the changed files is not as expected")
}
