//! Tests through the public interface.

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
