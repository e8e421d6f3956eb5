//! The inputs that a graph declares, and files that give them values.

use std::collections::BTreeMap;

use super::Reader;
use super::fields::Fields;
use super::yaml::{Aliases, Kind, Value};
use crate::{Diagnostics, Input};

pub(crate) const INPUT_KEYS: &[&str] = &["default", "description"];

/// A flat mapping in YAML or JSON. Each value keeps its spelling.
pub fn read_inputs(file_name: &str, source: &str) -> Result<BTreeMap<String, String>, Diagnostics> {
    let mut reader = Reader::default();
    let root = reader.parse(file_name, source, Aliases::Allowed);
    let fields = root.as_ref().and_then(|root| reader.entries(root, "an input file"));
    let mut inputs = BTreeMap::new();
    for (name, value) in fields.iter().flat_map(Fields::iter) {
        match value.text() {
            Some(text) => drop(inputs.insert(name.text.to_owned(), text.to_owned())),
            None => {
                let hint = "put the value in quotes; an empty one is \"\"";
                reader.report.error(name.span, format!("the value of `{}` must be text", name.text), hint);
            }
        }
    }
    if reader.report.error_count() == 0 { Ok(inputs) } else { Err(reader.report.render(&reader.sources)) }
}

impl Reader<'_> {
    pub(super) fn inputs(&mut self, graph: &Fields) -> BTreeMap<String, Input> {
        let Some(mapping @ Value { kind: Kind::Mapping(_), .. }) = graph.get("inputs") else {
            return self.strings(graph, "inputs").into_iter().map(|name| (name, Input::default())).collect();
        };
        let mut inputs = BTreeMap::new();
        for (name, value) in self.entries(mapping, "`inputs`").iter().flat_map(Fields::iter) {
            let fields = if value.text().is_some() {
                let hint = "write `{default: ...}` or `{description: ...}`";
                self.refuse(value.span, "this could be a default or a description", hint)
            } else {
                self.strict_fields(value, "an input", INPUT_KEYS)
            };
            let mut text = |key| Some(self.text(fields.as_ref()?, key)?.text.to_owned());
            let input = Input { default: text("default"), description: text("description") };
            inputs.insert(name.text.to_owned(), input);
        }
        inputs
    }
}
