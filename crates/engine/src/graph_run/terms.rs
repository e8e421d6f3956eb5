//! Between the scheduler's terms, which count nodes, and the journal's, which name them.

use hobble_graph::{Cause, Ending, Graph, NodeId, Sequel, Time, Unit};
use hobble_history::split_name;
use hobble_journal::{Fault, Next};
use hobble_policy::Masked;
use jiff::Timestamp;

use crate::attempt;

pub(crate) fn name(graph: &Graph, Unit { node, item }: Unit) -> String {
    let id = &graph.node(node).id;
    item.map_or_else(|| id.clone(), |index| format!("{id}[{index}]"))
}

pub(crate) fn names(graph: &Graph, nodes: &[NodeId]) -> Vec<String> {
    nodes.iter().map(|node| graph.node(*node).id.clone()).collect()
}

/// `None` if an edit has removed the node.
pub(crate) fn unit(graph: &Graph, name: &str) -> Option<Unit> {
    let (id, item) = split_name(name);
    Some(Unit { node: graph.find(id)?, item })
}

pub(crate) fn time(timestamp: Timestamp) -> Time {
    Time::from_millis(timestamp.as_millisecond().try_into().unwrap_or(0))
}

pub(super) fn now() -> Time {
    time(Timestamp::now())
}

fn timestamp(time: Time) -> Timestamp {
    let millis = i64::try_from(time.as_millis()).ok();
    millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()).unwrap_or(Timestamp::MAX)
}

pub(super) fn next(graph: &Graph, sequel: &Sequel, payload: impl FnOnce() -> Masked) -> Next {
    match sequel {
        Sequel::Passed => Next::Passed,
        Sequel::Skipped => Next::Skipped,
        Sequel::Failed => Next::Failed,
        Sequel::Rejected => Next::Rejected,
        Sequel::Stopped => Next::Stopped,
        Sequel::Retry { at } => Next::Retry { at: timestamp(*at) },
        Sequel::Wait { until } => Next::Wait { until: until.map(timestamp) },
        Sequel::Round { again, told } => {
            Next::Round { again: names(graph, again), told: names(graph, told), payload: payload() }
        }
    }
}

pub(crate) fn sequel(graph: &Graph, next: &Next) -> Sequel {
    let found = |names: &[String]| names.iter().filter_map(|id| graph.find(id)).collect();
    match next {
        Next::Passed => Sequel::Passed,
        Next::Skipped => Sequel::Skipped,
        Next::Failed => Sequel::Failed,
        Next::Rejected => Sequel::Rejected,
        Next::Stopped => Sequel::Stopped,
        Next::Retry { at } => Sequel::Retry { at: time(*at) },
        Next::Wait { until } => Sequel::Wait { until: until.map(time) },
        Next::Round { again, told, .. } => Sequel::Round { again: found(again), told: found(told) },
    }
}

pub(super) fn ending(ended: attempt::Cause) -> Ending {
    use attempt::Cause as Attempt;
    let cause = match ended {
        Attempt::UsageLimit { resets } => return Ending::UsageLimit { resets: resets.map(time) },
        Attempt::Outage => return Ending::Outage,
        Attempt::NonzeroExit => Cause::NonzeroExit,
        Attempt::ResultMismatch => Cause::ResultMismatch,
        Attempt::VerifyFailed | Attempt::VerifyError => Cause::VerifyFailed,
        Attempt::Timeout => Cause::Timeout,
        Attempt::OutputError => Cause::OutputError,
        Attempt::RunError | Attempt::Cancelled => Cause::RunError,
        Attempt::BudgetExceeded => Cause::BudgetExceeded,
    };
    Ending::Failed { cause, is_judgement: Fault::from(ended).is_judgement() }
}
