//! A run's tasks, as far as its own journal knows them.

use std::collections::BTreeMap;

use hobble_journal::{Remains, Revised, TaskChange, TaskSpec};
use jiff::Timestamp;

#[derive(Clone)]
pub struct TaskRecord {
    pub spec: TaskSpec,
    /// The try that the user has picked.
    pub picked: Option<String>,
    pub closed: Option<(Timestamp, Closed)>,
    /// The CLI in which the user last took an agent's place, by that agent's node.
    pub runtimes: BTreeMap<String, String>,
    /// Oldest first.
    pub revisions: Vec<(Timestamp, Revised)>,
    /// While it is discarded, the nodes that served only it.
    pub discarded_nodes: Vec<String>,
    pub remains: Remains,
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
            closed: None,
            runtimes: BTreeMap::new(),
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
        self.revisions.push((time, revision));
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
            TaskChange::Restored => (self.closed, self.discarded_nodes) = (None, Vec::new()),
            TaskChange::Merged => self.closed = Some((time, Closed::Merged)),
            TaskChange::Tidied { remains } => self.remains = remains,
            TaskChange::Integrated { by } => self.closed = Some((time, Closed::Integrated { by })),
        }
    }
}
