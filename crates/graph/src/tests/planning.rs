use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::check;
use crate::{Offer, Plan, as_yaml, lint};

fn offer() -> Offer {
    let fragment = |name: &str, tool: &str| {
        let node = format!("{{prompt: 'Look at {{{{ with.what }}}}', allowed_tools: [{tool}]}}");
        (name.to_owned(), format!("fragment: {name}\ndescription: d\nsubstitutions: [what]\nnode: {node}"))
    };
    let fragments = [fragment("look", "Read"), fragment("touch", "Edit")].into();
    Offer { inputs: ["x".into()].into(), repos: ["api".into()].into(), fragments }
}

fn vet(plan: &Value) -> Result<Plan, String> {
    Plan::vet(Plan::find_in(&plan.to_string()).unwrap(), &offer()).map_err(|reasons| reasons.join("\n"))
}

fn node(id: &str, more: Value) -> Value {
    let mut node = json!({"id": id, "prompt": "p", "allowed_tools": ["Read", "Bash(cargo *)", "Bash"]});
    node.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    node
}

#[test]
fn a_plan_cannot_choose_a_place_a_command_a_host_or_an_agent() {
    let plan = |more| json!({"nodes": [node("a", json!({})), node("b", more)]});
    vet(&plan(json!({"prompt": "{{ inputs.x }}", "repo": "api", "retry": {"max": 3}}))).unwrap();
    check("plans", |more| vet(&plan(serde_json::from_str(more).unwrap())).err().unwrap_or_default());
    let setup = json!({"worktrees": {"w": {"setup": "id"}}, "nodes": [node("a", json!({}))]});
    assert!(vet(&setup).err().unwrap().contains("worktrees"));
    let terms = json!({"terms": {"allow": ["push"]}, "nodes": [node("a", json!({}))]});
    assert!(vet(&terms).err().unwrap().contains("`terms`"));
    let unknown = vet(&plan(json!({"grants": ["push"]}))).unwrap();
    assert!(!unknown.nodes()[1].keys.contains_key("grants"));
}

#[test]
fn a_loop_covers_what_it_judges_where_it_can() {
    let plan = |rerun: &str| {
        let judge = json!({"depends_on": ["b", "c"], "feedback": {"rerun": rerun, "max": 1}});
        let b = node("b", json!({"depends_on": ["a"], "prompt": "{{ feedback.d }}"}));
        json!({"nodes": [node("a", json!({})), b, node("c", json!({"depends_on": ["a"]})), node("d", judge)]})
    };
    assert!(vet(&plan("b")).err().unwrap().contains("rerun `a`"));
    vet(&plan("a")).unwrap();
}

#[test]
fn only_a_fragment_that_reads_is_on_offer() {
    assert_eq!(Vec::from_iter(offer().reusable().map(|fragment| fragment.name)), ["look"]);
    let plan = vet(&json!({"nodes": [{"id": "a", "reuse": "look", "bind": {"what": "it"}}]})).unwrap();
    assert_eq!(plan.nodes()[0].keys["prompt"], "Look at it");
}

#[test]
fn a_plan_is_found_among_other_text() {
    let found = Plan::find_in("Use {x} or {\"a\": 1}:\n```json\n{\"nodes\": []}\n```\nDone }");
    assert_eq!(found.map(Value::from), Some(json!({"nodes": []})));
}

#[test]
fn no_text_adds_a_key_to_the_yaml() {
    let pieces = [
        "\n", "\r", " ", "\t", "cwd: /", "- ", "#", "\"", "\\", "é", "\u{85}", "\u{2028}", "---", "null", "1",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let text: String = (0..random.usize(1..7)).map(|_| random.choice(pieces).unwrap()).collect();
        let output =
            json!({"anyOf": [{"const": text}, {"enum": [[{&text: 1}], {}]}], "properties": {&text: {}}});
        let graph = json!({"name": text, "nodes": [{"id": "a", "prompt": text, "output": output}]});
        let yaml = as_yaml(&graph);
        let read =
            lint("g", &yaml, &BTreeMap::new()).unwrap_or_else(|errors| panic!("{yaml}\n{errors}")).expanded;
        let node = &read["nodes"][0];
        assert!(read["name"] == text && node["prompt"] == text && node["output"] == output, "{yaml}");
    }
}
