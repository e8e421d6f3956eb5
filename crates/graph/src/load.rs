//! Reads a graph file and checks it, reporting every problem at once.

mod fields;
mod links;
mod node;
mod tokens;

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;

use crate::diagnostics::{Report, Span};
use crate::go_regex::GoRegex;
use crate::yaml::{self, Value};
use crate::{Diagnostics, Graph, NodeId, OnFail};
use fields::Fields;
use links::Links;

pub const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_NODES: usize = 100_000;
const DEFAULT_CONCURRENCY: NonZeroUsize = NonZeroUsize::new(4).unwrap();
const GRAPH_KEYS: &[&str] = &["name", "version", "description", "inputs", "concurrency", "on_fail", "nodes"];

#[derive(Debug)]
pub struct Loaded {
    pub graph: Graph,
    pub warnings: Diagnostics,
}

/// `file_name` is only shown. On failure, the warnings come with the errors.
pub fn load(file_name: &str, source: &str) -> Result<Loaded, Diagnostics> {
    let is_too_large = source.len() as u64 > MAX_FILE_BYTES;
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    let mut reader = Reader { source, ..Reader::default() };
    let graph = if is_too_large {
        let message = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
        reader.report.error(Span::default(), message, "split the graph, or move long prompts into files");
        None
    } else {
        yaml::parse(source, &mut reader.report).and_then(|root| reader.graph(&root))
    };
    let diagnostics = reader.report.render(file_name, source);
    match graph {
        Some(graph) if !reader.report.has_errors() => Ok(Loaded { graph, warnings: diagnostics }),
        _ => Err(diagnostics),
    }
}

/// Its methods report what is wrong and carry on, so that one mistake does not hide the next.
#[derive(Default)]
struct Reader<'s> {
    source: &'s str,
    report: Report,
    declared_inputs: HashSet<String>,
    by_name: HashMap<String, NodeId>,
    links: Links,
    patterns: HashMap<String, Result<GoRegex, String>>,
}

impl Reader<'_> {
    fn graph(&mut self, root: &Value) -> Option<Graph> {
        let fields = self.fields(root, "the graph", GRAPH_KEYS)?;
        let name = self.text(&fields, "name").map_or("", |name| name.text).to_owned();
        self.text(&fields, "version");
        self.text(&fields, "description");
        self.declared_inputs =
            self.texts(&fields, "inputs").iter().map(|name| name.text.to_owned()).collect();
        let concurrency = self.integer(&fields, "concurrency", i64::MIN..=i64::MAX);
        let concurrency = concurrency.and_then(|count| NonZeroUsize::new(count.try_into().ok()?));
        let on_fail =
            self.choice(&fields, "on_fail", &[("halt", OnFail::Halt), ("continue", OnFail::Continue)], &[]);

        let written = self.node_fields(&fields)?;
        // Every id first, since a node may name a later one.
        let names: Vec<&str> =
            written.iter().enumerate().map(|(index, node)| self.id(NodeId(index), node)).collect();
        let nodes: Vec<_> = written
            .iter()
            .zip(&names)
            .enumerate()
            .map(|(index, (node, name))| self.node(NodeId(index), name, node))
            .collect();
        self.links.check(&names, &mut self.report);
        Some(Graph {
            name,
            concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
            on_fail: on_fail.unwrap_or(OnFail::Halt),
            nodes: nodes.into_iter().collect::<Option<_>>()?,
            by_name: std::mem::take(&mut self.by_name),
        })
    }

    fn node_fields<'v>(&mut self, graph: &Fields<'v>) -> Option<Vec<Fields<'v>>> {
        let nodes = self.list(graph, "nodes")?;
        if nodes.is_empty() {
            let hint = "add `nodes:` with a list of nodes, each with an `id` and a `prompt` or `run`";
            self.report.error(graph.key_span("nodes"), "the graph has no nodes", hint);
        }
        if let Some(extra) = nodes.get(MAX_NODES) {
            self.report.error(extra.span, format!("the graph has more than {MAX_NODES} nodes"), "split it");
            return None;
        }
        Some(nodes.into_iter().filter_map(|node| self.fields(node, "a node", node::NODE_KEYS)).collect())
    }

    fn id<'v>(&mut self, node: NodeId, fields: &Fields<'v>) -> &'v str {
        if fields.get("id").is_none() {
            self.report.error(
                fields.key_span("id"),
                "this node has no `id`",
                "give it one, such as `id: build`",
            );
        }
        let Some(id) = self.text(fields, "id") else { return "" };
        let is_name = id.text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_name {
            let hint = "start with an ASCII letter or digit, and go on with those, `.`, `_` or `-`";
            self.report.error(id.span, format!("`{}` cannot be an id", id.text), hint);
        }
        if *self.by_name.entry(id.text.to_owned()).or_insert(node) != node {
            self.report.error(
                id.span,
                format!("an earlier node has the id `{}`", id.text),
                "rename one of them",
            );
        }
        id.text
    }

    fn find_node(&mut self, name: &str, span: Span) -> Option<NodeId> {
        // Searching every id for every mistake would take quadratic time.
        const MAX_SEARCHED: usize = 1000;
        let node = self.by_name.get(name).copied();
        if node.is_none() {
            let ids = (self.by_name.len() <= MAX_SEARCHED).then(|| self.by_name.keys().map(String::as_str));
            let hint = match ids.and_then(|ids| fields::near_miss(name, ids)) {
                Some(id) => format!("did you mean `{id}`?"),
                None => "name the `id` of a node in this file".to_owned(),
            };
            self.report.error(span, format!("there is no node `{name}`"), hint);
        }
        node
    }
}
