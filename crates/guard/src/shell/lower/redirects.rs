use shuck_ast as ast;

use super::Lowering;
use super::words::unescape_quoted;
use crate::shell::budget::Bounded;
use crate::shell::tree::{Edit, Part, Redirect, Word};

impl Lowering<'_> {
    pub(super) fn redirects(&mut self, redirects: &[ast::Redirect]) -> Bounded<Vec<Redirect>> {
        redirects.iter().filter_map(|redirect| self.redirect(redirect).transpose()).collect()
    }

    fn redirect(&mut self, redirect: &ast::Redirect) -> Bounded<Option<Redirect>> {
        use ast::RedirectKind as Operator;
        let is_descriptor = |number| redirect.fd_var.is_none() && redirect.fd.unwrap_or(number) == number;
        let (is_input, is_output) = (is_descriptor(0), is_descriptor(1));
        let target = match &redirect.target {
            ast::RedirectTarget::Heredoc(heredoc) => {
                return Ok(Some(Redirect::Text { is_input, text: self.heredoc(heredoc)? }));
            }
            ast::RedirectTarget::Word(word) => word,
        };
        // The parser makes up the `1` of `2>&1`, which then has no source.
        let names_descriptor = self.source(target.span).chars().all(|c| c.is_ascii_digit() || c == '-');
        Ok(Some(match redirect.kind {
            Operator::DupOutput if names_descriptor && is_output => Redirect::Divert,
            Operator::DupOutput | Operator::DupInput if names_descriptor => return Ok(None),
            Operator::Input | Operator::DupInput => Redirect::Read { is_input, path: self.word(target)? },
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
                Redirect::Text { is_input, text }
            }
        }))
    }

    fn heredoc(&mut self, heredoc: &ast::Heredoc) -> Bounded<Word> {
        use ast::HeredocBodyPart as Piece;
        let source = self.source(heredoc.body.span);
        let expands = heredoc.delimiter.expands_body;
        let pieces = &heredoc.body.parts;
        if expands && has_split_end(source, &heredoc.delimiter.cooked) {
            return Ok(vec![Part::Unparsed("a heredoc whose last line is split by a backslash".into())]);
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
                Piece::Variable(name) => {
                    Part::Variable { name: name.to_string(), edit: Edit::None, quoted: true }
                }
                Piece::CommandSubstitution { .. } => self.substitution(piece.span, true)?,
                Piece::ArithmeticExpansion { .. } => self.arithmetic(piece.span)?,
                Piece::Parameter(_) => self.parameter(piece.span, true)?,
            });
        }
        Ok(parts)
    }
}

/// Bash joins lines that end in a backslash before it looks for the end of a heredoc; the parser does not.
fn has_split_end(body: &str, delimiter: &str) -> bool {
    body.ends_with("\\\n")
        || (body.contains("\\\n")
            && body.replace("\\\n", "").lines().any(|line| line.trim_start() == delimiter))
}
