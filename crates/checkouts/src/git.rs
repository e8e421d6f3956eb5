//! The questions that this crate asks of git, and the formats of its answers. Nothing here changes a repository.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hobble_broker::OwnGit;
use hobble_journal::Size;

use crate::Result;

/// Compares commits file by file, whatever the repository's settings say of renames and submodules.
pub(crate) const COMPARE: [&str; 4] = ["diff-tree", "-r", "--no-renames", "--ignore-submodules=none"];

/// What the repository `at` that path does not track, relative to the checkout. A folder with no tracked file
/// is one entry.
pub(crate) fn list_others(
    git: &OwnGit,
    at: &Path,
    index: Option<&str>,
    flags: &[&str],
) -> Result<Vec<PathBuf>> {
    let mut call = git.call(&[&["ls-files", "-z", "--others", "--directory"], flags].concat()).within(at);
    if let Some(index) = index {
        call = call.with_index(index);
    }
    Ok(call.paths()?.iter().map(|path| at.iter().chain(path).collect()).collect())
}

pub(crate) fn nul_separated<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect()
}

/// A line in which git gives fields, a tab and a path.
pub(crate) fn split_at_tab(line: &Path) -> Option<(&str, PathBuf)> {
    let mut parts = line.as_os_str().as_bytes().splitn(2, |&byte| byte == b'\t');
    Some((str::from_utf8(parts.next()?).ok()?, OsStr::from_bytes(parts.next()?).into()))
}

fn resolve(git: &OwnGit, revision: &str) -> Result<Option<String>> {
    Ok(git.call(&["rev-parse", "-q", "--verify", "--end-of-options", revision]).answer()?)
}

pub(crate) fn commit_of(git: &OwnGit, revision: &str) -> Result<Option<String>> {
    resolve(git, &format!("{revision}^{{commit}}"))
}

pub(crate) fn branch_tip(git: &OwnGit, branch: &str) -> Result<Option<String>> {
    commit_of(git, &format!("refs/heads/{branch}"))
}

pub(crate) fn current_branch(git: &OwnGit) -> Result<Option<String>> {
    let full = git.call(&["symbolic-ref", "-q", "HEAD"]).answer()?;
    Ok(full.and_then(|full| full.strip_prefix("refs/heads/").map(str::to_owned)))
}

pub(crate) fn tree_of(git: &OwnGit, commit: &str) -> Result<Option<String>> {
    resolve(git, &format!("{commit}^{{tree}}"))
}

/// Whether `text` has the form of an object's id.
pub(crate) fn is_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether git ignores each of `files`.
pub fn are_all_ignored(git: &OwnGit, files: &[PathBuf]) -> Result<bool> {
    Ok(!files.is_empty() && ignored_among(git, files)?.len() == files.len())
}

/// None if git cannot tell, as outside a repository.
pub(crate) fn ignored_among(git: &OwnGit, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    // With `./`, no name is taken for a pathspec's magic.
    let files = Vec::from_iter(files.iter().map(|file| Path::new(".").join(file)));
    let check = git.call(&["--no-literal-pathspecs", "check-ignore", "-z", "--stdin"]);
    let ignored = check.input(nul_separated(&files)).output()?;
    if ignored.exit != 0 {
        return Ok(Vec::new());
    }
    Ok(ignored.paths()?.iter().map(|file| file.strip_prefix(".").unwrap_or(file).to_owned()).collect())
}

pub(crate) fn is_ancestor(git: &OwnGit, earlier: &str, later: &str) -> Result<bool> {
    Ok(git.call(&["merge-base", "--is-ancestor", earlier, later]).answer()?.is_some())
}

pub(crate) fn files_between(git: &OwnGit, from: &str, to: &str) -> Result<Vec<PathBuf>> {
    Ok(git.call(&[&COMPARE[..], &["-z", "--name-only", from, to]].concat()).paths()?)
}

/// A renamed file counts once, and a binary file has no lines. `None` if git cannot count them, as when a partial
/// clone lacks a file's content.
pub(crate) fn size_between(git: &OwnGit, from: &str, to: &str) -> Result<Option<Size>> {
    let count = ["-M", "-z", "--numstat", "--no-ext-diff", "--no-textconv", from, to];
    let counted = git.call(&[&COMPARE[..], &count].concat()).output()?;
    if counted.exit != 0 {
        return Ok(None);
    }
    let mut size = Size::default();
    let mut entries = counted.paths()?.into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry.to_string_lossy();
        // A rename has no name here. Its two names follow.
        if entry.splitn(3, '\t').last() == Some("") {
            entries.nth(1);
        }
        let mut counts = entry.split('\t').map(|count| count.parse::<usize>().unwrap_or(0));
        size.files += 1;
        size.added += counts.next().unwrap_or(0);
        size.removed += counts.next().unwrap_or(0);
    }
    Ok(Some(size))
}

pub(crate) fn uncommitted(git: &OwnGit, untracked: &str) -> Result<Vec<PathBuf>> {
    let status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", untracked];
    let without_state = |entry: &PathBuf| entry.to_string_lossy().get(3..).map(PathBuf::from);
    Ok(git.call(&status).paths()?.iter().filter_map(without_state).collect())
}
