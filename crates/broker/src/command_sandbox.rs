//! A sandbox in which commands run, with its drafts of git's settings and hooks.

use std::path::PathBuf;

use hobble_guard::Access;
use hobble_logins::GitDrafts;
use hobble_mounts::{Additions, Role};
use hobble_sandbox::{Gap, Sandbox};

use crate::sandboxes::{Granted, Sandboxes};
use crate::{BrokerError, Scratch};

/// The fields are dropped in order.
pub(crate) struct CommandSandbox {
    pub(crate) sandbox: Sandbox,
    /// The paths inside of the files that it hides.
    pub(crate) hidden: Vec<PathBuf>,
    /// The git folders of the user's other worktrees, which it covers.
    other_worktrees: Vec<PathBuf>,
    /// How many fixtures had become secret when it started.
    closed_fixtures: usize,
    drafts: Option<(GitDrafts, Scratch)>,
}

impl CommandSandbox {
    /// `files` and `additions` are what a yes has given to one command.
    pub(crate) fn start(
        sandboxes: &Sandboxes,
        granted: &Granted,
        files: &[Access],
        mut additions: Additions,
    ) -> Result<Self, BrokerError> {
        let (open, machine) = (&sandboxes.open, sandboxes.broker.machine());
        let mut drafts = None;
        if !granted.read_only && !open.protected().all_git_folders().is_empty() {
            let folder = Scratch::new(&machine.places)?;
            let made = GitDrafts::new(open.protected(), open.placement(), files, folder.path())?;
            additions.mounts.extend_from_slice(made.mounts());
            drafts = Some((made, folder));
        }
        additions.mounts.extend_from_slice(&open.git().shim);
        let (other_worktrees, closed_fixtures) = to_cover(sandboxes);
        let (sandbox, hidden) = sandboxes.start(Role::Commands { files, additions: &additions }, granted)?;
        Ok(Self {
            sandbox,
            hidden,
            other_worktrees,
            closed_fixtures,
            drafts: drafts.filter(|_| !machine.has_gap(Gap::OwnRoot)),
        })
    }

    /// Whether the user has since added a worktree, or put a secret in a fixture.
    pub(crate) fn leaves_open(&self, sandboxes: &Sandboxes) -> bool {
        let (other_worktrees, closed_fixtures) = to_cover(sandboxes);
        closed_fixtures > self.closed_fixtures
            || other_worktrees.iter().any(|git| !self.other_worktrees.contains(git))
    }

    pub(crate) fn drafts(&self) -> Option<&GitDrafts> {
        self.drafts.as_ref().map(|(drafts, _)| drafts)
    }
}

/// The other worktrees, and the count of closed fixtures, in all the workspaces.
fn to_cover(Sandboxes { all, .. }: &Sandboxes) -> (Vec<PathBuf>, usize) {
    let worktrees = all.iter().flat_map(|open| open.protected().other_worktrees());
    (worktrees.collect(), all.iter().map(|open| open.fixtures().closed().len()).sum())
}
