//! Checks a reply against a node's `output`: the part of JSON Schema that describes data.

use std::collections::BTreeMap;
use std::sync::Arc;

use hobble_policy::printable_line;
use serde_json::Value;

use crate::go_regex::GoRegex;

const MAX_ERRORS: usize = 20;

#[derive(Clone, Debug)]
pub struct OutputSchema(pub(crate) Arc<(Value, Shape)>);

/// All of these must hold. As in JSON Schema, a rule says nothing about values of another type.
#[derive(Debug, Default)]
pub(crate) struct Shape {
    pub(crate) forbidden: bool,
    pub(crate) types: Vec<String>,
    pub(crate) allowed: Vec<Vec<Value>>,
    pub(crate) any_of: Vec<Shape>,
    pub(crate) properties: BTreeMap<String, Shape>,
    pub(crate) required: Vec<String>,
    pub(crate) other_properties: Option<Box<Shape>>,
    pub(crate) items: Option<Box<Shape>>,
    pub(crate) pattern: Option<GoRegex>,
    pub(crate) number: Bounds,
    pub(crate) length: Bounds,
    pub(crate) count: Bounds,
}

#[derive(Debug, Default)]
pub(crate) struct Bounds {
    pub(crate) min: Option<f64>,
    pub(crate) max: Option<f64>,
}

impl OutputSchema {
    /// As written, to show to the agent.
    pub fn json(&self) -> &Value {
        &self.0.0
    }

    /// False if a step of `path` is missing from a list of `properties`.
    pub(crate) fn describes(&self, path: &str) -> bool {
        let mut shape = &self.0.1;
        for step in path.split_terminator('.') {
            let others = shape.other_properties.as_deref().filter(|others| !others.forbidden);
            match shape.properties.get(step).or(others).or(shape.items.as_deref()) {
                Some(inner) => shape = inner,
                None => return shape.properties.is_empty(),
            }
        }
        true
    }

    /// The bare JSON, or what is wrong with it in words for the agent. It is the whole reply, or else the
    /// reply's last fenced block.
    pub fn check(&self, reply: &str) -> Result<String, Vec<String>> {
        let whole = reply.trim();
        let parse = |text| serde_json::from_str::<Value>(text).map(|value| (text, value));
        let (text, value) = parse(whole)
            .or_else(|error| last_fenced(whole).map_or(Err(error), parse))
            .map_err(|error| vec![format!("the reply is not JSON: {error}")])?;
        let mut errors = Vec::new();
        self.0.1.check(&value, "$", &mut errors);
        errors.truncate(MAX_ERRORS);
        if errors.is_empty() { Ok(text.to_owned()) } else { Err(errors) }
    }
}

fn last_fenced(reply: &str) -> Option<&str> {
    let (before, _) = reply.rsplit_once("\n```")?;
    let opened = before.rsplit_once("\n```").map(|(_, rest)| rest).or(before.strip_prefix("```"))?;
    Some(opened.split_once('\n')?.1.trim())
}

impl Shape {
    fn check(&self, value: &Value, at: &str, errors: &mut Vec<String>) {
        if errors.len() >= MAX_ERRORS {
            return;
        }
        errors.extend(self.faults(value).iter().map(|fault| printable_line(&format!("{at} {fault}"))));
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.items.iter().for_each(|shape| shape.check(item, &format!("{at}[{index}]"), errors));
        }
        for (name, field) in value.as_object().into_iter().flatten() {
            if let Some(shape) = self.properties.get(name).or(self.other_properties.as_deref()) {
                shape.check(field, &format!("{at}.{name:.64}"), errors);
            }
        }
    }

    /// Of the value itself, not of its parts.
    fn faults(&self, value: &Value) -> Vec<String> {
        if self.forbidden {
            return vec!["is not allowed".into()];
        }
        if !self.types.is_empty() && !self.types.iter().any(|name| has_type(value, name)) {
            return vec![format!("must be of type {}", self.types.join(" or "))];
        }
        let mut faults = Vec::new();
        for allowed in self.allowed.iter().filter(|allowed| !allowed.iter().any(|one| same(one, value))) {
            faults.push(format!("must be one of {}", Value::from(allowed.clone())));
        }
        if !self.any_of.is_empty() && !self.any_of.iter().any(|shape| shape.accepts(value)) {
            faults.push("fits none of the schemas in `anyOf`".into());
        }
        match value {
            Value::Number(number) => {
                faults.extend(number.as_f64().and_then(|n| self.number.fault(n, "be", "")))
            }
            Value::String(text) => {
                faults.extend(self.length.fault(text.chars().count() as f64, "have", " characters"));
                let unmet = self.pattern.iter().filter(|pattern| !pattern.is_match(text));
                faults.extend(unmet.map(|pattern| format!("must match `{}`", pattern.written())));
            }
            Value::Array(items) => faults.extend(self.count.fault(items.len() as f64, "have", " items")),
            Value::Object(fields) => {
                let missing = self.required.iter().filter(|name| !fields.contains_key(*name));
                faults.extend(missing.map(|name| format!("lacks `{name}`")));
            }
            Value::Null | Value::Bool(_) => {}
        }
        faults
    }

    fn accepts(&self, value: &Value) -> bool {
        let mut errors = Vec::new();
        self.check(value, "", &mut errors);
        errors.is_empty()
    }
}

impl Bounds {
    fn fault(&self, found: f64, verb: &str, unit: &str) -> Option<String> {
        let low = self.min.filter(|min| found < *min).map(|min| format!("must {verb} at least {min}{unit}"));
        low.or(self.max.filter(|max| found > *max).map(|max| format!("must {verb} at most {max}{unit}")))
    }
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            let is_whole = !number.is_f64() || number.as_f64().is_some_and(|n| n == n as i128 as f64);
            name == "number" || name == "integer" && is_whole
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

/// `1` and `1.0` are one number.
fn same(one: &Value, other: &Value) -> bool {
    one == other || (one.is_f64() || other.is_f64()) && one.as_f64() == other.as_f64()
}
