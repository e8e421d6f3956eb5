//! Finds and checks the `{{ ... }}` tokens in a field.

use std::sync::LazyLock;
use std::time::Duration;

use hobble_policy::Hinted;
use regex::Regex;

use super::fields::{Fields, Text, near_miss};
use super::{CommandKey, Reader};
use crate::diagnostics::Span;
use crate::quoting::HOLE;
use crate::template::{Piece, Token};
use crate::{CommandTemplate, NodeId, Template, duration};

/// Wider than the grammar, so that a token which nearly fits can be pointed out.
#[expect(clippy::unwrap_used, reason = "a fixed pattern, which every test of a template compiles")]
pub(super) static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\{\{\s*([A-Za-z]+)((?:\.[\w./-]+)?)\s*((?:\|[\w\s]*)*)\}\}").unwrap());
const KINDS: [&str; 7] = ["inputs", "answers", "artifacts", "outputs", "self", "feedback", "with"];

/// What a template belongs to.
#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub(super) node: Option<NodeId>,
    pub(super) timeout: Duration,
    /// Set where there is an item.
    pub(super) item_from_agent: Option<bool>,
}

impl Owner {
    /// Outside any node, only inputs are known.
    pub(super) const GRAPH: Self = Self { node: None, timeout: Duration::ZERO, item_from_agent: None };
}

