//! Taking back a change to a repository in which git has been used since, one ref at a time.
//!
//! A ref goes back only if nobody has moved it since. HEAD, its branch and the index go back together or not at all.
//! If a commit of the user's could become unreachable, nothing goes back.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::Path;

use rustix::fs::Mode;

use crate::git_objects::is_hex;
use crate::packs::Packs;
use crate::refs::{BRANCH, SYMBOLIC};
use crate::repository::{HEAD, INDEX, PACKED_REFS, Repository, STASH};
use crate::tree::Node;
use crate::{StoreError, reftable};

/// Holds each commit that may be the user's, once they have had its ref taken back.
pub(crate) const TAKEN_BACK: &str = "refs/hobble-undone/";
const FILE_MODE: Mode = Mode::from_raw_mode(0o644);
const FOLDER_MODE: Mode = Mode::from_raw_mode(0o755);

/// How the reflog words a move that leaves no commit behind.
const FORWARD: [&str; 7] =
    ["commit:", "commit (initial)", "commit (merge)", "merge ", "cherry-pick", "revert", "am:"];

pub(crate) struct RefUndo {
    restored: BTreeSet<String>,
    /// With HEAD go the files of a merge or rebase that is under way.
    pub(crate) restores_head: bool,
    pub(crate) restores_index: bool,
}

impl RefUndo {
    /// `None` if the repository has to stay as it is. `worktrees` is that folder of git's after the undo, and
    /// `is_busy` says that a merge or the like has begun or ended since.
    pub(crate) fn new(
        packs: &Packs,
        [before, after, now]: [&Repository; 3],
        worktrees: Option<&Node>,
        is_busy: bool,
    ) -> Result<Option<Self>, StoreError> {
        if ![before, after, now].iter().all(|repository| repository.keeps_refs_as_files()) {
            return Ok(None);
        }
        let mut held = BTreeSet::from_iter(in_progress(now)?.into_iter().filter(|_| is_busy));
        for worktree in packs.entries(worktrees)?.values() {
            let worktree = Repository::read(packs, Some(worktree))?;
            held.extend(worktree.branch().map(str::to_owned).into_iter().chain(in_progress(&worktree)?));
        }
        let since = after.moved_refs(now)?;
        let mut pending = still_moved([before, after, now])?;
        pending.remove(HEAD);
        let mut restored = &(&pending - &since) - &held;
        let staying = Vec::from_iter(now.refs.keys().filter(|name| !restored.contains(*name)));
        restored.retain(|name| !staying.iter().any(|other| clash(name, other)));

        let is_unmoved =
            !is_busy && !since.contains(HEAD) && now.branch().is_none_or(|it| !since.contains(it));
        let can_return = before.branch().is_none_or(|name| {
            !held.contains(name) && (restored.contains(name) || before.refs.get(name) == now.refs.get(name))
        });
        let restores_head = is_unmoved && can_return;
        if !restores_head && let Some(current) = now.branch() {
            restored.remove(current);
            if restored.iter().any(|name| clash(name, current)) {
                return Ok(None);
            }
        }
        for name in &pending - &restored {
            // What it had before may now be on a ref that would go back.
            if !has_only_grown(before, after, &name)? {
                return Ok(None);
            }
        }
        let is_at_same_commit = before.commit() == after.commit() && after.commit() == now.commit();
        let undo =
            Self { restored, restores_head, restores_index: restores_head || is_at_same_commit && !is_busy };
        Ok((!undo.may_drop_a_deleted_branch([before, after, now])?).then_some(undo))
    }

