//! What the user has done with the branches of open tasks by themselves. Git is asked a few questions for each
//! repository, however many tasks there are.

use std::collections::{BTreeMap, BTreeSet};

use hobble_broker::{Machine, OwnGit, User};
use hobble_history::{Run, Status};
use hobble_journal::Worktree;
use hobble_policy::printable_line;

use super::{Task, TaskState};
use crate::Result;
use crate::branch::{Branches, left_by_run, list_refs};
use crate::git::{commit_of, current_branch, is_ancestor};
use crate::look::look_at;

const HOBBLES_REFS: [&str; 2] = ["refs/heads/hobble", "refs/hobble"];

#[derive(PartialEq)]
enum Branch {
    Stands,
    /// It is no longer where the run's nodes left it.
    Moved,
    Merged,
    Deleted,
    /// Its repository cannot be read, for this reason.
    Unknown(String),
}

/// Closes the tasks whose branches are merged or deleted. One whose repository cannot be read stays as it is.
pub(super) fn ask_git(machine: &Machine, user: &dyn User, tasks: &mut [Task]) {
    let mut by_repository = BTreeMap::<_, Vec<_>>::new();
    for (index, task) in tasks.iter().enumerate() {
        if !task.state.is_closed() && task.run.status != Status::Running {
            for worktree in task.work() {
                by_repository.entry(&worktree.repository).or_default().push((index, &*task.run, worktree));
            }
        }
    }
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (root, work) in by_repository {
        let read = if root.join(".git").exists() {
            let ask = |git: &OwnGit| {
                let mut refs = Refs::read(git)?;
                Ok(Vec::from_iter(work.iter().map(|(_, run, worktree)| refs.branch_of(run, worktree))))
            };
            look_at(machine, user, root, |_, git, _| ask(git)).map_err(|error| error.to_string())
        } else {
            Err("it is gone".to_owned())
        };
        let unknown = |why: &dyn std::fmt::Display| {
            Branch::Unknown(printable_line(&format!("cannot read the repository {}: {why}", root.display())))
        };
        let branches = match read {
            Ok(all) => Vec::from_iter(all.into_iter().map(|one| one.unwrap_or_else(|error| unknown(&error)))),
            Err(why) => Vec::from_iter(work.iter().map(|_| unknown(&why))),
        };
        for ((index, ..), branch) in work.iter().zip(branches) {
            found.entry(*index).or_default().push(branch);
        }
    }
    for (index, branches) in found {
        let Some(task) = tasks.get_mut(index) else { continue };
        if branches.iter().all(|branch| matches!(branch, Branch::Merged | Branch::Deleted)) {
            let is_merged = branches.contains(&Branch::Merged);
            task.state = if is_merged { TaskState::Integrated } else { TaskState::Discarded };
        }
        task.has_moved = branches.contains(&Branch::Moved);
        task.trouble = branches.into_iter().find_map(|branch| match branch {
            Branch::Unknown(why) => Some(why),
            _ => None,
        });
    }
}

/// One repository's refs.
struct Refs<'a> {
    git: &'a OwnGit,
    all: BTreeMap<String, String>,
    /// For a commit, the commits of hobble's refs that it has.
    merged: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Refs<'a> {
    fn read(git: &'a OwnGit) -> Result<Self> {
        Ok(Self { git, all: list_refs(git, &["refs/heads", "refs/hobble"])?, merged: BTreeMap::new() })
    }

    fn branch_of(&mut self, run: &Run, worktree: &Worktree) -> Result<Branch> {
        let tips = Branches::among(&self.all, run).tips(worktree);
        let target = match &worktree.target {
            Some(branch) => self.all.get(&format!("refs/heads/{branch}")).cloned(),
            // To check a task out is not to merge it.
            None => current_branch(self.git)?
                .filter(|branch| !branch.starts_with("hobble/"))
                .and_then(|branch| self.all.get(&format!("refs/heads/{branch}")).cloned()),
        };
        if tips.is_empty() {
            let is_merged = self.is_merged(&worktree.commit, target.as_deref())?;
            return Ok(if is_merged { Branch::Merged } else { Branch::Deleted });
        }
        for tip in &tips {
            if !self.is_merged(tip, target.as_deref())? {
                return Ok(if tips == [left_by_run(run, worktree)] { Branch::Stands } else { Branch::Moved });
            }
        }
        // A branch that was cut back to where it began holds no work any more.
        Ok(if tips == [worktree.base.clone()] { Branch::Deleted } else { Branch::Merged })
    }

    fn is_merged(&mut self, commit: &str, target: Option<&str>) -> Result<bool> {
        let Some(target) = target else { return Ok(false) };
        let is_hobbles = |name: &str| HOBBLES_REFS.iter().any(|all| name.starts_with(&format!("{all}/")));
        if !self.all.iter().any(|(name, tip)| tip == commit && is_hobbles(name)) {
            return Ok(commit_of(self.git, commit)?.is_some() && is_ancestor(self.git, commit, target)?);
        }
        if !self.merged.contains_key(target) {
            let merged = list_refs(self.git, &[&["--merged", target], &HOBBLES_REFS[..]].concat())?;
            self.merged.insert(target.to_owned(), merged.into_values().collect());
        }
        Ok(self.merged.get(target).is_some_and(|merged| merged.contains(commit)))
    }
}
