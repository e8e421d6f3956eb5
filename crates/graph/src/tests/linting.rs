use std::collections::BTreeMap;

use serde_json::json;

use super::errors;
use crate::{lint, load};

fn advice(nodes: &str) -> String {
    let source = format!("nodes: [{nodes}]");
    let warnings = load("g.yaml", &source).unwrap().warnings;
    assert!(warnings.is_empty(), "a run would print {warnings}");
    lint("g.yaml", &source, &BTreeMap::new()).unwrap().loaded.warnings.to_string()
}

#[test]
fn a_mistyped_key_cannot_remove_a_gate() {
    for (typo, meant) in [
        ("depend_on", "depends_on"),
        ("promt", "prompt"),
        ("sucess_check", "success_check"),
        ("tpye", "type"),
    ] {
        let shown = errors(&format!("nodes:\n- {{id: ok, type: gate}}\n- id: deploy\n  {typo}: [ok]\n"));
        assert!(
            shown.contains("g.yaml:4:3") && shown.contains(&format!("did you mean `{meant}`?")),
            "{shown}"
        );
    }
    assert!(errors("node: [{id: a, run: x}]").contains("did you mean `nodes`?"));
    let misplaced = "nodes: [{id: a, run: x, success_check: {depends_on: [b]}}, {id: b, type: gate}]";
    assert!(errors(misplaced).contains("it belongs on the node"));
}

#[test]
fn each_doubt_is_named_and_its_remedy_quiets_it() {
    let reads = "prompt: p, allowed_tools: [Read]";
    let after = format!("{{id: a, {reads}}}, {{id: b, depends_on: [a]");
    let looped = "feedback: {rerun: a, max: 1}";
    let fed = "{id: a, run: 'echo {{ feedback.b }}'}";
    for (nodes, doubtful, remedy, expected) in [
        ("{id: a, run: x}, {id: b, run: x, @}".into(), "", "depends_on: [a]", "may run at once"),
        ("{id: a, run: x, cwd: ./}, {id: b, run: x, @}".into(), "", "worktree: w", "may run at once"),
        (
            format!("{{id: a, run: x}}, {{id: r, {reads}, depends_on: [a]}}, {{id: b, run: x, @}}"),
            "",
            "depends_on: [r]",
            "may run at once",
        ),
        ("{id: a, run: x, for_each: [p, q], @}".into(), "", "cwd: '{{ item }}'", "these instances"),
        ("{id: a, prompt: p, @}".into(), "", "allowed_tools: [Edit]", "has every tool"),
        (
            "{id: a, prompt: Reply with DONE, permission_mode: plan, success_check: {@}}".into(),
            "",
            "exit_zero: true, result_matches: DONE",
            "nothing reads",
        ),
        (
            format!("{{id: a, {reads}, success_check: {{result_matches: x, @}}}}"),
            "",
            "exit_zero: true",
            "turns off",
        ),
        (
            format!("{after}, run: x, success_check: {{verify: {{command: 'x {{{{ artifacts.a @}}}}'}}}}}}"),
            "| inline",
            "",
            "what an agent wrote",
        ),
        (format!("{after}, {reads}, handoff: session, @}}"), "cwd: sub", "", "another folder"),
        (
            format!("{after}, {reads}, handoff: session, @}}"),
            "retry: {max: 1, on: [timeout]}",
            "",
            "new conversation",
        ),
        (
            format!("{{id: a, run: 'x @'}}, {{id: b, run: x, depends_on: [a], {looped}}}"),
            "",
            "{{ feedback.b }}",
            "never tells",
        ),
        (
            format!("{fed}, {{id: c, @}}, {{id: b, run: x, depends_on: [a, c], {looped}}}"),
            reads,
            "type: gate",
            "never runs that again",
        ),
        (
            "{id: a, run: x, worktree: v}, {id: b, merge: [v], worktree: w, @}".into(),
            "",
            "depends_on: [a]",
            "may merge before",
        ),
        (
            format!(
                "{{id: a, {reads}, output: {{properties: {{n: true}}}}}}, {{id: b, depends_on: [a], run: 'x {{{{ outputs.a.@ }}}}'}}"
            ),
            "m",
            "n",
            "no field `m`",
        ),
    ] {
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
        format!(
            "- {{id: {n}, depends_on: [{parent}], run: 'x {{{{ artifacts.{} }}}}'}}\n",
            n.saturating_sub(3)
        )
    };
    let source = format!("nodes:\n- {{id: 0, run: x}}\n{}", (1..400).map(node).collect::<String>());
    let shown = load("g.yaml", &source).unwrap().warnings.to_string();
    let doubted: Vec<_> =
        shown.lines().filter_map(|line| line.strip_prefix("warning: `")?.get(..3)).collect();
    assert_eq!(doubted, ["250", "251", "252"]);
}
