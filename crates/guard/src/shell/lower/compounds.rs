//! Groups, branches and loops.

use shuck_ast as ast;

use super::Lowering;
use super::outline::Piece;
use crate::shell::budget::Bounded;
use crate::shell::tree::{Edit, Kind, Part, Word};

impl Lowering<'_> {
    pub(super) fn compound(&mut self, compound: &ast::CompoundCommand, span: ast::Span) -> Bounded<Kind> {
        use ast::CompoundCommand as Compound;
        match compound {
            Compound::Subshell(body) => self.block(body).map(|body| Kind::Pipeline(vec![body])),
            Compound::BraceGroup(body) => self.statements(body),
            Compound::If(it) => self.branches(it),
            Compound::Case(it) => self.case(it),
            Compound::For(it) => self.for_each(it),
            Compound::While(it) => self.repeat(&it.condition, &it.body, span),
            Compound::Until(it) => self.repeat(&it.condition, &it.body, span),
            Compound::ArithmeticFor(it) => self.count(it),
            Compound::Arithmetic(it) => self.evaluate(it.span, true),
            Compound::Conditional(it) => self.evaluate(it.span, false),
            Compound::Time(it) => {
                self.note_bash_only("time");
                Ok(Kind::Sequence(it.command.iter().map(|it| self.statement(it)).collect::<Bounded<_>>()?))
            }
            Compound::Coproc(it) => {
                self.note_bash_only("coproc");
                self.statement(&it.body).map(|body| Kind::Pipeline(vec![body]))
            }
            // `select` needs a person at the keyboard, and the others are zsh.
            Compound::Select(_) | Compound::Repeat(_) | Compound::Foreach(_) | Compound::Always(_) => {
                Ok(self.unparsed(span))
            }
        }
    }

    fn evaluate(&mut self, span: ast::Span, is_arithmetic: bool) -> Bounded<Kind> {
        self.note(Piece::Test, span);
        self.note_bash_only(self.source(span));
        Ok(Kind::Evaluate(vec![vec![self.opaque(self.source(span), span, is_arithmetic)?]]))
    }

    fn branches(&mut self, it: &ast::IfCommand) -> Bounded<Kind> {
        let mut branches = vec![(self.block(&it.condition)?, self.block(&it.then_branch)?)];
        for (condition, body) in &it.elif_branches {
            branches.push((self.block(condition)?, self.block(body)?));
        }
        if let Some(body) = &it.else_branch {
            branches.push((self.node(Kind::Sequence(Vec::new()), it.span), self.block(body)?));
        }
        Ok(Kind::If(branches))
    }

    fn case(&mut self, it: &ast::CaseCommand) -> Bounded<Kind> {
        let mut words = vec![self.word(&it.word)?];
        for case in &it.cases {
            if let (Some(first), Some(last)) = (case.patterns.first(), case.patterns.last()) {
                self.note(Piece::Patterns, first.span.merge(last.span));
            }
        }
        for pattern in it.cases.iter().flat_map(|case| &case.patterns) {
            words.push(vec![self.opaque(self.source(pattern.span), pattern.span, false)?]);
        }
        let bodies = it.cases.iter().map(|case| self.block(&case.body)).collect::<Bounded<_>>()?;
        Ok(Kind::Sequence(vec![
            self.node(Kind::Evaluate(words), it.span),
            self.node(Kind::AnyOf(bodies), it.span),
        ]))
    }

    fn for_each(&mut self, it: &ast::ForCommand) -> Bounded<Kind> {
        let [ast::ForTarget { name: Some(name), span, .. }] = it.targets.as_slice() else {
            return Ok(self.unparsed(it.span));
        };
        self.note(Piece::Word, *span);
        let words: Vec<Word> = match &it.words {
            Some(words) => self.words(words)?,
            None => vec![vec![Part::Variable { name: "@".into(), edit: Edit::None, quoted: true }]],
        };
        Ok(Kind::For { name: name.to_string(), words, body: self.block(&it.body)?.into() })
    }

    fn repeat(&mut self, condition: &ast::StmtSeq, body: &ast::StmtSeq, span: ast::Span) -> Bounded<Kind> {
        let (condition, body) = (self.block(condition)?, self.block(body)?);
        let round = Kind::Sequence(vec![condition, self.node(Kind::AnyOf(vec![body]), span)]);
        Ok(Kind::Repeat(self.node(round, span).into()))
    }

    fn count(&mut self, it: &ast::ArithmeticForCommand) -> Bounded<Kind> {
        let header = self.evaluate(it.left_paren_span.merge(it.right_paren_span), true)?;
        let start = it.init_span.map(|span| self.opaque(self.source(span), span, true)).transpose()?;
        let round = Kind::Sequence(vec![self.node(header, it.span), self.block(&it.body)?]);
        let rounds = Kind::Repeat(self.node(round, it.span).into());
        let start = Kind::Evaluate(vec![start.into_iter().collect()]);
        Ok(Kind::Sequence(vec![self.node(start, it.span), self.node(rounds, it.span)]))
    }
}
