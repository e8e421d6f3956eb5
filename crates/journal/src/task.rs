//! What a run stores of its tasks. A task is one piece of work in a private checkout. It belongs to the run that
//! began it, and all later work on it is a further invocation of that run.

use std::collections::BTreeMap;

use hobble_policy::{Masked, Masker};
use serde::{Deserialize, Serialize};

use crate::Purpose;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskSpec {
    pub name: String,
    pub goal: Masked,
    /// The worktrees whose branches are its result.
    pub worktrees: Vec<String>,
    /// They are attempts at the same work, and only one is taken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub are_tries: bool,
    /// The earlier run whose task of this name it takes over, with all its work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
}

/// What the user has done with a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum TaskChange {
    /// This try is its result.
    Picked { worktree: String },
    Discarded {
        /// The nodes that serve no other task of the run.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        nodes: Vec<String>,
    },
    /// It was opened in a conversation, whose first prompt is its goal and that of its run.
    GoalStated { goal: Masked },
    /// The user has spoken to this CLI in the place of the agent `node`, which goes on with it from now on.
    Joined { node: String, runtime: String },
    /// A discard or a merge was taken back.
    Restored,
    /// The run `by` has merged it.
    Integrated { by: String },
    /// The user has merged it with git, or its pull request was merged.
    Merged,
    /// The remote's `branch` has this commit, for a pull request against `base`.
    Pushed { remote: String, branch: String, base: String, commit: String },
    /// That branch has a pull request.
    PullRequestOpened { url: String },
    /// The run `by` has begun to follow that pull request.
    Followed { by: String },
    /// hobble has put its branches away, removed it, or brought it back.
    Tidied { remains: Remains },
    /// `integrate` could not take its work as it is.
    LeftOut { obstacle: Obstacle },
    /// A merge was undone, so what it was left out for may be gone.
    Unblocked,
}

/// What keeps a task from being merged, and what its agent can resolve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    Conflict,
    /// A check fails on the merged result.
    CheckFailed,
}

/// What is left of a task besides its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remains {
    Nothing,
    /// Its checkouts, and its commits under hidden refs.
    Hidden,
    All,
}

/// A task is sent back. It is in the first record of the invocation that works on it, so no kill can lose it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revised {
    pub task: String,
    /// With none, no agent takes a turn and only the checks run.
    pub speaker: Option<Speaker>,
    /// The speaker's words. For an outsider they are hobble's, and say where `quoted` is from.
    pub text: Masked,
    /// Output or comments that nobody vouches for.
    pub quoted: Masked,
    /// What tells apart the pull request's failures and comments that are quoted. With any, this is one round.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub feedback: Vec<String>,
    /// `@target` or a commit, to be merged into the worktree first.
    pub merge: Option<String>,
    /// The agent nodes that it goes to.
    pub told: Vec<String>,
    /// The nodes that may run for it. The rest are left as they are.
    pub scope: Vec<String>,
    /// The commit that each of the task's worktrees was at, which is what the user had seen.
    pub seen: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    User,
    Hobble,
    Outsider,
}

impl Revised {
    pub fn mask(&mut self, masker: &Masker) {
        (self.text, self.quoted) = (masker.mask(&self.text), masker.mask(&self.quoted));
    }
}

impl Purpose {
    /// Gives a task's graph its goal, which is also its input of that name.
    pub fn state_goal(&mut self, goal: &Masked) {
        if let Self::Graph(source) = self {
            source.goal = Some(goal.clone());
            source.inputs.insert("goal".to_owned(), goal.clone());
        }
    }
}
