//! Words. The parser is trusted to say where each piece lies; what a piece means is read from the source.

use shuck_ast as ast;

use super::{Lowering, outline};
use crate::shell::braces;
use crate::shell::budget::Bounded;
use crate::shell::expressions::runs_commands;
use crate::shell::tree::{Edit, Part, Word};
use crate::shell::variables::{is_name, is_name_char};

/// The parser takes `${a:-${b:-...}}` for plain text past this depth.
const MAX_NESTED_PARAMETERS: usize = 8;

/// What a backslash escapes between double quotes.
const QUOTED_ESCAPES: &str = "$`\"\\";

impl Lowering<'_> {
    pub(super) fn words<'w>(&mut self, words: impl IntoIterator<Item = &'w ast::Word>) -> Bounded<Vec<Word>> {
        words.into_iter().map(|word| self.word(word)).collect()
    }

    pub(super) fn word(&mut self, word: &ast::Word) -> Bounded<Word> {
        if !self.source(word.span).is_empty() {
            self.note(outline::Piece::Word, word.span);
        }
        let mut parts = Vec::new();
        self.parts(&word.parts, self.source(word.span), false, &mut parts)?;
        if braces::expands(&parts) {
            self.note_bash_only(self.source(word.span));
        }
        Ok(with_home(parts))
    }

    fn parts(
        &mut self,
        nodes: &[ast::WordPartNode],
        whole: &str,
        quoted: bool,
        parts: &mut Word,
    ) -> Bounded<()> {
        if !self.is_covered(whole, nodes.iter().map(|node| node.span)) {
            parts.push(Part::Unparsed(whole.into()));
        }
        nodes.iter().try_for_each(|node| self.part(node, quoted, parts))
    }

    /// Whether the pieces account for every byte, so that nothing was dropped.
    pub(super) fn is_covered(&self, whole: &str, mut pieces: impl Iterator<Item = ast::Span>) -> bool {
        let rest = pieces.try_fold(whole, |rest, span| {
            let piece = self.source(span);
            rest.strip_prefix(piece).or_else(|| rest.trim_start_matches("\\\n").strip_prefix(piece))
        });
        rest.is_some_and(|rest| rest.trim_start_matches("\\\n").is_empty())
    }

    fn part(&mut self, node: &ast::WordPartNode, quoted: bool, parts: &mut Word) -> Bounded<()> {
        use ast::WordPart as Piece;
        let source = self.source(node.span);
        if matches!(
            node.kind,
            Piece::SingleQuoted { dollar: true, .. } | Piece::DoubleQuoted { dollar: true, .. }
        ) {
            self.note_bash_only(source);
        }
        match &node.kind {
            Piece::Literal(_) if quoted => parts.push(unescape_quoted(source, QUOTED_ESCAPES)),
            Piece::Literal(_) => unescape_bare(source, parts),
            Piece::SingleQuoted { value, .. } => {
                // Bash ends the string at an escaped NUL.
                parts
                    .push(Part::Quoted(value.slice(self.text).split('\0').next().unwrap_or_default().into()));
            }
            Piece::DoubleQuoted { parts: inner, .. } => {
                let between =
                    source.trim_start_matches('$').strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                // Text with no expansion needs nothing from the parser, which misplaces it after some escapes.
                match between.map(|text| unescape_quoted(text, QUOTED_ESCAPES)) {
                    Some(plain @ Part::Quoted(_)) => parts.push(plain),
                    Some(_) | None => self.parts(inner, between.unwrap_or(source), true, parts)?,
                }
            }
            Piece::Variable(name) => parts.push(self.variable(name, node.span, quoted)?),
            Piece::CommandSubstitution { .. } => parts.push(self.substitution(node.span, quoted)?),
            Piece::ProcessSubstitution { is_input, .. } => {
                parts.push(match source.get(2..).and_then(|rest| rest.strip_suffix(')')) {
                    Some(body) => Part::Pipe { body: self.fragment(body, node.span)?, is_read: *is_input },
                    None => Part::Unparsed(source.into()),
                });
            }
            Piece::ArithmeticExpansion { .. } => parts.push(self.arithmetic(node.span)?),
            Piece::Parameter(_)
            | Piece::ParameterExpansion { .. }
            | Piece::Length(_)
            | Piece::ArrayAccess(_)
            | Piece::ArrayLength(_)
            | Piece::ArrayIndices(_)
            | Piece::Substring { .. }
            | Piece::ArraySlice { .. }
            | Piece::IndirectExpansion { .. }
            | Piece::PrefixMatch { .. }
            | Piece::Transformation { .. } => parts.push(self.parameter(node.span, quoted)?),
            Piece::ZshQualifiedGlob(_) => parts.push(Part::Unparsed(source.into())),
        }
        Ok(())
    }

    /// The parser takes a `${` that is never closed for a variable too.
    pub(super) fn variable(&mut self, name: &str, span: ast::Span, quoted: bool) -> Bounded<Part> {
        if self.source(span).strip_prefix('$') == Some(name) {
            Ok(Part::Variable { name: name.into(), edit: Edit::None, quoted })
        } else {
            self.parameter(span, quoted)
        }
    }

    /// The parser drops syntax errors inside a substitution, so its text is parsed again by itself.
    pub(super) fn substitution(&mut self, span: ast::Span, quoted: bool) -> Bounded<Part> {
        let source = self.source(span);
        // Bash removes one level of these escapes between backticks, and the parser does not.
        let is_plain =
            |body: &&str| !["\\`", "\\\\", "\\$", "\\\""].iter().any(|escape| body.contains(escape));
        Ok(match between(source, "$(", ")").or(between(source, "`", "`").filter(is_plain)) {
            Some(body) => Part::Substitution { body: self.fragment(body, span)?, quoted },
            None => Part::Unparsed(source.into()),
        })
    }

    pub(super) fn arithmetic(&mut self, span: ast::Span) -> Bounded<Part> {
        let source = self.source(span);
        if !source.starts_with("$((") {
            self.note_bash_only(source);
        }
        match between(source, "$((", "))").or(between(source, "$[", "]")) {
            // `$((a) ; (b))` is a command substitution to bash.
            Some(body) if is_balanced(body) => self.opaque(body, span, true),
            Some(_) | None => Ok(Part::Unparsed(source.into())),
        }
    }

    pub(super) fn parameter(&mut self, span: ast::Span, quoted: bool) -> Bounded<Part> {
        let source = self.source(span);
        let is_misread = source.matches("${").count() > MAX_NESTED_PARAMETERS
            || (source.contains('\'') && may_substitute(source))
            || source.ends_with("@P}");
        let Some(body) = between(source, "${", "}")
            .filter(|body| !is_misread && is_closed(body) && !body.starts_with([' ', '\t', '\n', '|']))
        else {
            return Ok(Part::Unparsed(source.into()));
        };
        let (name, rest) = body.split_at(body.find(|c| !is_name_char(c)).unwrap_or(body.len()));
        Ok(match edit(rest) {
            Some(edit) if !name.is_empty() => Part::Variable { name: name.into(), edit, quoted },
            Some(_) | None if body == "@" => Part::Variable { name: body.into(), edit: Edit::None, quoted },
            Some(_) | None => self.opaque(body, span, false)?,
        })
    }

    /// Finds the substitutions in any syntax by reading it as a heredoc. Quotes mean nothing there, so this
    /// can find too many, but not too few.
    pub(super) fn opaque(&mut self, text: &str, span: ast::Span, is_arithmetic: bool) -> Bounded<Part> {
        const END: &str = "HOBBLE_END_OF_FRAGMENT";
        if text.contains(END) || (!is_arithmetic && (text.contains("<(") || text.contains(">("))) {
            return Ok(Part::Unparsed(text.into()));
        }
        if text.replace("\\\n", "").contains("$'") || text.contains("$[") {
            self.note_bash_only(text);
        }
        let mut inner = Vec::new();
        if may_substitute(text) {
            let body = self.fragment(&format!(": <<{END}\n{text}\n{END}\n"), span)?;
            inner.push(Part::Substitution { body, quoted: true });
        }
        Ok(Part::Opaque { text: text.into(), inner, is_arithmetic })
    }
}

