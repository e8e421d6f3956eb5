//! Assignments and declarations.

use shuck_ast as ast;

use super::Lowering;
use super::outline::Piece;
use crate::shell::budget::Bounded;
use crate::shell::tree::{Assignment, Declaration, Edit, Kind, Part};

impl Lowering<'_> {
    pub(super) fn declaration(&mut self, clause: &ast::DeclClause) -> Bounded<Kind> {
        let mut it = Declaration {
            exports: clause.variant == "export",
            is_local: clause.variant == "local",
            is_readonly: clause.variant == "readonly",
            ..Declaration::default()
        };
        // These last only as long as the command, so they are expanded and not assigned.
        let prefixes =
            self.assignments(&clause.assignments)?.into_iter().map(|prefix| prefix.value).collect();
        self.note(Piece::Word, clause.variant_span);
        if clause.variant == "declare" || clause.variant == "typeset" {
            self.note_bash_only(&clause.variant);
        }
        let mut flags = String::new();
        for operand in &clause.operands {
            match operand {
                ast::DeclOperand::Flag(flag) => {
                    self.note(Piece::Word, flag.span);
                    flags.push_str(self.source(flag.span));
                }
                ast::DeclOperand::Name(name) if name.subscript.is_none() => {
                    self.note(Piece::Word, name.span);
                    it.names.push(name.name.to_string());
                }
                ast::DeclOperand::Name(_) => return Ok(self.unparsed(clause.span)),
                ast::DeclOperand::Assignment(assignment) => it.assignments.push(self.assignment(assignment)?),
                ast::DeclOperand::Dynamic(word) => {
                    it.assignments.push(Assignment { name: String::new(), value: self.word(word)? });
                }
            }
        }
        // Other flags, such as `-n` and `-i`, change what an assignment means.
        let understood = if it.assignments.is_empty() { "-aAfFgprx" } else { "-aAgrx" };
        it.exports |= flags.contains('x');
        it.is_readonly |= flags.contains('r');
        let first = if flags.chars().all(|flag| understood.contains(flag)) {
            Kind::Evaluate(prefixes)
        } else {
            self.unparsed(clause.span)
        };
        Ok(Kind::Sequence(vec![self.node(first, clause.span), self.node(Kind::Declare(it), clause.span)]))
    }

    pub(super) fn assignments(&mut self, assignments: &[ast::Assignment]) -> Bounded<Vec<Assignment>> {
        assignments.iter().map(|assignment| self.assignment(assignment)).collect()
    }

    fn assignment(&mut self, assignment: &ast::Assignment) -> Bounded<Assignment> {
        self.note(Piece::Word, assignment.span);
        let name = assignment.target.name.to_string();
        let source = self.source(assignment.span);
        if assignment.append || assignment.target.subscript.is_some() {
            self.note_bash_only(source);
        }
        let mut value = match &assignment.value {
            ast::AssignmentValue::Scalar(word) if assignment.target.subscript.is_none() => self.word(word)?,
            ast::AssignmentValue::Scalar(_) => vec![self.opaque(source, assignment.span, false)?],
            ast::AssignmentValue::Compound(_) if !is_list(source) => vec![Part::Unparsed(source.into())],
            ast::AssignmentValue::Compound(_) => vec![self.opaque(source, assignment.span, false)?],
        };
        if assignment.append {
            value.insert(0, Part::Variable { name: name.clone(), edit: Edit::None, quoted: true });
        }
        Ok(Assignment { name, value })
    }
}

/// Whether `a=(...)` holds only words. The parser takes anything there, closed or not.
fn is_list(assignment: &str) -> bool {
    let Some(inside) = assignment.split_once("=(").and_then(|(_, rest)| rest.strip_suffix(')')) else {
        return false;
    };
    let (mut depth, mut quote, mut previous) = (0_usize, None, ' ');
    let mut chars = inside.chars();
    while let Some(c) = chars.next() {
        // A comment counts as a quote that a line end closes.
        match (c, quote) {
            ('\\', None | Some('"' | '`')) => drop(chars.next()),
            (_, Some(open)) => quote = (c != open).then_some(open),
            ('\'' | '"' | '`', None) => quote = Some(c),
            ('#', None) if previous.is_ascii_whitespace() => quote = Some('\n'),
            ('(', None) if previous == '$' || depth > 0 => depth += 1,
            (')', None) if depth > 0 => depth -= 1,
            ('(' | ')' | '<' | '>' | ';' | '&' | '|', None) if depth == 0 => return false,
            _ => {}
        }
        previous = c;
    }
    depth == 0 && quote.is_none()
}
