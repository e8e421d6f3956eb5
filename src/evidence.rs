//! The end of the report of a run with reviews: what was run, what was only read, and what was put off.

use crate::error::Result;
use hobble_broker::Machine;
use hobble_engine::{Evidence, FailureCounts};
use hobble_flows::{pinned_commit, plan_node};
use hobble_history::{Catalog, Run, Status};

use crate::output::excerpt;

const MAX_CHARS: usize = 300;

pub(crate) fn describe(machine: &Machine, run: &Run) -> Result<Option<String>> {
    let Some(all) = Evidence::of(&Catalog::open(&machine.places)?, run)? else { return Ok(None) };
    let mut lines = Vec::from_iter(pinned_commit(run).map(|commit| format!("Pinned commit: {commit:.12}")));
    if plan_node(run).is_none() {
        lines.extend(all.commit.map(|at| format!("Last reviewed commit: {at:.12}")));
    }
    lines.extend(match Vec::from_iter(all.runtimes).as_slice() {
        [] => None,
        [only] => Some(format!("Agents: only {only}, so no second vendor has looked")),
        several => Some(format!("Agents: {}", several.join(" and "))),
    });
    let list = |title: &str, items: &[String]| match items {
        [] => format!("{title}: nothing"),
        _ => items.iter().fold(format!("{title}:"), |text, item| text + "\n  - " + &excerpt(item, MAX_CHARS)),
    };
    lines.push(list("Verified by running", &all.verified));
    lines.push(list("Only reviewed", &all.only_reviewed));
    lines.push(list("Deferred", &all.deferred));
    lines.extend((!all.blocking.is_empty()).then(|| list("Still blocking", &all.blocking)));
    let FailureCounts { infrastructure, malformed, bad_work } = all.failures;
    lines.push(format!(
        "Setbacks: infrastructure {infrastructure}, malformed answers {malformed}, bad work {bad_work}"
    ));
    if plan_node(run).is_some() && run.status == Status::Passed {
        lines
            .push(format!("To read the plan: hobble plan --show {0}\nTo build it: hobble build {0}", run.id));
    }
    Ok(Some(lines.join("\n")))
}