    /// The user may have deleted a branch because the change had merged it.
    fn may_drop_a_deleted_branch(&self, [before, after, now]: [&Repository; 3]) -> Result<bool, StoreError> {
        let result = now.refs.iter().filter(|(name, _)| !self.restored.contains(*name));
        let result = result.chain(before.refs.iter().filter(|(name, _)| self.restored.contains(*name)));
        let reachable = BTreeSet::from_iter(result.map(|(_, id)| id));
        let is_lost = |(name, id): (&String, &String)| {
            is_local(name)
                && after.refs.contains_key(name)
                && !now.refs.contains_key(name)
                && !reachable.contains(id)
        };
        if !before.refs.iter().any(is_lost) {
            return Ok(false);
        }
        for name in self.restored.iter().filter(|name| is_local(name)) {
            let moves = after.logged_beyond(before, name)?;
            if moves.is_empty() || !moves.iter().all(|message| message.starts_with("commit:")) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The git folder `git`, whose refs are those of `now`, with the chosen ones as they were before.
    pub(crate) fn apply(
        &self,
        packs: &Packs,
        mut git: Option<Node>,
        [before, after, now]: [&Repository; 3],
    ) -> Result<Option<Node>, StoreError> {
        let head = self.restores_head.then_some(HEAD);
        let mut names = Vec::from_iter(self.restored.iter().map(String::as_str).chain(head));
        // Those that go come first, since `a` and `a/b` cannot both be branches.
        names.sort_by_key(|name| before.refs.contains_key(*name));
        for name in &names {
            let value = before.refs.get(*name);
            if value != now.refs.get(*name) {
                let loose = value.map(|value| packs.put_file(FILE_MODE, format!("{value}\n").as_bytes()));
                git = with_file(packs, git, name.as_ref(), loose.transpose()?)?;
            }
            // A log that has grown since still leads to the user's commits.
            let log = format!("logs/{name}");
            if value.is_none() || after.find(&log)? == now.find(&log)? {
                git = with_file(packs, git, log.as_ref(), before.find(&log)?.filter(Node::is_file_or_link))?;
            }
        }
        names.retain(|name| !before.refs.contains_key(*name));
        let packed = now.bytes(PACKED_REFS)?;
        let kept = without_packed(&packed, &names);
        if kept != packed {
            git = with_file(packs, git, PACKED_REFS.as_ref(), Some(packs.put_file(FILE_MODE, &kept)?))?;
        }
        Ok(git)
    }
}

/// The refs that the change moved and that are not back yet, less those that tasks have delivered meanwhile.
fn still_moved([before, after, now]: [&Repository; 3]) -> Result<BTreeSet<String>, StoreError> {
    let mut names = &before.moved_refs(after)? & &before.moved_refs(now)?;
    names.retain(|name| !(after.refs.contains_key(name) && crate::git::is_runs_ref(name.as_ref())));
    Ok(names)
}

/// The git folder `git`, with the refs that tasks have delivered into `now`. Reftables go back as a whole, so those
/// refs are set again on top of them.
pub(crate) fn keep_delivered(
    packs: &Packs,
    mut git: Option<Node>,
    now: Option<&Node>,
) -> Result<Option<Node>, StoreError> {
    if !packs.entries(git.as_ref())?.contains_key(OsStr::new("reftable")) {
        return Ok(git);
    }
    let (result, now) = (Repository::read(packs, git.as_ref())?, Repository::read(packs, now)?);
    let list_path = format!("reftable/{}", reftable::LIST);
    let mut list = result.text(&list_path)?;
    let mut newest = result.bytes(&format!("reftable/{}", list.lines().last().unwrap_or_default()))?;
    for (name, id) in &now.refs {
        if crate::git::is_runs_ref(name.as_ref())
            && result.refs.get(name) != Some(id)
            && let Some((file, table)) = reftable::table_that_sets(&newest, name, id)
        {
            list += &format!("{file}\n");
            for (path, bytes) in [(&format!("reftable/{file}"), &table[..]), (&list_path, list.as_bytes())] {
                git = with_file(packs, git, path.as_ref(), Some(packs.put_file(FILE_MODE, bytes)?))?;
            }
            newest = table;
        }
    }
    Ok(git)
}

/// What the change did that `result` still has, as refs' whole names. The index is named only if no ref is.
pub(crate) fn left_over(
    [before, after, result]: [&Repository; 3],
    has_index: bool,
) -> Result<Vec<String>, StoreError> {
    let mut names = Vec::from_iter(still_moved([before, after, result])?);
    if names.is_empty() && has_index {
        names.push(INDEX.to_owned());
    }
    Ok(names)
}

/// `target`, with a ref for each commit that these changes, oldest first, left a ref at and that it has none for.
pub(crate) fn keep_reachable(packs: &Packs, changes: &[[Node; 2]], target: Node) -> Result<Node, StoreError> {
    let read = |root: &Node| Repository::read(packs, packs.entries(Some(root))?.get(OsStr::new(".git")));
    if changes.is_empty() {
        return Ok(target);
    }
    let (result, mut tips) = (read(&target)?, BTreeMap::new());
    if !result.keeps_refs_as_files() {
        return Ok(target);
    }
    for [before, after] in changes {
        let after = read(after)?;
        for name in read(before)?.moved_refs(&after)? {
            let is_users = is_local(&name) || name == HEAD || name == STASH;
            tips.extend(
                after
                    .refs
                    .get(&name)
                    .filter(|id| is_users && is_hex(id, &[40, 64]))
                    .map(|id| (name, id.clone())),
            );
        }
    }
    let mut root = target;
    for id in tips.into_values().filter(|id| !result.refs.values().any(|other| other == id)) {
        let (path, file) =
            (format!(".git/{TAKEN_BACK}{id:.12}"), packs.put_file(FILE_MODE, format!("{id}\n").as_bytes())?);
        root = with_file(packs, Some(root.clone()), path.as_ref(), Some(file))?.unwrap_or(root);
    }
    Ok(root)
}

fn is_local(name: &str) -> bool {
    name.starts_with(BRANCH) || name.starts_with("refs/tags/")
}

fn clash(one: &str, other: &str) -> bool {
    Path::new(one).starts_with(other) != Path::new(other).starts_with(one)
}

/// The branches that are being rebased or bisected.
fn in_progress(git: &Repository) -> Result<Vec<String>, StoreError> {
    let mut names = vec![format!("{BRANCH}{}", git.text("BISECT_START")?.trim_end())];
    for folder in ["rebase-merge", "rebase-apply"] {
        names.push(git.text(&format!("{folder}/head-name"))?.trim_end().to_owned());
    }
    Ok(names)
}

/// Whether a ref still leads to all that it led to before.
fn has_only_grown(before: &Repository, after: &Repository, name: &str) -> Result<bool, StoreError> {
    let was_commit = before.refs.get(name).is_some_and(|value| !value.starts_with(SYMBOLIC));
    if !was_commit || name.starts_with("refs/remotes/") {
        return Ok(true);
    } else if name == STASH {
        return Ok(before.logged_beyond(after, name)?.is_empty());
    }
    let moves = after.logged_beyond(before, name)?;
    Ok(!moves.is_empty()
        && moves.iter().all(|message| FORWARD.iter().any(|start| message.starts_with(start))))
}

/// A line that starts with `^` belongs to the ref above it.
fn without_packed(packed: &[u8], names: &[&str]) -> Vec<u8> {
    let (mut kept, mut is_dropped) = (Vec::new(), false);
    for line in packed.split_inclusive(|byte| *byte == b'\n') {
        if !line.starts_with(b"^") {
            is_dropped = names.iter().any(|name| line.ends_with(format!(" {name}\n").as_bytes()));
        }
        if !is_dropped {
            kept.extend(line);
        }
    }
    kept
}

/// `folder`, with `file` at `path` or with none. The folders on the way are made.
pub(crate) fn with_file(
    packs: &Packs,
    folder: Option<Node>,
    path: &Path,
    file: Option<Node>,
) -> Result<Option<Node>, StoreError> {
    let mut rest = path.iter();
    let Some(name) = rest.next() else {
        return Ok(file.or(folder.filter(Node::is_folder)));
    };
    let mode = match folder {
        Some(Node::Folder { mode, .. }) => mode,
        _ if file.is_none() => return Ok(folder),
        _ => FOLDER_MODE,
    };
    let mut tree = packs.entries(folder.as_ref())?;
    let node = with_file(packs, tree.remove(name), rest.as_path(), file)?;
    tree.extend(node.map(|node| (name.to_owned(), node)));
    packs.put_folder(mode, &tree).map(Some)
}
