//! The end of a worktree. A checkout is removed only when the user's repository holds all that is in it, apart
//! from what a build remakes, or when the user says so.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use hobble_journal::Worktree;
use hobble_policy::{Explain, printable_line};
use hobble_workspace::{Workspace, remove_tree};

use crate::collect::{keep, send};
use crate::notes::notes_of;
use crate::submodules::Repository;
use crate::worktrees::checkout_of;
use crate::{Checkouts, Result, WorktreeKind, exit, named};

/// What becomes of a checkout with files that no ref can hold, such as ignored ones.
#[derive(Clone, Copy)]
pub enum Leftovers {
    Keep,
    /// One whose work was checked with packages that were installed there stays too, for the check of its merge.
    KeepWithInstalls,
    Delete,
}

impl Checkouts<'_> {
    /// Collects every worktree. If the run has not passed, those that a resume may need stay.
    pub fn finish(&self, has_passed: bool) -> Result<()> {
        self.finish_as(has_passed.then_some(Leftovers::KeepWithInstalls))
    }

    /// Collects every worktree, and removes the checkouts. With `None`, only the copies that can be made
    /// again are removed.
    pub(crate) fn finish_as(&self, removal: Option<Leftovers>) -> Result<()> {
        for (name, (spec, ..)) in &self.worktrees {
            let may_be_needed =
                spec.kind == WorktreeKind::Branch || spec.kind == WorktreeKind::Throwaway && spec.is_shared;
            let removal = if may_be_needed { removal } else { Some(Leftovers::Delete) };
            let retire = |()| removal.map_or(Ok(()), |leftovers| self.retire(name, leftovers));
            let finished = self.collect(name).and_then(retire);
            finished.or_else(|error| self.notice(name, &format!("is kept: {}", error.explain())))?;
        }
        // It stays if anything is in it.
        let _ = fs::remove_dir(&self.folder);
        Ok(())
    }

    /// Drops a throwaway copy, so that whoever enters it next gets a fresh one.
    pub fn discard(&self, name: &str) -> Result<()> {
        match self.worktrees.get(name) {
            Some((spec, ..)) if spec.kind == WorktreeKind::Throwaway => self.retire(name, Leftovers::Delete),
            _ => Ok(()),
        }
    }

    fn retire(&self, name: &str, leftovers: Leftovers) -> Result<()> {
        let (spec, mut state) = self.spec(name)?;
        let Some(record) = state.record.clone() else { return Ok(()) };
        let Some(workspace) = checkout_of(&record) else { return Ok(()) };
        let _exit = exit::defer();
        let users = self.broker.git(&spec.repository)?;
        let mut folders = vec![workspace.root().to_owned()];
        if spec.kind == WorktreeKind::Branch {
            let checkout = self.visit(&workspace, &record)?;
            let (snapshot, strays) = checkout.look()?;
            for at in snapshot.all().into_iter().map(|repository| &*repository.at) {
                let own = Repository { at, ..Repository::top(&checkout.git, &workspace) };
                self.keep_side_work(own, Repository::top(&users, &spec.repository).holder_of(at), name)?;
            }
            let complaint = snapshot.all().into_iter().find_map(|repository| repository.complaint.as_ref());
            let not_held = match complaint {
                Some(complaint) => Some(format!("what git could not add: {}", printable_line(complaint))),
                None => (!strays.files.is_empty()).then(|| named(&strays.files)),
            };
            match (not_held, leftovers) {
                (None, Leftovers::KeepWithInstalls)
                    if state.has_named_installs && record.reference.is_some() =>
                {
                    return Ok(());
                }
                (None, _) => {}
                (Some(what), Leftovers::Keep | Leftovers::KeepWithInstalls) => {
                    let way = "`hobble clean --worktrees --force` deletes it";
                    return self.notice(name, &format!("is kept, since no branch holds {what}; {way}"));
                }
                (Some(what), Leftovers::Delete) => self.notice(name, &format!("is deleted with {what}"))?,
            }
        } else {
            let is_its =
                |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(&format!("{name}@"));
            folders.extend(fs::read_dir(&self.folder)?.flatten().filter(is_its).map(|entry| entry.path()));
        }
        for open in std::mem::take(&mut state.open) {
            self.broker.close_checkout(&open);
        }
        for folder in &folders {
            self.keep_dependencies(&spec.repository, &Workspace::recorded(folder));
            remove(folder)?;
        }
        self.record(&mut state, &Worktree { folder: None, ..record })?;
        Ok(users.call(&["update-ref", "--no-deref", "-d", &self.pin(name, "base")]).run()?)
    }

    /// Keeps the commits on the worktree's other branches, on its tags and in its stash.
    fn keep_side_work(&self, git: Repository, users: Repository, name: &str) -> Result<()> {
        let list = ["for-each-ref", "--format=%(objectname)"];
        let known = users.call(&list).line()?;
        let known: BTreeSet<&str> = known.lines().collect();
        let format = "--format=%(objectname) %(refname:lstrip=1)";
        let refs = git.call(&["for-each-ref", format, "refs/heads", "refs/tags"]);
        let (refs, stashes) = (refs.line()?, git.call(&["stash", "list", "--format=%H stash/%h"]).line()?);
        for (id, what) in refs.lines().chain(stashes.lines()).filter_map(|line| line.split_once(' ')) {
            if known.contains(id) {
                continue;
            }
            if !users.has(id)? || what.starts_with("tags/") {
                send(git, users, id, &[])?;
            }
            if !users.call(&["rev-list", "-1", id, "--not", "--all"]).line()?.is_empty() {
                self.send_submodules(name, git, users, id)?;
                let pin = self.pin(name, what);
                keep(users, &pin, id)?;
                self.notice(name, &format!("had more work, which is at {}", printable_line(&pin)))?;
            }
        }
        Ok(())
    }
}

/// Deletes a checkout and its notes. It is renamed first, so that half a checkout is never taken for one in
/// which files were deleted.
pub(crate) fn remove(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        let aside = folder.with_file_name(format!(".{}", hobble_policy::random_name()?));
        fs::rename(folder, &aside)?;
        remove_tree(&aside);
    }
    remove_tree(&notes_of(&Workspace::recorded(folder)));
    Ok(())
}
