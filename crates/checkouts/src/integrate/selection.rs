//! Which of a task's worktrees `integrate` takes, and why it leaves the rest.

use std::collections::BTreeSet;
use std::path::Path;

use hobble_broker::OwnGit;
use hobble_history::Run;
use hobble_journal::{RunId, Worktree};
use hobble_policy::Hinted;
use serde::Serialize;

use super::{IntegrateError, Integration, Result, Work};
use crate::branch::{self, Branches};
use crate::git::{commit_of, is_ancestor, tree_of};
use crate::status::Marked;
use crate::{WorkStatus, WorkStatuses};

/// A worktree's work, as it will be merged.
pub(super) struct Taken<'a> {
    pub(super) worktree: &'a Worktree,
    /// The user's branch that gets it.
    pub(super) into: String,
    pub(super) tips: Vec<String>,
}

/// A worktree whose work is not merged.
#[derive(Clone, Debug, Serialize)]
pub struct LeftOut {
    pub worktree: String,
    #[serde(flatten)]
    pub reason: Reason,
    /// What to give `git merge`, to take it all the same.
    #[serde(skip)]
    revision: String,
    #[serde(skip)]
    run: RunId,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Reason {
    NotPassed,
    Rejected {
        gate: String,
    },
    /// The user has deleted its own branch, or that of a worktree whose work it holds.
    BranchDeleted {
        branch: String,
    },
}

impl LeftOut {
    pub fn why(&self) -> Hinted {
        let Self { worktree, reason, revision, run } = self;
        let what = match reason {
            Reason::NotPassed => {
                return Hinted::new(
                    format!("the work in worktree {worktree} has not passed"),
                    format!("`hobble show {run}` says why; `--unfinished` takes it as it is"),
                );
            }
            Reason::Rejected { gate } => format!("was rejected at the gate `{gate}`"),
            Reason::BranchDeleted { branch } => format!("was discarded with the branch {branch}"),
        };
        Hinted::new(
            format!("worktree {worktree} holds work that {what}"),
            format!("to take it all the same: git merge {revision}"),
        )
    }
}

pub(super) struct Selection<'a> {
    work: &'a Work,
    run: &'a Run,
    how: &'a Integration,
    statuses: WorkStatuses<'a>,
    /// The worktrees that the run's record does not hold back.
    pub(super) candidates: Vec<&'a Worktree>,
    pub(super) left_out: Vec<LeftOut>,
}

impl<'a> Selection<'a> {
    pub(super) fn new(work: &'a Work, how: &'a Integration) -> Result<Self> {
        let run = &*work.run;
        work.require_fit()?;
        let mut selection = Self {
            work,
            run,
            how,
            statuses: WorkStatuses::of(run),
            candidates: Vec::new(),
            left_out: Vec::new(),
        };
        for worktree in work.worktrees.iter().filter_map(|name| run.worktrees.get(name)) {
            match selection.statuses.get(&worktree.name) {
                WorkStatus::Rejected { gate } => selection.leave(worktree, Reason::Rejected { gate }),
                WorkStatus::Unfinished if !how.takes_unfinished => {
                    selection.leave(worktree, Reason::NotPassed)
                }
                WorkStatus::Unfinished | WorkStatus::Passed => selection.candidates.push(worktree),
            }
        }
        selection.require_enough()?;
        Ok(selection)
    }

    /// Fails if nothing is left, or if part of what the user named is left out.
    pub(super) fn require_enough(&mut self) -> Result<()> {
        if self.candidates.is_empty() || self.work.is_named && !self.left_out.is_empty() {
            self.work.require_open()?;
            let left_out = std::mem::take(&mut self.left_out);
            return Err(IntegrateError::Withheld(left_out));
        }
        Ok(())
    }

    pub(super) fn has_passed(&self, worktree: &str) -> bool {
        self.statuses.get(worktree) == WorkStatus::Passed
    }

    /// Fails if the commit `result` has the very files of a worktree whose work has not passed.
    pub(super) fn require_other_files(&self, git: &OwnGit, repository: &Path, result: &str) -> Result<()> {
        // Two tries may well do the same.
        if self.how.takes_unfinished || self.work.task.iter().any(|task| task.record.spec.are_tries) {
            return Ok(());
        }
        let tree = tree_of(git, result)?;
        for other in self.run.worktrees.values() {
            if other.repository == repository
                && other.reference.is_some()
                && self.statuses.get(&other.name) == WorkStatus::Unfinished
                && tree_of(git, &other.commit)? == tree
            {
                let (worktree, run) = (other.name.clone(), self.run.id.clone());
                return Err(IntegrateError::SameAsUnfinished { worktree, run });
            }
        }
        Ok(())
    }

    /// Looks at a candidate's branch. `at` is where the branch `into` stands.
    pub(super) fn take(
        &mut self,
        git: &OwnGit,
        branches: &Branches,
        worktree: &'a Worktree,
        into: &str,
        at: &str,
    ) -> Result<Option<Taken<'a>>> {
        let mut tips = branches.tips(worktree);
        let discarded = self.discarded(git, branches, &worktree.repository, at)?;
        if tips.is_empty() {
            // The user may have merged the branch before deleting it.
            tips.extend(is_merged(git, worktree, at)?.then(|| worktree.commit.clone()));
        }
        // A command can merge another worktree's branch without the graph saying so.
        let new = ["rev-list"].into_iter().chain(tips.iter().map(String::as_str));
        let new = git.call(&Vec::from_iter(new.chain(["--not", at, "--"]))).line()?;
        let brings = |marked: &Marked| new.lines().find_map(|commit| marked.commits.get(commit)).cloned();
        let deleted = discarded.worktrees.get(&worktree.name).cloned().or_else(|| brings(&discarded));
        let reason = match (brings(&self.statuses.rejected), deleted) {
            (Some(gate), _) => Reason::Rejected { gate },
            (None, Some(name)) => Reason::BranchDeleted { branch: branch::name(self.run, &name) },
            _ if !self.how.takes_unfinished && brings(&self.statuses.unfinished).is_some() => {
                Reason::NotPassed
            }
            _ => return Ok(Some(Taken { worktree, into: into.to_owned(), tips })),
        };
        self.candidates.retain(|other| other.name != worktree.name);
        self.leave(worktree, reason);
        Ok(None)
    }

    /// The work whose branch the user has deleted, and which the commit `at` does not have.
    fn discarded(&self, git: &OwnGit, branches: &Branches, repository: &Path, at: &str) -> Result<Marked> {
        let mut deleted = BTreeSet::new();
        for other in self.run.worktrees.values() {
            if other.repository == repository
                && other.reference.is_some()
                && branches.tips(other).is_empty()
                && !is_merged(git, other, at)?
            {
                deleted.insert(&other.name);
            }
        }
        Ok(self.statuses.spread(|commit| deleted.contains(&commit.worktree).then(|| commit.worktree.clone())))
    }

    fn leave(&mut self, worktree: &Worktree, reason: Reason) {
        let revision = match (&reason, &worktree.reference) {
            (Reason::Rejected { .. }, Some(reference)) => reference.clone(),
            _ => format!("{:.12}", worktree.commit),
        };
        let (worktree, run) = (worktree.name.clone(), self.run.id.clone());
        self.left_out.push(LeftOut { worktree, reason, revision, run });
    }
}

/// Git may have pruned the commit of a deleted branch.
fn is_merged(git: &OwnGit, worktree: &Worktree, at: &str) -> Result<bool> {
    Ok(commit_of(git, &worktree.commit)?.is_some() && is_ancestor(git, &worktree.commit, at)?)
}
