//! From shell text to our own tree. This is the only module that sees the parser.
//!
//! No match on the parser's types has a `_` arm, so an upgrade that adds syntax breaks the build.

#![deny(clippy::wildcard_enum_match_arm)]

mod redirects;
mod words;

use std::ops::Range;
use std::rc::Rc;

use shuck_ast as ast;
use shuck_parser::parser::Parser;

use super::budget::{Bounded, Budget, PastLimit};
use super::tree::{Assignment, Command, Edit, Kind, Part, When, Word};

/// Parsing a byte costs about as much as this many bytes of other work.
const PARSING_COST: usize = 8;

/// Text that does not parse becomes one [`Part::Unparsed`].
pub(super) fn lower(text: &str, budget: &mut Budget) -> Bounded<Command> {
    Lowering { text, budget, enclosing: None }.script()
}

struct Lowering<'a> {
    text: &'a str,
    budget: &'a mut Budget,
    /// For a fragment that is parsed on its own, where it lies in the whole text.
    enclosing: Option<Range<usize>>,
}

impl<'a> Lowering<'a> {
    fn script(&mut self) -> Bounded<Command> {
        let kind = match self.parse()? {
            Ok(file) => self.statements(&file.body)?,
            Err(problem) => Kind::Evaluate(vec![vec![Part::Unparsed(problem)]]),
        };
        Ok(Command {
            kind,
            redirects: Vec::new(),
            span: self.enclosing.clone().unwrap_or(0..self.text.len()),
        })
    }

    fn parse(&mut self) -> Bounded<Result<ast::File, String>> {
        self.budget.spend(self.text.len() * PARSING_COST)?;
        if self.text.contains('\0') {
            return Ok(Err("it holds a NUL byte".into()));
        }
        let parsed = Parser::with_fuel(self.text, 1000 + self.text.len() * PARSING_COST).parse();
        if parsed.is_ok() {
            return Ok(Ok(parsed.file));
        }
        let problem = parsed.terminal_error.map(|error| error.to_string());
        let problem =
            problem.or(parsed.diagnostics.into_iter().next().map(|first| first.message)).unwrap_or_default();
        if problem.contains("too deep") { Err(PastLimit::Nesting) } else { Ok(Err(problem)) }
    }

    /// Lowers a piece of the text that is parsed again by itself, one level further in.
    fn fragment<T>(
        &mut self,
        text: &str,
        at: ast::Span,
        lower: impl FnOnce(&mut Lowering) -> Bounded<T>,
    ) -> Bounded<T> {
        let enclosing = Some(self.range(at));
        self.budget.descend(1)?;
        let lowered = lower(&mut Lowering { text, budget: self.budget, enclosing })?;
        self.budget.ascend(1);
        Ok(lowered)
    }

