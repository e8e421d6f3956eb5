//! The first YAML document of a file, as a tree that keeps each value's place and spelling.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Marker, Parser, ScalarStyle};

use super::{MAX_FILE_BYTES, Reader};
use crate::diagnostics::Span;

const MAX_NESTING: usize = 64;
/// Bounds the tree as if every alias were written out, and with it all the work of reading it.
pub(crate) const MAX_EXPANDED_BYTES: usize = 256 << 20;
pub(crate) const BYTES_PER_VALUE: usize = 32;

/// A clone shares its parts.
#[derive(Clone)]
pub(crate) struct Value {
    pub(crate) span: Span,
    pub(crate) kind: Kind,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Null,
    Scalar { text: Rc<str>, quoted: bool },
    List(Rc<[Value]>),
    Mapping(Rc<[(Value, Value)]>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aliases {
    Allowed,
    Refused,
}

impl Value {
    pub(crate) fn quoted(text: &str, span: Span) -> Self {
        Self { span, kind: Kind::Scalar { text: text.into(), quoted: true } }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        if let Kind::Scalar { text, .. } = &self.kind { Some(text) } else { None }
    }

    pub(crate) fn unquoted(&self) -> Option<&str> {
        if let Kind::Scalar { text, quoted: false } = &self.kind { Some(text) } else { None }
    }

    pub(crate) fn items(&self) -> Option<&[Self]> {
        if let Kind::List(items) = &self.kind { Some(items) } else { None }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }
}

/// A list or mapping whose end has not been read yet.
struct Open {
    span: Span,
    anchor_id: usize,
    size_before: usize,
    /// The depth of its deepest item.
    depth: usize,
    items: Vec<Value>,
}

impl Reader<'_> {
    /// Adds the file to the sources, which the spans then point into.
    pub(super) fn parse(&mut self, file_name: &str, source: &str, aliases: Aliases) -> Option<Value> {
        if source.len() as u64 > MAX_FILE_BYTES {
            let start = self.sources.add(file_name, "");
            let message = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
            let hint = "split it, or move long text into files of its own";
            return self.refuse(Span { start, end: start }, message, hint);
        }
        let source = source.strip_prefix('\u{feff}').unwrap_or(source);
        let start = self.sources.add(file_name, source);
        let offset = |marker: &Marker| start + marker.byte_offset().unwrap_or_default();
        let mut open: Vec<Open> = Vec::new();
        // With each value's size and depth.
        let mut anchors: HashMap<usize, (Value, usize, usize)> = HashMap::new();
        let mut size = 0;
        let options = granit_parser::options! { emit_comments: false };
        for event in Parser::new_from_str_with_options(source, options) {
            let (event, span) = match event {
                Ok((event, span)) => (event, Span { start: offset(&span.start), end: offset(&span.end) }),
                Err(error) => {
                    let start = offset(error.marker());
                    let hint = "indent with spaces, and quote text that holds `: ` or starts with a symbol";
                    let message = format!("not valid YAML: {}", error.info());
                    return self.refuse(Span { start, end: start }, message, hint);
                }
            };
            // YAML would drop the `!` of `run: ! grep x`, and so turn the command's verdict around.
            if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
                let hint = "put the whole value in quotes";
                self.report.error(span, "YAML reads the `!` before this as a tag", hint);
            }
            let is_text = event.tag().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
            let (value, anchor_id, size_before, depth) = match event {
                Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                    if open.len() == MAX_NESTING {
                        let message = format!("nested more than {MAX_NESTING} deep");
                        return self.refuse(span, message, "flatten this value");
                    }
                    open.push(Open { span, anchor_id, size_before: size, depth: 0, items: Vec::new() });
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let Open { span, anchor_id, size_before, depth, items } = open.pop()?;
                    let kind = if matches!(event, Event::MappingEnd { .. }) {
                        let (pairs, _) = items.as_chunks();
                        Kind::Mapping(pairs.iter().map(|[key, value]| (key.clone(), value.clone())).collect())
                    } else {
                        Kind::List(items.into())
                    };
                    (Value { span, kind }, anchor_id, size_before, depth + 1)
                }
                Event::Scalar { value: text, style, anchor_id, .. } => {
                    let size_before = size;
                    size += text.len();
                    let quoted = is_text || !matches!(style, ScalarStyle::Plain { .. });
                    let is_null = !quoted && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                    let kind = if is_null { Kind::Null } else { Kind::Scalar { text: text.into(), quoted } };
                    (Value { span, kind }, anchor_id, size_before, 0)
                }
                Event::Alias { .. } if aliases == Aliases::Refused => {
                    return self.refuse(span, "a fragment cannot hold an alias", "write the value out");
                }
                Event::Alias { anchor_id, .. } => {
                    let Some((value, aliased_size, depth)) = anchors.get(&anchor_id) else {
                        return self.refuse(
                            span,
                            "this alias is inside the value that it names",
                            "remove it",
                        );
                    };
                    if open.len() + depth > MAX_NESTING {
                        let message = format!(
                            "with its aliases written out, this is nested more than {MAX_NESTING} deep"
                        );
                        return self.refuse(span, message, "flatten this value");
                    }
                    size += aliased_size;
                    (value.clone(), 0, size, *depth)
                }
                _ => continue,
            };
            size += BYTES_PER_VALUE;
            if size > MAX_EXPANDED_BYTES {
                let message = format!(
                    "with its aliases written out, the graph is over {} MiB",
                    MAX_EXPANDED_BYTES >> 20
                );
                return self.refuse(span, message, "use fewer aliases, or split the graph");
            }
            if anchor_id != 0 {
                anchors.insert(anchor_id, (value.clone(), size - size_before, depth));
            }
            match open.last_mut() {
                Some(parent) => {
                    parent.depth = parent.depth.max(depth);
                    parent.items.push(value);
                }
                None => return Some(value),
            }
        }
        Some(Value { span: Span { start, end: start }, kind: Kind::Null })
    }
}
