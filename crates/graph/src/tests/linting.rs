use std::collections::BTreeMap;

use serde_json::json;

use super::cases;
use crate::{lint, load};

fn advice(nodes: &str) -> String {
    let source = format!("nodes: [{nodes}]");
    let warnings = load("g.yaml", &source).unwrap().warnings;
    assert!(warnings.is_empty(), "a run would print {warnings}");
    lint("g.yaml", &source, &BTreeMap::new()).unwrap().loaded.warnings.to_string()
}

#[test]
fn each_doubt_is_named_and_its_remedy_quiets_it() {
    for [nodes, doubtful, remedy, expected] in &cases("advice") {
        let shown = advice(&nodes.replace('@', doubtful));
        assert!(shown.contains(expected), "{nodes}\n{shown}");
        assert_eq!(advice(&nodes.replace('@', remedy)), "", "{nodes}");
    }
}

#[test]
fn the_expanded_graph_has_the_values_that_were_read() {
    let source = "x-base: &base {timeout: 5m}\nversion: 1.10\nconcurrency: 010\n\
                  nodes: [{<<: *base, id: 007, run: true, hosts: [~], success_check: {exit_zero: no}}]";
    let node = json!({"id": "007", "run": "true", "timeout": "5m", "hosts": [], "success_check": {"exit_zero": false}});
    let expected = json!({"version": "1.10", "concurrency": 8, "on_fail": "halt", "nodes": [node]});
    assert_eq!(lint("g.yaml", source, &BTreeMap::new()).unwrap().expanded, expected);
}

#[test]
fn distant_artifacts_are_followed_across_batches() {
    let node = |n: usize| {
        let parent = if n == 250 { String::new() } else { (n - 1).to_string() };
        let maker = n.saturating_sub(3);
        format!("- {{id: {n}, depends_on: [{parent}], run: 'x {{{{ artifacts.{maker} }}}}'}}\n")
    };
    let source = format!("nodes:\n- {{id: 0, run: x}}\n{}", (1..400).map(node).collect::<String>());
    let shown = load("g.yaml", &source).unwrap().warnings.to_string();
    let doubted: Vec<_> =
        shown.lines().filter_map(|line| line.strip_prefix("warning: `")?.get(..3)).collect();
    assert_eq!(doubted, ["250", "251", "252"]);
}
