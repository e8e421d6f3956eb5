//! The first YAML document of a file, as a tree that keeps each value's place and spelling.

use std::borrow::Cow;
use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Marker, Parser, ScalarStyle};

use crate::diagnostics::{Report, Span};

const MAX_NESTING: usize = 64;
/// Bounds the tree as if every alias were written out, and with it all the work of reading it.
const MAX_EXPANDED_BYTES: usize = 256 << 20;
const BYTES_PER_VALUE: usize = 32;

pub(crate) struct Value<'s> {
    pub(crate) span: Span,
    pub(crate) kind: Kind<'s>,
}

pub(crate) enum Kind<'s> {
    Null,
    Scalar { text: Cow<'s, str>, quoted: bool },
    List(Vec<Rc<Value<'s>>>),
    Mapping(Vec<(Rc<Value<'s>>, Rc<Value<'s>>)>),
}

impl Value<'_> {
    pub(crate) fn text(&self) -> Option<&str> {
        if let Kind::Scalar { text, .. } = &self.kind { Some(text) } else { None }
    }

    pub(crate) fn unquoted(&self) -> Option<&str> {
        if let Kind::Scalar { text, quoted: false } = &self.kind { Some(text) } else { None }
    }

    pub(crate) fn items(&self) -> Option<&[Rc<Self>]> {
        if let Kind::List(items) = &self.kind { Some(items) } else { None }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }
}

/// A list or mapping whose end has not been read yet.
struct Open<'s> {
    span: Span,
    anchor_id: usize,
    size_before: usize,
    items: Vec<Rc<Value<'s>>>,
}

pub(crate) fn parse<'s>(source: &'s str, report: &mut Report) -> Option<Rc<Value<'s>>> {
    let offset = |marker: &Marker| marker.byte_offset().unwrap_or_default();
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, (Rc<Value>, usize)> = HashMap::new();
    let mut size = 0;
    for event in Parser::new_from_str_with_options(source, granit_parser::options! { emit_comments: false }) {
        let (event, span) = match event {
            Ok((event, span)) => (event, Span { start: offset(&span.start), end: offset(&span.end) }),
            Err(error) => {
                let start = offset(error.marker());
                let hint = "indent with spaces, and quote text that holds `: ` or starts with a symbol";
                report.error(Span { start, end: start }, format!("not valid YAML: {}", error.info()), hint);
                return None;
            }
        };
        // YAML would drop the `!` of `run: ! grep x`, and so turn the command's verdict around.
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            report.error(span, "YAML reads the `!` before this as a tag", "put the whole value in quotes");
        }
        let is_text = event.tag().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
        let (value, anchor_id, size_before) = match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if open.len() == MAX_NESTING {
                    report.error(span, format!("nested more than {MAX_NESTING} deep"), "flatten this value");
                    return None;
                }
                open.push(Open { span, anchor_id, size_before: size, items: Vec::new() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Open { span, anchor_id, size_before, items } = open.pop()?;
                let kind = if matches!(event, Event::MappingEnd { .. }) {
                    let (pairs, _) = items.as_chunks();
                    Kind::Mapping(pairs.iter().map(|[key, value]| (key.clone(), value.clone())).collect())
                } else {
                    Kind::List(items)
                };
                (Rc::new(Value { span, kind }), anchor_id, size_before)
            }
            Event::Scalar { value: text, style, anchor_id, .. } => {
                let size_before = size;
                size += text.len();
                let quoted = is_text || !matches!(style, ScalarStyle::Plain { .. });
                let is_null = !quoted && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let kind = if is_null { Kind::Null } else { Kind::Scalar { text, quoted } };
                (Rc::new(Value { span, kind }), anchor_id, size_before)
            }
            Event::Alias { anchor_id, .. } => {
                let Some((value, aliased_size)) = anchors.get(&anchor_id) else {
                    report.error(span, "this alias is inside the value that it names", "remove it");
                    return None;
                };
                size += aliased_size;
                (value.clone(), 0, size)
            }
            _ => continue,
        };
        size += BYTES_PER_VALUE;
        if size > MAX_EXPANDED_BYTES {
            let message =
                format!("with its aliases written out, the graph is over {} MiB", MAX_EXPANDED_BYTES >> 20);
            report.error(span, message, "use fewer aliases, or split the graph");
            return None;
        }
        if anchor_id != 0 {
            anchors.insert(anchor_id, (value.clone(), size - size_before));
        }
        match open.last_mut() {
            Some(parent) => parent.items.push(value),
            None => return Some(value),
        }
    }
    Some(Rc::new(Value { span: Span::default(), kind: Kind::Null }))
}
