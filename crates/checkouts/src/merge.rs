//! Merging one worktree's work into another. A conflict is either resolved and committed, or taken back, so
//! no marker reaches a branch.

use std::path::PathBuf;

use hobble_broker::{OwnGit, Stop};
use hobble_graph::TARGET;
use hobble_journal::Moment;
use hobble_policy::printable_line;
use hobble_workspace::Workspace;

use crate::git::{branch_tip, commit_of, files_between, is_ancestor};
use crate::message::merge_message;
use crate::submodules::Repository;
use crate::{CheckoutError, Checkouts, Result, named};

/// A merge that has stopped half-way, with git's markers in the files.
pub struct Conflict {
    into: String,
    from: String,
    commit: String,
    workspace: Workspace,
    files: Vec<PathBuf>,
    /// Binary or deleted files, whose content cannot show that someone has chosen.
    unmarked: Vec<PathBuf>,
}

impl Conflict {
    /// How to resolve the conflict, for the end of an agent's prompt.
    pub fn instructions(&self) -> String {
        let list =
            |files: &[PathBuf]| String::from_iter(files.iter().map(|file| format!("\n- {}", file.display())));
        let mut text = format!(
            "A merge of `{}` is under way in this checkout. Do not abort it. Resolve its conflicts, and leave no \
             conflict markers, in:{}",
            self.from,
            list(&self.files)
        );
        if !self.unmarked.is_empty() {
            text += "\nThese have no markers, so settle each with `git add` or `git rm`:";
            text += &list(&self.unmarked);
        }
        text
    }

    pub fn error(&self) -> CheckoutError {
        CheckoutError::Conflict { from: self.from.clone(), files: named(&self.files) }
    }
}

