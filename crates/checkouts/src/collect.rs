//! Collecting a worktree's work into the user's repository. Only objects cross, and git checks them on
//! arrival.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hobble_broker::{BrokerError, OwnGit};
use hobble_history::FileRole;
use hobble_journal::Worktree;
use hobble_workspace::Workspace;

use crate::git::{commit_of, files_between, is_ancestor, is_id, size_between};
use crate::snapshot::Snapshot;
use crate::submodules::Repository;
use crate::{Checkouts, Result, exit};

const MAX_RECORDED_FILES: usize = 200;
/// The reflog message that tells a branch that hobble last moved from one that the user has.
const MOVED_BY_HOBBLE: &str = "hobble: collected";
pub(crate) const DURABLY: &str = "core.fsync=all";

impl Checkouts<'_> {
    /// Sends a checkout's work to the user's repository, and returns the new record. `None` if nothing has
    /// changed.
    pub(crate) fn bring_back(&self, workspace: &Workspace, record: Worktree) -> Result<Option<Worktree>> {
        let (checkout, name) = (self.visit(workspace, &record)?, &record.name);
        let Snapshot { head, commit, why_unsigned, .. } = checkout.snapshot()?;
        if let Some(why) = why_unsigned {
            self.notice(name, &format!("has its last commit unsigned: {why}"))?;
        }
        if head == record.head && commit == record.commit {
            return Ok(None);
        }
        let project = Workspace::recorded(&record.repository);
        let users = self.broker.git(&project)?;
        let (own, theirs) = (Repository::top(&checkout.git, workspace), Repository::top(&users, &project));
        send(own, theirs, &commit, &[&record.base, &record.commit])?;
        self.send_submodules(name, own, theirs, &commit)?;
        if !is_ancestor(&users, &record.head, &commit)? {
            keep(theirs, &self.pin(name, &format!("earlier/{:.12}", record.head)), &record.head)?;
        }
        let name = self.publish(theirs, &record, &commit)?;
        let reference = (commit != record.base).then_some(name);
        let mut files = files_between(&users, &record.base, &commit)?;
        files.sort_by_cached_key(|file| FileRole::of(file).is_none());
        let mask = |file: &PathBuf| self.broker.masker().mask(&file.to_string_lossy());
        let (changed, files) = (files.len(), files.iter().take(MAX_RECORDED_FILES).map(mask).collect());
        let size = size_between(&users, record.origin.as_ref().unwrap_or(&record.base), &commit)?;
        Ok(Some(Worktree { head, commit, reference, changed, files, size, ..record }))
    }

    /// Moves the run's branch, unless the user has taken it over. Gives the name that holds `commit`.
    fn publish(&self, theirs: Repository, record: &Worktree, commit: &str) -> Result<String> {
        let users = theirs.git;
        let (branch, fallback) = (self.branch(&record.name), self.pin(&record.name, "work"));
        let full = format!("refs/heads/{branch}");
        let found = commit_of(users, &full)?.unwrap_or_default();
        if found == commit {
            return Ok(branch);
        }
        let is_ours = found.is_empty()
            || found == record.commit
            || users.call(&["log", "-g", "-1", "--format=%gs", &full, "--"]).line()? == MOVED_BY_HOBBLE;
        let update = ["-c", DURABLY, "update-ref", "--no-deref", "--create-reflog", "-m", MOVED_BY_HOBBLE];
        let update = [&update[..], &[&full, commit, &found]].concat();
        if is_ours && !is_checked_out(users, &full)? && users.call(&update).output()?.exit == 0 {
            return Ok(branch);
        }
        keep(theirs, &fallback, commit)?;
        if record.reference.as_ref() != Some(&fallback) {
            let text =
                format!("leaves the branch {branch} to you, as it is in use. Its work is at {fallback}");
            self.notice(&record.name, &text)?;
        }
        Ok(fallback)
    }
}

/// Sends `commit` with all its history to `users`, durably. That repository has the `known` commits already.
pub(crate) fn send(own: Repository, users: Repository, commit: &str, known: &[&str]) -> Result<()> {
    if !is_id(commit) {
        return Err(BrokerError::Other("git in the worktree did not name a commit".into()).into());
    }
    // A partial clone lacks objects that its remote has promised.
    let promised = "--missing=allow-promisor";
    let wanted = format!("{commit}\n{}", String::from_iter(known.iter().map(|known| format!("^{known}\n"))));
    let pack = own.call(&["pack-objects", "-q", "--revs", "--local", "--stdout", promised]).input(wanted);
    let receive = users.call(&["-c", DURABLY, "index-pack", "--stdin", "--fsck-objects"]);
    receive.piped_from(pack.output()?.checked()?).run()?;
    users.call(&["rev-list", "--objects", "--quiet", promised, commit, "--not", "--all"]).run()?;
    send_lfs_objects(own, users)
}

/// Git LFS stores each under the hash of what arrives, so none can pass for another.
fn send_lfs_objects(own: Repository, users: Repository) -> Result<()> {
    let objects = own.git.lfs_objects(own.at)?;
    if objects.is_empty() {
        return Ok(());
    }
    let held = users.git.lfs_objects(users.at)?;
    let held = BTreeSet::from_iter(held.iter().map(|file| file.file_name()));
    for file in objects.iter().filter(|file| !held.contains(&file.file_name())) {
        users.call(&["lfs", "clean"]).piped_from(own.git.open(own.at, file)?).run()?;
    }
    Ok(())
}

pub(crate) fn keep(users: Repository, reference: &str, commit: &str) -> Result<()> {
    let _exit = exit::defer();
    Ok(users.call(&["-c", DURABLY, "update-ref", "--no-deref", reference, commit]).run()?)
}

/// Whether a branch is checked out in any of the repository's checkouts.
pub(crate) fn is_checked_out(users: &OwnGit, full_name: &str) -> Result<bool> {
    Ok(!users.call(&["for-each-ref", "--format=%(worktreepath)", full_name]).line()?.is_empty())
}
