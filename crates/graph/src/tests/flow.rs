use std::time::Duration;

use serde_json::{Value, json};

use super::{Everywhere, cases, errors, graph, node};
use crate::{Cause, NodeId, Retry, Runtime, Values, Work, read_inputs};

#[test]
fn conditions_test_a_value_or_an_artifact() {
    for [when, value, expected] in cases("conditions") {
        let condition = node(&format!("run: x, when: {when}")).when.unwrap();
        assert_eq!(condition.holds(&Everywhere(&value)).unwrap().to_string(), expected, "{when}");
    }
}

#[test]
fn items_come_from_a_list_an_array_or_lines() {
    let items = |written: &str, value| {
        let list = node(&format!("run: x, for_each: {written}")).for_each.unwrap();
        list.items(&Everywhere(value)).map(Value::from).map_err(|error| error.message)
    };
    let token = "'{{ artifacts.a | inline }}'";
    assert_eq!(items("[3.10, {os: linux}]", ""), Ok(json!(["3.10", {"os": "linux"}])));
    assert_eq!(items(token, " [1, \"a\"]\n"), Ok(json!([1, "a"])));
    assert_eq!(items(token, "a b\r\n\r\nc\r\n"), Ok(json!(["a b", "c"])));
    assert_eq!(items(token, ""), Ok(json!([])));
    assert!(items(token, "[1,\n2").unwrap_err().contains("not a JSON array"));
    let many = "a\n".repeat(10_001);
    assert!(items(token, &many).unwrap_err().contains("more than 10000"));
}

#[test]
fn an_instance_in_a_loop_sees_its_values() {
    struct Round(Value);
    impl Values for Round {
        fn input(&self, _: &str) -> Option<&str> {
            None
        }
        fn feedback(&self, node: NodeId) -> Option<String> {
            Some(format!("from {}", node.0))
        }
        fn previous(&self) -> Option<String> {
            Some("before".into())
        }
        fn item(&self) -> Option<(usize, &Value)> {
            Some((2, &self.0))
        }
    }
    let prompt = "{{ index }} {{ item.os }} {{ item }} {{ feedback.b }} {{ self.previous }}";
    let node = node(&format!("prompt: '{prompt}', for_each: [x], feedback: {{rerun: a, max: 1}}"));
    let rendered = node.work.agent().unwrap().0.render(&Round(json!({"os": "linux"})));
    assert_eq!(rendered.unwrap(), r#"2 linux {"os":"linux"} from 1 before"#);
}

#[test]
fn the_graph_gives_defaults_to_its_nodes() {
    let graph = graph(
        "{model: opus, budget_usd: 5, inputs: {a: {default: 1.10}, b: {description: Which bug}},
          worktrees: {x: {from: '{{ inputs.a }}', setup: make}, y: {from: x}}, nodes: [
          {id: m, prompt: '{{ inputs.b }}', worktree: y, retry: {max: 2, on: [timeout], delay: 5s}, budget_usd: 0},
          {id: n, prompt: p, runtime: codex, hosts: [example.com], limits: {memory: 1GiB}},
          {id: o, merge: [y], worktree: z, depends_on: [m, m]}]}",
    );
    let [m, n, o] = graph.nodes() else { panic!() };
    assert_eq!((m.model.as_deref(), n.model.as_deref()), (Some("opus"), None));
    assert_eq!((graph.budget_usd, m.budget_usd), (Some(5.0), None));
    assert_eq!(m.retry, Retry { max: 2, on: [Cause::Timeout].into(), delay: Duration::from_secs(5) });
    assert_eq!(n.work.agent().unwrap().1, &Runtime::Cli(Some(hobble_policy::RuntimeName::Codex)));
    assert_eq!((n.hosts[0].name(), n.limits.unwrap().memory()), ("example.com", 1 << 30));
    assert!(matches!(&o.work, Work::Merge { sources, prompt: None, .. } if sources == &["y"]));
    assert_eq!(o.depends_on, [NodeId(0)]);
    assert_eq!(graph.worktrees["y"].parent(), Some("x"));
    assert_eq!(graph.bind([].into()).unwrap_err().message, "the graph needs --input b=...\n  b: Which bug");
    assert_eq!(graph.bind([("b".into(), "2".into())].into()).unwrap()["a"], "1.10");
}

#[test]
fn loops_nest_and_a_gate_may_end_one() {
    let graph = graph(
        "nodes: [{id: a, run: x}, {id: b, run: x, depends_on: [a], feedback: {rerun: a, max: 2}},
          {id: c, type: gate, depends_on: [b, d], feedback: {rerun: a, max: 1}}, {id: d, run: x}]",
    );
    let body = |at: usize| graph.nodes()[at].feedback.clone().unwrap().body;
    assert_eq!((body(1), body(2)), ([0, 1].map(NodeId).into(), [0, 1, 2].map(NodeId).into()));
    let nested = |count| {
        let node = |n| format!(", {{id: {n}, depends_on: [{}], feedback: {{rerun: 0, max: 1}}}}", n - 1);
        format!("nodes: [{{id: 0}}{}]", (1..=count).map(node).collect::<String>())
    };
    super::graph(&nested(16));
    assert!(errors(&nested(17)).contains("more than 16 loops"));
}

#[test]
fn an_input_file_keeps_each_spelling() {
    let expected = [("a".to_owned(), "1.10".to_owned()), ("b".to_owned(), "é\nno\n".to_owned())].into();
    for source in [
        "a: 1.10\nb: |\n  é\n  no\n",
        "\u{feff}a: 1.10\r\nb: |\r\n  é\r\n  no\r\n",
        r#"{"a":1.10,"b":"\u00e9\nno\n"}"#,
    ] {
        assert_eq!(read_inputs("in", source).unwrap(), expected);
    }
    for (source, expected) in
        [("a: [1]", "must be text"), ("a:", "must be text"), ("a=1", "a mapping"), ("a: 1\na: 2", "twice")]
    {
        assert!(read_inputs("in", source).unwrap_err().to_string().contains(expected), "{source}");
    }
}