impl Reader<'_> {
    /// Reads a template, and gives the place of each of its tokens.
    pub(super) fn template(&mut self, owner: Owner, field: Text) -> (Template, Vec<Span>) {
        let (mut pieces, mut spans) = (Vec::new(), Vec::new());
        let mut copied = 0;
        let mut unsearched = field.span;
        for found in TOKEN.captures_iter(field.text) {
            let (written, [kind, name, filters]) = found.extract();
            let name = name.strip_prefix('.').unwrap_or(name);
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

    pub(super) fn command(
        &mut self,
        owner: Owner,
        fields: &Fields,
        held_by: CommandKey,
    ) -> Option<CommandTemplate> {
        let key = match held_by {
            CommandKey::Run(_) => "run",
            CommandKey::Verify(_) => "command",
            CommandKey::Setup(_) => "setup",
        };
        let field = self.text(fields, key)?;
        if field.text.trim().is_empty() || field.text.contains(HOLE) {
            let message = format!("`{key}` is blank or holds a NUL byte");
            return self.refuse(field.span, message, "write a shell command");
        }
        let (template, spans) = self.template(owner, field);
        let (command, misfits) = CommandTemplate::new(template);
        for (span, misfit) in spans.into_iter().zip(misfits) {
            if let Some(Hinted { message, hint }) = misfit {
                self.report.error(span, message, hint.unwrap_or_default());
            }
        }
        self.commands.push((held_by, command.clone(), field.span));
        Some(command)
    }

    /// Finds a token in the source. `None` for one that YAML escaped or folded, and for those after it.
    pub(super) fn locate(&self, token: &str, unsearched: &mut Span) -> Option<Span> {
        let found = self.sources.at(*unsearched)?.find(token);
        let span =
            found.map(|at| Span { start: unsearched.start + at, end: unsearched.start + at + token.len() });
        unsearched.start = span.map_or(unsearched.end, |span| span.end);
        span
    }

    /// Reads one token. `None` leaves the text as it is written.
    fn token(&mut self, owner: Owner, span: Span, kind: &str, name: &str, filters: &[&str]) -> Option<Piece> {
        let token = match (kind, name, filters, owner.item_from_agent) {
            ("item", _, [] | ["inline"], Some(from_agent)) => {
                Token::Item { path: name.to_owned(), from_agent }
            }
            ("index", "", [], Some(_)) => Token::Index,
            ("item" | "index", .., Some(_)) => {
                let hint = "write `{{ item }}` or `{{ index }}`";
                return self.refuse(span, "this token takes no filter", hint);
            }
            ("item" | "index", ..) => {
                let hint = "it has a value only beside `for_each`, and never in `when`";
                self.report.warning(span, "there is no item here, so this stays as written", hint);
                return None;
            }
            (_, "", ..) => return None,
            ("inputs", _, [] | ["inline" | "raw"], _) => {
                if !self.inputs.contains_key(name) {
                    let message = format!("input `{name}` is not declared");
                    self.report.warning(span, message, "add it to `inputs`");
                }
                Token::Input { name: name.to_owned(), raw: filters == ["raw"] }
            }
            ("artifacts" | "outputs" | "feedback" | "answers" | "self", ..) if owner.node.is_none() => {
                return self.refuse(span, "only an input can stand here", "use `{{ inputs.NAME }}`");
            }
            ("artifacts" | "outputs", ..) if filters.contains(&"raw") => {
                return self.refuse(span, "text from an agent is never shell text", "remove `| raw`");
            }
            ("artifacts", _, [] | ["inline"], _) => {
                let node = self.artifact_of(owner, name, span)?;
                Token::Artifact { name: name.to_owned(), node, inline: !filters.is_empty() }
            }
            ("outputs", _, [] | ["inline"], _) => {
                let (name, path) = split_id(name, |id| self.by_name.contains_key(id));
                let node = self.artifact_of(owner, name, span)?;
                Token::Output { name: name.to_owned(), node, path: path.to_owned() }
            }
            ("answers", _, [], _) => {
                let node = self.find_node(name, span).filter(|node| self.gates.contains(node));
                let Some(node) = node else {
                    return self.refuse(span, "only a gate has an answer", "name a node with `type: gate`");
                };
                self.links.artifact_uses.push((node, owner.node?, span));
                Token::Answer { name: name.to_owned(), node }
            }
            ("feedback", _, [], _) => {
                let node = self.find_node(name, span)?;
                self.feedback_uses.push((owner.node?, node, span));
                Token::Feedback { name: name.to_owned(), node }
            }
            ("feedback", ..) => return self.refuse(span, "`feedback` takes no filter", "remove it"),
            ("self", "timeout", [], _) => return Some(Piece::Text(duration::spell(owner.timeout))),
            ("self", "previous", [], _) => Token::Previous,
            ("self", ..) => {
                let hint = "write `{{ self.timeout }}` or `{{ self.previous }}`";
                return self.refuse(span, "`self` has only `timeout` and `previous`, with no filter", hint);
            }
            _ => {
                let hint = match near_miss(kind, KINDS.into_iter())? {
                    "with" => "`with` has a meaning only in a fragment".to_owned(),
                    likely if likely != kind => format!("did you mean `{likely}.{name}`?"),
                    _ => "a token takes one filter: `inline`, or `raw` for an input".to_owned(),
                };
                self.report.warning(span, "this is not a token, so it stays as written", hint);
                return None;
            }
        };
        Some(Piece::Token(token))
    }

    pub(super) fn artifact_of(&mut self, owner: Owner, name: &str, span: Span) -> Option<NodeId> {
        let (user, maker) = (owner.node?, self.find_node(name, span)?);
        if user == maker {
            return self.refuse(span, "a node cannot use its own artifact", "use it in a later node");
        }
        if self.gates.contains(&maker) {
            return self.refuse(span, "a gate has no artifact", "name the node before the gate");
        }
        self.links.artifact_uses.push((maker, user, span));
        Some(maker)
    }
}

/// An id may hold dots, so it is the longest start of `ID.path` that is one.
pub(super) fn split_id(reference: &str, is_id: impl Fn(&str) -> bool) -> (&str, &str) {
    const MAX_DOTS: usize = 64;
    let cuts = reference.match_indices('.').take(MAX_DOTS);
    let cuts = cuts.filter_map(|(at, _)| Some((reference.get(..at)?, reference.get(at + 1..)?)));
    let found = cuts.chain([(reference, "")]).filter(|(id, _)| is_id(id)).last();
    found.or(reference.split_once('.')).unwrap_or((reference, ""))
}

fn text_piece(text: Option<&str>) -> Option<Piece> {
    text.filter(|text| !text.is_empty()).map(|text| Piece::Text(text.to_owned()))
}
