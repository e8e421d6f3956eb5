//! The commits that the user has put on a worktree's branch before resuming its run. They go into the checkout
//! if that is a fast-forward, so that the nodes which run again see and check them. Otherwise the user is told.

use hobble_journal::Worktree;

use crate::git::{branch_tip, files_between, is_ancestor};
use crate::submodules::Repository;
use crate::worktrees::{State, checkout_of};
use crate::{Checkouts, Result, WorktreeKind, WorktreeSpec};

impl Checkouts<'_> {
    /// Does nothing but at a worktree's first use in a resumed run.
    pub(crate) fn follow_branch(&self, spec: &WorktreeSpec, state: &mut State) -> Result<()> {
        if !std::mem::take(&mut state.is_resumed) || spec.kind != WorktreeKind::Branch {
            return Ok(());
        }
        let Some(earlier) = state.record.clone() else { return Ok(()) };
        let branch = self.branch(&earlier.name);
        let users = self.broker.git(&spec.repository)?;
        let Some(tip) = branch_tip(&users, &branch)? else { return Ok(()) };
        let is_left_behind =
            earlier.reference.as_ref() != Some(&branch) && is_ancestor(&users, &tip, &earlier.commit)?;
        if tip == earlier.commit || is_left_behind {
            return Ok(());
        }
        // The checkout may hold more by now, and then the two have parted.
        let Some(record) = self.collect_locked(spec, state)? else { return Ok(()) };
        let is_ahead = is_ancestor(&users, &record.commit, &tip)?;
        if is_ahead && tip != record.commit {
            // Once they are collected, nothing else tells them from the run's own.
            self.record(state, &Worktree { users_commit: Some(tip.clone()), ..record.clone() })?;
        }
        let text = if is_ahead && self.fast_forward(&record, &tip)? {
            self.collect_locked(spec, state)?;
            format!("goes on from your commits on {branch}")
        } else {
            let folder = record.folder.unwrap_or_default();
            format!(
                "goes on without your changes to {branch}, since it cannot fast-forward to them. To have them \
                 checked, make them in {} and resume",
                folder.display()
            )
        };
        self.notice(&earlier.name, &text)
    }

    /// Returns whether the checkout is now at `tip`.
    fn fast_forward(&self, record: &Worktree, tip: &str) -> Result<bool> {
        let Some(workspace) = checkout_of(record) else { return Ok(false) };
        let git = self.broker.git_for_checkout(&workspace)?;
        if files_between(&git, &record.commit, tip)?.iter().any(|file| git.hides(file)) {
            return Ok(false);
        }
        git.call(&["reset", "-q", &record.commit, "--"]).run()?;
        if git.call(&["merge", "-q", "--ff-only", tip]).output()?.exit != 0 {
            return Ok(false);
        }
        Repository::top(&git, &workspace).reset_submodules()?;
        Ok(true)
    }
}
