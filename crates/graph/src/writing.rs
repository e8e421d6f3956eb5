//! A graph as YAML that is pleasant to edit.

use std::collections::BTreeSet;

use hobble_policy::printable;
use serde_json::Value;

use crate::load::GRAPH_KEYS;
use crate::load::node::NODE_KEYS;

/// The loader reads from it exactly what it would from the JSON.
pub fn as_yaml(graph: &Value) -> String {
    let mut text = String::new();
    write(graph, "", &mut text);
    format!("{}\n", text.trim_start())
}

/// `text`, which [`as_yaml`] wrote, with `new` for each key's value that is the string `old`.
pub fn replace_value(text: &str, old: &str, new: &str) -> String {
    let written = |value: &str, indent: &str| {
        let mut text = ":".to_owned();
        write(&value.into(), indent, &mut text);
        text + "\n"
    };
    let indents = text.lines().map(|line| line.len() - line.trim_start_matches(' ').len());
    let indents = BTreeSet::from_iter(indents).into_iter().rev().map(|width| " ".repeat(width));
    // On one line, it fits at any depth.
    let new = format!(": {}\n", string(new));
    indents.fold(text.to_owned(), |text, indent| text.replace(&written(old, &indent), &new))
}

/// What follows the colon of a key, whose own keys stand at `indent`.
fn write(value: &Value, indent: &str, text: &mut String) {
    let deeper = format!("{indent}  ");
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let order = if indent.is_empty() { GRAPH_KEYS } else { NODE_KEYS };
            let mut fields = Vec::from_iter(fields);
            fields.sort_by_key(|(key, _)| order.iter().position(|known| known == key));
            for (key, value) in fields {
                text.push_str(&format!("\n{indent}{}:", string(key)));
                write(value, &deeper, text);
            }
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for item in items {
                let mut own = String::new();
                write(item, &deeper, &mut own);
                text.push_str(&format!("\n{indent}- {}", own.trim_start()));
            }
        }
        Value::String(lines) if fits_a_block(lines) => {
            text.push_str(if lines.ends_with('\n') { " |" } else { " |-" });
            for line in lines.lines() {
                text.extend(["\n", if line.is_empty() { "" } else { indent }, line]);
            }
        }
        _ => text.extend([" ", &on_one_line(value)]),
    }
}

fn on_one_line(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(on_one_line)).join(", ")),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| format!("{}: {}", string(key), on_one_line(value)));
            format!("{{{}}}", Vec::from_iter(fields).join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn fits_a_block(text: &str) -> bool {
    let inner = text.strip_suffix('\n').unwrap_or(text);
    inner.contains('\n') && inner.trim() == inner && inner.chars().all(|c| c == '\n' || is_visible(c))
}

fn string(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !["null", "true", "false"].contains(&text.to_lowercase().as_str());
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if is_visible(c) => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    });
    if is_word { text.to_owned() } else { format!("\"{}\"", escaped.collect::<String>()) }
}

/// The rest could end a line for YAML, or hide text from whoever reads the file.
fn is_visible(c: char) -> bool {
    let text = c.to_string();
    !c.is_control() && !"\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c) && printable(&text) == text
}
