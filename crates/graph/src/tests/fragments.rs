use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::check;
use crate::{lint, load_with};

const ONE: &str = "substitutions: [tool, grants]\nnode: {prompt: 'Run {{ with.tool }}', allowed_tools: '{{ with.grants }}', timeout: 1m}";
const PAIR: &str = "substitutions: [task]\nexit: check\nnodes:
- {id: do, prompt: '{{ with.task }} {{ feedback.check }}'}
- {id: check, depends_on: [do], use: one, with: {tool: '{{ outputs.do.tool }}', grants: [Read]}, feedback: {rerun: do, max: 1}}";

/// `f` is the fragment under test.
fn expand(nodes: &str, f: &str) -> Result<Value, String> {
    let file =
        |(name, body): (&str, &str)| (name.to_owned(), format!("fragment: {name}\ndescription: d\n{body}"));
    let deep = [("d1", "node: {use: d2}"), ("d2", "node: {use: d3}"), ("d3", "node: {run: x}")];
    let files: BTreeMap<_, _> =
        [("one", ONE), ("pair", PAIR), ("f", f)].into_iter().chain(deep).map(file).collect();
    let source = format!("nodes: [{nodes}]");
    let linted = lint("graphs/g.yaml", &source, &files).map_err(|errors| errors.to_string())?;
    load_with("again", &source, &linted.loaded.fragments).unwrap();
    Ok(linted.expanded["nodes"].clone())
}

#[test]
fn the_using_nodes_keys_replace_the_fragments() {
    let nodes =
        expand("{id: a, use: one, with: {tool: 1.10, grants: [Read]}, timeout: 5m}, {id: b, use: d1}", "")
            .unwrap();
    let a = &nodes[0];
    assert_eq!(json!([a["prompt"], a["allowed_tools"], a["timeout"]]), json!(["Run 1.10", ["Read"], "5m"]));
    assert_eq!(nodes[1], json!({"id": "b", "run": "x"}));
}

#[test]
fn nested_nodes_are_renamed_and_bound_text_is_not() {
    let nodes = expand(
        "{id: do, run: x}, {id: u, use: f, depends_on: [do], worktree: w, with: {t: '{{ artifacts.do }}'}},
         {id: z, depends_on: [u], run: 'x {{artifacts.u|inline}} {{ outputs.u.n }}', when: {node: u, equals: y}}",
        "substitutions: [t]\nexit: in\nnodes: [{id: in, use: pair, with: {task: '{{ with.t }}'}}]",
    );
    let keys = ["id", "depends_on", "worktree", "prompt", "run", "feedback", "when"];
    let brief = |node: &Value| keys.iter().filter_map(|key| node.get(key).cloned()).collect::<Value>();
    let expected = json!([
        ["do", "x"],
        ["u/in/do", ["do"], "w", "{{ artifacts.do }} {{ feedback.u/in/check }}"],
        ["u/in/check", ["u/in/do"], "w", "Run {{ outputs.u/in/do.tool }}", {"rerun": "u/in/do", "max": 1}],
        ["z", ["u/in/check"], "x {{artifacts.u/in/check|inline}} {{ outputs.u/in/check.n }}", {"node": "u/in/check", "equals": "y"}],
    ]);
    assert_eq!(nodes.unwrap().as_array().unwrap().iter().map(brief).collect::<Value>(), expected);
}

#[test]
fn a_wrong_use_is_an_error() {
    check("fragment-uses", |nodes| expand(nodes, "").unwrap_err());
}

#[test]
fn a_wrong_fragment_is_shown_in_its_own_file() {
    check("fragment-files", |body| expand("{id: out, run: x}, {id: u, use: f}", body).unwrap_err());
}
