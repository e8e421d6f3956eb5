//! Replaces each node that has `use` with the nodes of its fragment, before anything else is checked.

mod file;
mod rewrite;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::fields::{Fields, Text};
use super::yaml::{Kind, Value};
use super::{Fragments, MAX_NODES, Reader};
use crate::Node;
use crate::diagnostics::Span;
use file::Body;
pub(super) use file::Fragment;
use rewrite::{Bindings, Names, Scope};

const MAX_DEPTH: usize = 3;
const USING_KEYS: &[&str] = &["id", "use", "with", "depends_on", "cwd", "worktree"];

#[derive(Default)]
pub(super) struct Expansion {
    /// The fragments by name, with `None` for one that could not be read.
    pub(super) files: BTreeMap<String, Option<Rc<Fragment>>>,
    /// A map from the id of a node that uses a fragment of several nodes, to the id of its exit.
    pub(super) exits: HashMap<String, String>,
    /// The fragments that are being expanded, outermost first.
    chain: Vec<String>,
    nodes: Vec<Value>,
    bytes: usize,
    /// Set when some node could not be expanded, so that a reference to it is no further mistake.
    incomplete: bool,
}

/// A fragment's description and its substitutions, if it is sound.
pub(crate) fn describe_fragment(name: &str, fragments: &dyn Fragments) -> Option<(String, Vec<String>)> {
    let mut reader = Reader { fragments: Some(fragments), ..Reader::default() };
    let fragment = reader.fragment(Text { text: name, span: Span::default() })?;
    Some((fragment.description.clone(), fragment.substitutions.clone()))
}

