//! The commits that a run's worktrees have been at, in the order in which they were recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::PathBuf;

use hobble_journal::{Basis, Event, Worktree};

use super::split_name;

/// The commits of all its worktrees, oldest first.
#[derive(Clone, Default)]
pub struct Commits {
    commits: Vec<Commit>,
    /// The nodes and instances whose attempt has begun and not ended.
    running: BTreeSet<String>,
    /// How many commits there were when each node last passed a check.
    verified: BTreeMap<String, usize>,
}

/// A worktree began at this commit, or its work was collected as it.
#[derive(Clone)]
pub struct Commit {
    pub worktree: String,
    pub id: String,
    pub is_start: bool,
    /// The name that it was given in the user's repository.
    pub reference: Option<String>,
    pub folder: Option<PathBuf>,
    /// The nodes that were running then, in any worktree, or that ran again because of it.
    pub during: BTreeSet<String>,
}

impl Deref for Commits {
    type Target = [Commit];

    fn deref(&self) -> &[Commit] {
        &self.commits
    }
}

impl Commits {
    pub fn of<'a>(&'a self, worktree: &'a str) -> impl DoubleEndedIterator<Item = &'a Commit> {
        self.commits.iter().filter(move |commit| commit.worktree == worktree)
    }

    /// The commit that `worktree` was at when the check of `node` last passed.
    pub fn checked_by(&self, node: &str, worktree: &str) -> Option<&str> {
        let until = self.commits.get(..*self.verified.get(node)?)?;
        until.iter().rfind(|commit| commit.worktree == worktree).map(|commit| &*commit.id)
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::NodeStarted { node, .. } => drop(self.running.insert(node.clone())),
            Event::NodeFinished { node, basis, .. } => {
                self.running.remove(node);
                if *basis == Some(Basis::Verified) {
                    self.verified.insert(node.clone(), self.commits.len());
                }
            }
            Event::RunResumed { .. }
            | Event::RunPaused { .. }
            | Event::RunCancelled
            | Event::RunFinished { .. } => self.running.clear(),
            Event::Worktree(Worktree { name, commit, reference, folder, .. }) => {
                let last = self.of(name).next_back().map(|last| last.id.clone());
                if last.as_ref() != Some(commit) {
                    self.commits.push(Commit {
                        worktree: name.clone(),
                        id: commit.clone(),
                        is_start: last.is_none(),
                        reference: reference.clone(),
                        folder: folder.clone(),
                        during: self.running.iter().map(|node| split_name(node).0.to_owned()).collect(),
                    });
                }
            }
            Event::WorktreeEdited { worktree, again } => {
                if let Some(last) = self.commits.iter_mut().rfind(|commit| commit.worktree == *worktree) {
                    last.during.extend(again.iter().cloned());
                }
            }
            _ => {}
        }
    }
}
