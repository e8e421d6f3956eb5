//! What the scheduler is told, and what it answers.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::time::Duration;

use hobble_policy::RuntimeName;

use crate::{Cause, NodeId, OnFail};

/// A moment, as the time since the Unix epoch.
pub type Time = Duration;

/// A node, or one instance of a `for_each` node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit {
    pub node: NodeId,
    pub item: Option<usize>,
}

impl Unit {
    pub(super) fn all_of(node: NodeId) -> RangeInclusive<Self> {
        node.into()..=Self { node, item: Some(usize::MAX) }
    }
}

impl From<NodeId> for Unit {
    fn from(node: NodeId) -> Self {
        Self { node, item: None }
    }
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub concurrency: NonZeroUsize,
    pub on_fail: OnFail,
    /// The runtime for the nodes that name no runtime.
    pub cli: RuntimeName,
    pub budget_usd: Option<f64>,
    /// How long to wait for each runtime's limits and outages together, in one invocation.
    pub max_wait: Duration,
    /// Whether to wait for answers, or to pause once only gates are left.
    pub waits_at_gates: bool,
}

/// How an attempt went, or how a gate was answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Passed,
    /// Only a judgement of the work itself fires a loop.
    Failed {
        cause: Cause,
        is_judgement: bool,
    },
    /// Its agent has a question for the user.
    Asked,
    /// The checks failed when they ran by themselves, so no retry or loop follows.
    RecheckFailed,
    UsageLimit {
        resets: Option<Time>,
    },
    Outage,
    Rejected {
        has_comment: bool,
    },
}

/// What follows from an [`Ending`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transition {
    Passed,
    Skipped,
    Failed,
    Rejected,
    /// It waits for the user's answer as a gate does, and no retry is used.
    Asked,
    /// It runs again, and no retry is used.
    Stopped,
    Retry {
        at: Time,
    },
    /// It waits out a limit or an outage. With no time, it waits until the next invocation.
    Wait {
        until: Option<Time>,
    },
    /// `again` run once more, and `told` hear a gate's comment.
    Round {
        again: Vec<NodeId>,
        told: Vec<NodeId>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Whatever was running or waiting is to be started again.
    Invocation {
        afresh: Vec<NodeId>,
        retried: Vec<Unit>,
    },
    /// It is neither skipped nor a `for_each`. This needs no record.
    Admitted(NodeId),
    Expanded {
        node: NodeId,
        count: usize,
    },
    Finished(Unit, Transition),
    /// The question of its agent has been answered.
    Answered(NodeId),
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Its parents are done. Answer at once, by its `when` and `for_each`: `Admitted`, `Expanded` or `Finished`.
    Open(NodeId),
    Start(Unit),
    Ask(NodeId),
    /// No more of its instances will run. Answer at once, with `Finished`.
    Gather {
        node: NodeId,
        passed: bool,
    },
    /// Stop this attempt, which still reports back.
    Stop(Unit),
    /// Nothing is to be done before an event, or that time.
    Idle {
        until: Option<Time>,
    },
    End(End),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Every node passed or was skipped.
    Passed,
    Failed,
    OverBudget,
    Cancelled,
    /// The run waits at a gate, or for a limit that outlasts `max_wait`.
    Paused {
        is_limited: bool,
    },
}
