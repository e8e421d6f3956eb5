//! A worktree's branch as it is now. The user may have added to it, rewritten it or deleted it since the run.

use std::collections::BTreeMap;

use hobble_broker::OwnGit;
use hobble_history::Run;
use hobble_journal::Worktree;

use crate::Result;

pub(crate) fn name(run: &Run, worktree: &str) -> String {
    format!("hobble/{}/{worktree}", run.id)
}

/// The ref that stands in for a branch while its task is closed, and that `git branch` does not list.
pub(crate) fn hidden(branch: &str) -> String {
    format!("refs/{branch}/closed")
}

/// The refs under `patterns`, by their full names, each with its commit.
pub(crate) fn list_refs(git: &OwnGit, patterns: &[&str]) -> Result<BTreeMap<String, String>> {
    let list =
        git.call(&[&["for-each-ref", "--format=%(refname) %(objectname)"], patterns].concat()).line()?;
    let refs = list.lines().filter_map(|line| line.split_once(' '));
    Ok(refs.map(|(name, commit)| (name.to_owned(), commit.to_owned())).collect())
}

/// The branches of one run, in one repository. One that has been hidden counts as if it were there.
pub(crate) struct Branches<'a> {
    run: &'a Run,
    tips: BTreeMap<String, String>,
}

impl<'a> Branches<'a> {
    pub(crate) fn read(git: &OwnGit, run: &'a Run) -> Result<Self> {
        let (shown, hidden) = (format!("refs/heads/hobble/{}", run.id), format!("refs/hobble/{}", run.id));
        Ok(Self::among(&list_refs(git, &[&shown, &hidden])?, run))
    }

    pub(crate) fn among(refs: &BTreeMap<String, String>, run: &'a Run) -> Self {
        let with_tip = |branch: String| {
            let tip = refs.get(&format!("refs/heads/{branch}")).or(refs.get(&hidden(&branch)))?;
            Some((branch, tip.clone()))
        };
        Self {
            run,
            tips: run.worktrees.keys().map(|worktree| name(run, worktree)).filter_map(with_tip).collect(),
        }
    }

    /// The commits that hold a worktree's work, which are none if the user has deleted its branch. There are two
    /// if the run went on beside a branch that the user had added to, and then the run's comes first.
    pub(crate) fn tips(&self, worktree: &Worktree) -> Vec<String> {
        let branch = name(self.run, &worktree.name);
        let mut recorded = self.run.commits.of(&worktree.name);
        match self.tips.get(&branch).cloned() {
            Some(tip) if worktree.reference.as_ref() == Some(&branch) => vec![tip],
            Some(tip) if !recorded.any(|commit| commit.id == tip) => vec![worktree.commit.clone(), tip],
            None if recorded.any(|commit| commit.reference.as_ref() == Some(&branch)) => Vec::new(),
            _ => vec![worktree.commit.clone()],
        }
    }
}

/// The commit that the run's nodes left. Edits in a kept checkout are collected later, on top of it.
pub(crate) fn left_by_run<'a>(run: &'a Run, worktree: &'a Worktree) -> &'a str {
    let last = run.commits.of(&worktree.name).rfind(|commit| !commit.during.is_empty());
    last.map_or(&worktree.commit, |commit| &commit.id)
}
