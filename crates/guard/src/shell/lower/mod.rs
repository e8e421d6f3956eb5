//! From shell text to our own tree. This is the only module that sees the parser.
//!
//! No match on the parser's types has a `_` arm, so an upgrade that adds syntax breaks the build.

#![deny(clippy::wildcard_enum_match_arm)]

mod compounds;
mod outline;
mod redirects;
mod strain;
mod variables;
mod words;

use std::collections::BTreeSet;
use std::mem::take;
use std::ops::Range;
use std::rc::Rc;

use shuck_ast as ast;
use shuck_parser::parser::Parser;

use self::outline::Piece;
use super::budget::{Bounded, Budget, PastLimit};
use super::tree::{Command, Kind, Part, When};
use super::variables::is_name;

/// Parsing a byte costs about as much as this many bytes of other work.
const PARSING_COST: usize = 8;

/// Text that does not parse gives a [`Part::Unparsed`], and whatever commands can be made out: bash runs
/// the lines before a mistake.
pub(super) fn lower(text: &str, budget: &mut Budget) -> Bounded<Script> {
    let mut bash_only = None;
    let mut lowering = Lowering {
        text,
        budget,
        enclosing: None,
        is_in_brackets: false,
        pieces: Vec::new(),
        bash_only: &mut bash_only,
    };
    Ok(Script { command: lowering.script()?, bash_only })
}

pub(super) struct Script {
    pub command: Command,
    /// The first piece that a POSIX shell reads otherwise. One that it rejects need not count, since nothing
    /// runs from there on.
    pub bash_only: Option<String>,
}

struct Lowering<'a> {
    text: &'a str,
    budget: &'a mut Budget,
    /// For a fragment that is parsed on its own, where it lies in the whole text.
    enclosing: Option<Range<usize>>,
    is_in_brackets: bool,
    /// What has been lowered, for [`outline`] to check.
    pieces: Vec<(Range<usize>, Piece)>,
    bash_only: &'a mut Option<String>,
}

impl<'a> Lowering<'a> {
    fn script(&mut self) -> Bounded<Command> {
        let span = self.enclosing.clone().unwrap_or(0..self.text.len());
        let whole = |kind| Command { kind, redirects: Vec::new(), span: span.clone() };
        let refused = |problem| whole(Kind::Evaluate(vec![vec![Part::Unparsed(problem)]]));
        if self.text.contains('\0') {
            return Ok(refused("it holds a NUL byte".into()));
        }
        let (mut file, mut problem) = self.parse(self.text)?;
        if problem.is_some() && self.text.contains(r"\{}") {
            // The parser refuses this. Words are read from the source, so a stand-in of the same length does.
            (file, problem) = self.parse(&self.text.replace(r"\{}", r"\%%"))?;
        }
        let commands = whole(self.statements(&file.body)?);
        let problem = problem.or_else(|| {
            outline::mistake(self.text, self.is_in_brackets, take(&mut self.pieces)).map(Into::into)
        });
        Ok(match problem {
            Some(problem) => whole(Kind::Sequence(vec![refused(problem), commands])),
            None => commands,
        })
    }

    fn parse(&mut self, text: &str) -> Bounded<(ast::File, Option<String>)> {
        self.budget.spend(text.len() * PARSING_COST + strain::brace_rereads(text))?;
        let parse = || Parser::with_fuel(text, 1000 + text.len() * PARSING_COST).parse();
        let parsed = self.budget.with_stack_for(strain::prefix_keywords(text), parse)?;
        if parsed.is_ok() {
            return Ok((parsed.file, None));
        }
        let problem = parsed.terminal_error.map(|error| error.to_string());
        let problem =
            problem.or(parsed.diagnostics.into_iter().next().map(|first| first.message)).unwrap_or_default();
        if problem.contains("too deep") { Err(PastLimit::Nesting) } else { Ok((parsed.file, Some(problem))) }
    }

    /// Lowers a piece of the text that is parsed again by itself, one level further in.
    fn fragment(&mut self, text: &str, at: ast::Span) -> Bounded<Rc<Command>> {
        let (enclosing, is_in_brackets) = (Some(self.range(at)), self.source(at).ends_with(')'));
        self.budget.descend(1)?;
        let (budget, bash_only) = (&mut *self.budget, &mut *self.bash_only);
        let lowered =
            Lowering { text, budget, enclosing, is_in_brackets, pieces: Vec::new(), bash_only }.script()?;
        self.budget.ascend(1);
        Ok(lowered.into())
    }

