//! A run's tasks, as far as its own journal knows them.

use hobble_journal::{Revised, TaskChange, TaskSpec};
use jiff::Timestamp;

#[derive(Clone)]
pub struct TaskRecord {
    pub spec: TaskSpec,
    /// The try that the user has picked.
    pub picked: Option<String>,
    pub closed: Option<(Timestamp, Closed)>,
    /// Oldest first.
    pub revisions: Vec<(Timestamp, Revised)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Closed {
    Discarded,
    /// The run `by` has merged it.
    Integrated {
        by: String,
    },
}

impl TaskRecord {
    pub(super) fn new(spec: TaskSpec) -> Self {
        Self { spec, picked: None, closed: None, revisions: Vec::new() }
    }

    /// A try that is sent back stays the chosen one, whatever comes of that.
    pub(super) fn revise(&mut self, time: Timestamp, revision: Revised) {
        if self.spec.are_tries {
            self.picked = revision.seen.keys().next().cloned().or(self.picked.take());
        }
        self.revisions.push((time, revision));
    }

    pub(super) fn apply(&mut self, time: Timestamp, change: TaskChange) {
        match change {
            TaskChange::Picked { worktree } => self.picked = Some(worktree),
            TaskChange::Discarded => self.closed = Some((time, Closed::Discarded)),
            TaskChange::Restored => self.closed = None,
            TaskChange::Integrated { by } => self.closed = Some((time, Closed::Integrated { by })),
        }
    }
}
