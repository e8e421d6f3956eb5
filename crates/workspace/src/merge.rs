//! Works out the tree that an undo leads to. It never looks at the workspace.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use hobble_policy::is_among;
use rustix::fs::Mode;

use crate::changes::{Difference, differences};
use crate::git_index::Index;
use crate::left_out::left_out;
use crate::packs::Packs;
use crate::ref_undo::{RefUndo, keep_delivered, left_over};
use crate::repository::{HEAD, INDEX, PACKED_REFS, Repository, index_of};
use crate::tree::{Node, Reason, Tree, names};
use crate::{StoreError, git, git_objects, lines, linked};

/// One path before the run, after it, and now.
#[derive(Clone, Copy)]
struct Versions<'a> {
    before: Option<&'a Node>,
    after: Option<&'a Node>,
    now: Option<&'a Node>,
}

/// What stood in the way of a plain undo.
#[derive(Default)]
pub(crate) struct Obstacles {
    /// Changed by the run and again since. They stay as they are.
    pub(crate) conflicts: Vec<PathBuf>,
    /// The same, in other lines, entries or refs. Only the run's part is taken back.
    pub(crate) merged: Vec<PathBuf>,
    /// `.git` folders in which some of the change stays, and the refs that do.
    pub(crate) moved_repositories: Vec<PathBuf>,
    pub(crate) kept_refs: Vec<String>,
    /// Not held, and where something held belongs. They are moved, never deleted.
    pub(crate) in_the_way: Vec<PathBuf>,
}

/// Files and folders, each with all that is in it. Relative to the workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Paths(BTreeSet<PathBuf>);

impl Paths {
    pub fn all() -> Self {
        Self([PathBuf::new()].into())
    }

    pub fn hold(&self, path: &Path) -> bool {
        path.ancestors().any(|part| self.0.contains(part))
    }

    pub fn lie_in(&self, folder: &Path) -> bool {
        self.0.range(folder.to_owned()..).next().is_some_and(|path| path.starts_with(folder))
    }

    pub(crate) fn common(&self, other: &Self) -> Self {
        let own = self.0.iter().filter(|path| other.hold(path));
        own.chain(other.0.iter().filter(|path| self.hold(path))).cloned().collect()
    }
}

impl FromIterator<PathBuf> for Paths {
    fn from_iter<I: IntoIterator<Item = PathBuf>>(paths: I) -> Self {
        Self(paths.into_iter().collect())
    }
}

pub struct Choice {
    /// Nothing else is touched.
    pub only: Paths,
    /// These are taken back even if someone else changed them too.
    pub overwrite: Paths,
}

impl Default for Choice {
    fn default() -> Self {
        Self { only: Paths::all(), overwrite: Paths::default() }
    }
}

/// The tree `now`, with the change from `before` to `after` taken back.
pub(crate) fn take_back(
    packs: &Packs,
    [before, after, now]: [&Node; 3],
    choice: &Choice,
    obstacles: &mut Obstacles,
) -> Result<Node, StoreError> {
    let versions = Versions { before: Some(before), after: Some(after), now: Some(now) };
    Ok(Merge { packs, choice, obstacles }.entry("".as_ref(), versions)?.unwrap_or_else(|| now.clone()))
}

/// The tree `base`, with `path` as `other` has it.
pub(crate) fn graft(
    packs: &Packs,
    base: Option<&Node>,
    other: Option<&Node>,
    path: &Path,
) -> Result<Option<Node>, StoreError> {
    let mut rest = path.iter();
    let (Some(name), Some(Node::Folder { mode, .. }), Some(Node::Folder { .. })) = (rest.next(), base, other)
    else {
        return Ok(other.cloned());
    };
    let mut tree = packs.entries(base)?;
    let (old, new) = (tree.remove(name), packs.entries(other)?.remove(name));
    let node = graft(packs, old.as_ref(), new.as_ref(), rest.as_path())?;
    tree.extend(node.map(|node| (name.to_owned(), node)));
    packs.put_folder(*mode, &tree).map(Some)
}

struct Merge<'a> {
    packs: &'a Packs,
    choice: &'a Choice,
    obstacles: &'a mut Obstacles,
}