    fn source(&self, span: ast::Span) -> &'a str {
        self.text.get(span.start.offset()..span.end.offset()).unwrap_or_default()
    }

    fn note(&mut self, piece: Piece, span: ast::Span) {
        self.pieces.push((span.start.offset()..span.end.offset(), piece));
    }

    fn note_bash_only(&mut self, syntax: &str) {
        self.bash_only.get_or_insert_with(|| syntax.to_owned());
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
        list.stmts.iter().map(|it| self.statement(it)).collect::<Bounded<_>>().map(Kind::Sequence)
    }

    fn block(&mut self, list: &ast::StmtSeq) -> Bounded<Command> {
        let kind = self.statements(list)?;
        Ok(self.node(kind, list.span))
    }

    fn statement(&mut self, statement: &ast::Stmt) -> Bounded<Command> {
        self.budget.spend(0)?;
        let kind = self.command(statement)?;
        let redirects = self.redirects(&statement.redirects)?;
        let mut command = Command { kind, redirects, span: self.range(statement.span) };
        if statement.negated {
            command = self.node(Kind::Not(command.into()), statement.span);
        }
        Ok(match statement.terminator {
            Some(ast::StmtTerminator::Background(_)) => {
                self.node(Kind::Pipeline(vec![command]), statement.span)
            }
            Some(ast::StmtTerminator::Semicolon) | None => command,
        })
    }

    fn command(&mut self, statement: &ast::Stmt) -> Bounded<Kind> {
        let span = statement.span;
        match &statement.command {
            ast::Command::Simple(simple) => self.simple(simple, &statement.redirects),
            ast::Command::Builtin(builtin) => self.jump(builtin, span),
            ast::Command::Decl(declaration) => self.declaration(declaration),
            ast::Command::Binary(binary) => self.binary(binary),
            ast::Command::Compound(compound) => {
                self.budget.descend(1)?;
                let kind = self.compound(compound, span)?;
                self.budget.ascend(1);
                Ok(kind)
            }
            ast::Command::Function(function) => Ok(match function.header.entries.as_slice() {
                [ast::FunctionHeaderEntry { static_name: Some(name), word }] => {
                    self.note(Piece::FunctionName, word.span);
                    if function.uses_function_keyword() {
                        self.note_bash_only("function");
                    }
                    Kind::Function { name: name.to_string(), body: Rc::new(self.statement(&function.body)?) }
                }
                [..] => self.unparsed(span),
            }),
            ast::Command::AnonymousFunction(_) => Ok(self.unparsed(span)),
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand, redirects: &[ast::Redirect]) -> Bounded<Kind> {
        let descriptors: BTreeSet<_> = redirects.iter().map(|redirect| self.extent(redirect).start).collect();
        let words = std::iter::once(&simple.name).chain(&simple.args);
        let words: Vec<_> = words
            .filter(|word| {
                !self.source(word.span).is_empty() && !descriptors.contains(&word.span.start.offset())
            })
            .collect();
        // Bash reads on to the `]`, as it would in `a[1 + 2]=b`.
        let subscript = words.first().and_then(|name| self.source(name.span).split_once('['));
        if subscript.is_some_and(|(name, rest)| {
            is_name(&name.replace("\\\n", "")) && rest.matches('[').count() >= rest.matches(']').count()
        }) {
            return Ok(self.unparsed(simple.span));
        }
        Ok(Kind::Simple { assignments: self.assignments(&simple.assignments)?, words: self.words(words)? })
    }

    fn jump(&mut self, builtin: &ast::BuiltinCommand, span: ast::Span) -> Bounded<Kind> {
        let (name, first, rest, assignments) = match builtin {
            ast::BuiltinCommand::Break(it) => ("break", &it.depth, &it.extra_args, &it.assignments),
            ast::BuiltinCommand::Continue(it) => ("continue", &it.depth, &it.extra_args, &it.assignments),
            ast::BuiltinCommand::Return(it) => ("return", &it.code, &it.extra_args, &it.assignments),
            ast::BuiltinCommand::Exit(it) => ("exit", &it.code, &it.extra_args, &it.assignments),
        };
        // The parser does not say where the name is.
        let from = assignments.last().map_or(span.start, |last| last.span.end).offset();
        if let Some(at) = self.text.get(from..).and_then(|rest| rest.find(name)) {
            self.pieces.push((from + at..from + at + name.len(), Piece::Word));
        }
        let mut words = vec![vec![Part::Quoted(name.into())]];
        words.extend(self.words(first.iter().chain(rest))?);
        Ok(Kind::Simple { assignments: self.assignments(assignments)?, words })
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
}
