//! Reads a graph file and checks it, reporting every problem at once.

pub(crate) mod advice;
pub(crate) mod check;
mod commands;
mod evidence;
mod expanded;
mod fields;
pub(crate) mod flow;
mod fragments;
pub(crate) mod inputs;
mod links;
mod loops;
pub(crate) mod node;
mod output;
mod sessions;
pub(crate) mod terms;
mod tokens;
pub(crate) mod worktrees;
mod yaml;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::num::NonZeroUsize;

use hobble_policy::RuntimeName;

use crate::diagnostics::{Report, Sources, Span};
use crate::go_regex::GoRegex;
use crate::{CommandTemplate, Diagnostics, Graph, Input, NodeId, OnFail, Worktree};
pub use commands::{CommandKey, Commands};
use fields::Fields;
pub(crate) use fields::near_miss;
pub(crate) use fragments::describe_fragment;
use fragments::{Expansion, Fragment};
use links::Links;
use tokens::Owner;
use yaml::{Aliases, Value};

pub const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_NODES: usize = 100_000;
const DEFAULT_CONCURRENCY: NonZeroUsize = NonZeroUsize::new(4).unwrap();
#[rustfmt::skip]
pub(crate) const GRAPH_KEYS: &[&str] = &[
    "name", "version", "description", "goal", "must_change", "inputs", "concurrency", "on_fail", "budget_usd",
    "runtime", "model", "terms", "worktrees", "nodes",
];

#[derive(Debug)]
pub struct Loaded {
    pub graph: Graph,
    pub warnings: Diagnostics,
    pub commands: Commands,
    /// The text of each fragment that was read, by name. With the file's own text, it loads the same graph again.
    pub fragments: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Linted {
    pub loaded: Loaded,
    /// The description of each fragment that was read, by name.
    pub descriptions: BTreeMap<String, String>,
    /// The graph in the file's own keys, with its aliases and fragments written out.
    pub expanded: serde_json::Value,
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

/// Loads a graph that has no fragments beside it.
pub fn load(file_name: &str, source: &str) -> Result<Loaded, Diagnostics> {
    load_with(file_name, source, &BTreeMap::new())
}

/// `file_name` is only shown. On failure, the warnings come with the errors.
pub fn load_with(file_name: &str, source: &str, fragments: &dyn Fragments) -> Result<Loaded, Diagnostics> {
    Reader { fragments: Some(fragments), ..Reader::default() }.load(file_name, source)
}

/// Like `load_with`, with more warnings: those about what runs but may not be meant.
pub fn lint(file_name: &str, source: &str, fragments: &dyn Fragments) -> Result<Linted, Diagnostics> {
    let mut reader = Reader { fragments: Some(fragments), is_linting: true, ..Reader::default() };
    let loaded = reader.load(file_name, source)?;
    let descriptions = reader.fragments_read(|fragment| &fragment.description);
    Ok(Linted { loaded, descriptions, expanded: reader.expanded })
}

/// The state of one load. Its methods report what is wrong and carry on, so that one mistake does not hide
/// the next.
#[derive(Default)]
struct Reader<'f> {
    sources: Sources,
    report: Report,
    fragments: Option<&'f dyn Fragments>,
    expansion: Expansion,
    is_linting: bool,
    expanded: serde_json::Value,
    inputs: BTreeMap<String, Input>,
    default_cli: Option<RuntimeName>,
    default_model: Option<String>,
    worktrees: BTreeMap<String, Worktree>,
    gates: HashSet<NodeId>,
    /// Who uses the feedback of which node, and where.
    feedback_uses: Vec<(NodeId, NodeId, Span)>,
    by_name: HashMap<String, NodeId>,
    links: Links,
    commands: Vec<(CommandKey, CommandTemplate, Span)>,
    patterns: HashMap<String, Result<GoRegex, String>>,
}

impl Reader<'_> {
    fn load(&mut self, file_name: &str, source: &str) -> Result<Loaded, Diagnostics> {
        let root = self.parse(file_name, source, Aliases::Allowed);
        let graph = root.and_then(|root| self.graph(&root)).filter(|_| self.report.error_count() == 0);
        let warnings = self.report.render(&self.sources);
        let Some(graph) = graph else { return Err(warnings) };
        let commands = Commands {
            sources: std::mem::take(&mut self.sources),
            written: std::mem::take(&mut self.commands),
        };
        Ok(Loaded { graph, warnings, commands, fragments: self.fragments_read(|fragment| &fragment.text) })
    }

    fn fragments_read(&self, part: fn(&Fragment) -> &String) -> BTreeMap<String, String> {
        let files = self.expansion.files.iter();
        files.filter_map(|(name, fragment)| Some((name.clone(), part(fragment.as_ref()?).clone()))).collect()
    }