fn between<'t>(text: &'t str, open: &str, close: &str) -> Option<&'t str> {
    text.strip_prefix(open)?.strip_suffix(close)
}

fn may_substitute(text: &str) -> bool {
    runs_commands(text) || text.contains("$\\\n")
}

/// Whether each `${` inside a `${...}` has a `}` of its own, and each quote an end. The old `$[` is
/// not followed.
fn is_closed(body: &str) -> bool {
    let (mut chars, mut quote) = (body.chars(), None);
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\\', None | Some('"')) if chars.as_str().is_empty() => return false,
            ('\\', None | Some('"')) => drop(chars.next()),
            (_, Some(open)) => quote = (c != open).then_some(open),
            ('\'' | '"', None) => quote = Some(c),
            _ => {}
        }
    }
    quote.is_none() && !body.contains("$[") && body.matches("${").count() <= body.matches('}').count()
}

fn is_balanced(text: &str) -> bool {
    let step = |depth: usize, c| match c {
        '(' => Some(depth + 1),
        ')' => depth.checked_sub(1),
        _ => Some(depth),
    };
    text.chars().try_fold(0, step).is_some()
}

/// What follows the name in `${name...}`, if it is simple enough to work out.
fn edit(rest: &str) -> Option<Edit> {
    if rest.is_empty() {
        return Some(Edit::None);
    }
    if rest.contains(['$', '`', '(']) {
        return None;
    }
    if [":-", ":=", ":?"].iter().any(|operator| rest.starts_with(operator)) {
        return Some(Edit::UnlessEmpty);
    }
    let operator = ["%%", "%", "##", "#"].into_iter().find(|operator| rest.starts_with(operator))?;
    let pattern =
        rest.strip_prefix(operator).filter(|pattern| !pattern.contains(['[', '\\', '"', '\'', '~']))?;
    Some(Edit::Trim {
        pattern: pattern.into(),
        from_end: operator.starts_with('%'),
        longest: operator.len() == 2,
    })
}

