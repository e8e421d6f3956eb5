//! Copies a node with its `with` tokens filled in and its references renamed. Bound text is never searched.

use std::collections::{BTreeMap, HashSet};

use super::mapping;
use crate::diagnostics::Span;
use crate::load::Reader;
use crate::load::tokens::{TOKEN, split_id};
use crate::load::yaml::{BYTES_PER_VALUE, Kind, MAX_EXPANDED_BYTES, Value};

pub(super) type Bindings = BTreeMap<String, Value>;

/// One use of a fragment of several nodes.
pub(super) struct Scope<'a> {
    pub(super) prefix: &'a str,
    pub(super) ids: HashSet<&'a str>,
}

/// What happens to the ids that a node refers to.
#[derive(Clone, Copy)]
pub(super) enum Names<'a> {
    /// They stay, and may not reach into a fragment.
    Written,
    /// They stay, and may not be this one.
    Other(&'a str),
    Inside(&'a Scope<'a>),
    /// One that names a fragment of several nodes becomes its exit.
    Exits,
}

impl Reader<'_> {
    pub(super) fn rewrite_node(
        &mut self,
        node: &Value,
        names: Names,
        with: Option<&Bindings>,
    ) -> Option<Value> {
        let node = self.rewrite(node, names, with)?;
        let Some(fields) = self.entries(&node, "a node") else { return Some(node) };
        let is_own =
            matches!(&node.kind, Kind::Mapping(own) if own.iter().any(|(key, _)| key.text() == Some("use")));
        if !is_own {
            self.forbid(&fields, &["use"], "cannot arrive through `<<`", "write it on the node itself");
        }
        let renamed = fields.iter().map(|(key, value)| match (key.text, names) {
            ("depends_on", _) => (key, self.rename_ids(value, names)),
            ("when", _) => (key, self.rename_at(value, "node", names)),
            ("feedback", Names::Written | Names::Inside(_)) => (key, self.rename_at(value, "rerun", names)),
            _ => (key, value.clone()),
        });
        Some(mapping(node.span, renamed))
    }

    fn rename_at(&mut self, value: &Value, wanted: &str, names: Names) -> Value {
        let is_mapping = matches!(value.kind, Kind::Mapping(_));
        let Some(fields) = is_mapping.then(|| self.entries(value, "this")).flatten() else {
            return value.clone();
        };
        let renamed = fields
            .iter()
            .map(|(key, id)| (key, if key.text == wanted { self.rename_ids(id, names) } else { id.clone() }));
        mapping(value.span, renamed)
    }

    fn rename_ids(&mut self, value: &Value, names: Names) -> Value {
        match &value.kind {
            Kind::Scalar { text, .. } => Value::quoted(&self.rename(text, value.span, names), value.span),
            Kind::List(ids) => {
                let ids = ids.iter().map(|id| self.rename_ids(id, names)).collect();
                Value { span: value.span, kind: Kind::List(ids) }
            }
            Kind::Null | Kind::Mapping(_) => value.clone(),
        }
    }

    fn rename(&mut self, id: &str, span: Span, names: Names) -> String {
        let (message, hint) = match names {
            Names::Inside(scope) if scope.ids.contains(id) => return format!("{}/{id}", scope.prefix),
            Names::Exits => return self.exit_of(id).to_owned(),
            Names::Inside(_) => ("is no node of this fragment", "pass outside values in through `with`"),
            Names::Written if id.contains('/') => ("reaches into a fragment", "name the node that uses it"),
            Names::Other(own) if id == own => ("cannot be given its own artifact", "name an earlier node"),
            Names::Written | Names::Other(_) => return id.to_owned(),
        };
        self.report.error(span, format!("`{id}` {message}"), hint);
        self.expansion.incomplete = true;
        id.to_owned()
    }

    /// Copies a value of a fragment, with its names and substitutions filled in. `None` once the graph has
    /// grown too large.
    pub(super) fn rewrite(&mut self, value: &Value, names: Names, with: Option<&Bindings>) -> Option<Value> {
        self.charge(BYTES_PER_VALUE, value.span)?;
        let kind = match &value.kind {
            Kind::Null => Kind::Null,
            Kind::Scalar { .. } => return self.rewrite_text(value, names, with),
            Kind::List(items) => {
                Kind::List(items.iter().map(|item| self.rewrite(item, names, with)).collect::<Option<_>>()?)
            }
            Kind::Mapping(entries) => {
                let entries =
                    entries.iter().map(|(key, value)| Some((key.clone(), self.rewrite(value, names, with)?)));
                Kind::Mapping(entries.collect::<Option<_>>()?)
            }
        };
        Some(Value { span: value.span, kind })
    }

    fn rewrite_text(&mut self, value: &Value, names: Names, with: Option<&Bindings>) -> Option<Value> {
        let (text, quoted, span) = (value.text()?, value.unquoted().is_none(), value.span);
        self.charge(text.len(), span)?;
        let (mut rewritten, mut copied, mut unsearched) = (String::new(), 0, span);
        for found in TOKEN.captures_iter(text) {
            let (written, [kind, dotted, _]) = found.extract();
            let place = self.locate(written, &mut unsearched).unwrap_or(span);
            let Some(name) = dotted.strip_prefix('.') else { continue };
            let replacement = match (kind, with.and_then(|with| with.get(name))) {
                ("with", Some(bound)) if written == text => return Some(bound.clone()),
                ("with", Some(bound)) if bound.text().is_some() || bound.is_null() => {
                    bound.text().unwrap_or_default().to_owned()
                }
                ("with", Some(bound)) => {
                    let hint = format!("the fragment puts `{name}` inside longer text");
                    self.report.error(bound.span, "this must be text, not a list or a mapping", hint);
                    continue;
                }
                ("feedback", _) if matches!(names, Names::Exits) => continue,
                ("artifacts" | "feedback" | "outputs", _) => {
                    let id = if kind == "outputs" { self.id_in(name, names) } else { name };
                    let renamed = self.rename(id, place, names);
                    written.replacen(&format!(".{id}"), &format!(".{renamed}"), 1)
                }
                _ => continue,
            };
            self.charge(replacement.len(), span)?;
            rewritten += text.get(copied..found.get_match().start())?;
            rewritten += &replacement;
            copied = found.get_match().end();
        }
        rewritten += text.get(copied..)?;
        Some(Value { span, kind: Kind::Scalar { text: rewritten.into(), quoted } })
    }

    fn id_in<'r>(&self, reference: &'r str, names: Names) -> &'r str {
        let is_id = |id: &str| match names {
            Names::Inside(scope) => scope.ids.contains(id),
            Names::Other(own) => id == own,
            Names::Exits => self.expansion.exits.contains_key(id),
            Names::Written => id.contains('/'),
        };
        split_id(reference, is_id).0
    }

    fn charge(&mut self, bytes: usize, span: Span) -> Option<()> {
        if self.is_too_large() {
            return None;
        }
        self.expansion.bytes += bytes;
        if self.is_too_large() {
            let message =
                format!("with its fragments written out, the graph is over {} MiB", MAX_EXPANDED_BYTES >> 20);
            return self.refuse(span, message, "split the graph, or move long prompts into files");
        }
        Some(())
    }

    /// Whether the copies are over their limit. Each value is copied twice: into its place, and to rename the
    /// exits.
    pub(super) fn is_too_large(&self) -> bool {
        self.expansion.bytes > 2 * MAX_EXPANDED_BYTES
    }
}
