//! A graph that a model wrote. It says what to do, and never where or with what access.

mod rules;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::load::advice::can_write;
use crate::{Graph, Linted, as_text, lint, load};

/// All that the user has put at the planner's disposal.
#[derive(Default)]
pub struct Offer {
    pub inputs: BTreeSet<String>,
    /// The names of the repositories besides the project.
    pub repos: BTreeSet<String>,
    /// The text of each, by name.
    pub fragments: BTreeMap<String, String>,
}

/// A planner's graph that has passed every rule.
pub struct Plan {
    graph: Graph,
    nodes: Vec<PlannedNode>,
}

pub struct PlannedNode {
    /// The node in a graph file's keys, with any fragment written out and without the keys that the format
    /// lacks.
    pub keys: Map<String, Value>,
    /// The repository that it works in. `None` is the project.
    pub repo: Option<String>,
}

/// A fragment that a plan may cite.
pub struct Reusable<'a> {
    pub name: &'a str,
    pub description: String,
    pub substitutions: Vec<String>,
}

impl Plan {
    /// The first JSON object in a reply that has `nodes`.
    pub fn find_in(reply: &str) -> Option<Map<String, Value>> {
        reply.match_indices('{').find_map(|(at, _)| {
            let object = serde_json::Deserializer::from_str(reply.get(at..)?).into_iter().next()?.ok();
            object.filter(|object: &Map<String, Value>| object.contains_key("nodes"))
        })
    }

    /// The reasons for a refusal are in words for the planner.
    pub fn vet(mut written: Map<String, Value>, offer: &Offer) -> Result<Self, Vec<String>> {
        written.insert("inputs".into(), json!(offer.inputs));
        let (mut reasons, mut repos, mut reusing) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
        let nodes = written.get_mut("nodes").and_then(Value::as_array_mut).into_iter().flatten();
        for node in nodes.filter_map(Value::as_object_mut) {
            let id = node.get("id").map(as_text).unwrap_or_default();
            if node.contains_key("use") || node.contains_key("with") {
                reasons.push(format!("node `{id}` cannot set `use` or `with`"));
            }
            for (planners, files) in [("reuse", "use"), ("bind", "with")] {
                if let Some(value) = node.remove(planners) {
                    node.insert(files.into(), value);
                    reusing.insert(id.clone());
                }
            }
            match node.remove("repo").filter(|repo| !repo.is_null()).as_ref().map(as_text) {
                Some(repo) if offer.repos.contains(&repo) => drop(repos.insert(id, repo)),
                Some(repo) => {
                    reasons.push(format!("node `{id}` names `{repo}`, which is no `repo` on offer"))
                }
                None => {}
            }
        }
        let linted = lint("the plan", &format!("{:#}", Value::from(written)), &offer.fragments);
        let Linted { loaded, expanded, .. } = match linted {
            Ok(linted) => linted,
            Err(errors) => return Err([reasons, vec![errors.to_string()]].concat()),
        };
        let graph = loaded.graph;
        reasons.extend(rules::broken_by(&graph, offer));
        let writers = graph.nodes().iter().filter(|node| reusing.contains(&node.id) && can_write(node));
        reasons.extend(writers.map(|node| format!("node `{}` has `reuse`, so it may only read", node.id)));
        if !reasons.is_empty() {
            return Err(reasons);
        }
        let keys = expanded.get("nodes").and_then(Value::as_array).into_iter().flatten();
        let nodes = keys.filter_map(Value::as_object).zip(graph.nodes());
        let nodes =
            nodes.map(|(keys, node)| PlannedNode { keys: keys.clone(), repo: repos.remove(&node.id) });
        Ok(Self { nodes: nodes.collect(), graph })
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The planned nodes, in the order of the graph's.
    pub fn nodes(&self) -> &[PlannedNode] {
        &self.nodes
    }
}

impl Offer {
    /// The fragments of one node that only reads, and that a planner could have written itself.
    pub fn reusable(&self) -> impl Iterator<Item = Reusable<'_>> {
        self.fragments.keys().filter_map(|name| {
            let (description, substitutions) = load::describe_fragment(name, &self.fragments)?;
            let bind = Value::from_iter(substitutions.iter().map(|name| (name.as_str(), "text")));
            let nodes = json!([{"id": "trial", "reuse": name, "bind": bind}]);
            Plan::vet(Map::from_iter([("nodes".to_owned(), nodes)]), self).ok()?;
            Some(Reusable { name, description, substitutions })
        })
    }
}