/// Text between double quotes or in a heredoc. An expansion left in it is one that the parser missed.
pub(super) fn unescape_quoted(source: &str, escapable: &str) -> Part {
    let mut text = String::with_capacity(source.len());
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        match (c, chars.clone().next()) {
            ('\\', Some(next)) if next == '\n' || escapable.contains(next) => {
                text.extend(chars.next().filter(|escaped| *escaped != '\n'));
            }
            _ if starts_expansion(c, chars.as_str()) || (c == '"' && escapable.contains(c)) => {
                return Part::Unparsed(source.into());
            }
            _ => text.push(c),
        }
    }
    Part::Quoted(text)
}

fn unescape_bare(source: &str, parts: &mut Word) {
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        match (c, parts.last_mut()) {
            ('\\', _) => match chars.next() {
                Some('\n') => {}
                escaped => parts.push(Part::Quoted(escaped.unwrap_or('\\').into())),
            },
            _ if starts_expansion(c, chars.as_str()) || "()'\"<>;&| \t\n".contains(c) => {
                return parts.push(Part::Unparsed(source.into()));
            }
            (_, Some(Part::Bare(text))) => text.push(c),
            _ => parts.push(Part::Bare(c.into())),
        }
    }
}

fn starts_expansion(c: char, rest: &str) -> bool {
    let opens = |next: char| next.is_ascii_alphanumeric() || "({[_@*#?$!-".contains(next);
    c == '`' || (c == '$' && rest.trim_start_matches("\\\n").starts_with(opens))
}

/// Turns a leading `~`, also after `name=`, into `$HOME`.
fn with_home(mut parts: Word) -> Word {
    let Some(Part::Bare(first)) = parts.first() else { return parts };
    let Some((before, after)) = first.split_once('~') else { return parts };
    let (user, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
    let is_quoted = rest.is_empty() && parts.len() > 1;
    if is_quoted || !(before.is_empty() || before.strip_suffix('=').is_some_and(is_name)) {
        return parts;
    }
    let name = match user {
        "" => "HOME".into(),
        "+" => "PWD".into(),
        other => format!("~{other}"),
    };
    let home = Part::Variable { name, edit: Edit::None, quoted: true };
    let replacement = [Part::Bare(before.into()), home, Part::Bare(rest.into())];
    parts.splice(..1, replacement);
    parts
}
