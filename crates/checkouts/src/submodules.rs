//! Submodules, and the commits that a commit names in them. Work is collected only with every such commit.

use std::path::{Path, PathBuf};

use hobble_broker::OwnGit;
use hobble_workspace::Workspace;

use crate::collect::{keep, send};
use crate::git::{COMPARE, split_at_tab};
use crate::{CheckoutError, Checkouts, Result, named};

/// The mode of a submodule's entry in a tree or an index.
pub(crate) const GITLINK: &str = "160000";
pub(crate) const MAX_DEPTH: usize = 8;

/// A repository in a checkout: the checkout's own, or a submodule.
#[derive(Clone, Copy)]
pub(crate) struct Repository<'a> {
    pub(crate) git: &'a OwnGit,
    pub(crate) workspace: &'a Workspace,
    pub(crate) at: &'a Path,
}

impl<'a> Repository<'a> {
    pub(crate) fn top(git: &'a OwnGit, workspace: &'a Workspace) -> Self {
        Self { git, workspace, at: "".as_ref() }
    }

    pub(crate) fn call(&self, args: &[&str]) -> hobble_broker::GitCall<'a> {
        self.git.call(args).within(self.at)
    }

    pub(crate) fn is_checked_out(&self) -> bool {
        self.workspace.has(&self.at.join(".git"))
    }

    /// The submodule `at` that path if it is checked out, or else this repository.
    pub(crate) fn holder_of(self, at: &'a Path) -> Self {
        Some(Self { at, ..self }).filter(Self::is_checked_out).unwrap_or(self)
    }

    pub(crate) fn has(&self, commit: &str) -> Result<bool> {
        Ok(self.is_checked_out()
            && self.call(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).output()?.exit == 0)
    }

    /// Checks out in each submodule the commit that the index names, over whatever is there.
    pub(crate) fn reset_submodules(&self) -> Result<()> {
        for entry in self.call(&["ls-files", "-z", "--stage"]).paths()? {
            let Some((fields, path)) = split_at_tab(&entry) else { continue };
            let [GITLINK, id, "0"] = *Vec::from_iter(fields.split(' ')) else { continue };
            let at = self.at.join(path);
            let inner = Repository { at: &at, ..*self };
            if inner.has(id)? {
                if inner.call(&["rev-parse", "HEAD"]).line()? != id {
                    inner.call(&["checkout", "-q", "--force", "--detach", id]).run()?;
                }
                inner.reset_submodules()?;
            }
        }
        Ok(())
    }
}

impl Checkouts<'_> {
    /// Gives the user every commit that the new part of `commit`'s history names in a submodule. It goes to
    /// their checkout of that submodule, or else to `users` itself, and a ref keeps it.
    pub(crate) fn send_submodules(
        &self,
        name: &str,
        own: Repository,
        users: Repository,
        commit: &str,
    ) -> Result<()> {
        let new = users.call(&["rev-list", commit, "--not", "--all"]).output()?.checked()?;
        let list = [&COMPARE[..], &["--stdin", "-c", "--root", "--raw", "-z", "--no-commit-id"]].concat();
        let changes = users.call(&list).piped_from(new).paths()?;
        for (id, path) in gitlinks(&changes) {
            let at = own.at.join(path);
            let (own, holder) = (Repository { at: &at, ..own }, users.holder_of(&at));
            if !holder.has(id)? {
                if !own.has(id)? {
                    let (path, commit) = (named(&[at]), id.to_owned());
                    return Err(CheckoutError::UnknownSubmoduleCommit { path, commit });
                }
                send(own, holder, id, &[])?;
            }
            if !holder.call(&["rev-list", "-1", id, "--not", "--all"]).line()?.is_empty() {
                self.send_submodules(name, own, holder, id)?;
                keep(holder, &self.pin(name, &format!("submodule/{id:.12}")), id)?;
            }
        }
        Ok(())
    }
}

/// Each commit that a change puts at a path, from what `git diff-tree --raw -z` prints.
pub(crate) fn gitlinks(changes: &[PathBuf]) -> impl Iterator<Item = (&str, &PathBuf)> {
    changes.as_chunks().0.iter().filter_map(|[fields, path]| {
        // A colon for each parent, then the modes and the ids, each ending with the result's.
        let fields = fields.to_str()?;
        let words = Vec::from_iter(fields.trim_start_matches(':').split(' '));
        let parents = fields.chars().take_while(|&c| c == ':').count();
        (*words.get(parents)? == GITLINK).then_some((*words.get(2 * parents + 1)?, path))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_resulting_commit_of_a_submodule_is_a_gitlink() {
        let printed = [
            [":160000 160000 old new M", "moved"],
            [":160000 000000 old 000 D", "removed"],
            [":100644 100644 old new M", "file"],
            ["::160000 160000 160000 ours theirs merged MM", "both"],
        ];
        let changes = Vec::from_iter(printed.into_iter().flatten().map(PathBuf::from));
        let found = Vec::from_iter(gitlinks(&changes).map(|(id, path)| format!("{id} {}", path.display())));
        assert_eq!(found, ["new moved", "merged both"]);
    }
}
