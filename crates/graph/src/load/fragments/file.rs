//! One fragment file, and all that can be checked without knowing who uses it.

use std::collections::HashSet;
use std::rc::Rc;

use crate::load::Reader;
use crate::load::fields::{Fields, Text};
use crate::load::tokens::TOKEN;
use crate::load::yaml::{Aliases, Kind, Value};

const FRAGMENT_KEYS: &[&str] = &["fragment", "description", "substitutions", "node", "nodes", "exit"];

pub(in crate::load) struct Fragment {
    pub(in crate::load) text: String,
    pub(in crate::load) description: String,
    pub(super) substitutions: Vec<String>,
    pub(super) body: Body,
}

pub(super) enum Body {
    One(Value),
    Several { nodes: Vec<(String, Value)>, exit: String },
}

impl Reader<'_> {
    pub(super) fn fragment(&mut self, name: Text) -> Option<Rc<Fragment>> {
        if !self.expansion.files.contains_key(name.text) {
            let fragment = self.read_fragment(name).map(Rc::new);
            self.expansion.files.insert(name.text.to_owned(), fragment);
        }
        self.expansion.files.get(name.text)?.clone()
    }

    fn read_fragment(&mut self, name: Text) -> Option<Fragment> {
        let path = self.sources.beside_first(&format!("fragments/{}.yaml", name.text));
        let text = match self.fragments?.read(name.text) {
            Ok(text) => text,
            Err(error) => {
                let hint = "a fragment lies in the folder `fragments`, beside the graph file";
                return self.refuse(name.span, format!("cannot read {path}: {error}"), hint);
            }
        };
        let errors = self.report.error_count();
        let root = self.parse(&path, &text, Aliases::Refused)?;
        let fields = self.fields(&root, "a fragment", FRAGMENT_KEYS)?;
        if self.text(&fields, "fragment").is_none_or(|written| written.text != name.text) {
            let hint = format!("write `fragment: {}`", name.text);
            self.report.error(fields.key_span("fragment"), "`fragment` must be the file's name", hint);
        }
        let description = self.text(&fields, "description").map_or("", |written| written.text.trim());
        if description.is_empty() {
            let hint = "say in one line what it does";
            self.report.error(fields.key_span("description"), "a fragment needs a `description`", hint);
        }
        let substitutions = self.substitutions(&fields);
        let body = self.fragment_body(&fields).filter(|_| errors == self.report.error_count())?;
        Some(Fragment { text, description: description.to_owned(), substitutions, body })
    }

    fn substitutions(&mut self, file: &Fields) -> Vec<String> {
        let declared = self.texts(file, "substitutions");
        let names: HashSet<&str> = declared.iter().map(|name| name.text).collect();
        let mut unused = names.clone();
        let mut open: Vec<&Value> = ["node", "nodes"].iter().filter_map(|key| file.get(key)).collect();
        while let Some(value) = open.pop() {
            match &value.kind {
                Kind::List(items) => open.extend(items.iter()),
                Kind::Mapping(entries) => open.extend(entries.iter().map(|(_, value)| value)),
                Kind::Null | Kind::Scalar { .. } => {}
            }
            let mut unsearched = value.span;
            for found in TOKEN.captures_iter(value.text().unwrap_or_default()) {
                let (written, [kind, name, filters]) = found.extract();
                let span = self.locate(written, &mut unsearched).unwrap_or(value.span);
                let Some(name) = name.strip_prefix('.').filter(|_| kind.eq_ignore_ascii_case("with")) else {
                    continue;
                };
                unused.remove(name);
                if kind != "with" || !filters.is_empty() {
                    let hint = format!("write `{{{{ with.{name} }}}}`");
                    self.report.error(span, "a `with` token is in lower case and takes no filter", hint);
                } else if !names.contains(name) {
                    self.report.error(span, format!("`{name}` is not declared"), "add it to `substitutions`");
                }
            }
        }
        for name in &declared {
            if self.require_name(*name, "a substitution's name") && unused.contains(name.text) {
                self.report.warning(name.span, format!("`{}` is never used", name.text), "remove it");
            }
        }
        declared.iter().map(|name| name.text.to_owned()).collect()
    }

    fn fragment_body(&mut self, file: &Fields) -> Option<Body> {
        const BY_THE_USER: &str = "set it on the node that uses the fragment";
        if let Some(node) = file.get("node") {
            self.forbid(
                file,
                &["nodes", "exit"],
                "cannot stand beside `node`",
                "keep `node`, or `nodes` and `exit`",
            );
            let fields = self.entries(node, "`node`")?;
            self.forbid(
                &fields,
                &["id", "depends_on", "feedback", "cwd", "worktree"],
                "cannot be set in a fragment of one node",
                BY_THE_USER,
            );
            return Some(Body::One(node.clone()));
        }
        let (mut nodes, mut ids) = (Vec::new(), HashSet::new());
        for node in self.list(file, "nodes")? {
            let fields = self.entries(node, "a node")?;
            self.forbid(&fields, &["cwd", "worktree"], "cannot be set in a fragment", BY_THE_USER);
            if fields.has("depends_on") && self.list(&fields, "depends_on")?.is_empty() {
                self.forbid(&fields, &["depends_on"], "is empty", "remove it, to inherit the using node's");
            }
            let Some(id) = self.text(&fields, "id") else {
                return self.refuse(node.span, "this node has no `id`", "give it one");
            };
            if self.require_name(id, "an id") && !ids.insert(id.text) {
                self.report.error(id.span, format!("another node has the id `{}`", id.text), "rename one");
            }
            nodes.push((id.text.to_owned(), node.clone()));
        }
        match self.text(file, "exit").filter(|exit| ids.contains(exit.text)) {
            Some(exit) => Some(Body::Several { nodes, exit: exit.text.to_owned() }),
            None => {
                let message = "a fragment needs `node`, or `nodes` and an `exit` that names one of them";
                self.refuse(file.key_span("exit"), message, "the exit is the node that later nodes wait for")
            }
        }
    }
}
