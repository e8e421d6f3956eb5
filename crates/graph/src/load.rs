//! Reads a graph file and checks it, reporting every problem at once.

mod check;
mod fields;
mod flow;
mod links;
mod loops;
mod node;
mod output;
mod sessions;
mod tokens;
mod worktrees;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::num::NonZeroUsize;

use crate::diagnostics::{Report, Span};
use crate::go_regex::GoRegex;
use crate::yaml::{self, Kind, Value};
use crate::{Cli, Diagnostics, Graph, Input, NodeId, OnFail, Worktree};
use fields::Fields;
use links::Links;

pub const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_NODES: usize = 100_000;
const DEFAULT_CONCURRENCY: NonZeroUsize = NonZeroUsize::new(4).unwrap();
#[rustfmt::skip]
const GRAPH_KEYS: &[&str] = &[
    "name", "version", "description", "inputs", "concurrency", "on_fail", "budget_usd", "runtime", "model",
    "worktrees", "nodes",
];
const INPUT_KEYS: &[&str] = &["default", "description"];

#[derive(Debug)]
pub struct Loaded {
    pub graph: Graph,
    pub warnings: Diagnostics,
    /// The text of each fragment that was read, by name. With the file's own text, it loads the same graph again.
    pub fragments: BTreeMap<String, String>,
}

/// Gives the text of `fragments/NAME.yaml`. A name never holds `/` or starts with a dot.
pub trait Fragments {
    fn read(&self, name: &str) -> io::Result<String>;
}

impl Fragments for BTreeMap<String, String> {
    fn read(&self, name: &str) -> io::Result<String> {
        self.get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }
}

/// For a graph with no fragments beside it.
pub fn load(file_name: &str, source: &str) -> Result<Loaded, Diagnostics> {
    load_with(file_name, source, &BTreeMap::new())
}

/// `file_name` is only shown. On failure, the warnings come with the errors.
pub fn load_with(file_name: &str, source: &str, _: &dyn Fragments) -> Result<Loaded, Diagnostics> {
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
        Some(graph) if reader.report.error_count() == 0 => {
            Ok(Loaded { graph, warnings: diagnostics, fragments: BTreeMap::new() })
        }
        _ => Err(diagnostics),
    }
}

/// Its methods report what is wrong and carry on, so that one mistake does not hide the next.
#[derive(Default)]
struct Reader<'s> {
    source: &'s str,
    report: Report,
    inputs: BTreeMap<String, Input>,
    default_cli: Option<Cli>,
    default_model: Option<String>,
    worktrees: BTreeMap<String, Worktree>,
    gates: HashSet<NodeId>,
    /// Who uses the feedback of which node, and where.
    feedback_uses: Vec<(NodeId, NodeId, Span)>,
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
        self.inputs = self.inputs(&fields);
        self.default_cli = self.choice(&fields, "runtime", &[("claude", Cli::Claude), ("codex", Cli::Codex)]);
        self.default_model = self.model(&fields);
        let budget_usd = self.budget(&fields);
        let concurrency = self.integer(&fields, "concurrency", i64::MIN..=i64::MAX);
        let concurrency = concurrency.and_then(|count| NonZeroUsize::new(count.try_into().ok()?));
        let on_fail =
            self.choice(&fields, "on_fail", &[("halt", OnFail::Halt), ("continue", OnFail::Continue)]);

        let written = self.node_fields(&fields)?;
        // Every id first, since a node may name a later one.
        let names: Vec<&str> =
            written.iter().enumerate().map(|(index, node)| self.id(NodeId(index), node)).collect();
        self.worktrees(&fields, &written);
        let mut nodes: Vec<_> = written
            .iter()
            .zip(&names)
            .enumerate()
            .map(|(index, (node, name))| self.node(NodeId(index), name, node))
            .collect();
        self.links.check(&names, &mut self.report);
        self.sessions(&nodes, &written);
        self.loops(&mut nodes, &written);
        Some(Graph {
            name,
            concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
            on_fail: on_fail.unwrap_or(OnFail::Halt),
            budget_usd,
            inputs: std::mem::take(&mut self.inputs),
            worktrees: std::mem::take(&mut self.worktrees),
            nodes,
            by_name: std::mem::take(&mut self.by_name),
        })
    }

    fn inputs(&mut self, graph: &Fields) -> BTreeMap<String, Input> {
        let Some(mapping @ Value { kind: Kind::Mapping(_), .. }) = graph.get("inputs") else {
            return self.strings(graph, "inputs").into_iter().map(|name| (name, Input::default())).collect();
        };
        let mut inputs = BTreeMap::new();
        for (name, value) in self.entries(mapping, "`inputs`").iter().flat_map(Fields::iter) {
            let fields = if value.text().is_some() {
                let hint = "write `{default: ...}` or `{description: ...}`";
                self.report.error(value.span, "this could be a default or a description", hint);
                None
            } else {
                self.strict_fields(value, "an input", INPUT_KEYS)
            };
            let mut text = |key| Some(self.text(fields.as_ref()?, key)?.text.to_owned());
            inputs.insert(
                name.text.to_owned(),
                Input { default: text("default"), description: text("description") },
            );
        }
        inputs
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
        self.require_name(id, "an id");
        if fields.get("type").and_then(Value::text) == Some("gate") {
            self.gates.insert(node);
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
