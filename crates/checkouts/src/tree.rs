//! The commit that a worktree stands at, read from the user's repository and not from the worktree's folder.

use std::path::{Component, Path};

use hobble_broker::OwnGit;

use crate::{CheckoutError, Checkouts, Result};

pub struct Tree {
    git: OwnGit,
    commit: String,
}

impl Checkouts<'_> {
    /// The commit of a worktree that has been entered.
    pub fn commit(&self, name: &str) -> Result<String> {
        let commit = self.spec(name)?.1.record.as_ref().map(|record| record.commit.clone());
        commit.ok_or_else(|| CheckoutError::Unknown(name.to_owned()))
    }

    pub fn tree(&self, name: &str) -> Result<Tree> {
        let repository = self.spec(name)?.0.repository.clone();
        Ok(Tree { git: self.broker.git(&repository)?, commit: self.commit(name)? })
    }

    pub fn follows_another(&self, name: &str) -> bool {
        self.worktrees.get(name).is_some_and(|(spec, ..)| self.parent(spec).is_some())
    }
}

impl Tree {
    /// The content of a file. A secret file counts as missing, or a citation could test a guess at its
    /// content.
    pub fn file(&self, path: &str) -> Result<Option<String>> {
        let relative = Path::new(path.strip_prefix("./").unwrap_or(path));
        let is_plain = relative.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || path.contains('\0') || self.git.hides(relative) {
            return Ok(None);
        }
        let object = format!("{}:{}", self.commit, relative.display());
        let output = self.git.call(&["cat-file", "blob", &object]).output()?;
        Ok((output.exit == 0).then(|| output.text()).transpose()?)
    }
}
