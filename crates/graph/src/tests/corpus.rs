//! oh-my-graph's own graphs, which are kept outside the checkout.

use std::fs;
use std::path::Path;

use crate::load;

fn read(name: &str) -> Option<String> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus/graphs").join(name);
    fs::read_to_string(file).inspect_err(|_| println!("skipped: ../shared has no {name}")).ok()
}

#[test]
fn the_smoke_graph_loads_without_a_warning() {
    let Some(source) = read("haiku-smoke.yaml") else { return };
    let loaded = load("haiku-smoke.yaml", &source).unwrap();
    assert!(loaded.warnings.is_empty(), "{}", loaded.warnings);
    assert!(loaded.graph.nodes()[0].check.judge_reply(true, "**DONE**\n").is_ok());
}

#[test]
fn lint_verdicts_agree() {
    let Some(cases) = read("cases.jsonl") else { return };
    for line in cases.lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let errors = load("case", case["graph"].as_str().unwrap()).err().map(|errors| errors.to_string());
        assert_eq!(errors.is_none(), case["valid"], "{line}\n{}", errors.unwrap_or_default());
    }
}
