//! oh-my-graph's own graphs, which are kept outside the checkout.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{Fragments, lint, load};

struct Shipped;

impl Fragments for Shipped {
    fn read(&self, name: &str) -> std::io::Result<String> {
        Ok(read(&format!("fragments/{name}.yaml")))
    }
}

fn read(name: &str) -> String {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus/graphs").join(name);
    fs::read_to_string(file).unwrap()
}

fn expanded(name: &str) -> Value {
    lint(name, &read(name), &Shipped).unwrap_or_else(|errors| panic!("{errors}")).expanded
}

#[test]
#[ignore = "needs ../shared: scripts/test runs it where that is present"]
fn the_smoke_graph_loads_without_a_warning() {
    let loaded = load("haiku-smoke.yaml", &read("haiku-smoke.yaml")).unwrap();
    assert!(loaded.warnings.is_empty(), "{}", loaded.warnings);
    assert!(loaded.graph.nodes()[0].check.judge_reply(true, "**DONE**\n").is_ok());
}

#[test]
#[ignore = "needs ../shared: scripts/test runs it where that is present"]
fn lint_verdicts_agree() {
    for line in read("cases.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let errors =
            lint("case", case["graph"].as_str().unwrap(), &Shipped).err().map(|errors| errors.to_string());
        assert_eq!(errors.is_none(), case["valid"], "{line}\n{}", errors.unwrap_or_default());
    }
}

#[test]
#[ignore = "needs ../shared: scripts/test runs it where that is present"]
fn shipped_and_planned_graphs_load_and_fit_the_schema() {
    let schema = super::outputs::schema(crate::SCHEMA);
    for name in ["apply-flags.yaml", "review-loop.yaml", "planned-0.json", "planned-1.json"] {
        schema.check(&expanded(name).to_string()).unwrap();
    }
}

#[test]
#[ignore = "needs ../shared: scripts/test runs it where that is present"]
fn fragments_expand_as_recorded() {
    for name in ["backlog-batch", "dev-review-pr"] {
        let recorded: Value = serde_json::from_str(&read(&format!("expanded/{name}.json"))).unwrap();
        assert_eq!(expanded(&format!("{name}.yaml")), recorded);
    }
}
