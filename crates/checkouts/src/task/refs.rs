//! Hiding, showing and deleting the refs of a task's worktrees. Each change is one transaction that names the
//! commits that it expects, so it fails if the user has moved a branch meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use hobble_broker::{Machine, OwnGit, User};
use hobble_history::Run;
use hobble_journal::Worktree;

use crate::branch::{self, list_refs};
use crate::collect::{DURABLY, is_checked_out};
use crate::git::commit_of;
use crate::look::look_at;
use crate::{Result, exit};

/// Prints the branches that a rebase or a bisection will return to, in any of the repository's checkouts.
const UNDER_WAY: &str = r#"cd "$(git rev-parse --git-common-dir)"
    for at in . worktrees/*; do cat "$at"/rebase-*/head-name "$at"/BISECT_START 2>/dev/null || :; done"#;

/// Why a closed task's branch stays.
#[derive(PartialEq)]
pub(super) enum Stays {
    InUse,
    UsersCommits,
}

/// hobble's refs in one repository, as they were when they were read.
pub(super) struct Refs<'a> {
    git: &'a OwnGit,
    all: BTreeMap<String, String>,
    under_way: String,
}

/// The refs of one worktree.
pub(super) struct Own<'a> {
    pub(super) branch: String,
    pub(super) worktree: &'a Worktree,
    /// The commits that runs collected for its task.
    pub(super) collected: &'a BTreeSet<&'a str>,
    /// Its work was merged, so it is not the user's wish to lose it.
    pub(super) was_merged: bool,
}

impl<'a> Refs<'a> {
    pub(super) fn read(git: &'a OwnGit) -> Result<Self> {
        let all = list_refs(git, &["refs/heads/hobble", "refs/hobble"])?;
        Ok(Self { git, all, under_way: git.script("cat", UNDER_WAY, &[]).line()? })
    }

    /// Brings the branch back, unless it is there.
    pub(super) fn show(&self, Own { branch, worktree, .. }: &Own) -> Result<()> {
        let (shown, hidden) = (format!("refs/heads/{branch}"), branch::hidden(branch));
        match (self.all.get(&shown), self.all.get(&hidden)) {
            (None, Some(tip)) => self.change(format!("create {shown} {tip}\ndelete {hidden} {tip}\n")),
            (None, None) if worktree.reference.is_some() => {
                let gone = || crate::CheckoutError::WorkGone(branch.clone());
                let tip = commit_of(self.git, &worktree.commit)?.ok_or_else(gone)?;
                self.change(format!("create {shown} {tip}\n"))
            }
            // It would stand in for a branch that the user deletes. Its commits are kept as earlier work is.
            (Some(_), Some(tip)) => {
                self.change(format!("update refs/{branch}/earlier/{tip:.12} {tip}\ndelete {hidden} {tip}\n"))
            }
            (_, None) => Ok(()),
        }
    }

    /// Moves the branch to its hidden ref.
    pub(super) fn hide(&self, own: &Own) -> Result<Option<Stays>> {
        let (shown, hidden) = (format!("refs/heads/{}", own.branch), branch::hidden(&own.branch));
        let Some(tip) = self.all.get(&shown) else { return Ok(None) };
        let stays = self.why_it_stays(own, tip)?;
        if stays.is_none() {
            self.change(format!("update {hidden} {tip}\ndelete {shown} {tip}\n"))?;
        }
        Ok(stays)
    }

    /// Deletes the branch and the hidden refs. A branch that is there though it `was_hidden` was left to the user
    /// or made by them, and goes only if their other refs have all of it.
    pub(super) fn delete(&self, own: &Own, was_hidden: bool) -> Result<Option<Stays>> {
        let (shown, hidden) = (format!("refs/heads/{}", own.branch), branch::hidden(&own.branch));
        let (none, mut stays, mut changes) = (BTreeSet::new(), None, String::new());
        let is_dispensable = |tip| self.is_held(tip, if own.was_merged { &none } else { own.collected });
        let own_refs = format!("refs/{}/", own.branch);
        for (name, tip) in &self.all {
            let goes = if *name == shown {
                stays = self.why_it_stays(own, tip)?;
                stays.is_none() && if was_hidden { self.is_held(tip, &none)? } else { is_dispensable(tip)? }
            } else {
                name.starts_with(&own_refs) && (*name != hidden || is_dispensable(tip)?)
            };
            if goes {
                let _ = writeln!(changes, "delete {name} {tip}");
            }
        }
        self.change(changes).map(|()| stays)
    }

    fn why_it_stays(&self, own: &Own, tip: &str) -> Result<Option<Stays>> {
        let is_under_way = self.under_way.lines().any(|line| line.ends_with(&own.branch));
        if is_under_way || is_checked_out(self.git, &format!("refs/heads/{}", own.branch))? {
            return Ok(Some(Stays::InUse));
        }
        if let Some(taken_in) = &own.worktree.users_commit
            && !self.is_held(taken_in, &BTreeSet::new())?
        {
            return Ok(Some(Stays::UsersCommits));
        }
        Ok((!self.is_held(tip, own.collected)?).then_some(Stays::UsersCommits))
    }

    /// Whether the user's own refs, or the commits `besides`, have all the history of `tip`.
    fn is_held(&self, tip: &str, besides: &BTreeSet<&str>) -> Result<bool> {
        if besides.contains(tip) {
            return Ok(true);
        }
        let mut list = vec!["rev-list", "-1", "--ignore-missing", tip, "--not"];
        list.extend(besides);
        list.extend(["--exclude=refs/heads/hobble/*", "--exclude=refs/hobble*", "--all", "--"]);
        Ok(self.git.call(&list).line()?.is_empty())
    }

    fn change(&self, changes: String) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let _exit = exit::defer();
        Ok(self.git.call(&["-c", DURABLY, "update-ref", "--no-deref", "--stdin"]).input(changes).run()?)
    }
}

/// Deletes the hidden refs of runs whose records are to go. The branches stay, and so does a ref that is the only
/// name of work which is no task's.
pub fn delete_hidden_refs(machine: &Machine, user: &dyn User, runs: &[&Run]) -> Result<()> {
    let worktrees = || runs.iter().flat_map(|run| run.worktrees.values());
    let unclosed = runs.iter().filter(|run| run.tasks.is_empty()).flat_map(|run| run.worktrees.values());
    let kept = BTreeSet::from_iter(unclosed.filter_map(|worktree| worktree.reference.as_ref()));
    let ids = BTreeSet::from_iter(runs.iter().map(|run| run.id.as_str()));
    let is_theirs = |name: &str| name.split('/').nth(2).is_some_and(|run| ids.contains(run));
    let roots = BTreeSet::from_iter(worktrees().map(|worktree| &worktree.repository));
    for root in roots.into_iter().filter(|root| root.join(".git").exists()) {
        look_at(machine, user, root, |_, git, _| {
            let (refs, mut changes) = (Refs::read(git)?, String::new());
            for (name, tip) in refs.all.iter().filter(|(name, _)| is_theirs(name) && !kept.contains(name)) {
                // What is left of a task's branch by now is in no other ref.
                if !name.ends_with("/closed") || refs.is_held(tip, &BTreeSet::new())? {
                    let _ = writeln!(changes, "delete {name} {tip}");
                }
            }
            refs.change(changes)
        })?;
    }
    Ok(())
}
