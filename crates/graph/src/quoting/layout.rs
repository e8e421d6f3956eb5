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

/// A place where a value would not stay data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unfit {
    Arithmetic,
    Backticks,
    Braces,
    Code,
    Escaped,
    Name,
    Nesting,
    Program,
    QuotedHeredoc,
}

impl Unfit {
    pub(crate) fn why(self) -> &'static str {
        match self {
            Self::Arithmetic => "is in arithmetic, where bash can run a value",
            Self::Backticks => "is between backticks, where it cannot be quoted",
            Self::Braces => "is inside `${...}`, where it cannot be quoted",
            Self::Code => "would be run as shell text",
            Self::Escaped => "follows a `$` or a backslash, which would change it",
            Self::Name => "is where bash expects the name of a variable, a descriptor or a heredoc's end",
            Self::Nesting => "is in a command that is nested too deeply",
            Self::Program => "is text from an agent, which never chooses what runs",
            Self::QuotedHeredoc => "is in a quoted heredoc, where no value can be put safely",
        }
    }

    pub(crate) fn hint(self) -> &'static str {
        match self {
            Self::Arithmetic => "compare with `[ A -lt B ]`, or compute with `expr`",
            Self::Backticks => "write `$(...)`",
            Self::Braces => "assign it to a variable first",
            Self::Code => {
                "pass it as an argument, as in `sh -c 'echo \"$1\"' sh VALUE`; an input may take `| raw`"
            }
            Self::Escaped => "remove that character",
            Self::Name => "write the name out; an input may take `| raw`",
            Self::Nesting => "move the command into a script",
            Self::Program => "write the command out, and pass the text as an argument",
            Self::QuotedHeredoc => "take the quotes off the word after `<<`",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) quoting: Result<Quoting, Unfit>,
    pub(crate) names_program: bool,
}

#[derive(Default)]
pub(crate) struct Layout {
    /// One for each hole, in order.
    pub(crate) slots: Vec<Slot>,
    pub(crate) does_arithmetic: bool,
}

impl Layout {
    pub(super) fn push(&mut self, quoting: Result<Quoting, Unfit>) {
        self.slots.push(Slot { quoting, names_program: false });
    }

    pub(super) fn refuse(&mut self, holes: Range<usize>, unfit: Unfit) {
        self.does_arithmetic |= unfit == Unfit::Arithmetic;
        for slot in self.slots.get_mut(holes).unwrap_or_default() {
            slot.quoting = Err(unfit);
        }
    }
}
