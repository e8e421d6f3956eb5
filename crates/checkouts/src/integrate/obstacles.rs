//! What keeps a branch of the user's from moving. It is looked at for each task, and again just before the move.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hobble_broker::OwnGit;
use hobble_policy::printable_line;

use super::submodules::{self, Move};
use super::{IntegrateError, Integrated, Result, current_branch};
use crate::collect::is_checked_out;
use crate::filters::Filtered;
use crate::git::{commit_of, files_between, uncommitted};
use crate::submodules::Repository;
use crate::{CheckoutError, named};

/// What differs between two commits.
pub(super) struct Change {
    to: String,
    pub(super) files: Vec<PathBuf>,
    pub(super) moves: Vec<Move>,
}

impl Change {
    pub(super) fn between(top: Repository, from: &str, to: &str) -> Result<Self> {
        let (files, moves) = (files_between(top.git, from, to)?, submodules::moves(top, from, to, 0)?);
        Ok(Self { to: to.to_owned(), files, moves })
    }

    /// With the files in its submodules.
    pub(super) fn all_files(&self) -> Vec<PathBuf> {
        let is_listed =
            |file: &&PathBuf| self.moves.iter().all(|one| one.at != **file || one.files.is_empty());
        let inner = self.moves.iter().flat_map(|one| &one.files);
        self.files.iter().filter(is_listed).chain(inner).cloned().collect()
    }

    /// Fails unless the branch of `plan` can take it, with nothing of the user's lost.
    pub(super) fn require_room(
        &self,
        top: Repository,
        plan: &Integrated,
        half_way: &BTreeSet<PathBuf>,
    ) -> Result<()> {
        let (git, full) = (top.git, format!("refs/heads/{}", plan.branch));
        let is_here = current_branch(git)?.as_ref() == Some(&plan.branch);
        let is_rebased = |file| git.read(file).map(|name| name.trim_ascii() == full.as_bytes());
        if !is_here && is_checked_out(git, &full)?
            || is_rebased("rebase-merge/head-name")?
            || is_rebased("rebase-apply/head-name")?
        {
            return Err(IntegrateError::BranchInUse(printable_line(&plan.branch)));
        }
        if !is_here {
            return Ok(());
        }
        check_checkout(git, &self.files, half_way, &self.to, &plan.references)?;
        let obstacles =
            self.moves.iter().map(|one| one.obstacles(top)).collect::<Result<Vec<_>, _>>()?.concat();
        if obstacles.is_empty() { Ok(()) } else { Err(IntegrateError::Uncommitted(named(&obstacles))) }
    }
}

/// Fails unless git in a sandbox can write these files and lose nothing. The user's other edits stay as they are.
fn check_checkout(
    git: &OwnGit,
    files: &[PathBuf],
    half_way: &BTreeSet<PathBuf>,
    to: &str,
    references: &[String],
) -> Result<()> {
    for (head, what) in
        [("MERGE_HEAD", "merge"), ("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")]
    {
        if commit_of(git, head)?.is_some() {
            return Err(IntegrateError::UnderWay(what));
        }
    }
    if !git.read("rebase-apply/next")?.is_empty() {
        return Err(IntegrateError::UnderWay("`git am`"));
    }
    let changed = BTreeSet::from_iter(files.iter().map(PathBuf::as_path));
    let with_folders = BTreeSet::from_iter(files.iter().flat_map(|file| file.ancestors()));
    let mut at_risk = uncommitted(git, "--untracked-files=all")?;
    at_risk
        .retain(|path| with_folders.contains(&**path) || path.ancestors().any(|part| changed.contains(part)));
    at_risk.retain(|path| !half_way.contains(path));
    at_risk.dedup();
    if !at_risk.is_empty() {
        return Err(IntegrateError::Uncommitted(named(&at_risk)));
    }
    let secret = Vec::from_iter(files.iter().filter(|file| git.hides(file)).cloned());
    let failing = Filtered::among(git, files, to)?.failing_in(git, to)?;
    let obstacles = [
        (secret, "hobble keeps from git as secret"),
        (failing, "need a filter that does not work in a sandbox"),
    ];
    let Some((files, why)) = obstacles.into_iter().find(|(files, _)| !files.is_empty()) else {
        return Ok(());
    };
    Err(CheckoutError::NeedsUsersGit { files: named(&files), why, commits: references.join(" ") }.into())
}
