//! Finds the quoting that bash will see around each hole in a command.

mod layout;
mod words;

use std::mem;

pub(crate) use layout::{Choice, Layout, Quoting, Slot, Unfit};
use words::{SimpleCommand, Word};

/// Stands for a value. No command can hold this character.
pub(crate) const HOLE: char = '\0';
const MAX_NESTING: usize = 64;

pub(crate) fn scan(command: &str) -> Layout {
    let mut scanner = Scanner { rest: command, ..Scanner::default() };
    scanner.commands();
    let mut layout = scanner.layout;
    if let Some(unfit) = scanner.refuse_all {
        layout.refuse(0..layout.slots.len(), unfit);
    }
    layout
}

struct Heredoc {
    end: Word,
    strips_tabs: bool,
}

/// Every character is consumed by `eat`, which never takes a hole, or by `next`, which records it.
#[derive(Default)]
struct Scanner<'a> {
    rest: &'a str,
    layout: Layout,
    depth: usize,
    refuse_all: Option<Unfit>,
}

impl Scanner<'_> {
    /// Reads up to the `)` that closes a subshell or substitution, or to the end.
    fn commands(&mut self) {
        let mut command = SimpleCommand::default();
        let mut heredocs = Vec::new();
        let mut open_cases = 0_usize;
        while !self.rest.is_empty() {
            if self.eat_any(&[" ", "\t", "\\\n"])
                || command.in_test() && self.eat_any(&["&", "|", "(", ")", "<", ">", "\n"])
            {
                continue;
            }
            if self.eat("#") {
                self.skip(self.rest.find('\n').unwrap_or(self.rest.len()), Ok(Quoting::Bare));
            } else if self.eat("((") {
                self.enclosed('(', ')', 2, Unfit::Arithmetic);
            } else if !self.redirection(&mut heredocs) {
                let Some(separator) = self.rest.chars().next().filter(|c| ";&|()\n".contains(*c)) else {
                    let word = self.word();
                    match word.text.as_str() {
                        "case" if command.is_empty() => open_cases += 1,
                        "esac" if command.is_empty() => open_cases = open_cases.saturating_sub(1),
                        _ => {}
                    }
                    command.push(word);
                    continue;
                };
                self.skip(1, Ok(Quoting::Bare));
                self.judge(mem::take(&mut command));
                match separator {
                    '(' => self.nested(Self::commands),
                    ')' if open_cases == 0 && self.depth > 0 => return,
                    '\n' => heredocs.drain(..).for_each(|heredoc| self.heredoc(&heredoc)),
                    _ => {}
                }
            }
        }
        self.judge(command);
    }

    fn judge(&mut self, command: SimpleCommand) {
        command.judge(&mut self.layout);
        if command.runs_its_input() {
            self.refuse_all = Some(Unfit::Code);
        }
    }

    fn redirection(&mut self, heredocs: &mut Vec<Heredoc>) -> bool {
        let operators = ["<<<", "<<-", "<<", "<&", ">&", "&>>", "&>", ">>", ">|", "<>", "<", ">"];
        if self.at_process_substitution() {
            return false;
        }
        let Some(operator) = operators.into_iter().find(|operator| self.eat(operator)) else { return false };
        while self.eat_any(&[" ", "\t", "\\\n"]) {}
        let target = self.word();
        // Bash expands the word after `>&` twice.
        if matches!(operator, "<<" | "<<-" | "<&" | ">&") {
            self.layout.refuse(target.holes.clone(), Unfit::Name);
        }
        if matches!(operator, "<<" | "<<-") {
            heredocs.push(Heredoc { end: target, strips_tabs: operator == "<<-" });
        }
        true
    }

    fn heredoc(&mut self, heredoc: &Heredoc) {
        let is_body = |line: &&str| {
            let line = if heredoc.strips_tabs { line.trim_start_matches('\t') } else { line };
            line.trim_end_matches('\n') != heredoc.end.text
        };
        let length = self.rest.split_inclusive('\n').take_while(is_body).map(str::len).sum();
        if heredoc.end.quoted {
            self.skip(length, Err(Unfit::QuotedHeredoc));
        } else {
            let after;
            (self.rest, after) = self.rest.split_at(length);
            while let Some(c) = self.next(Ok(Quoting::Heredoc)) {
                self.expansion(c, Quoting::Heredoc);
            }
            self.rest = after;
        }
        self.skip(self.rest.find('\n').unwrap_or(self.rest.len()), Err(Unfit::Name));
    }

    fn word(&mut self) -> Word {
        let (start, first_hole) = (self.rest, self.layout.slots.len());
        loop {
            if self.at_process_substitution() {
                self.skip(2, Ok(Quoting::Bare));
                self.nested(Self::commands);
            } else if self.rest.starts_with(|c| !" \t\n;&|()<>".contains(c)) {
                self.word_part();
            } else {
                let written = start.get(..start.len() - self.rest.len()).unwrap_or_default();
                return Word::new(written, first_hole..self.layout.slots.len());
            }
        }
    }

    fn word_part(&mut self) -> Option<char> {
        let c = self.next(Ok(Quoting::Bare))?;
        match c {
            '\'' => while self.next(Ok(Quoting::Single)).is_some_and(|c| c != '\'') {},
            '$' if self.eat("'") => self.until('\'', Ok(Quoting::DollarSingle)),
            '"' => {
                while let Some(c) = self.next(Ok(Quoting::Double)).filter(|&c| c != '"') {
                    self.expansion(c, Quoting::Double);
                }
            }
            _ => self.expansion(c, Quoting::Bare),
        }
        Some(c)
    }

    /// Reads the rest of whatever `first` begins.
    fn expansion(&mut self, first: char, around: Quoting) {
        match first {
            '\\' => _ = self.next(Err(Unfit::Escaped)),
            '`' => self.until('`', Err(Unfit::Backticks)),
            '$' if self.eat("((") => self.enclosed('(', ')', 2, Unfit::Arithmetic),
            '$' if self.eat("[") => self.enclosed('[', ']', 1, Unfit::Arithmetic),
            '$' if self.eat("(") => self.nested(Self::commands),
            '$' if self.eat("{") => {
                self.layout.does_arithmetic |= words::evaluates_parameter(self.rest);
                self.enclosed('{', '}', 1, Unfit::Braces);
            }
            '$' if self.eat("$") => {}
            '$' if self.rest.starts_with(HOLE) => self.skip(1, Err(Unfit::Escaped)),
            '$' if around == Quoting::Double => {
                self.rest = self.rest.trim_start_matches(words::in_name);
                if self.rest.starts_with(HOLE) {
                    self.skip(1, Ok(Quoting::AfterName));
                }
            }
            _ => {}
        }
    }

    /// Reads until `unclosed` brackets have been closed, and refuses every hole on the way.
    fn enclosed(&mut self, open: char, close: char, mut unclosed: usize, unfit: Unfit) {
        let first_hole = self.layout.slots.len();
        self.nested(|scanner| {
            while unclosed > 0
                && let Some(c) = scanner.word_part()
            {
                unclosed = unclosed + usize::from(c == open) - usize::from(c == close);
            }
        });
        self.layout.refuse(first_hole..self.layout.slots.len(), unfit);
    }

    /// Reads past the next `end` that has no backslash before it.
    fn until(&mut self, end: char, quoting: Result<Quoting, Unfit>) {
        while let Some(c) = self.next(quoting).filter(|&c| c != end) {
            if c == '\\' {
                self.next(Err(Unfit::Escaped));
            }
        }
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth == MAX_NESTING {
            self.refuse_all = Some(Unfit::Nesting);
            return self.skip(self.rest.len(), Err(Unfit::Nesting));
        }
        self.depth += 1;
        read(self);
        self.depth -= 1;
    }

    fn at_process_substitution(&self) -> bool {
        self.rest.starts_with("<(") || self.rest.starts_with(">(")
    }

    fn skip(&mut self, bytes: usize, quoting: Result<Quoting, Unfit>) {
        let left = self.rest.len() - bytes;
        while self.rest.len() > left {
            self.next(quoting);
        }
    }

    fn next(&mut self, quoting: Result<Quoting, Unfit>) -> Option<char> {
        let mut chars = self.rest.chars();
        let c = chars.next()?;
        self.rest = chars.as_str();
        if c == HOLE {
            self.layout.slots.push(Slot { quoting, chooses: Choice::Nothing });
        }
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn eat_any(&mut self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.eat(prefix))
    }
}
