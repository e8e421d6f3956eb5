//! A worktree's branch as it is now. The user may have added to it, rewritten it or deleted it since the run.

use std::collections::BTreeMap;

use hobble_broker::OwnGit;
use hobble_history::Run;
use hobble_journal::Worktree;

use crate::Result;

pub(crate) fn name(run: &Run, worktree: &str) -> String {
    format!("hobble/{}/{worktree}", run.id)
}

/// The branches of one run, in one repository.
pub(crate) struct Branches<'a> {
    run: &'a Run,
    tips: BTreeMap<String, String>,
}

impl<'a> Branches<'a> {
    pub(crate) fn read(git: &OwnGit, run: &'a Run) -> Result<Self> {
        let all = format!("refs/heads/hobble/{}", run.id);
        let list = git.call(&["for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", &all]).line()?;
        let tips = list.lines().filter_map(|line| line.split_once(' '));
        Ok(Self { run, tips: tips.map(|(branch, tip)| (branch.to_owned(), tip.to_owned())).collect() })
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