impl Checkouts<'_> {
    /// Commits what `into` has not, and merges `from` into it: a worktree, [`TARGET`], or a commit of the user's
    /// repository. A conflict must then be concluded or abandoned.
    pub fn merge(&self, into: &str, from: &str, node: &str, stop: &Stop) -> Result<Option<Conflict>> {
        let workspace = self.enter(into, stop)?;
        let is_worktree = self.worktrees.contains_key(from);
        let source = match from {
            TARGET => self.target_now(into)?,
            _ if is_worktree => self.work_to_build_on(from)?.map(|source| source.commit),
            _ => Some(self.users_commit(into, from)?),
        };
        let Some(commit) = source else { return Ok(None) };
        if is_worktree {
            self.share_packages(from, into, &workspace)?;
        }
        let (spec, mut state) = self.spec(into)?;
        self.broker.save_point(&workspace, Moment::NodeStart { node: node.to_owned() })?;
        let git = self.broker.git_for_checkout(&workspace)?;
        // A killed run may have left one.
        abandon(&git, &workspace)?;
        let Some(own) = self.collect_locked(spec, &mut state)? else { return Ok(None) };
        if is_ancestor(&git, &commit, &own.head)? {
            return Ok(None);
        }
        let start = git.call(&["merge-base", &own.commit, &commit]).answer()?.unwrap_or(own.commit.clone());
        let mut secret = files_between(&git, &start, &commit)?;
        secret.retain(|file| git.hides(file));
        if !secret.is_empty() {
            let why = "hobble keeps from git as secret";
            return Err(CheckoutError::NeedsUsersGit { files: named(&secret), why, commits: commit });
        }
        git.call(&["reset", "-q", &own.commit, "--"]).run()?;
        let message = match &own.target {
            Some(branch) if from == TARGET => format!("Merge branch '{branch}'"),
            _ if is_worktree => merge_message(&self.purpose, from),
            _ => format!("Merge commit '{commit:.12}'"),
        };
        let merged = git.call(&["merge", "-q", "--ff", "--no-edit", "-m", &message, &commit]).output()?;
        Repository::top(&git, &workspace).reset_submodules()?;
        let files = unmerged(&git)?;
        if files.is_empty() {
            merged.checked()?;
            return Ok(None);
        }
        let marked = marked(&git, &files)?;
        let unmarked = files.iter().filter(|file| !marked.contains(file)).cloned().collect();
        let (into, from) = (into.to_owned(), from.to_owned());
        Ok(Some(Conflict { into, from, commit, workspace, files, unmarked }))
    }

    /// Gives `into` the packages that were installed in `from`, unless that would replace an install of its own.
    fn share_packages(&self, from: &str, into: &str, workspace: &Workspace) -> Result<()> {
        let Some((source, mut folders)) = self.installed_in(from)? else { return Ok(()) };
        let own = self.installed_in(into)?.map(|(_, folders)| folders).unwrap_or_default();
        let (_, state) = self.spec(into)?;
        let lacking =
            Vec::from_iter(folders.extract_if(.., |folder| state.occupants > 1 || own.contains(folder)));
        if !lacking.is_empty() {
            let lacking = named(&lacking);
            let text =
                format!("lacks what `{from}` installed in {lacking}, so its check may need an install");
            self.notice(into, &text)?;
        }
        Ok(source.update(workspace, &folders)?)
    }

    /// A commit of the repository that a worktree is made from.
    fn users_commit(&self, name: &str, commit: &str) -> Result<String> {
        let (spec, ..) = self.worktree(name)?;
        let found = commit_of(&self.broker.git(&spec.repository)?, commit)?;
        found.ok_or_else(|| CheckoutError::NoCommitToMerge(printable_line(commit)))
    }

    /// The commit that a worktree's target branch is at now. `None` if it started from no branch.
    fn target_now(&self, name: &str) -> Result<Option<String>> {
        let (spec, state) = self.spec(name)?;
        let Some(branch) = state.record.as_ref().and_then(|record| record.target.as_ref()) else {
            return Ok(None);
        };
        let commit = branch_tip(&self.broker.git(&spec.repository)?, branch)?;
        commit.map(Some).ok_or_else(|| CheckoutError::TargetGone(printable_line(branch)))
    }

    /// Commits the merge, if its conflicts have been resolved. Otherwise it is abandoned.
    pub fn conclude(&self, conflict: &Conflict) -> Result<()> {
        let _turn = self.spec(&conflict.into)?;
        let git = self.broker.git_for_checkout(&conflict.workspace)?;
        let mut open = marked(&git, &conflict.files)?;
        open.extend(unmerged(&git)?.into_iter().filter(|file| conflict.unmarked.contains(file)));
        if !open.is_empty() {
            abandon(&git, &conflict.workspace)?;
            return Err(CheckoutError::Unresolved { from: conflict.from.clone(), files: named(&open) });
        }
        if is_merging(&git)? {
            git.call(&["add", "--all", "--sparse"]).run()?;
            git.call(&["commit", "-q", "--no-edit", "--cleanup=strip"]).run()?;
        }
        let is_merged = is_ancestor(&git, &conflict.commit, "HEAD")?;
        is_merged.then_some(()).ok_or_else(|| CheckoutError::GivenUp(conflict.from.clone()))
    }

    /// Takes the merge back, so that no marker reaches the worktree's branch. A restore point holds what an
    /// agent tried.
    pub fn abandon(&self, conflict: &Conflict) -> Result<()> {
        let _turn = self.spec(&conflict.into)?;
        abandon(&self.broker.git_for_checkout(&conflict.workspace)?, &conflict.workspace)
    }
}

fn is_merging(git: &OwnGit) -> Result<bool> {
    Ok(commit_of(git, "MERGE_HEAD")?.is_some())
}

fn abandon(git: &OwnGit, workspace: &Workspace) -> Result<()> {
    if is_merging(git)? {
        // `--merge` leaves alone what the merge did not touch, and needs the rest to be staged.
        git.call(&["add", "--update"]).run()?;
        git.call(&["reset", "-q", "--merge"]).run()?;
        Repository::top(git, workspace).reset_submodules()?;
    }
    Ok(())
}

fn unmerged(git: &OwnGit) -> Result<Vec<PathBuf>> {
    let mut files = git.call(&["diff-files", "-z", "--name-only", "--diff-filter=U"]).paths()?;
    files.dedup();
    Ok(files)
}

fn marked(git: &OwnGit, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let found = git.call(&["grep", "-z", "-l", "-I", "-E", "^(<{7}|>{7}) "]).output()?;
    let found = if found.exit == 1 { Vec::new() } else { found.checked()?.paths()? };
    Ok(files.iter().filter(|file| found.contains(file)).cloned().collect())
}
