//! The end of a lane. A checkout is removed only when the user's repository holds all that is in it, apart
//! from what a build remakes, or when the user says so.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use hobble_broker::OwnGit;
use hobble_journal::Worktree;
use hobble_policy::printable_line;
use hobble_workspace::Workspace;

use super::collect::{Snapshot, keep, send};
use super::{Lane, LaneError, LaneKind, Lanes, checkout_of, named};

/// What becomes of a checkout with files that no ref can hold, such as ignored ones.
#[derive(Clone, Copy)]
pub enum Leftovers {
    Keep,
    Delete,
}

impl Lanes<'_> {
    /// Collects every lane. Those of a run that has not passed stay, for a look and for a resume.
    pub(crate) fn finish(&self, has_passed: bool) -> Result<(), LaneError> {
        self.finish_as(has_passed.then_some(Leftovers::Keep))
    }

    /// With `None`, nothing is removed.
    pub(super) fn finish_as(&self, removal: Option<Leftovers>) -> Result<(), LaneError> {
        for name in self.lanes.keys() {
            let retire = |()| removal.map_or(Ok(()), |leftovers| self.retire(name, leftovers));
            let finished = self.collect(name).and_then(retire);
            finished.or_else(|error| self.notice(name, &format!("is kept: {error}")))?;
        }
        // It stays if anything is in it.
        let _ = fs::remove_dir(&self.folder);
        Ok(())
    }

    /// Drops a throwaway copy, so that whoever enters it next gets a fresh one.
    pub(crate) fn discard(&self, name: &str) -> Result<(), LaneError> {
        match self.lanes.get(name) {
            Some((lane, _)) if lane.kind == LaneKind::Throwaway => self.retire(name, Leftovers::Delete),
            _ => Ok(()),
        }
    }

    fn retire(&self, name: &str, leftovers: Leftovers) -> Result<(), LaneError> {
        let (lane, mut state) = self.lane(name)?;
        let Some(record) = state.record.clone() else { return Ok(()) };
        let Some(workspace) = checkout_of(&record) else { return Ok(()) };
        let users = self.broker.git(&lane.repository)?;
        let mut folders = vec![workspace.root().to_owned()];
        if lane.kind == LaneKind::Branch {
            let git = self.broker.git(&workspace)?;
            self.keep_side_work(&git, &users, &record)?;
            match (not_held(&git, lane, &workspace, &record)?, leftovers) {
                (None, _) => {}
                (Some(what), Leftovers::Keep) => {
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
        std::mem::take(&mut state.open).iter().for_each(|open| self.broker.close_lane(open));
        folders.iter().try_for_each(|folder| remove(folder))?;
        self.record(&mut state, &Worktree { folder: None, ..record })?;
        Ok(users.call(&["update-ref", "--no-deref", "-d", &self.pin(name, "base")]).run()?)
    }

    /// Commits on the lane's other branches, on its tags and in its stash.
    fn keep_side_work(&self, git: &OwnGit, users: &OwnGit, record: &Worktree) -> Result<(), LaneError> {
        let list = ["for-each-ref", "--format=%(objectname)"];
        let known = users.call(&list).line()?;
        let known: BTreeSet<&str> = known.lines().collect();
        let format = "--format=%(objectname) %(refname:lstrip=1)";
        let refs =
            git.call(&["for-each-ref", format, "--no-merged", &record.commit, "refs/heads", "refs/tags"]);
        let (refs, stashes) = (refs.line()?, git.call(&["stash", "list", "--format=%H stash/%h"]).line()?);
        for (id, what) in refs.lines().chain(stashes.lines()).filter_map(|line| line.split_once(' ')) {
            if known.contains(id) {
                continue;
            }
            send(git, users, id, record)?;
            if !users.call(&["rev-list", "-1", id, "--not", "--all"]).line()?.is_empty() {
                let pin = self.pin(&record.name, what);
                keep(users, &pin, id)?;
                self.notice(&record.name, &format!("had more work, which is at {}", printable_line(&pin)))?;
            }
        }
        Ok(())
    }
}

/// In words.
fn not_held(
    git: &OwnGit,
    lane: &Lane,
    workspace: &Workspace,
    record: &Worktree,
) -> Result<Option<String>, LaneError> {
    let Snapshot { index, complaint, .. } = Snapshot::take(git)?;
    if let Some(complaint) = complaint {
        return Ok(Some(format!("what git could not add: {}", printable_line(&complaint))));
    }
    let list = |args: &[&str]| git.call(args).with_index(&index).paths();
    let mut files = list(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard"])?;
    files.extend(git.hidden().map(Path::to_owned));
    // Git has been told not to look at those that are not marked `H`.
    let marked = list(&["ls-files", "-z", "-v"])?;
    let unwatched = marked.iter().filter_map(|entry| entry.to_str()?.split_once(' '));
    files.extend(unwatched.filter(|(mark, _)| *mark != "H").map(|(_, file)| PathBuf::from(file)));
    let mut rebuilt = HashMap::new();
    files.retain(|file| {
        let is_rebuilt =
            |folder: &Path| *rebuilt.entry(folder.to_owned()).or_insert_with(|| workspace.is_rebuilt(folder));
        !file.ancestors().skip(1).any(is_rebuilt) && !workspace.has_same(&lane.repository, file)
    });
    // A commit holds only the id of a repository inside it.
    let changes =
        list(&["diff", "--raw", "-z", "--no-renames", "--ignore-submodules=none", &record.base, "--"])?;
    files.extend(changes.chunks(2).filter_map(|change| match change {
        [modes, path] if modes.to_string_lossy().contains(" 160000 ") => Some(path.clone()),
        _ => None,
    }));
    files.sort();
    files.dedup();
    Ok((!files.is_empty()).then(|| named(&files)))
}

/// It is renamed first, so that half a checkout is never taken for one in which files were deleted.
pub(super) fn remove(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    let aside = folder.with_file_name(format!(".{}", hobble_broker::random_name()?));
    fs::rename(folder, &aside)?;
    hobble_broker::remove_tree(&aside);
    Ok(())
}
