//! Works out the tree that an undo leads to. It never looks at the workspace.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::changes::{Difference, differences};
use crate::packs::Packs;
use crate::tree::{Node, Reason, Tree, names};
use crate::{StoreError, git};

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
    /// The same, inside a repository that is restored as one unit. They are overwritten.
    pub(crate) overruled: Vec<PathBuf>,
    /// `.git` folders that stay as they are.
    pub(crate) moved_repositories: Vec<PathBuf>,
    /// Not held, and where something held belongs. They are moved, never deleted.
    pub(crate) in_the_way: Vec<PathBuf>,
}

/// The tree `now`, with the change from `before` to `after` taken back.
pub(crate) fn take_back(
    packs: &mut Packs,
    before: &Node,
    after: &Node,
    now: &Node,
) -> Result<(Node, Obstacles), StoreError> {
    let mut merge = Merge { packs, obstacles: Obstacles::default() };
    let root =
        merge.entry("".as_ref(), Versions { before: Some(before), after: Some(after), now: Some(now) })?;
    Ok((root.unwrap_or_else(|| now.clone()), merge.obstacles))
}

struct Merge<'a> {
    packs: &'a mut Packs,
    obstacles: Obstacles,
}

impl Merge<'_> {
    fn entry(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>, StoreError> {
        let Versions { before, after, now } = versions;
        if self.stays(path, versions)? {
            return Ok(now.cloned());
        }
        let is_folder = |node: Option<&Node>| node.is_some_and(Node::is_folder);
        if is_folder(now) && (is_folder(before) || is_folder(after)) {
            return self.folder(path, versions);
        }
        // An undo that swaps a file for a folder can be interrupted while neither is there.
        let is_half_undone = now.is_none() && is_folder(before) != is_folder(after);
        if now != after && !is_half_undone && !git::is_refresh(self.packs, path, after, now)? {
            if !path.parent().is_some_and(git::is_metadata) {
                return self.conflict(path, versions);
            }
            self.obstacles.overruled.push(path.to_owned());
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
        Ok(is_left_alone
            || before == after
            || before == now
            || before.map(Node::as_restored).as_ref() == now
            || git::is_refresh(self.packs, path, before, after)?
            || git::is_refresh(self.packs, path, before, now)?
            || path.ends_with(".git") && self.repository_stays(path, versions)?)
    }

    fn repository_stays(&mut self, path: &Path, versions: Versions) -> Result<bool, StoreError> {
        let changed = |from, to| -> Result<HashSet<PathBuf>, StoreError> {
            let all = differences(self.packs, path, from, to)?;
            Ok(all.into_iter().filter(Difference::has_file).map(|difference| difference.path).collect())
        };
        let Versions { before, after, now } = versions;
        if changed(before, after)?.is_empty() {
            return Ok(true);
        }
        // A ref that is back where it was is the work of an interrupted undo. Git would have logged it.
        let moved = changed(after, now)?.intersection(&changed(before, now)?).any(|path| git::is_ref(path));
        if moved {
            self.obstacles.moved_repositories.push(path.to_owned());
        }
        Ok(moved)
    }

    fn folder(&mut self, path: &Path, versions: Versions) -> Result<Option<Node>, StoreError> {
        let Versions { before, after, now } = versions;
        let (old, new, current) =
            (self.packs.entries(before)?, self.packs.entries(after)?, self.packs.entries(now)?);
        let mut tree = Tree::new();
        for name in names(&old, &current) {
            let versions = Versions { before: old.get(name), after: new.get(name), now: current.get(name) };
            tree.extend(self.entry(&path.join(name), versions)?.map(|node| (name.clone(), node)));
        }
        let mode = |node: Option<&Node>| match node {
            Some(Node::Folder { mode, .. }) => Some(*mode),
            _ => None,
        };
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
        // Two folders may differ only in what was left out of them.
        if !differences(self.packs, path, versions.before, versions.after)?.is_empty() {
            self.obstacles.conflicts.push(path.to_owned());
        }
        Ok(versions.now.cloned())
    }
}