impl Merge<'_> {
    fn entry(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>, StoreError> {
        let (Versions { before, after, now }, merged) = (versions, self.merged(path, versions)?);
        if path.ends_with(".git")
            && self.choice.only.hold(path)
            && differences(self.packs, path, before, after)?.iter().any(Difference::has_file)
        {
            let merged = keep_delivered(self.packs, merged, now)?;
            return git_objects::complete(self.packs, path, merged, [before, now]);
        }
        Ok(merged)
    }

    fn merged(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>, StoreError> {
        let Versions { before, after, now } = versions;
        let is_chosen = self.choice.only.hold(path);
        if before == after || !(is_chosen || self.choice.only.lie_in(path)) || self.stays(path, versions)? {
            return Ok(now.cloned());
        } else if path.ends_with(".git") && self.has_moved_since(path, versions)? {
            return self.moved_repository(path, versions);
        } else if !is_chosen {
            return self.on_the_way(path, versions);
        }
        // Whatever has been built since may rest on what is taken back, and is nobody's work.
        if now.is_some_and(Node::is_output) {
            return Ok(before.map(Node::as_restored));
        }
        let is_folder = |node: Option<&Node>| node.is_some_and(Node::is_folder);
        if is_folder(now) && (is_folder(before) || is_folder(after)) {
            return self.folder(path, versions);
        }
        // An undo that swaps a file for a folder can be interrupted while neither is there.
        let is_half_undone = now.is_none() && is_folder(before) != is_folder(after);
        if now != after && !is_half_undone && !git::is_refresh(self.packs, path, after, now)? {
            return self.changed_by_both(path, versions);
        }
        if before.is_some() && now.is_some_and(Node::is_left_out) {
            self.obstacles.in_the_way.push(path.to_owned());
        }
        Ok(before.map(Node::as_restored))
    }

    /// Whether there is nothing here for an undo to do.
    fn stays(&mut self, path: &Path, versions: Versions) -> Result<bool, StoreError> {
        let Versions { before, after, now } = versions;
        let is_left_alone = match (before, after, now) {
            (Some(Node::LeftOut(_)), _, _) | (None, Some(Node::LeftOut(_)), _) => true,
            (_, _, Some(Node::LeftOut(Reason::HobblesOwn))) => true,
            // The folder held nothing, or its marker would not count.
            (Some(Node::Folder { .. }), _, Some(Node::LeftOut(Reason::Rebuilt))) => true,
            _ => false,
        };
        let is_delivered = after.is_some()
            && !before.is_some_and(Node::is_folder)
            && git::is_metadata(path)
            && git::is_runs_ref(path);
        Ok(is_left_alone
            || is_delivered
            || before == now
            || before.map(Node::as_restored).as_ref() == now
            || git::is_refresh(self.packs, path, before, after)?
            || git::is_refresh(self.packs, path, before, now)?
            || path.ends_with(".git") && self.changed(path, before, after)?.is_empty())
    }

    /// The files that differ.
    fn changed(
        &self,
        path: &Path,
        from: Option<&Node>,
        to: Option<&Node>,
    ) -> Result<HashSet<PathBuf>, StoreError> {
        let all = differences(self.packs, path, from, to)?;
        Ok(all.into_iter().filter(Difference::has_file).map(|difference| difference.path).collect())
    }

    /// The files that someone else has changed since. One that is back where it was is the work of an interrupted
    /// undo, and for a ref git would have logged it otherwise.
    fn changed_since(&self, path: &Path, versions: Versions) -> Result<HashSet<PathBuf>, StoreError> {
        let Versions { before, after, now } = versions;
        Ok(&self.changed(path, after, now)? & &self.changed(path, before, now)?)
    }

    /// Whether git has since moved a ref in this folder, or begun or ended a merge or the like.
    fn has_moved_since(&self, path: &Path, versions: Versions) -> Result<bool, StoreError> {
        let Versions { before, after, now } = versions;
        let by_the_run = self.changed(path, before, after)?;
        // A later run's worktrees add refs of their own, which an undo leaves as they are.
        let is_apart = |path: &Path| {
            before.is_some()
                && git::is_worktrees_ref(path)
                && (git::is_runs_ref(path) || !by_the_run.contains(path))
        };
        let has_moved = |path: &PathBuf| git::is_ref(path) && !is_apart(path) || git::is_operation(path);
        Ok(self.changed_since(path, versions)?.iter().any(has_moved)
            || path.as_os_str() == linked::GIT && linked::is_overtaken(self.packs, [before, after, now])?)
    }

    /// Takes back what can be of a repository that has moved since, and notes the rest.
    fn moved_repository(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>, StoreError> {
        let [before, after, now] =
            [versions.before, versions.after, versions.now].map(|git| Repository::read(self.packs, git));
        let (before, after, now) = (before?, after?, now?);
        let (undo, result) = self.ref_by_ref(path, versions, [&before, &after, &now])?.unzip();
        let result = result.or_else(|| now.node.clone());
        let index = path.join(INDEX);
        let has_index = !undo.as_ref().is_some_and(|undo| undo.restores_index)
            && self.changed(path, versions.before, versions.after)?.contains(&index);
        let kept = left_over([&before, &after, &Repository::read(self.packs, result.as_ref())?], has_index)?;
        if undo.is_none() || !kept.is_empty() {
            self.obstacles.moved_repositories.push(path.to_owned());
        }
        self.obstacles.merged.push(path.to_owned());
        self.obstacles.kept_refs.extend(kept);
        Ok(result)
    }

    fn ref_by_ref(
        &mut self,
        path: &Path,
        versions: Versions,
        repositories: [&Repository; 3],
    ) -> Result<Option<(RefUndo, Node)>, StoreError> {
        let Some(mode) = mode(versions.now).filter(|_| self.choice.only.hold(path)) else { return Ok(None) };
        let (old, new) = (self.packs.entries(versions.before)?, self.packs.entries(versions.after)?);
        let current = self.packs.entries(versions.now)?;
        let of =
            |name: &OsStr| Versions { before: old.get(name), after: new.get(name), now: current.get(name) };
        let worktrees = self.inner_repositories(&path.join("worktrees"), of("worktrees".as_ref()))?;
        let is_busy = self.changed_since(path, versions)?.iter().any(|path| git::is_operation(path));
        let Some(undo) = RefUndo::new(self.packs, repositories, worktrees.as_ref(), is_busy)? else {
            return Ok(None);
        };
        let mut tree = Tree::new();
        for name in names(&old, &current) {
            let (path, versions) = (path.join(name), of(name));
            let goes_back = match name.to_str().unwrap_or_default() {
                INDEX => undo.restores_index,
                HEAD | PACKED_REFS => false,
                name if is_among("logs modules objects refs worktrees", name) => false,
                _ => undo.restores_head || git::is_setting(&path),
            };
            let node = match name.to_str() {
                _ if goes_back => self.entry(&path, versions)?,
                Some("worktrees") => worktrees.clone(),
                Some("modules") => self.inner_repositories(&path, versions)?,
                _ => versions.now.cloned(),
            };
            tree.extend(node.map(|node| (name.clone(), node)));
        }
        let git = undo.apply(self.packs, Some(self.packs.put_folder(mode, &tree)?), repositories)?;
        Ok(git.map(|git| (undo, git)))
    }

    /// The folder with the git folders of worktrees or of submodules. Each is one unit.
    fn inner_repositories(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>, StoreError> {
        let Versions { before, after, now } = versions;
        let Some(mode) = mode(now).or(mode(before)).filter(|_| before != after) else {
            return Ok(now.cloned());
        };
        let (old, new, current) =
            (self.packs.entries(before)?, self.packs.entries(after)?, self.packs.entries(now)?);
        let mut tree = Tree::new();
        for name in names(&old, &current) {
            let path = path.join(name);
            let versions = Versions { before: old.get(name), after: new.get(name), now: current.get(name) };
            let node = if versions.before != versions.after && self.has_moved_since(&path, versions)? {
                self.obstacles.moved_repositories.push(path);
                versions.now.cloned()
            } else {
                self.entry(&path, versions)?
            };
            tree.extend(node.map(|node| (name.clone(), node)));
        }
        if tree.is_empty() { Ok(None) } else { self.packs.put_folder(mode, &tree).map(Some) }
    }

    /// A file that the run changed, and someone else since.
    fn changed_by_both(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>, StoreError> {
        let Versions { before, after, now } = versions;
        let merged = if git::is_scratch(path) {
            return Ok(now.cloned());
        } else if git::inside(path).last().is_some_and(|name| name == INDEX) {
            self.merged_index(versions)?
        } else {
            lines::take_back(self.packs, [before, after, now])?
        };
        if merged.is_none() {
            return self.conflict(path, versions);
        }
        self.obstacles.merged.push(path.to_owned());
        Ok(merged)
    }

    fn merged_index(&self, Versions { before, after, now }: Versions) -> Result<Option<Node>, StoreError> {
        let Some(Node::File { mode, .. }) = now else { return Ok(None) };
        let [before, after, now] = [before, after, now].map(|file| index_of(self.packs, file));
        let (Some(before), Some(after), Some(now)) = (before?, after?, now?) else { return Ok(None) };
        Index::take_back([&before, &after, &now]).map(|bytes| self.packs.put_file(*mode, &bytes)).transpose()
    }

    fn children(&mut self, path: &Path, versions: Versions) -> Result<Tree, StoreError> {
        let Versions { before, after, now } = versions;
        let (old, new, current) =
            (self.packs.entries(before)?, self.packs.entries(after)?, self.packs.entries(now)?);
        let mut tree = Tree::new();
        for name in names(&old, &current) {
            let versions = Versions { before: old.get(name), after: new.get(name), now: current.get(name) };
            tree.extend(self.entry(&path.join(name), versions)?.map(|node| (name.clone(), node)));
        }
        Ok(tree)
    }

    /// A folder above what was chosen. It is made or removed only as far as that needs.
    fn on_the_way(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>, StoreError> {
        let Versions { before, now, .. } = versions;
        let tree = self.children(path, versions)?;
        match (mode(now), mode(before)) {
            (Some(_), _) if tree.is_empty() && before.is_none() => Ok(None),
            (Some(mode), _) => self.packs.put_folder(mode, &tree).map(Some),
            (None, Some(_)) if tree.is_empty() || now.is_some_and(Node::is_left_out) => Ok(now.cloned()),
            (None, Some(mode)) if now.is_none() || self.choice.overwrite.hold(path) => {
                self.packs.put_folder(mode, &tree).map(Some)
            }
            (None, Some(_)) => self.conflict(path, versions),
            (None, None) => Ok(now.cloned()),
        }
    }

    fn folder(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>, StoreError> {
        let Versions { before, after, now } = versions;
        let tree = self.children(path, versions)?;
        let mode = match (mode(before), mode(after), mode(now)) {
            (None, _, _) if tree.is_empty() => return Ok(before.map(Node::as_restored)),
            (None, _, Some(now)) if before.is_none() => now,
            (Some(_), Some(after), Some(now)) if after != now => now,
            (Some(before), _, _) => before,
            // A file or link belongs here. With nothing changed since, only what was left out remains.
            (None, _, _) if now == after => {
                self.obstacles.in_the_way.push(path.to_owned());
                return Ok(before.map(Node::as_restored));
            }
            (None, _, _) => return self.conflict(path, versions),
        };
        self.packs.put_folder(mode, &tree).map(Some)
    }

    fn conflict(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>, StoreError> {
        let Versions { before, after, now } = versions;
        // Two folders may differ only in what was left out of them.
        if differences(self.packs, path, before, after)?.is_empty() {
            return Ok(now.cloned());
        } else if !self.choice.overwrite.hold(path) {
            self.obstacles.conflicts.push(path.to_owned());
            return Ok(now.cloned());
        }
        if let Some(now) = now
            && !left_out(self.packs, path, now, None)?.is_empty()
        {
            self.obstacles.in_the_way.push(path.to_owned());
        }
        Ok(before.map(Node::as_restored))
    }
}

fn mode(node: Option<&Node>) -> Option<Mode> {
    if let Some(Node::Folder { mode, .. }) = node { Some(*mode) } else { None }
}