impl Reader<'_> {
    pub(super) fn expand(&mut self, written: Vec<&Value>) -> Option<Vec<Value>> {
        let mut uses_fragments = false;
        for node in &written {
            let Some(fields) = self.entries(node, "a node") else { continue };
            self.text(&fields, "id").map(|id| self.require_name(id, "an id"));
            uses_fragments |= fields.has("use");
        }
        if !uses_fragments {
            return Some(written.into_iter().cloned().collect());
        }
        for node in written {
            let node = self.rewrite_node(node, Names::Written, None)?;
            self.splice(&node, None);
        }
        let nodes = std::mem::take(&mut self.expansion.nodes);
        let nodes =
            nodes.iter().map(|node| self.rewrite_node(node, Names::Exits, None)).collect::<Option<_>>();
        nodes.filter(|_| !self.expansion.incomplete)
    }

    fn splice(&mut self, node: &Value, scope: Option<&Scope>) {
        if self.expansion.nodes.len() > MAX_NODES || self.is_too_large() {
            return;
        }
        let depth = self.expansion.chain.len();
        self.expansion.incomplete |= self.try_splice(node, scope).is_none();
        self.expansion.chain.truncate(depth);
    }

    fn try_splice(&mut self, node: &Value, scope: Option<&Scope>) -> Option<()> {
        let fields = self.entries(node, "a node")?;
        if !fields.has("use") {
            self.expansion.nodes.push(node.clone());
            return Some(());
        }
        let (fragment, bindings) = self.enter(&fields)?;
        match &fragment.body {
            Body::One(body) => {
                let node = self.overlay(node, body, &bindings, scope)?;
                self.expansion.nodes.push(node);
                Some(())
            }
            Body::Several { nodes, exit } => self.splice_several(&fields, nodes, exit, &bindings),
        }
    }

    /// Finds the fragment that a node uses, and adds it to the chain.
    fn enter(&mut self, fields: &Fields) -> Option<(Rc<Fragment>, Bindings)> {
        let name = self.text(fields, "use").filter(|name| self.require_name(*name, "a fragment's name"))?;
        self.forbid(fields, &["prompt"], "cannot stand beside `use`", "pass the text in through `with`");
        let chain = &self.expansion.chain;
        let path = format!("{} -> {}", chain.join(" -> "), name.text);
        if chain.iter().any(|outer| outer == name.text) {
            return self.refuse(name.span, format!("a fragment uses itself: {path}"), "remove one `use`");
        }
        if chain.len() == MAX_DEPTH {
            let message = format!("fragments are nested more than {MAX_DEPTH} deep: {path}");
            return self.refuse(name.span, message, "write one of them out");
        }
        let fragment = self.fragment(name)?;
        self.expansion.chain.push(name.text.to_owned());
        let bindings = self.bindings(fields, name, &fragment)?;
        Some((fragment, bindings))
    }

    fn bindings(&mut self, node: &Fields, name: Text, fragment: &Fragment) -> Option<Bindings> {
        let declared: Vec<&str> = fragment.substitutions.iter().map(String::as_str).collect();
        let bound = match node.get("with") {
            Some(with) => self.strict_fields(with, &format!("the fragment `{}`", name.text), &declared)?,
            None => Fields::none(name.span),
        };
        let bindings: Bindings =
            bound.iter().map(|(key, value)| (key.text.to_owned(), value.clone())).collect();
        let missing: Vec<&str> = declared.into_iter().filter(|key| !bindings.contains_key(*key)).collect();
        if !missing.is_empty() {
            let message = format!("the fragment `{}` needs a value for {}", name.text, missing.join(", "));
            return self.refuse(name.span, message, "add each under `with`");
        }
        Some(bindings)
    }

    /// Lays a node over its fragment. Each key of the using node replaces the body's whole value.
    fn overlay(
        &mut self,
        using: &Value,
        body: &Value,
        bindings: &Bindings,
        scope: Option<&Scope>,
    ) -> Option<Value> {
        let mut body =
            self.rewrite_node(body, scope.map_or(Names::Written, Names::Inside), Some(bindings))?;
        let fields = self.entries(&body, "`node`")?;
        if fields.has("use") {
            let (inner, bindings) = self.enter(&fields)?;
            let Body::One(inner) = &inner.body else {
                let message = "a fragment of one node cannot use one of several";
                return self.refuse(fields.key_span("use"), message, "give this fragment `nodes` and `exit`");
            };
            body = self.overlay(&body, inner, &bindings, scope)?;
        }
        let (below, above) = (self.entries(&body, "`node`")?, self.entries(using, "a node")?);
        let own = above.iter().filter(|(key, _)| !["use", "with"].contains(&key.text));
        Some(mapping(using.span, below.iter().chain(own).map(|(key, value)| (key, value.clone()))))
    }

    fn splice_several(
        &mut self,
        using: &Fields,
        nodes: &[(String, Value)],
        exit: &str,
        bindings: &Bindings,
    ) -> Option<()> {
        for (key, _) in using.iter().filter(|(key, _)| !USING_KEYS.contains(&key.text)) {
            let message = format!("`{}` cannot be set on a fragment of several nodes", key.text);
            self.report.error(key.span, message, "set it in the fragment, or pass it in through `with`");
        }
        let Some(id) = self.text(using, "id") else {
            return self.refuse(using.key_span("use"), "this node has no `id`", "give it one");
        };
        if self.expansion.exits.insert(id.text.to_owned(), format!("{}/{exit}", id.text)).is_some() {
            return self.refuse(id.span, format!("another node has the id `{}`", id.text), "rename one");
        }
        if let Some(with) = using.get("with") {
            self.rewrite(with, Names::Other(id.text), None);
        }
        let scope = Scope { prefix: id.text, ids: nodes.iter().map(|(id, _)| id.as_str()).collect() };
        for (inner_id, inner) in nodes {
            let inner = self.rewrite_node(inner, Names::Inside(&scope), Some(bindings))?;
            let fields = self.entries(&inner, "a node")?;
            let inherited =
                using.iter().filter(|(key, _)| ["depends_on", "cwd", "worktree"].contains(&key.text));
            let own = fields.iter().filter(|(_, value)| !value.is_null());
            let keys = inherited.chain(own).map(|(key, value)| (key, value.clone()));
            let span = fields.key_span("id");
            let id = (Text { text: "id", span }, Value::quoted(&format!("{}/{inner_id}", id.text), span));
            self.splice(&mapping(inner.span, keys.chain([id])), Some(&scope));
        }
        Some(())
    }

    /// Followed through nested fragments. Any other id stands for itself.
    fn exit_of<'a>(&'a self, id: &'a str) -> &'a str {
        self.expansion.exits.get(id).map_or(id, |exit| self.exit_of(exit))
    }

    /// What follows a fragment waits for its exit, so the exit must be settled once it has passed.
    pub(super) fn refuse_looping_exits(&mut self, nodes: &[Node], written: &[Fields]) {
        for (node, fields) in nodes.iter().zip(written) {
            let Some(feedback) = &node.feedback else { continue };
            for user in node.id.match_indices('/').filter_map(|(at, _)| node.id.get(..at)) {
                let exit = self.exit_of(user);
                let is_inside = |exit| feedback.body.binary_search(exit).is_ok();
                if exit != node.id && self.by_name.get(exit).is_some_and(is_inside) {
                    let message = format!("the fragment's exit `{exit}` lies inside this loop");
                    let hint = "make this node, or a later one, the exit";
                    self.report.error(fields.key_span("feedback"), message, hint);
                }
            }
        }
    }
}

/// The last value of a key wins.
fn mapping<'k>(span: Span, entries: impl Iterator<Item = (Text<'k>, Value)>) -> Value {
    let entries: BTreeMap<_, _> = entries.map(|(key, value)| (key.text, (key.span, value))).collect();
    let entries = entries.into_iter().map(|(key, (span, value))| (Value::quoted(key, span), value));
    Value { span, kind: Kind::Mapping(entries.collect()) }
}
