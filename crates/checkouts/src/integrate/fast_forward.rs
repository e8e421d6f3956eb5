//! Moving the user's checkout to a commit, so that a kill in the middle needs no repair by hand.
//!
//! hobble takes git's lock on the index itself, with its mark inside, and has git work on a draft of the index. A
//! lock with that mark is therefore known to be stale, and a draft that is still there shows that files may be half
//! way. The next `integrate` goes on from there, and an undo goes back.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use hobble_broker::OwnGit;
use hobble_policy::{GitFolders, small_file};
use hobble_workspace::Workspace;

use super::{IntegrateError, Result};
use crate::CheckoutError;

const MARK: &str = "hobble-integrate";
const DRAFT: &str = "index.hobble";

/// Each script takes the mark, the draft's name and the commit.
const START: &str = r#"git=$(git rev-parse --absolute-git-dir); lock=$git/index.lock; draft=$git/$2"#;
const LOCK: &str = r#"(set -C; echo "$1 $3" > "$lock") 2>/dev/null || { [ -e "$lock" ] && exit 1; exit 2; }
    sync "$lock" || true; rm -f "$draft"; [ ! -f "$git/index" ] || cp -p "$git/index" "$draft" || { rm "$lock"; exit 2; }
    echo "$draft""#;
const COMMIT: &str = r#"[ ! -f "$draft" ] || mv -f "$draft" "$git/index"; rm "$lock""#;
const ROLL_BACK: &str = r#"rm -f "$draft" "$lock""#;
/// If the branch has moved, all files were written. Exits with 1 unless some may be half way.
const RECOVER: &str = r#"mark=; [ ! -f "$lock" ] || read -r mark to < "$lock" || true
    if [ "$mark" = "$1" ]; then
        if [ "$(git rev-parse HEAD)" = "$to" ] && [ -f "$draft" ]; then mv -f "$draft" "$git/index"; fi
        rm "$lock"
    fi
    rm -f "$draft.lock"; [ -f "$draft" ]"#;

fn run(git: &OwnGit, script: &str, to: &str) -> Result<Option<String>> {
    Ok(git.script("sh", &format!("{START}\n{script}"), &[MARK, DRAFT, to]).answer()?)
}

/// Releases the lock that a killed merge left. Gives whether its files may be half way.
pub(super) fn recover(git: &OwnGit) -> Result<bool> {
    Ok(run(git, RECOVER, "")?.is_some())
}

/// Those of `files` that a killed merge to `to` has been at, and that hold nothing of the user's: each is gone, is
/// empty, or is as `to` has it.
pub(super) fn half_way(
    git: &OwnGit,
    repository: &Workspace,
    files: &[PathBuf],
    to: &str,
) -> Result<BTreeSet<PathBuf>> {
    let index = git.copy_index("".as_ref())?;
    let list = |args: &[&str]| git.call(args).with_index(&index).paths().map(BTreeSet::from_iter);
    let differing = ["diff", "-z", "--name-only", "--no-renames"];
    let staged = list(&[&differing[..], &["--cached"]].concat())?;
    git.call(&["read-tree", "-i", "--reset", to]).with_index(&index).run()?;
    let (in_result, unlike_result) = (list(&["ls-files", "-z"])?, list(&differing)?);
    let holds_nothing = |file: &&PathBuf| match repository.root().join(file).symlink_metadata() {
        Err(_) => true,
        // What is in it is judged file by file.
        Ok(found) if found.is_dir() => !in_result.contains(*file),
        Ok(found) => found.len() == 0 || in_result.contains(*file) && !unlike_result.contains(*file),
    };
    Ok(files.iter().filter(|file| !staged.contains(*file)).filter(holds_nothing).cloned().collect())
}

/// Git writes the files that were `half_way` anew. It refuses if any other is in the way.
pub(super) fn fast_forward(
    git: &OwnGit,
    repository: &Workspace,
    to: &str,
    half_way: &BTreeSet<PathBuf>,
) -> Result<()> {
    let draft = run(git, LOCK, to)?.ok_or(IntegrateError::IndexLocked)?;
    let merge = || -> Result<()> {
        for file in half_way.iter().filter(|file| repository.has(file) && repository.names_in(file).is_none())
        {
            repository.remove(file).map_err(CheckoutError::from)?;
        }
        Ok(git.call(&["merge", "-q", "--ff-only", "--no-overwrite-ignore", to]).with_index(&draft).run()?)
    };
    let merged = merge();
    run(git, if merged.is_ok() { COMMIT } else { ROLL_BACK }, to)?.ok_or(IntegrateError::IndexLocked)?;
    merged
}

/// Removes the lock and the draft that a killed merge left, for an undo. That starts no sandbox, and so no git.
pub fn release_killed_merge(repository: &Workspace) -> io::Result<()> {
    let git = git_folder(repository);
    if git.is_symlink() {
        return Ok(());
    }
    if is_locked(repository) {
        fs::remove_file(git.join("index.lock"))?;
    }
    if was_killed(repository) { fs::remove_file(git.join(DRAFT)) } else { Ok(()) }
}

/// Whether a merge of hobble's has locked the index.
pub(super) fn is_locked(repository: &Workspace) -> bool {
    small_file(&git_folder(repository).join("index.lock")).is_some_and(|text| text.starts_with(MARK))
}

/// Whether a merge may have left files half way.
pub(super) fn was_killed(repository: &Workspace) -> bool {
    git_folder(repository).join(DRAFT).is_file()
}

fn git_folder(repository: &Workspace) -> PathBuf {
    GitFolders::linked(repository.root()).map_or_else(|| repository.root().join(".git"), |git| git.own)
}
