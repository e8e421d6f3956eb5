//! Splits code into names, strings and marks. That is enough to tell a call from text that only quotes one.

use crate::programs::Language;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    /// What is between the quotes.
    Text(&'a str),
    /// Backticks that run a command.
    Command(&'a str),
    Mark(char),
}

pub(super) fn tokens(language: Language, code: &str) -> Vec<Token<'_>> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let comment = if language == Language::JavaScript { "//" } else { "#" };
    let (mut tokens, mut rest) = (Vec::new(), code);
    loop {
        let mut chars = rest.chars();
        let Some(first) = chars.next() else { return tokens };
        rest = if rest.starts_with(comment) && tokens.last() != Some(&Token::Mark('$')) {
            rest.trim_start_matches(|c| c != '\n')
        } else if is_name(first) {
            let (name, after) = rest.split_at(rest.find(|c| !is_name(c)).unwrap_or(rest.len()));
            // Python's `f"..."` and the like.
            if name.len() > 2 || !after.starts_with(['"', '\'']) {
                tokens.push(Token::Name(name));
            }
            after
        } else if matches!(first, '"' | '\'' | '`') {
            let (text, after) = string(rest, language);
            let runs = first == '`' && language == Language::Scripting;
            tokens.push(if runs { Token::Command(text) } else { Token::Text(text) });
            after
        } else if let Some(after) = rest.strip_prefix("::").or(rest.strip_prefix("->")) {
            tokens.push(Token::Mark('.'));
            after
        } else {
            if first == '\n' || !first.is_whitespace() {
                tokens.push(Token::Mark(first));
            }
            chars.as_str()
        };
    }
}

/// The string that the code starts with, and the code after it. One that is never closed ends with its line,
/// so that a quote in a regular expression hides little.
fn string(code: &str, language: Language) -> (&str, &str) {
    let is_triple = language == Language::Python && (code.starts_with("'''") || code.starts_with("\"\"\""));
    let (quote, body) = code.split_at(if is_triple { 3 } else { 1 });
    let mut chars = body.char_indices();
    while let Some((at, c)) = chars.next() {
        let (text, rest) = body.split_at(at);
        match rest.strip_prefix(quote) {
            Some(after) => return (text, after),
            None if c == '\n' && !is_triple && quote != "`" => return (text, rest),
            None if c == '\\' => drop(chars.next()),
            None => {}
        }
    }
    (body, "")
}

/// The tokens up to the first of these marks outside brackets, or up to a bracket that they did not open.
pub(super) fn until<'t, 'a>(tokens: &'t [Token<'a>], ends: &[char]) -> &'t [Token<'a>] {
    let mut depth = 0;
    let is_end = |token: &Token| {
        match token {
            Token::Mark('(' | '[' | '{') => depth += 1,
            Token::Mark(')' | ']' | '}') => depth -= 1,
            Token::Mark(mark) if depth == 0 => return ends.contains(mark),
            _ => {}
        }
        depth < 0
    };
    tokens.split(is_end).next().unwrap_or_default()
}

/// The parts of a list, up to the bracket that closes it.
pub(super) fn items<'t, 'a>(mut tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    let mut items = Vec::new();
    loop {
        while let [Token::Mark('\n'), rest @ ..] = tokens {
            tokens = rest;
        }
        let (item, rest) = tokens.split_at(until(tokens, &[',']).len());
        items.extend(Some(item).filter(|item| !item.is_empty()));
        let [Token::Mark(','), next @ ..] = rest else { return items };
        tokens = next;
    }
}

/// The expression that the tokens end with, such as `Path("a").parent`.
pub(super) fn last_operand<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let mut depth = 0;
    let is_start = |token: &Token| {
        match token {
            Token::Mark(')' | ']') => depth += 1,
            Token::Mark('(' | '[') => depth -= 1,
            Token::Mark(mark) if depth == 0 => return *mark != '.',
            _ => {}
        }
        depth < 0
    };
    tokens.rsplit(is_start).next().unwrap_or_default()
}
