//! As much of bash's syntax as effects depend on.

use std::ops::Range;
use std::rc::Rc;

#[derive(Debug)]
pub(super) struct Command {
    pub kind: Kind,
    pub redirects: Vec<Redirect>,
    /// Its bytes in the text; inside a substitution, those of the outermost substitution.
    pub span: Range<usize>,
}

#[derive(Debug)]
pub(super) enum Kind {
    Simple {
        assignments: Vec<Assignment>,
        words: Vec<Word>,
    },
    Declare(Declaration),
    /// Expands words and runs no program, as `[[ ]]` and `(( ))` do.
    Evaluate(Vec<Word>),
    Sequence(Vec<Command>),
    /// Commands joined by `&&` and `||`.
    Chain(Box<Command>, Vec<(When, Command)>),
    /// Each stage is a subshell, so a subshell is a pipeline of one.
    Pipeline(Vec<Command>),
    Not(Box<Command>),
    /// Conditions with their bodies. An `else` is a body whose condition is empty.
    If(Vec<(Command, Command)>),
    /// Any of the bodies may run, as in `case`.
    AnyOf(Vec<Command>),
    For {
        name: String,
        words: Vec<Word>,
        body: Box<Command>,
    },
    /// Runs any number of times.
    Repeat(Box<Command>),
    Function {
        name: String,
        body: Rc<Command>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum When {
    Passed,
    Failed,
}

/// `export`, `local`, `declare` and the like.
#[derive(Debug, Default)]
pub(super) struct Declaration {
    pub exports: bool,
    pub is_local: bool,
    pub is_readonly: bool,
    /// Those that are given no value.
    pub names: Vec<String>,
    pub assignments: Vec<Assignment>,
}

#[derive(Debug)]
pub(super) struct Assignment {
    /// Empty where the value spells it, as in `export "a=b"`.
    pub name: String,
    pub value: Word,
}

/// A descriptor is `None` where bash picks it, as in `{name}<file`.
#[derive(Debug)]
pub(super) enum Redirect {
    Read {
        descriptor: Option<i32>,
        path: Word,
    },
    Write {
        is_output: bool,
        appends: bool,
        path: Word,
    },
    /// A heredoc or a here-string.
    Text {
        descriptor: Option<i32>,
        text: Word,
    },
    /// Sends standard output to another descriptor, as `>&2` does.
    Divert,
}

pub(super) type Word = Vec<Part>;

#[derive(Clone, Debug)]
pub(super) enum Part {
    /// Unquoted text, in which braces and wildcards are special.
    Bare(String),
    Quoted(String),
    Variable {
        name: String,
        edit: Edit,
        quoted: bool,
    },
    Substitution {
        body: Rc<Command>,
        quoted: bool,
    },
    /// `<(...)` or `>(...)`.
    Pipe {
        body: Rc<Command>,
        is_read: bool,
    },
    /// An expansion whose value is not worked out, with the substitutions inside it.
    Opaque {
        text: String,
        inner: Word,
        is_arithmetic: bool,
    },
    /// Syntax that the parser refuses or is known to misread, and which may hide a command.
    Unparsed(String),
}

#[derive(Clone, Debug)]
pub(super) enum Edit {
    None,
    /// `${a:-...}`, `${a:=...}` or `${a:?...}`: the value, unless it is empty.
    UnlessEmpty,
    Trim {
        pattern: String,
        from_end: bool,
        longest: bool,
    },
}
