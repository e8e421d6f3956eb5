//! A node's `output`. A keyword that hobble would not check is refused, never ignored.

use std::sync::Arc;

use super::Reader;
use super::fields::{Fields, suggest};
use super::yaml::Value;
use crate::OutputSchema;
use crate::output::{Bounds, Shape};

#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "type", "enum", "const", "anyOf", "properties", "required", "additionalProperties", "items", "pattern",
    "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems",
    // These only describe.
    "$schema", "$comment", "title", "description", "default", "examples", "format",
];
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

impl Reader<'_> {
    pub(super) fn output(&mut self, node: &Fields) -> Option<OutputSchema> {
        let written = node.get("output")?;
        Some(OutputSchema(Arc::new((self.json(written, true), self.shape(written)))))
    }

    fn shape(&mut self, written: &Value) -> Shape {
        if let Some(word @ ("true" | "false")) = written.unquoted() {
            return Shape { forbidden: word == "false", ..Shape::default() };
        }
        let Some(fields) = self.entries(written, "a schema") else { return Shape::default() };
        for (key, _) in fields.iter().filter(|(key, _)| !KEYWORDS.contains(&key.text)) {
            let hint = "fields go under `properties`; docs/graphs.md lists the keywords";
            let hint = suggest(key.text, KEYWORDS.iter().copied(), hint);
            self.report.error(key.span, format!("hobble does not check the keyword `{}`", key.text), hint);
        }
        let properties = fields.get("properties").and_then(|value| self.entries(value, "`properties`"));
        let properties = properties.iter().flat_map(Fields::iter);
        Shape {
            forbidden: false,
            types: self.types(&fields),
            allowed: self.allowed(&fields),
            any_of: self.list(&fields, "anyOf").into_iter().flatten().map(|one| self.shape(one)).collect(),
            properties: properties.map(|(name, value)| (name.text.to_owned(), self.shape(value))).collect(),
            required: self.strings(&fields, "required"),
            other_properties: fields.get("additionalProperties").map(|value| Box::new(self.shape(value))),
            items: fields.get("items").map(|value| Box::new(self.shape(value))),
            pattern: self.pattern(&fields, "pattern"),
            number: self.bounds(&fields, "minimum", "maximum"),
            length: self.bounds(&fields, "minLength", "maxLength"),
            count: self.bounds(&fields, "minItems", "maxItems"),
        }
    }

    fn types(&mut self, fields: &Fields) -> Vec<String> {
        let Some((key, written)) = fields.iter().find(|(key, _)| key.text == "type") else {
            return Vec::new();
        };
        let names = written.items().map_or(vec![written], |items| items.iter().collect());
        let known = |name: &&Value| name.text().filter(|name| TYPES.contains(name)).map(str::to_owned);
        names.iter().map(known).collect::<Option<_>>().unwrap_or_else(|| {
            let hint = "use object, array, string, number, integer, boolean, or \"null\" in quotes";
            self.report.error(key.span, "this is not a type of JSON Schema", hint);
            Vec::new()
        })
    }

    fn allowed(&mut self, fields: &Fields) -> Vec<Vec<serde_json::Value>> {
        self.list(fields, "enum");
        let listed = fields.get("enum").and_then(Value::items);
        let listed = listed.map(|items| items.iter().map(|item| self.json(item, true)).collect());
        let only = fields.iter().find(|(key, _)| key.text == "const");
        listed.into_iter().chain(only.map(|(_, value)| vec![self.json(value, true)])).collect()
    }

    fn bounds(&mut self, fields: &Fields, min: &str, max: &str) -> Bounds {
        Bounds { min: self.number(fields, min), max: self.number(fields, max) }
    }
}
