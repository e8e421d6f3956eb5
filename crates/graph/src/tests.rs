//! Tests through the public interface. Their tables are the text files in `tests/cases`.

mod commands;
mod corpus;
mod flow;
mod fragments;
mod linting;
mod loading;
mod outputs;
mod planning;
mod scheduling;

use crate::{Graph, Node, NodeId, Values, load};

/// Every input and every artifact has this value.
struct Everywhere<'a>(&'a str);

impl Values for Everywhere<'_> {
    fn input(&self, name: &str) -> Option<&str> {
        (name != "missing").then_some(self.0)
    }

    fn artifact_path(&self, node: NodeId) -> Option<String> {
        Some(format!("/run/{}.out", node.0))
    }

    fn artifact(&self, _: NodeId) -> Option<String> {
        Some(self.0.to_owned())
    }
}

/// The cases of a table. Each is a line, with `=>` between its columns, and `//` starts a comment. In a column, `⏎` is
/// a line break, `⇥` a tab and `⍽` a no-break space.
pub(crate) fn cases<const COLUMNS: usize>(table: &str) -> Vec<[String; COLUMNS]> {
    let text = std::fs::read_to_string(format!("{}/src/tests/cases/{table}.txt", env!("CARGO_MANIFEST_DIR")));
    let column = |text: &str| text.trim().replace('⏎', "\n").replace('⇥', "\t").replace('⍽', "\u{a0}");
    let case = |line: &str| Vec::from_iter(line.split("=>").map(column)).try_into().unwrap();
    let cases = Vec::from_iter(
        text.unwrap().lines().filter(|line| !line.is_empty() && !line.starts_with("//")).map(case),
    );
    assert!(!cases.is_empty(), "{table} has no cases");
    cases
}

/// Each case of a table is an input, and words that `shown` must give for it. No words mean that it gives nothing.
pub(crate) fn check(table: &str, shown: impl Fn(&str) -> String) {
    for [input, words] in cases(table) {
        let shown = shown(&input);
        assert!(shown.contains(&words) && shown.is_empty() == words.is_empty(), "{input}\n{shown}");
    }
}

fn graph(source: &str) -> Graph {
    load("g.yaml", source).unwrap_or_else(|errors| panic!("{source}\n{errors}")).graph
}

/// A graph of a node `a` and a node `b`, which depends on it and has these fields.
fn pair(fields: &str) -> String {
    format!("inputs: [x]\nnodes:\n- {{id: a, prompt: p}}\n- {{id: b, depends_on: [a], {fields}}}\n")
}

fn node(fields: &str) -> Node {
    graph(&pair(fields)).nodes()[1].clone()
}

fn errors(source: &str) -> String {
    load("g.yaml", source).map(|_| source).unwrap_err().to_string()
}
