use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Everywhere, cases, graph, node};
use crate::OutputSchema;
use crate::load::{self, check, flow, inputs, worktrees};

pub(super) fn schema(written: &str) -> OutputSchema {
    let written = serde_json::from_str::<Value>(written).map_or(written.to_owned(), |json| json.to_string());
    node(&format!("prompt: p, output: {written}")).output.unwrap()
}

#[test]
fn a_reply_is_checked_and_left_bare() {
    let schema = schema(
        "{type: object, required: [verdict], additionalProperties: false, properties: {\
         verdict: {enum: [good, bad]}, score: {type: integer, minimum: 1, maximum: 5}, \
         files: {type: array, maxItems: 2, items: {type: string, minLength: 2, pattern: '^s'}}, \
         note: {anyOf: [{type: 'null'}, {const: 1}]}}}",
    );
    assert_eq!(schema.json()["properties"]["score"], json!({"type": "integer", "minimum": 1, "maximum": 5}));
    let good = r#"{"verdict": "good", "score": 5.0, "files": ["sé"], "note": 1.0}"#;
    for reply in
        [format!(" {good}\n"), format!("```json\n{good}\n```"), format!("So:\n```\n{good}\n```\nBye")]
    {
        assert_eq!(schema.check(&reply).unwrap(), good);
    }
    for [reply, expected] in cases("replies") {
        assert_eq!(schema.check(&reply).unwrap_err().join("; "), expected);
    }
}

#[test]
fn a_field_is_picked_from_an_output() {
    for [token, artifact, expected] in cases("fields") {
        let nodes = "{id: a, run: x}, {id: a.b, run: x}, {id: c, depends_on: [a, a.b]";
        let graph = graph(&format!("nodes: [{nodes}, prompt: '{{{{ outputs.{token} }}}}'}}]"));
        let (prompt, _) = graph.nodes()[2].work.agent().unwrap();
        assert_eq!(prompt.render(&Everywhere(&artifact)).unwrap_or_else(|error| error.message), expected);
    }
}

#[test]
fn the_schema_for_editors_has_the_loaders_keys() {
    let schema: Value = serde_json::from_str(crate::SCHEMA).unwrap();
    let node = "/properties/nodes/items";
    for (pointer, keys) in [
        (String::new(), load::GRAPH_KEYS),
        ("/properties/inputs/anyOf/1/additionalProperties".into(), inputs::INPUT_KEYS),
        ("/properties/worktrees/additionalProperties".into(), worktrees::WORKTREE_KEYS),
        ("/properties/terms".into(), load::terms::TERMS_KEYS),
        ("/properties/terms/properties/limits".into(), load::node::LIMIT_KEYS),
        (node.into(), load::node::NODE_KEYS.strip_suffix(&["reuse", "bind"]).unwrap()),
        (format!("{node}/properties/limits"), load::node::LIMIT_KEYS),
        (format!("{node}/properties/when"), flow::WHEN_KEYS),
        (format!("{node}/properties/retry"), flow::RETRY_KEYS),
        (format!("{node}/properties/feedback"), flow::FEEDBACK_KEYS),
        (format!("{node}/properties/success_check"), check::CHECK_KEYS),
        (format!("{node}/properties/success_check/properties/verify"), check::VERIFY_KEYS),
    ] {
        let described = schema.pointer(&pointer).unwrap()["properties"].as_object().unwrap().keys();
        assert_eq!(BTreeSet::from_iter(described.map(String::as_str)), keys.iter().copied().collect());
    }
    let node = &schema.pointer(node).unwrap()["properties"];
    let causes = crate::Cause::NAMED.map(|(name, _)| name);
    assert_eq!(node["retry"]["properties"]["on"]["items"]["enum"], json!(causes));
    let modes: Value = load::node::PERMISSION_MODES.iter().map(|(name, _)| *name).collect();
    assert_eq!(node["permission_mode"]["enum"], modes);
}
