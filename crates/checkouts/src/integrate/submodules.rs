//! The submodules that a merge moves to another commit. Git leaves their files as they were, so hobble checks
//! each one out.

use std::path::PathBuf;

use super::{IntegrateError, Result};
use crate::git::COMPARE;
use crate::named;
use crate::submodules::{MAX_DEPTH, Repository, gitlinks};

pub(super) struct Move {
    pub(super) at: PathBuf,
    commit: String,
    /// The files that change in it, relative to the workspace.
    pub(super) files: Vec<PathBuf>,
}

/// The submodules that differ between two commits, outer ones first. Fails if the user's checkout lacks one
/// of them, or its commit.
pub(super) fn moves(outer: Repository, from: &str, to: &str, depth: usize) -> Result<Vec<Move>> {
    let (changes, mut all) = (outer.call(&[&COMPARE[..], &["-z", from, to]].concat()).paths()?, Vec::new());
    for (commit, path) in gitlinks(&changes) {
        let at = outer.at.join(path);
        let inner = Repository { at: &at, ..outer };
        if depth == MAX_DEPTH || !inner.has(commit)? {
            return Err(IntegrateError::LacksSubmodule { path: named(&[at]), commit: commit.to_owned() });
        }
        let files = inner.call(&[&COMPARE[..], &["-z", "--name-only", "HEAD", commit]].concat()).paths()?;
        let nested = moves(inner, "HEAD", commit, depth + 1)?;
        let files = files.iter().map(|file| at.join(file)).collect();
        all.push(Move { at, commit: commit.to_owned(), files });
        all.extend(nested);
    }
    Ok(all)
}

impl Move {
    /// What the user has changed in the submodule that is in the way.
    pub(super) fn obstacles(&self, top: Repository) -> Result<Vec<PathBuf>> {
        let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored"];
        let listed = top.call(&status).within(&self.at).paths()?;
        let changed = listed.iter().filter_map(|entry| Some(self.at.join(entry.to_str()?.get(3..)?)));
        Ok(changed.filter(|file| self.files.contains(file)).collect())
    }

    /// Checks out the new commit. A branch that is checked out there moves along, if it can.
    pub(super) fn apply(&self, top: Repository) -> Result<()> {
        let inner = Repository { at: &self.at, ..top };
        let is_behind =
            inner.call(&["merge-base", "--is-ancestor", "HEAD", &self.commit]).answer()?.is_some();
        let how = if is_behind { ["merge", "--ff-only"] } else { ["checkout", "--detach"] };
        Ok(inner.call(&[&how[..], &["-q", "--no-overwrite-ignore", &self.commit]].concat()).run()?)
    }
}
