//! The little that restore points need to know of a `.git` folder. Paths are relative to the workspace.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use hobble_policy::is_among;

use crate::StoreError;
use crate::git_index::Index;
use crate::packs::Packs;
use crate::tree::Node;

/// Whether this is a `.git`, or lies in one.
pub(crate) fn is_metadata(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

/// The names that follow `.git`.
pub(crate) fn inside(path: &Path) -> impl Iterator<Item = &OsStr> {
    path.iter().skip_while(|name| *name != ".git").skip(1)
}

pub(crate) fn is_lock(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".lock") && is_metadata(path)
}

/// Whether git writes here when HEAD, a branch, a tag or the stash moves.
pub(crate) fn is_ref(path: &Path) -> bool {
    inside(path).any(|name| ["HEAD", "logs", "packed-refs", "refs", "reftable"].iter().any(|r| name == *r))
}

/// Whether this says that a merge, a rebase or the like is under way.
pub(crate) fn is_operation(path: &Path) -> bool {
    let names = "BISECT_START CHERRY_PICK_HEAD MERGE_HEAD REVERT_HEAD rebase-apply rebase-merge sequencer";
    inside(path).next().is_some_and(|name| is_among(names, name))
}

/// Whether this is among what the user sets up: settings, hooks and ignore rules.
pub(crate) fn is_setting(path: &Path) -> bool {
    inside(path).next().is_some_and(|name| is_among("config* description hooks info", name))
        && !path.ends_with("info/refs")
}

/// Whether git keeps this only for its own convenience, as it does `ORIG_HEAD` and the list of packs.
pub(crate) fn is_scratch(path: &Path) -> bool {
    let is_note = |name: &OsStr| is_among("*_EDITMSG *_MSG AUTO_MERGE FETCH_HEAD ORIG_HEAD gc.*", name);
    let caches = ["info/refs", "objects/info/commit-graph", "objects/info/packs", "multi-pack-index"];
    is_metadata(path)
        && (path.file_name().is_some_and(is_note) || caches.iter().any(|end| path.ends_with(end)))
}

/// Whether this is one of the refs that hold the work of private checkouts, or its log.
pub(crate) fn is_worktrees_ref(path: &Path) -> bool {
    let inside: PathBuf = inside(path).collect();
    // A submodule's lie under `modules`.
    inside.ancestors().any(|step| step.ends_with("refs/hobble") || step.ends_with("refs/heads/hobble"))
}

/// Whether this name or path is among the refs of one run's private checkouts, or their logs. A task makes and moves
/// those at any moment, also beside another's call or merge, so an undo only ever brings back one that was deleted.
pub(crate) fn is_runs_ref(name: &Path) -> bool {
    let is_run = |step: &Path| {
        let date = step.file_name().and_then(|name| name.to_str()?.split_once('-'));
        date.is_some_and(|(date, _)| date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let mut above_runs = name.ancestors().filter(|step| is_run(step)).filter_map(Path::parent);
    above_runs.any(|above| above.ends_with("refs/hobble") || above.ends_with("refs/heads/hobble"))
}

/// Whether the two differ only as they would after a `git status`, a fetch that brought nothing, or
/// another worktree's work.
pub(crate) fn is_refresh(
    packs: &Packs,
    path: &Path,
    from: Option<&Node>,
    to: Option<&Node>,
) -> Result<bool, StoreError> {
    match (inside(path).last().and_then(OsStr::to_str), from, to) {
        _ if crate::linked::is_apart(path, from, to) => Ok(true),
        (Some("FETCH_HEAD"), _, Some(Node::File { .. })) => Ok(true),
        (Some("index"), Some(Node::File { content: from, .. }), Some(Node::File { content: to, .. })) => {
            let (from, to) = (Index::parse(&packs.whole(from)?), Index::parse(&packs.whole(to)?));
            Ok(from.zip(to).is_some_and(|(from, to)| from.stages_the_same_as(&to)))
        }
        _ => Ok(false),
    }
}