    fn source(&self, span: ast::Span) -> &'a str {
        self.text.get(span.start.offset()..span.end.offset()).unwrap_or_default()
    }

    fn range(&self, span: ast::Span) -> Range<usize> {
        let start = self.text.floor_char_boundary(span.start.offset());
        let own = self.source(span).trim_end();
        let own = own.strip_suffix(';').filter(|rest| !rest.ends_with('\\')).unwrap_or(own);
        self.enclosing.clone().unwrap_or(start..start + own.len())
    }

    fn node(&self, kind: Kind, span: ast::Span) -> Command {
        Command { kind, redirects: Vec::new(), span: self.range(span) }
    }

    fn unparsed(&self, span: ast::Span) -> Kind {
        Kind::Evaluate(vec![vec![Part::Unparsed(self.source(span).into())]])
    }

    fn statements(&mut self, list: &ast::StmtSeq) -> Bounded<Kind> {
        Ok(Kind::Sequence(
            list.stmts.iter().map(|statement| self.statement(statement)).collect::<Bounded<_>>()?,
        ))
    }

    fn block(&mut self, list: &ast::StmtSeq) -> Bounded<Command> {
        let kind = self.statements(list)?;
        Ok(self.node(kind, list.span))
    }

    fn statement(&mut self, statement: &ast::Stmt) -> Bounded<Command> {
        let kind = self.command(&statement.command, statement.span)?;
        let redirects = self.redirects(&statement.redirects)?;
        let mut command = Command { kind, redirects, span: self.range(statement.span) };
        if statement.negated {
            command = self.node(Kind::Not(command.into()), statement.span);
        }
        Ok(match statement.terminator {
            Some(ast::StmtTerminator::Background(_)) => {
                self.node(Kind::Subshell(command.into()), statement.span)
            }
            Some(ast::StmtTerminator::Semicolon) | None => command,
        })
    }

    fn command(&mut self, command: &ast::Command, span: ast::Span) -> Bounded<Kind> {
        match command {
            ast::Command::Simple(simple) => {
                let name = Some(&simple.name).filter(|name| !self.source(name.span).is_empty());
                let words = self.words(name.into_iter().chain(&simple.args))?;
                Ok(Kind::Simple { assignments: self.assignments(&simple.assignments)?, words })
            }
            ast::Command::Builtin(builtin) => self.jump(builtin),
            ast::Command::Decl(declaration) => self.declaration(declaration),
            ast::Command::Binary(binary) => self.binary(binary),
            ast::Command::Compound(compound) => {
                self.budget.descend(1)?;
                let kind = self.compound(compound, span)?;
                self.budget.ascend(1);
                Ok(kind)
            }
            ast::Command::Function(function) => Ok(match function.header.entries.as_slice() {
                [ast::FunctionHeaderEntry { static_name: Some(name), .. }] => {
                    Kind::Function { name: name.to_string(), body: Rc::new(self.statement(&function.body)?) }
                }
                [..] => self.unparsed(span),
            }),
            ast::Command::AnonymousFunction(_) => Ok(self.unparsed(span)),
        }
    }

    fn jump(&mut self, builtin: &ast::BuiltinCommand) -> Bounded<Kind> {
        let (name, first, rest, assignments) = match builtin {
            ast::BuiltinCommand::Break(it) => ("break", &it.depth, &it.extra_args, &it.assignments),
            ast::BuiltinCommand::Continue(it) => ("continue", &it.depth, &it.extra_args, &it.assignments),
            ast::BuiltinCommand::Return(it) => ("return", &it.code, &it.extra_args, &it.assignments),
            ast::BuiltinCommand::Exit(it) => ("exit", &it.code, &it.extra_args, &it.assignments),
        };
        let mut words = vec![vec![Part::Quoted(name.into())]];
        words.extend(self.words(first.iter().chain(rest))?);
        Ok(Kind::Simple { assignments: self.assignments(assignments)?, words })
    }

    fn declaration(&mut self, declaration: &ast::DeclClause) -> Bounded<Kind> {
        let mut exports = declaration.variant == "export";
        let mut names = Vec::new();
        let mut assignments = self.assignments(&declaration.assignments)?;
        for operand in &declaration.operands {
            match operand {
                // Other flags, such as `-n`, change what later assignments mean.
                ast::DeclOperand::Flag(flag)
                    if self.source(flag.span).chars().all(|c| "-aAfFgiprx".contains(c)) =>
                {
                    exports |= self.source(flag.span).contains('x');
                }
                ast::DeclOperand::Name(name) if name.subscript.is_none() => names.push(name.name.to_string()),
                ast::DeclOperand::Assignment(assignment) => assignments.push(self.assignment(assignment)?),
                // Which variable this sets is not known, but what it runs is.
                ast::DeclOperand::Dynamic(word) => {
                    assignments.push(Assignment { name: String::new(), value: self.word(word)? });
                }
                ast::DeclOperand::Flag(_) | ast::DeclOperand::Name(_) => {
                    return Ok(self.unparsed(declaration.span));
                }
            }
        }
        Ok(Kind::Declare { exports, names, assignments })
    }

    fn assignments(&mut self, assignments: &[ast::Assignment]) -> Bounded<Vec<Assignment>> {
        assignments.iter().map(|assignment| self.assignment(assignment)).collect()
    }

    fn assignment(&mut self, assignment: &ast::Assignment) -> Bounded<Assignment> {
        let name = assignment.target.name.to_string();
        let mut value = match &assignment.value {
            ast::AssignmentValue::Scalar(word) if assignment.target.subscript.is_none() => self.word(word)?,
            ast::AssignmentValue::Scalar(_) | ast::AssignmentValue::Compound(_) => {
                vec![self.opaque(self.source(assignment.span), assignment.span, false)?]
            }
        };
        if assignment.append {
            value.insert(0, Part::Variable { name: name.clone(), edit: Edit::None, quoted: true });
        }
        Ok(Assignment { name, value })
    }

    /// The parser nests a chain to the left, one level for each operator. This flattens it without recursing.
    fn binary(&mut self, binary: &ast::BinaryCommand) -> Bounded<Kind> {
        let when = |operator| match operator {
            ast::BinaryOp::And => Some(When::Passed),
            ast::BinaryOp::Or => Some(When::Failed),
            ast::BinaryOp::Pipe | ast::BinaryOp::PipeAll => None,
        };
        let is_pipeline = when(binary.op).is_none();
        let mut links = vec![binary];
        let mut first = &*binary.left;
        while let ast::Command::Binary(inner) = &first.command
            && when(inner.op).is_none() == is_pipeline
            && !first.negated
            && first.redirects.is_empty()
        {
            links.push(inner);
            first = &inner.left;
        }
        let first = self.statement(first)?;
        let (mut stages, mut chained) = (Vec::new(), Vec::new());
        for link in links.into_iter().rev() {
            let command = self.statement(&link.right)?;
            match when(link.op) {
                Some(when) => chained.push((when, command)),
                None => stages.push(command),
            }
        }
        if is_pipeline {
            stages.insert(0, first);
            return Ok(Kind::Pipeline(stages));
        }
        Ok(Kind::Chain(first.into(), chained))
    }

    fn compound(&mut self, compound: &ast::CompoundCommand, span: ast::Span) -> Bounded<Kind> {
        use ast::CompoundCommand as Compound;
        match compound {
            Compound::Subshell(body) => self.block(body).map(|body| Kind::Subshell(body.into())),
            Compound::BraceGroup(body) => self.statements(body),
            Compound::If(it) => self.branches(it),
            Compound::Case(it) => self.case(it),
            Compound::For(it) => self.for_each(it),
            Compound::While(it) => self.repeat(&it.condition, &it.body, span),
            Compound::Until(it) => self.repeat(&it.condition, &it.body, span),
            Compound::ArithmeticFor(it) => self.count(it),
            Compound::Arithmetic(it) => self.evaluate(it.span, true),
            Compound::Conditional(it) => self.evaluate(it.span, false),
            Compound::Time(it) => it
                .command
                .iter()
                .map(|timed| self.statement(timed))
                .collect::<Bounded<_>>()
                .map(Kind::Sequence),
            Compound::Coproc(it) => self.statement(&it.body).map(|body| Kind::Subshell(body.into())),
            // `select` needs a person at the keyboard, and the others are zsh.
            Compound::Select(_) | Compound::Repeat(_) | Compound::Foreach(_) | Compound::Always(_) => {
                Ok(self.unparsed(span))
            }
        }
    }

    fn evaluate(&mut self, span: ast::Span, is_arithmetic: bool) -> Bounded<Kind> {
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
        let [ast::ForTarget { name: Some(name), .. }] = it.targets.as_slice() else {
            return Ok(self.unparsed(it.span));
        };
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
        let round = Kind::Sequence(vec![self.node(header, it.span), self.block(&it.body)?]);
        Ok(Kind::Repeat(self.node(round, it.span).into()))
    }
}
