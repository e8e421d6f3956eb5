//! Finds and checks the `{{ ... }}` tokens in a field.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::Reader;
use super::fields::{Fields, Text, near_miss};
use crate::diagnostics::Span;
use crate::quoting::HOLE;
use crate::template::{Piece, Token};
use crate::{CommandTemplate, NodeId, Template, duration};

/// Wider than the grammar, so that a token which nearly fits can be pointed out.
#[expect(clippy::unwrap_used, reason = "a fixed pattern, which every test of a template compiles")]
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\{\{\s*([A-Za-z]+)\.([\w./-]+)\s*((?:\|[\w\s]*)*)\}\}").unwrap());
const KINDS: [&str; 5] = ["inputs", "artifacts", "self", "feedback", "with"];

/// The node that a template belongs to.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub(super) node: NodeId,
    pub(super) timeout: Duration,
}

impl Reader<'_> {
    /// Also gives the place of each of the template's tokens.
    pub(super) fn template(&mut self, owner: Owner, field: Text) -> (Template, Vec<Span>) {
        let (mut pieces, mut spans) = (Vec::new(), Vec::new());
        let mut copied = 0;
        let mut unsearched = field.span;
        for found in TOKEN.captures_iter(field.text) {
            let (written, [kind, name, filters]) = found.extract();
            let span = self.locate(written, &mut unsearched).unwrap_or(field.span);
            let filters: Vec<&str> = filters.split('|').skip(1).map(str::trim).collect();
            let Some(piece) = self.token(owner, span, kind, name, &filters) else { continue };
            if matches!(piece, Piece::Token(_)) {
                spans.push(span);
            }
            pieces.extend(text_piece(field.text.get(copied..found.get_match().start())));
            pieces.push(piece);
            copied = found.get_match().end();
        }
        pieces.extend(text_piece(field.text.get(copied..)));
        (Template(pieces), spans)
    }

    pub(super) fn command(&mut self, owner: Owner, fields: &Fields, key: &str) -> Option<CommandTemplate> {
        let field = self.text(fields, key)?;
        if field.text.trim().is_empty() || field.text.contains(HOLE) {
            self.report.error(
                field.span,
                format!("`{key}` is blank or holds a NUL byte"),
                "write a shell command",
            );
            return None;
        }
        let (template, spans) = self.template(owner, field);
        let (command, misfits) = CommandTemplate::new(template);
        for ((token, span), unfit) in command.template().tokens().zip(spans).zip(misfits) {
            if let Some(unfit) = unfit {
                self.report.error(span, format!("{} {}", token.describe(), unfit.why()), unfit.hint());
            }
        }
        Some(command)
    }

    /// `None` for a token that YAML escaped or folded, and for those after it.
    fn locate(&self, token: &str, unsearched: &mut Span) -> Option<Span> {
        let found = self.source.get(unsearched.start..unsearched.end)?.find(token);
        let span =
            found.map(|at| Span { start: unsearched.start + at, end: unsearched.start + at + token.len() });
        unsearched.start = span.map_or(unsearched.end, |span| span.end);
        span
    }

    /// `None` leaves the text as it is written.
    fn token(&mut self, owner: Owner, span: Span, kind: &str, name: &str, filters: &[&str]) -> Option<Piece> {
        match (kind, name, filters) {
            ("inputs", _, [] | ["inline" | "raw"]) => {
                if !self.declared_inputs.contains(name) {
                    self.report.warning(
                        span,
                        format!("input `{name}` is not declared"),
                        "add it to `inputs`",
                    );
                }
                return Some(Piece::Token(Token::Input { name: name.to_owned(), raw: filters == ["raw"] }));
            }
            ("artifacts", _, [] | ["inline"]) => {
                let node = self.find_node(name, span)?;
                if node != owner.node {
                    self.links.add_artifact_use(owner.node, node, span);
                    let inline = !filters.is_empty();
                    return Some(Piece::Token(Token::Artifact { name: name.to_owned(), node, inline }));
                }
                self.report.error(span, "a node cannot use its own artifact", "use it in a later node");
            }
            ("artifacts", ..) if filters.contains(&"raw") => {
                self.report.error(span, "text from an agent is never shell text", "remove `| raw`");
            }
            ("self", "timeout", []) => return Some(Piece::Text(duration::spell(owner.timeout))),
            ("self", "previous", []) | ("feedback", ..) => {
                self.cannot_run_yet(span, &format!("{kind}.{name}"))
            }
            ("self", ..) => {
                self.report.error(
                    span,
                    "`self` has only `timeout`, with no filter",
                    "write `{{ self.timeout }}`",
                );
            }
            _ => {
                let hint = match near_miss(kind, KINDS.into_iter())? {
                    "with" => "`with` has a meaning only in a fragment".to_owned(),
                    likely if likely != kind => format!("did you mean `{likely}.{name}`?"),
                    _ => "a token takes one filter: `inline`, or `raw` for an input".to_owned(),
                };
                self.report.warning(span, "this is not a token, so it stays as written", hint);
            }
        }
        None
    }
}

fn text_piece(text: Option<&str>) -> Option<Piece> {
    text.filter(|text| !text.is_empty()).map(|text| Piece::Text(text.to_owned()))
}
