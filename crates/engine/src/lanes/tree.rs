//! The commit that a lane stands at, read from the user's repository and not from the lane's folder.

use std::path::{Component, Path};

use hobble_broker::OwnGit;

use super::{LaneError, Lanes};

pub(crate) struct Tree {
    git: OwnGit,
    commit: String,
}

impl Lanes<'_> {
    /// Of a lane that has been entered.
    pub(crate) fn commit(&self, name: &str) -> Result<String, LaneError> {
        let commit = self.lane(name)?.1.record.as_ref().map(|record| record.commit.clone());
        commit.ok_or_else(|| LaneError::Unknown(name.to_owned()))
    }

    pub(crate) fn tree(&self, name: &str) -> Result<Tree, LaneError> {
        let repository = self.lane(name)?.0.repository.clone();
        Ok(Tree { git: self.broker.git(&repository)?, commit: self.commit(name)? })
    }

    pub(crate) fn follows_another(&self, name: &str) -> bool {
        self.lanes.get(name).is_some_and(|(lane, ..)| self.parent(lane).is_some())
    }
}

impl Tree {
    /// A secret file counts as missing, or a citation could test a guess at its content.
    pub(crate) fn file(&self, path: &str) -> Result<Option<String>, LaneError> {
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
