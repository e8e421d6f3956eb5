//! The one way from a run's worktrees onto a branch of the user's.
//!
//! Work is added to [`Merges`] one task at a time, which only makes commits that no branch has. So a task can be
//! refused, or checked and then dropped, with the user's checkout as it was. [`Integrator::apply`] then moves the
//! branches, as one run.
//!
//! | Question | Module |
//! |---|---|
//! | Which tasks are meant? | `work` |
//! | Which of their worktrees may be taken? | `selection` |
//! | Which commit has them all? | `combine` |
//! | What is in the way in the user's checkout? | `obstacles` |
//! | How does a branch move? | `apply`, `fast_forward`, `submodules` |

mod apply;
mod combine;
mod error;
mod fast_forward;
mod obstacles;
mod selection;
mod submodules;
mod work;

use std::path::PathBuf;

use hobble_broker::{Machine, OwnGit, Stop, User};
use hobble_journal::{RunId, Worktree};
use hobble_policy::{Masked, printable_line};
use serde::Serialize;

use crate::git::{branch_tip, current_branch};
use crate::{Task, Tasks};
pub use error::IntegrateError;
pub use fast_forward::release_killed_merge;
pub use selection::LeftOut;
pub use work::{Wanted, Work};

type Result<T, E = IntegrateError> = std::result::Result<T, E>;

/// The node of a build that merges the target branch.
const CATCH_UP: &str = "catch-up";

#[derive(Default)]
pub struct Integration {
    /// The worktrees to take. With none, it takes all whose work can be taken.
    pub worktrees: Vec<String>,
    /// The branch to merge into. By default it is the one that the work started from.
    pub into: Option<String>,
    /// The only commits that the work may be at. With none, it is taken as it stands.
    pub commits: Vec<String>,
    /// Refuse a merge commit, so that the branch gets exactly a commit that the run had.
    pub fast_forward_only: bool,
    /// Also take work that has not passed, but never work that was rejected at a gate.
    pub takes_unfinished: bool,
    /// Files that other tools act on unasked may change without a question.
    pub accepts_protected_files: bool,
    pub skips_checks: bool,
    /// A task that conflicts or breaks a check goes back to its agent.
    pub resolves: bool,
    /// Nothing is asked, signed, checked or moved.
    pub is_dry_run: bool,
}

pub struct Integrator<'a> {
    pub machine: &'a Machine,
    pub user: &'a dyn User,
    pub how: &'a Integration,
    /// It counts until the first branch is touched, and after that all are finished.
    pub stop: &'a Stop,
    /// All the project's.
    pub tasks: &'a Tasks,
}

/// The result so far.
#[derive(Clone, Default)]
pub struct Merges {
    pub branches: Vec<Integrated>,
    /// The ids of the runs whose work is in it.
    runs: Vec<String>,
    /// The tasks that have all their work in it.
    closes: Vec<Task>,
    /// The protected files that the user has let change.
    accepted: Vec<PathBuf>,
}

/// The result so far, with one more task.
pub struct Added {
    pub merges: Merges,
    /// None if the branches have all its work already.
    pub steps: Vec<Step>,
    /// Those of its worktrees that were not taken.
    pub left_out: Vec<LeftOut>,
    /// The other open tasks whose work it holds.
    pub brings: Vec<String>,
}

/// What one task adds to one branch.
#[derive(Clone, Debug)]
pub struct Step {
    pub repository: PathBuf,
    pub branch: String,
    /// The result before it, and with it.
    pub onto: String,
    pub to: String,
    pub run: RunId,
    pub worktrees: Vec<Worktree>,
    pub has_passed: bool,
}

/// What happens to one branch.
#[derive(Clone, Default, Serialize)]
pub struct Integrated {
    pub repository: PathBuf,
    pub branch: String,
    pub from: String,
    pub to: String,
    pub worktrees: Vec<String>,
    /// The tasks that have added to it.
    pub tasks: Vec<String>,
    /// The worktrees whose work has not passed.
    pub unfinished: Vec<String>,
    pub files: Vec<Masked>,
    /// The submodules that it moves to another commit.
    pub submodules: Vec<Masked>,
    pub unchecked: Vec<Unchecked>,
    /// Whether it takes a merge commit, which no check of the work's own run has seen.
    pub is_new_merge: bool,
    pub is_checked_out: bool,
    /// What to give `git merge`, to take the same work.
    #[serde(skip)]
    references: Vec<String>,
}

/// A worktree's branch that has changed since the run's nodes left it.
#[derive(Clone, Serialize)]
pub struct Unchecked {
    pub branch: String,
    /// The id and subject of each that the run did not make, newest first. None if commits were only dropped.
    pub commits: Vec<Masked>,
}

fn tip_of(git: &OwnGit, branch: &str) -> Result<String> {
    branch_tip(git, branch)?.ok_or_else(|| IntegrateError::NoBranch(printable_line(branch)))
}
