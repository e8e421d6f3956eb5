//! The graph of one task. All the user's text goes in as inputs, so that none of it is taken for a template.

use std::collections::BTreeMap;

use hobble_engine::GraphFile;
use hobble_history::Run;
use hobble_journal::Purpose;
use serde_json::json;

use super::Item;
use crate::auto::{title, with};
use crate::{FlowError, Goal};

pub(super) const NAME: &str = "do";
const HEADINGS: &str = "headings";
const CHECK: &str = "check";
const MAX_RETRIES: usize = 2;
const MAX_TRIES: usize = 8;

/// How many attempts a task gets side by side, and the runtimes that they take in turn.
pub struct Tries {
    count: usize,
    runtimes: Vec<String>,
}

impl Tries {
    /// Without a `count`, there is one for each runtime.
    pub fn new(count: Option<usize>, runtimes: Vec<String>) -> Result<Self, FlowError> {
        let least = runtimes.len().max(1);
        let count = count.unwrap_or(least);
        if !(least..=MAX_TRIES).contains(&count) {
            return Err(FlowError::Tries { count, least, most: MAX_TRIES });
        }
        Ok(Self { count, runtimes })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn runtimes(&self) -> &[String] {
        &self.runtimes
    }
}

/// The graph with its inputs. The run's own runtime is the first of `tries`, and only that one gets the model.
pub(super) fn write(
    goal: &Goal,
    item: &Item,
    tries: &Tries,
) -> Result<(GraphFile, BTreeMap<String, String>), FlowError> {
    let mut inputs = BTreeMap::from([("goal".to_owned(), item.goal.clone())]);
    let mut prompt = "{{ inputs.goal }}".to_owned();
    let mut tell = |name: &str, lead: &str, text: String| {
        prompt += &format!("\n\n{lead} {{{{ inputs.{name} }}}}");
        inputs.insert(name.to_owned(), text);
    };
    if !item.headings.is_empty() {
        tell(HEADINGS, "This is one item of a list, where it stands under:", item.headings.clone());
    }
    if let Some(folder) = goal.subfolder() {
        tell("folder", "The user gave this task in the folder", folder.display().to_string());
    }
    if let Some(verify) = &goal.brief.verify {
        let lead =
            "Your work is accepted only if this command passes afterwards, with its scripts as they are now:";
        tell(CHECK, lead, verify.command.clone());
    }

    let check = goal.verify_keys().map(|verify| json!({"exit_zero": true, "verify": verify}));
    let mut runtimes = tries.runtimes.iter().cycle();
    let mut nodes = Vec::new();
    for number in 1..=tries.count {
        let id = if tries.count == 1 { "work".to_owned() } else { format!("try-{number}") };
        let other = runtimes.next().filter(|runtime| Some(*runtime) != tries.runtimes.first());
        let model = if other.is_none() { goal.brief.model.as_ref() } else { None };
        let node = json!({
            "id": id, "worktree": id, "prompt": prompt, "timeout": "1h",
            "retry": {"max": MAX_RETRIES, "on": ["verify_failed"]}, "may_ask": true,
        });
        nodes.push(with(node, json!({"runtime": other, "model": model, "success_check": check})));
    }
    let graph = json!({
        "name": title(&item.goal), "goal": "{{ inputs.goal }}", "inputs": Vec::from_iter(inputs.keys()),
        "must_change": true, "on_fail": "continue", "concurrency": tries.count, "nodes": nodes,
    });
    Ok((GraphFile::from_memory(NAME, hobble_graph::as_yaml(&graph))?, inputs))
}

/// The headings that a task's item stood under.
pub(super) fn headings(run: &Run) -> String {
    input(run, HEADINGS)
}

/// A task's verify command, as the user gave it.
pub(super) fn check(run: &Run) -> String {
    input(run, CHECK)
}

fn input(run: &Run, name: &str) -> String {
    let Purpose::Graph(source) = &run.purpose else { return String::new() };
    source.inputs.get(name).map(ToString::to_string).unwrap_or_default()
}
