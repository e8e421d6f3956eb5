//! A graph as its run stores it, so that it can be resumed without its file.

use std::collections::BTreeMap;

use hobble_graph::Graph;
use hobble_journal::{GraphSource, Outline};
use hobble_policy::{Masker, RunOptions};

use super::convert::names;
use crate::GraphRun;

pub(super) fn store(run: &GraphRun, terms: &RunOptions, masker: &Masker) -> GraphSource {
    let (prepared, file, inputs) = (&run.prepared, &run.prepared.file, &run.prepared.given);
    let goal = file.graph.goal.as_ref().and_then(|goal| goal.render(&prepared.inputs).ok());
    let mask_each = |texts: &BTreeMap<String, String>| {
        texts.iter().map(|(name, text)| (name.clone(), masker.mask(text))).collect()
    };
    let secret_inputs = inputs.iter().filter(|(_, value)| masker.finds_secret(value));
    GraphSource {
        name: masker.mask(&file.graph.name),
        goal: goal.map(|goal| masker.mask(&goal)),
        file: prepared.directory.join(&file.path).to_string_lossy().into_owned().into(),
        is_on_disk: file.is_on_disk,
        text: masker.mask(&file.text),
        fragments: mask_each(&file.fragments),
        scripts: file.script_hashes(),
        is_masked: file.fragments.values().chain([&file.text]).any(|text| masker.finds_secret(text)),
        inputs: mask_each(inputs),
        masked_inputs: secret_inputs.map(|(name, _)| name.clone()).collect(),
        nodes: outline(&file.graph),
        choices: run.choices.clone(),
        terms: terms.clone(),
        batch: run.batch.clone(),
        is_step: run.is_step,
        is_in_worktrees: is_in_worktrees(&file.graph),
    }
}

/// A gate changes nothing, wherever it is.
pub(super) fn is_in_worktrees(graph: &Graph) -> bool {
    let mut workers = graph.nodes().iter().filter(|node| !node.is_gate()).peekable();
    workers.peek().is_some() && workers.all(|node| node.worktree.is_some())
}

fn outline(graph: &Graph) -> Vec<Outline> {
    let outline = |node: &hobble_graph::Node| Outline {
        id: node.id.clone(),
        depends_on: names(graph, &node.depends_on),
        is_gate: node.is_gate(),
        is_review: node.review.is_some(),
    };
    graph.nodes().iter().map(outline).collect()
}
