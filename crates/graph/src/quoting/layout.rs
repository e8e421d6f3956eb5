//! What is known about the place of each value in a command.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quoting {
    Bare,
    Single,
    DollarSingle,
    Double,
    /// In double quotes, straight after a `$name`.
    AfterName,
    Heredoc,
}

/// Why a value would not stay data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, miette::Diagnostic)]
pub(crate) enum Unfit {
    #[error("is in arithmetic, where bash can run a value")]
    #[diagnostic(help("compare with `[ A -lt B ]`, or compute with `expr`"))]
    Arithmetic,
    #[error("is between backticks, where it cannot be quoted")]
    #[diagnostic(help("write `$(...)`"))]
    Backticks,
    #[error("is inside `${{...}}`, where it cannot be quoted")]
    #[diagnostic(help("assign it to a variable first"))]
    Braces,
    #[error("would be run as shell text")]
    #[diagnostic(help(
        "pass it as an argument, as in `sh -c 'echo \"$1\"' sh VALUE`; an input may take `| raw`"
    ))]
    Code,
    #[error("follows a `$` or a backslash, which would change it")]
    #[diagnostic(help("remove that character"))]
    Escaped,
    #[error("holds a `$` or a backtick, which this command's arithmetic could run")]
    #[diagnostic(help("move the arithmetic to another node"))]
    Evaluated,
    #[error("is where bash expects the name of a variable, a descriptor or a heredoc's end")]
    #[diagnostic(help("write the name out; an input may take `| raw`"))]
    Name,
    #[error("is in a command that is nested too deeply")]
    #[diagnostic(help("move the command into a script"))]
    Nesting,
    #[error("holds a NUL byte, which a command cannot carry")]
    #[diagnostic(help("pass the path of a file instead"))]
    Nul,
    #[error("is text from an agent, which never chooses what runs")]
    #[diagnostic(help("write the command out, and pass the text as an argument"))]
    Program,
    #[error("is in a quoted heredoc, where no value can be put safely")]
    #[diagnostic(help("take the quotes off the word after `<<`"))]
    QuotedHeredoc,
}

/// How much of what runs a value chooses, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Choice {
    Nothing,
    PartOfProgram,
    /// It is the program's whole name, with no quotes around it.
    Program,
    /// It is that, and no argument follows.
    Command,
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) quoting: Result<Quoting, Unfit>,
    pub(crate) chooses: Choice,
}

#[derive(Default)]
pub(crate) struct Layout {
    /// One for each hole, in order.
    pub(crate) slots: Vec<Slot>,
    pub(crate) does_arithmetic: bool,
}

impl Layout {
    pub(super) fn refuse(&mut self, holes: Range<usize>, unfit: Unfit) {
        self.does_arithmetic |= unfit == Unfit::Arithmetic;
        for slot in self.slots.get_mut(holes).unwrap_or_default() {
            slot.quoting = Err(unfit);
        }
    }
}
