//! From a lane to the user's repository. Only a pack of objects crosses, and git checks it on arrival.

use std::path::PathBuf;

use hobble_broker::{BrokerError, OwnGit};
use hobble_journal::Worktree;
use hobble_workspace::Workspace;

use super::{Lane, LaneError, Lanes, commit_of, files_between, is_ancestor};
use crate::FileRole;

const MAX_RECORDED_FILES: usize = 200;
/// In the reflog, where it tells a branch that hobble last moved from one that the user has.
const MOVED_BY_HOBBLE: &str = "hobble: collected";
const DURABLY: &str = "core.fsync=all";

/// A lane's files as they are, made without touching its own index or branch.
pub(super) struct Snapshot {
    pub(super) index: String,
    pub(super) tree: String,
    /// What git said of files that it could not add.
    pub(super) complaint: Option<String>,
}

impl Snapshot {
    pub(super) fn take(git: &OwnGit) -> Result<Self, LaneError> {
        let index = git.copy_index()?;
        let added = git.call(&["add", "--all", "--ignore-errors"]).with_index(&index).output()?;
        let complaint =
            if added.exit == 1 { Some(added.complaint) } else { added.checked().map(|_| None)? };
        Ok(Self { tree: git.call(&["write-tree"]).with_index(&index).line()?, index, complaint })
    }
}

impl Lanes<'_> {
    /// `None` if nothing has changed.
    pub(super) fn bring_back(
        &self,
        lane: &Lane,
        workspace: &Workspace,
        record: Worktree,
    ) -> Result<Option<Worktree>, LaneError> {
        let (git, name) = (self.broker.git(workspace)?, &record.name);
        let head = commit_of(&git, "HEAD")?.unwrap_or_else(|| record.head.clone());
        let tree = Snapshot::take(&git)?.tree;
        let tree_of = |commit: &str| git.call(&["rev-parse", &format!("{commit}^{{tree}}")]).line();
        if head == record.head && tree == tree_of(&record.commit)? {
            return Ok(None);
        }
        let commit = if tree == tree_of(&head)? {
            head.clone()
        } else {
            let message = format!(
                "Add the work of hobble run {}\n\nIt was left uncommitted in the worktree `{name}`.",
                self.broker.journal().id()
            );
            git.call(&["commit-tree", "-p", &head, "-m", &message, &tree]).line()?
        };
        let users = self.broker.git(&lane.repository)?;
        send(&git, &users, &commit, &record)?;
        if !is_ancestor(&users, &record.head, &commit)? {
            keep(&users, &self.pin(name, &format!("earlier/{:.12}", record.head)), &record.head)?;
        }
        let reference = Some(self.publish(&users, &record, &commit)?).filter(|_| commit != record.base);
        let mut files = files_between(&users, &record.base, &commit)?;
        files.sort_by_cached_key(|file| FileRole::of(file).is_none());
        let mask = |file: &PathBuf| self.broker.masker().mask(&file.to_string_lossy());
        let (changed, files) = (files.len(), files.iter().take(MAX_RECORDED_FILES).map(mask).collect());
        Ok(Some(Worktree { head, commit, reference, changed, files, ..record }))
    }

    /// Moves the run's branch, unless the user has taken it over. Gives the name that holds `commit`.
    fn publish(&self, users: &OwnGit, record: &Worktree, commit: &str) -> Result<String, LaneError> {
        let (branch, fallback) = (self.branch(&record.name), self.pin(&record.name, "work"));
        let full = format!("refs/heads/{branch}");
        let found = commit_of(users, &full)?.unwrap_or_default();
        let is_ours = found.is_empty()
            || found == record.commit
            || users.call(&["log", "-g", "-1", "--format=%gs", &full, "--"]).line()? == MOVED_BY_HOBBLE;
        let update = [
            "-c",
            DURABLY,
            "update-ref",
            "--no-deref",
            "--create-reflog",
            "-m",
            MOVED_BY_HOBBLE,
            &full,
            commit,
            &found,
        ];
        if is_ours && !is_checked_out(users, &full)? && users.call(&update).output()?.exit == 0 {
            return Ok(branch);
        }
        keep(users, &fallback, commit)?;
        if record.reference.as_ref() != Some(&fallback) {
            let text =
                format!("leaves the branch {branch} to you, as it is in use. Its work is at {fallback}");
            self.notice(&record.name, &text)?;
        }
        Ok(fallback)
    }
}

/// Afterwards the user's repository has `commit` with all its history, on disk.
pub(super) fn send(git: &OwnGit, users: &OwnGit, commit: &str, record: &Worktree) -> Result<(), LaneError> {
    if ![40, 64].contains(&commit.len()) || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(BrokerError::Machine("git in the worktree did not name a commit").into());
    }
    let wanted = format!("{commit}\n^{}\n^{}\n", record.base, record.commit);
    let pack = git.call(&["pack-objects", "-q", "--revs", "--local", "--stdout"]).input(wanted).output()?;
    users.call(&["-c", DURABLY, "unpack-objects", "-q", "--strict"]).piped_from(pack.checked()?).run()?;
    Ok(users.call(&["rev-list", "--objects", "--quiet", commit, "--not", &record.base]).run()?)
}

pub(super) fn keep(users: &OwnGit, reference: &str, commit: &str) -> Result<(), LaneError> {
    Ok(users.call(&["-c", DURABLY, "update-ref", "--no-deref", reference, commit]).run()?)
}

/// In any of the repository's checkouts.
pub(super) fn is_checked_out(users: &OwnGit, full_name: &str) -> Result<bool, LaneError> {
    Ok(!users.call(&["for-each-ref", "--format=%(worktreepath)", full_name]).line()?.is_empty())
}
