//! Lowers a command's redirections and here-documents.

use std::ops::Range;

use shuck_ast as ast;

use super::words::unescape_quoted;
use super::{Lowering, outline};
use crate::shell::budget::Bounded;
use crate::shell::tree::{Part, Redirect, Word};
use crate::shell::variables::is_name_char;

impl Lowering<'_> {
    pub(super) fn redirects(&mut self, redirects: &[ast::Redirect]) -> Bounded<Vec<Redirect>> {
        redirects.iter().filter_map(|redirect| self.redirect(redirect).transpose()).collect()
    }

    /// Its bytes, with the descriptor in front. The parser takes the `3` of `3<<` for a word.
    pub(super) fn extent(&self, redirect: &ast::Redirect) -> Range<usize> {
        let (start, end) = (redirect.span.start.offset(), redirect.span.end.offset());
        let before = self.text.get(..start).unwrap_or_default();
        let rest = match before.strip_suffix('}') {
            Some(rest) => rest.trim_end_matches(is_name_char).strip_suffix('{').unwrap_or(before),
            None => before.trim_end_matches(|c: char| c.is_ascii_digit()),
        };
        let stands_alone = rest.is_empty()
            || (rest.ends_with([' ', '\t', '\n', ';', '&', '|', '(']) && !rest.ends_with(">&"));
        let is_escaped = rest.get(..rest.len().saturating_sub(1)).is_some_and(|rest| rest.ends_with('\\'));
        let takes_one = self.source(redirect.span).starts_with(['<', '>']);
        if takes_one && stands_alone && !is_escaped { rest.len()..end } else { start..end }
    }

    fn redirect(&mut self, redirect: &ast::Redirect) -> Bounded<Option<Redirect>> {
        use ast::RedirectKind as Operator;
        let extent = self.extent(redirect);
        let missed =
            self.text.get(extent.start..redirect.span.start.offset()).and_then(|digits| digits.parse().ok());
        let source = self.text.get(extent.clone()).unwrap_or_default();
        if redirect.fd_var.is_some() || is_bash_only(source) {
            self.note_bash_only(source);
        }
        self.pieces.push((extent, outline::Piece::Redirect));
        let number = |default| redirect.fd_var.is_none().then(|| missed.or(redirect.fd).unwrap_or(default));
        let (descriptor, is_output) = (number(0), number(1) == Some(1));
        let target = match &redirect.target {
            ast::RedirectTarget::Heredoc(heredoc) => {
                return Ok(Some(Redirect::Text { descriptor, text: self.heredoc(heredoc)? }));
            }
            ast::RedirectTarget::Word(word) => word,
        };
        // The parser makes up the `1` of `2>&1`, which then has no source.
        let names_descriptor = self.source(target.span).chars().all(|c| c.is_ascii_digit() || c == '-');
        Ok(Some(match redirect.kind {
            Operator::DupOutput if names_descriptor && is_output => Redirect::Divert,
            Operator::DupInput if names_descriptor => {
                let path =
                    vec![Part::Quoted(format!("/dev/fd/{}", self.source(target.span).trim_matches('-')))];
                Redirect::Read { descriptor, path }
            }
            // `/dev/stdout` would open it again, for writing.
            Operator::Input if matches!(descriptor, Some(1 | 2)) => {
                Redirect::Write { is_output: false, appends: true, path: self.word(target)? }
            }
            Operator::DupOutput if names_descriptor => return Ok(None),
            Operator::Input | Operator::DupInput => Redirect::Read { descriptor, path: self.word(target)? },
            Operator::Output | Operator::Clobber | Operator::OutputBoth | Operator::DupOutput => {
                Redirect::Write { is_output, appends: false, path: self.word(target)? }
            }
            Operator::Append => Redirect::Write { is_output, appends: true, path: self.word(target)? },
            Operator::ReadWrite => {
                Redirect::Write { is_output: false, appends: true, path: self.word(target)? }
            }
            Operator::HereString | Operator::HereDoc | Operator::HereDocStrip => {
                let mut text = self.word(target)?;
                text.push(Part::Quoted("\n".into()));
                Redirect::Text { descriptor, text }
            }
        }))
    }

    fn heredoc(&mut self, heredoc: &ast::Heredoc) -> Bounded<Word> {
        use ast::HeredocBodyPart as Piece;
        let source = self.source(heredoc.body.span);
        self.note(outline::Piece::Heredoc { end: heredoc.delimiter.cooked.to_string() }, heredoc.body.span);
        // The parser does not expand the second heredoc of a command.
        let expands = !self.source(heredoc.delimiter.span).replace("\\\n", "").contains(['\'', '"', '\\']);
        let pieces = &heredoc.body.parts;
        if expands && has_split_end(source, &heredoc.delimiter.cooked) {
            return Ok(vec![Part::Unparsed("a heredoc whose last line is split by a backslash".into())]);
        }
        if self.source(heredoc.delimiter.span).contains(['(', ')']) {
            return Ok(vec![Part::Unparsed("a heredoc whose end mark holds a bracket".into())]);
        }
        if self.enclosing.is_some() && heredoc.body.span.end.offset() >= self.text.len() {
            return Ok(vec![Part::Unparsed(
                "a heredoc that is still open where its substitution ends".into(),
            )]);
        }
        let mut parts = Vec::new();
        if expands && !self.is_covered(source, pieces.iter().map(|piece| piece.span)) {
            parts.push(Part::Unparsed(source.into()));
        }
        for piece in pieces {
            parts.push(match &piece.kind {
                Piece::Literal(text) if !expands => Part::Quoted(text.as_str(self.text, piece.span).into()),
                Piece::Literal(text) => {
                    let part = unescape_quoted(self.source(piece.span), "$`\\");
                    let has_tabs = heredoc.delimiter.strip_tabs && matches!(part, Part::Quoted(_));
                    if has_tabs { Part::Quoted(text.as_str(self.text, piece.span).into()) } else { part }
                }
                Piece::Variable(name) => self.variable(name, piece.span, true)?,
                Piece::CommandSubstitution { .. } => self.substitution(piece.span, true)?,
                Piece::ArithmeticExpansion { .. } => self.arithmetic(piece.span)?,
                Piece::Parameter(_) => self.parameter(piece.span, true)?,
            });
        }
        Ok(parts)
    }
}

/// To dash, `&>f` ends a command, the `10` of `10>f` is an argument, and `<<$'E'` ends at `$E`.
fn is_bash_only(redirect: &str) -> bool {
    let redirect = redirect.replace("\\\n", "");
    let operator = redirect.trim_start_matches(|c: char| c.is_ascii_digit());
    redirect.len() - operator.len() > 1
        || operator.starts_with('&')
        || operator.starts_with("<<") && operator.contains('$')
}

/// Bash joins lines that end in a backslash before it looks for the end of a heredoc; the parser does not.
fn has_split_end(body: &str, delimiter: &str) -> bool {
    body.ends_with("\\\n")
        || (body.contains("\\\n")
            && body.replace("\\\n", "").lines().any(|line| line.trim_start() == delimiter))
}