    fn graph(&mut self, root: &Value) -> Option<Graph> {
        let fields = self.fields(root, "the graph", GRAPH_KEYS)?;
        let name = self.text(&fields, "name").map_or("", |name| name.text).to_owned();
        self.text(&fields, "version");
        self.text(&fields, "description");
        self.inputs = self.inputs(&fields);
        let goal = self.filled_text(&fields, "goal").map(|goal| self.template(Owner::GRAPH, goal).0);
        self.default_cli = self.filled_text(&fields, "runtime").and_then(|name| self.spelled(name));
        self.default_model = self.argument(&fields, "model");
        let budget_usd = self.budget(&fields);
        let concurrency = self.integer(&fields, "concurrency", i64::MIN..=i64::MAX);
        let concurrency = concurrency.and_then(|count| NonZeroUsize::new(count.try_into().ok()?));
        let on_fail =
            self.choice(&fields, "on_fail", &[("halt", OnFail::Halt), ("continue", OnFail::Continue)]);

        let values = self.node_values(&fields)?;
        let written: Vec<_> =
            values.iter().filter_map(|node| self.fields(node, "a node", node::NODE_KEYS)).collect();
        // Every id first, since a node may name a later one.
        let names: Vec<&str> =
            written.iter().enumerate().map(|(index, node)| self.id(NodeId(index), node)).collect();
        self.worktrees(&fields, &written);
        let numbered = written.iter().zip(&names).enumerate();
        let mut nodes = Vec::from_iter(numbered.map(|(at, (node, name))| self.node(NodeId(at), name, node)));
        self.links.check(&names, &mut self.report);
        self.sessions(&nodes, &written);
        self.loops(&mut nodes, &written);
        self.refuse_looping_exits(&nodes, &written);
        let graph = Graph {
            name,
            goal,
            must_change: self.boolean(&fields, "must_change").unwrap_or(false),
            concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
            on_fail: on_fail.unwrap_or(OnFail::Halt),
            budget_usd,
            terms: self.terms(&fields),
            inputs: std::mem::take(&mut self.inputs),
            worktrees: std::mem::take(&mut self.worktrees),
            nodes,
            by_name: std::mem::take(&mut self.by_name),
        };
        if self.is_linting && self.report.error_count() == 0 {
            self.advise(&graph, &written);
            self.expanded = self.expanded(&fields, &written);
        }
        Some(graph)
    }

    fn node_values(&mut self, graph: &Fields) -> Option<Vec<Value>> {
        let written = self.list(graph, "nodes")?;
        if written.is_empty() {
            let hint = "add `nodes:` with a list of nodes, each with an `id` and a `prompt` or `run`";
            self.report.error(graph.key_span("nodes"), "the graph has no nodes", hint);
        }
        let too_many = format!("the graph has more than {MAX_NODES} nodes");
        if let Some(extra) = written.get(MAX_NODES) {
            return self.refuse(extra.span, &too_many, "split it");
        }
        let nodes = self.expand(written)?;
        if nodes.len() > MAX_NODES {
            return self.refuse(graph.key_span("nodes"), &too_many, "split it, or use fewer fragments");
        }
        Some(nodes)
    }

    /// Reports an error after which there is no value to give.
    fn refuse<T>(&mut self, span: Span, message: impl Into<String>, hint: impl Into<String>) -> Option<T> {
        self.report.error(span, message, hint);
        None
    }

    fn id<'v>(&mut self, node: NodeId, fields: &Fields<'v>) -> &'v str {
        if !fields.has("id") {
            let hint = "give it one, such as `id: build`";
            self.report.error(fields.key_span("id"), "this node has no `id`", hint);
        }
        let Some(id) = self.text(fields, "id") else { return "" };

        if fields.peek("type") == Some("gate") {
            self.gates.insert(node);
        }
        let is_first = *self.by_name.entry(id.text.to_owned()).or_insert(node) == node;
        if !is_first || self.expansion.exits.contains_key(id.text) {
            self.report.error(
                id.span,
                format!("another node has the id `{}`", id.text),
                "rename one of them",
            );
        }
        id.text
    }

    fn find_node(&mut self, name: &str, span: Span) -> Option<NodeId> {
        // Searching every id for every mistake would take quadratic time.
        const MAX_SEARCHED: usize = 1000;
        if let Some(node) = self.by_name.get(name) {
            return Some(*node);
        }
        if self.expansion.exits.contains_key(name) {
            let hint = "a loop begins and ends at single nodes; declare it inside the fragment";
            return self.refuse(span, format!("`{name}` stands for several nodes"), hint);
        }
        let ids =
            if self.by_name.len() <= MAX_SEARCHED { Vec::from_iter(self.by_name.keys()) } else { Vec::new() };
        let hint = fields::suggest(
            name,
            ids.into_iter().map(String::as_str),
            "name the `id` of a node in this file",
        );
        self.refuse(span, format!("there is no node `{name}`"), hint)
    }
}
