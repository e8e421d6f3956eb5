//! A run's tasks, as far as its own journal knows them.

use std::collections::{BTreeMap, BTreeSet};

use hobble_journal::{Obstacle, Remains, Revised, TaskChange, TaskSpec};
use jiff::Timestamp;

#[derive(Clone)]
pub struct TaskRecord {
    pub spec: TaskSpec,
    /// The try that the user has picked.
    pub picked: Option<String>,
    pub pushed: Option<Pushed>,
    pub closed: Option<(Timestamp, Closed)>,
    /// The CLI in which the user last took an agent's place, by that agent's node.
    pub runtimes: BTreeMap<String, String>,
    /// The runs that have merged its present work, also those that were undone.
    pub merged_by: Vec<String>,
    /// Why `integrate` last left out its present work.
    pub obstacle: Option<Obstacle>,
    /// Oldest first.
    pub revisions: Vec<(Timestamp, Revised)>,
    /// While it is discarded, the nodes that served only it.
    pub discarded_nodes: Vec<String>,
    pub remains: Remains,
}

/// The branch that a task was last pushed to, and its pull request.
#[derive(Clone, Default)]
pub struct Pushed {
    pub remote: String,
    pub branch: String,
    pub base: String,
    pub commit: String,
    pub url: Option<String>,
    /// The run that last followed it.
    pub follower: Option<String>,
    /// How often its failures and comments have gone to the agent, and which.
    pub rounds: usize,
    pub sent: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Closed {
    Discarded,
    /// The run `by` has merged it.
    Integrated {
        by: String,
    },
    /// The user has merged it with git.
    Merged,
}

impl TaskRecord {
    pub(super) fn new(spec: TaskSpec) -> Self {
        Self {
            spec,
            picked: None,
            pushed: None,
            closed: None,
            runtimes: BTreeMap::new(),
            merged_by: Vec::new(),
            obstacle: None,
            revisions: Vec::new(),
            discarded_nodes: Vec::new(),
            remains: Remains::All,
        }
    }

    /// A try that is sent back stays the chosen one, whatever comes of that.
    pub(super) fn revise(&mut self, time: Timestamp, revision: Revised) {
        if self.spec.are_tries {
            self.picked = revision.seen.keys().next().cloned().or(self.picked.take());
        }
        if let Some(pushed) = &mut self.pushed
            && !revision.feedback.is_empty()
        {
            pushed.rounds += 1;
            pushed.sent.extend(revision.feedback.iter().cloned());
        }
        self.revisions.push((time, revision));
    }

    /// It may be open again, so what is left of it must be looked at again.
    pub(super) fn take_up(&mut self) {
        self.remains = self.remains.max(Remains::Hidden);
    }

    pub fn is_discarded(&self) -> bool {
        matches!(self.closed, Some((_, Closed::Discarded)))
    }

    pub(super) fn apply(&mut self, time: Timestamp, change: TaskChange) {
        match change {
            TaskChange::Picked { worktree } => self.picked = Some(worktree),
            TaskChange::Joined { node, runtime } => _ = self.runtimes.insert(node, runtime),
            TaskChange::GoalStated { goal } => self.spec.goal = goal,
            TaskChange::Discarded { nodes } => {
                (self.closed, self.discarded_nodes) = (Some((time, Closed::Discarded)), nodes)
            }
            TaskChange::Restored => {
                (self.closed, self.discarded_nodes) = (None, Vec::new());
                self.take_up();
            }
            TaskChange::Merged => self.closed = Some((time, Closed::Merged)),
            TaskChange::Pushed { remote, branch, base, commit } => {
                let same = self.pushed.take().filter(|last| last.remote == remote && last.branch == branch);
                self.pushed = Some(Pushed { remote, branch, base, commit, ..same.unwrap_or_default() });
            }
            TaskChange::PullRequestOpened { url } => self.pushed.get_or_insert_default().url = Some(url),
            TaskChange::Followed { by } => self.pushed.get_or_insert_default().follower = Some(by),
            TaskChange::Tidied { remains } => self.remains = remains,
            TaskChange::Integrated { by } => {
                self.merged_by.push(by.clone());
                (self.closed, self.obstacle) = (Some((time, Closed::Integrated { by })), None);
            }
            TaskChange::LeftOut { obstacle } => self.obstacle = Some(obstacle),
            TaskChange::Unblocked => self.obstacle = None,
        }
    }

    /// Its work has changed, as after a resume, and no merge has had that.
    pub(super) fn note_new_work(&mut self) {
        self.closed.take_if(|(_, closed)| *closed != Closed::Discarded);
        self.merged_by.clear();
        self.obstacle = None;
    }
}
