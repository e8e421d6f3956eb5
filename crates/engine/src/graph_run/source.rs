//! A graph as its run stores it, so that it can be resumed without its file.

use hobble_graph::Graph;
use hobble_journal::{GraphSource, Outline};
use hobble_policy::{Masker, RunOptions};

use super::convert::names;
use crate::GraphRun;

pub(super) fn store(
    GraphRun { prepared, choices, .. }: &GraphRun,
    terms: &RunOptions,
    masker: &Masker,
) -> GraphSource {
    let file = &prepared.file;
    let inputs = || prepared.given.iter();
    GraphSource {
        name: masker.mask(file.graph.name()),
        goal: file
            .graph
            .goal()
            .and_then(|goal| goal.render(&prepared.inputs).ok())
            .map(|goal| masker.mask(&goal)),
        file: prepared.directory.join(&file.path).to_string_lossy().into_owned().into(),
        is_on_disk: file.is_on_disk,
        text: masker.mask(&file.text),
        fragments: file.fragments.iter().map(|(name, text)| (name.clone(), masker.mask(text))).collect(),
        is_masked: file.fragments.values().chain([&file.text]).any(|text| masker.finds_secret(text)),
        inputs: inputs().map(|(name, value)| (name.clone(), masker.mask(value))).collect(),
        masked_inputs: inputs()
            .filter(|(_, value)| masker.finds_secret(value))
            .map(|(name, _)| name.clone())
            .collect(),
        nodes: outline(&file.graph),
        choices: choices.clone(),
        terms: terms.clone(),
    }
}

pub(super) fn outline(graph: &Graph) -> Vec<Outline> {
    let outline = |node: &hobble_graph::Node| Outline {
        id: node.id.clone(),
        depends_on: names(graph, &node.depends_on),
        is_gate: node.is_gate(),
        is_review: node.review.is_some(),
    };
    graph.nodes().iter().map(outline).collect()
}
