//! Conversions between the scheduler's types, which count nodes and know no clock, and the journal's, which
//! name nodes and outlast an edit of the graph.

use hobble_graph::{Cause, Ending, Graph, NodeId, Time, Transition, Unit};
use hobble_history::split_name;
use hobble_journal::{Fault, Next};
use hobble_policy::Masked;
use jiff::Timestamp;

use crate::attempt::AttemptFailure;

pub(crate) fn name(graph: &Graph, Unit { node, item }: Unit) -> String {
    let id = &graph.node(node).id;
    item.map_or_else(|| id.clone(), |index| format!("{id}[{index}]"))
}

pub(crate) fn names(graph: &Graph, nodes: &[NodeId]) -> Vec<String> {
    nodes.iter().map(|node| graph.node(*node).id.clone()).collect()
}

/// The unit with this name in the journal. `None` if an edit has removed the node.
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

pub(super) fn timestamp(time: Time) -> Timestamp {
    let millis = i64::try_from(time.as_millis()).ok();
    millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()).unwrap_or(Timestamp::MAX)
}

pub(super) fn next(graph: &Graph, transition: &Transition, payload: impl FnOnce() -> Masked) -> Next {
    match transition {
        Transition::Passed => Next::Passed,
        Transition::Skipped => Next::Skipped,
        Transition::Failed => Next::Failed,
        Transition::Rejected => Next::Rejected,
        Transition::Asked => Next::Asked,
        Transition::Stopped => Next::Stopped,
        Transition::Retry { at } => Next::Retry { at: timestamp(*at) },
        Transition::Wait { until } => Next::Wait { until: until.map(timestamp) },
        Transition::Round { again, told } => {
            Next::Round { again: names(graph, again), told: names(graph, told), payload: payload() }
        }
    }
}

pub(crate) fn transition(graph: &Graph, next: &Next) -> Transition {
    let found = |names: &[String]| names.iter().filter_map(|id| graph.find(id)).collect();
    match next {
        Next::Passed => Transition::Passed,
        Next::Skipped => Transition::Skipped,
        Next::Failed => Transition::Failed,
        Next::Rejected => Transition::Rejected,
        Next::Asked => Transition::Asked,
        Next::Stopped => Transition::Stopped,
        Next::Retry { at } => Transition::Retry { at: time(*at) },
        Next::Wait { until } => Transition::Wait { until: until.map(time) },
        Next::Round { again, told, .. } => Transition::Round { again: found(again), told: found(told) },
    }
}

/// What the scheduler is told of a failure. Its causes are those that `retry.on` can name.
pub(super) fn ending(failure: &AttemptFailure) -> Ending {
    let cause = match failure.fault {
        Fault::UsageLimit => return Ending::UsageLimit { resets: failure.resets.map(time) },
        Fault::Outage => return Ending::Outage,
        Fault::Asked => return Ending::Asked,
        Fault::NonzeroExit => Cause::NonzeroExit,
        Fault::ResultMismatch => Cause::ResultMismatch,
        Fault::VerifyFailed | Fault::VerifyError => Cause::VerifyFailed,
        Fault::Timeout => Cause::Timeout,
        Fault::OutputError => Cause::OutputError,
        Fault::RunError | Fault::Cancelled => Cause::RunError,
        Fault::BudgetExceeded => Cause::BudgetExceeded,
    };
    Ending::Failed { cause, is_judgement: failure.fault.is_judgement() }
}
