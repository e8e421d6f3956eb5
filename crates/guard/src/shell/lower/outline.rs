//! A second look at what the parser accepted. It passes over text that bash rejects, such as `a&; b` or a
//! `<<` with nothing after it, and whatever it passes over could be a command.
//!
//! So every byte must be a piece that was lowered, an operator, a keyword or a comment, each in a place where
//! bash takes it. That keywords pair up is left to the parser.

use std::cmp::Reverse;
use std::ops::Range;

/// The longest come first.
const OPERATORS: &[&str] = &[";;&", ";;", ";&", "&&", "||", "|&", ";", "&", "|", "(", ")", "\n"];
const RESERVED: &[&str] = &[
    "!", "[[", "]]", "case", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in",
    "then", "until", "while", "{", "}",
];

/// A stretch of text that was lowered.
pub(super) enum Piece {
    Word,
    Redirect,
    /// `[[ ]]` or `(( ))`.
    Test,
    /// The patterns of one arm of a `case`.
    Patterns,
    FunctionName,
    /// A heredoc's lines, and the one that must end them.
    Heredoc {
        end: String,
    },
}

/// What the text so far ends with.
#[derive(Clone, Copy, PartialEq)]
enum After {
    Separator,
    /// Something that a command must follow, such as `&&` or `then`.
    Opener,
    Word,
    Compound,
    RedirectedCompound,
}

/// The text from the first place where it goes wrong. In brackets, a last comment would hide the `)`.
pub(super) fn mistake(
    text: &str,
    is_in_brackets: bool,
    mut pieces: Vec<(Range<usize>, Piece)>,
) -> Option<&str> {
    pieces.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
    let mut scan = Scan { text, is_in_brackets, at: 0, after: After::Separator, open: 0 };
    let is_sound = pieces.iter().all(|(range, piece)| scan.piece(range, piece).is_some())
        && scan.gap(text.len()).is_some()
        && scan.after != After::Opener;
    (!is_sound).then(|| text.get(scan.at..).filter(|rest| !rest.is_empty()).unwrap_or(text))
}

struct Scan<'a> {
    text: &'a str,
    is_in_brackets: bool,
    at: usize,
    after: After,
    /// How many `(` are open.
    open: usize,
}

impl<'a> Scan<'a> {
    fn piece(&mut self, range: &Range<usize>, piece: &Piece) -> Option<()> {
        if range.start < self.at {
            // It is part of the piece before, as the target of a redirection is.
            return (range.end <= self.at).then_some(());
        }
        let is_adjacent = self.at == range.start;
        let before = self.text.get(..range.start)?.trim_end_matches([' ', '\t']);
        let opens_patterns = matches!(piece, Piece::Patterns) && before.ends_with('(');
        self.gap(if opens_patterns { before.len() - 1 } else { range.start })?;
        let source = self.text.get(range.clone())?;
        let starts_command = matches!(self.after, After::Separator | After::Opener);
        self.after = match (piece, self.after) {
            // The parser misses a comment that follows a `(`.
            (Piece::Word, _) if source.starts_with('#') => return None,
            (Piece::Word, After::Word) if !is_adjacent => After::Word,
            (Piece::Word, _) if starts_command && !RESERVED.contains(&source) => After::Word,
            // In `>1>a`, the `1` belongs to the second.
            (Piece::Redirect, _)
                if is_adjacent
                    && before
                        .trim_end_matches(|c: char| c.is_ascii_digit())
                        .trim_end()
                        .ends_with(['<', '>']) =>
            {
                return None;
            }
            (Piece::Redirect, After::Compound | After::RedirectedCompound) => After::RedirectedCompound,
            (Piece::Redirect, _) => After::Word,
            (Piece::Test, _) if starts_command && is_closed(source) => After::Compound,
            (Piece::FunctionName, _) if starts_command && !RESERVED.contains(&source) => After::Opener,
            (Piece::Patterns, _) => After::Separator,
            (Piece::Heredoc { .. }, after) => after,
            (Piece::Word | Piece::Test | Piece::FunctionName, _) => return None,
        };
        self.at = range.end;
        match piece {
            Piece::Patterns => self.take(")"),
            Piece::FunctionName if self.take("(").is_some() => self.take(")"),
            Piece::Heredoc { end } => self.heredoc_end(source, end),
            Piece::Word | Piece::Redirect | Piece::Test | Piece::FunctionName => Some(()),
        }
    }

    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn take(&mut self, token: &str) -> Option<()> {
        self.at = self.text.len() - self.rest().trim_start_matches([' ', '\t']).strip_prefix(token)?.len();
        Some(())
    }

    fn heredoc_end(&mut self, body: &str, end: &str) -> Option<()> {
        let line = self.rest().split_inclusive('\n').next().unwrap_or_default();
        let is_end = |line: &str| line.strip_suffix('\n').unwrap_or(line).trim_start_matches('\t') == end;
        self.at += line.len();
        ((line.is_empty() || is_end(line)) && !body.split_terminator('\n').any(|line| line == end))
            .then_some(())
    }

    /// Reads what lies between two pieces.
    fn gap(&mut self, until: usize) -> Option<()> {
        while self.at < until {
            let rest = self.rest();
            let follows_word =
                || self.after == After::Word && !self.text.get(..self.at).is_some_and(ends_blank);
            self.at += if rest.starts_with([' ', '\t']) {
                1
            } else if rest.starts_with("\\\n") {
                2
            } else if let Some(operator) = OPERATORS.iter().find(|operator| rest.starts_with(**operator)) {
                self.after = next(self.after, operator)?;
                self.open =
                    (self.open + usize::from(*operator == "(")).checked_sub(usize::from(*operator == ")"))?;
                operator.len()
            } else if rest.starts_with('#') && !follows_word() {
                rest.find('\n').or((!self.is_in_brackets).then_some(rest.len()))?
            } else {
                let keyword = rest.split(|c| " \t\n;&|()<>".contains(c)).next()?;
                let following = rest.strip_prefix(keyword)?.trim_start_matches([' ', '\t']);
                if keyword == "function" && following.starts_with(['\n', '#']) {
                    return None;
                }
                self.after = next(self.after, keyword)?;
                keyword.len()
            };
        }
        (self.at == until).then_some(())
    }
}

fn is_closed(test: &str) -> bool {
    test.ends_with("))") || test.strip_suffix("]]").is_some_and(|rest| rest.ends_with([' ', '\t', '\n']))
}

fn ends_blank(text: &str) -> bool {
    text.ends_with([' ', '\t'])
}

fn next(after: After, token: &str) -> Option<After> {
    use After::{Compound, Opener, RedirectedCompound, Separator, Word};
    Some(match (token, after) {
        ("\n", Opener) => Opener,
        ("\n", _) | (";" | "&", Word | Compound | RedirectedCompound) => Separator,
        (";;" | ";&" | ";;&", Separator | Word | Compound | RedirectedCompound) => Separator,
        ("&&" | "||" | "|" | "|&", Word | Compound | RedirectedCompound) => Opener,
        ("(" | "{" | "!" | "case" | "for" | "function" | "if" | "until" | "while", Separator | Opener) => {
            Opener
        }
        ("time", Separator | Opener) | ("-p", Opener) => Opener,
        ("do" | "elif" | "else" | "then", Separator | Compound) | ("do", Word) => Opener,
        ("in", Word | Separator) => Word,
        (")", Separator | Word | Compound | RedirectedCompound) => Compound,
        ("}" | "done" | "esac" | "fi", Separator | Compound) => Compound,
        _ => return None,
    })
}
