use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::changes::differences;
use crate::merge::take_back;
use crate::packs::Packs;
use crate::tree::Node;
use crate::{Change, ChangeKind, Changes, PointId, StoreError};

#[derive(Clone, Debug)]
pub struct UndoPlan {
    pub(crate) now: PointId,
    pub(crate) target: Node,
    steps: Vec<Change>,
    conflicts: Vec<PathBuf>,
    git: GitUndo,
    is_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitUndo {
    Unchanged,
    Restored,
    /// The run changed a repository whose refs or HEAD have moved again since. It is left as it is.
    MovedSince,
}

impl UndoPlan {
    pub(crate) fn new(
        packs: &mut Packs,
        before: PointId,
        after: PointId,
        now: PointId,
    ) -> Result<Self, StoreError> {
        let (before, after, current) = (packs.root(before)?, packs.root(after)?, packs.root(now)?);
        let (target, obstacles) = take_back(packs, &before, &after, &current)?;
        let mut differences = differences(packs, "".as_ref(), Some(&current), Some(&target))?;
        // What was left out is never deleted.
        differences.retain(|d| d.to.is_some() || !d.from.as_ref().is_some_and(Node::is_left_out));
        let Changes { files: mut steps, git_moved } = Changes::new(differences);
        let kept = obstacles.in_the_way.iter().map(|path| path.with_file_name(kept_name(now, path)));
        steps.extend(kept.map(|path| Change { path, kind: ChangeKind::Added }));
        steps.sort_by(|a, b| a.path.cmp(&b.path));
        let git = match (obstacles.moved_repositories.is_empty(), git_moved) {
            (false, _) => GitUndo::MovedSince,
            (true, true) => GitUndo::Restored,
            (true, false) => GitUndo::Unchanged,
        };
        // A plan that shows nothing does nothing.
        let target = if steps.is_empty() && !git_moved { current.clone() } else { target };
        Ok(Self { now, is_empty: target == current, target, steps, conflicts: obstacles.conflicts, git })
    }

    /// What will happen to the files as they are now.
    pub fn steps(&self) -> &[Change] {
        &self.steps
    }

    /// Changed by the run and again since. They are left as they are. Relative to the workspace.
    pub fn conflicts(&self) -> &[PathBuf] {
        &self.conflicts
    }

    /// Of several repositories, one that moved since outweighs the rest.
    pub fn git(&self) -> GitUndo {
        self.git
    }

    /// Whether applying this changes nothing. There may still be conflicts to tell of.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }
}

/// The folder beside `path` that takes in what is in the way there. An agent cannot take the name first,
/// since that would change `now`.
pub(crate) fn kept_name(now: PointId, path: &Path) -> String {
    let hash = blake3::Hasher::new().update(&now.0).update(path.as_os_str().as_bytes()).finalize();
    format!("hobble-kept-{:.12}", hash.to_hex().as_str())
}
