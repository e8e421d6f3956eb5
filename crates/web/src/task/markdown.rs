//! Markdown as a tree of plain data, which the page draws with text nodes.
//!
//! HTML stays text, an image is only a link, and a link leads only to an http or https address.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Serialize;

const MAX_CHARS: usize = 100_000;
/// What is nested deeper keeps its text, and loses its form.
const MAX_DEPTH: usize = 16;

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Node {
    Text(String),
    Element(Element),
}

#[derive(Default, Serialize)]
pub(crate) struct Element {
    kind: &'static str,
    children: Vec<Node>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    /// The first number of a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
}

pub(super) fn parse(whole: &str) -> Vec<Node> {
    let text = String::from_iter(whole.chars().take(MAX_CHARS));
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut nodes = children(&mut Parser::new_ext(&text, options), 0);
    if text.len() < whole.len() {
        nodes.push(element("cut", Vec::new()));
    }
    nodes
}

/// `None` for a text that is better shown as it was written: JSON, one that might be cut, and one with no markup.
pub(crate) fn parse_if_marked_up(text: &str) -> Option<Vec<Node>> {
    if text.len() > MAX_CHARS || serde_json::from_str::<serde_json::Value>(text).is_ok() {
        return None;
    }
    let nodes = parse(text);
    let is_marked_up = nodes.iter().any(has_markup);
    is_marked_up.then_some(nodes)
}

fn has_markup(node: &Node) -> bool {
    match node {
        Node::Text(_) => false,
        Node::Element(element) => {
            !matches!(element.kind, "paragraph" | "break") || element.children.iter().any(has_markup)
        }
    }
}

/// Reads up to the end of the element that has just begun.
fn children<'a>(events: &mut impl Iterator<Item = Event<'a>>, depth: usize) -> Vec<Node> {
    let (mut nodes, mut flattened) = (Vec::new(), 0_usize);
    while let Some(event) = events.next() {
        match event {
            Event::Start(_) if depth == MAX_DEPTH => flattened += 1,
            Event::End(_) if flattened > 0 => flattened -= 1,
            Event::Start(tag) => {
                nodes.push(Node::Element(Element { children: children(events, depth + 1), ..opened(tag) }));
            }
            Event::End(_) => break,
            Event::Code(code) => nodes.push(element("code", vec![Node::Text(code.to_string())])),
            Event::Rule => nodes.push(element("rule", Vec::new())),
            Event::SoftBreak | Event::HardBreak => nodes.push(element("break", Vec::new())),
            Event::TaskListMarker(is_done) => {
                nodes.push(Node::Text(if is_done { "☑ " } else { "☐ " }.into()))
            }
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => nodes.push(Node::Text(text.to_string())),
        }
    }
    nodes
}

fn element(kind: &'static str, children: Vec<Node>) -> Node {
    Node::Element(Element { kind, children, ..Element::default() })
}

fn opened(tag: Tag) -> Element {
    let kind = match tag {
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            let is_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
            let kind = if is_web { "link" } else { "reference" };
            return Element { kind, address: Some(dest_url.to_string()), ..Element::default() };
        }
        Tag::List(start) => return Element { kind: "list", start, ..Element::default() },
        Tag::Paragraph => "paragraph",
        Tag::Heading { .. } => "heading",
        Tag::BlockQuote(_) => "quote",
        Tag::CodeBlock(_) | Tag::HtmlBlock => "block",
        Tag::Item => "item",
        Tag::Table(_) => "table",
        Tag::TableHead => "head",
        Tag::TableRow => "row",
        Tag::TableCell => "cell",
        Tag::Emphasis => "emphasis",
        Tag::Strong => "strong",
        Tag::Strikethrough => "struck",
        _ => "plain",
    };
    Element { kind, ..Element::default() }
}
