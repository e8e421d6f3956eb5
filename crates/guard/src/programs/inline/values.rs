//! Works out strings and paths from literals, the home folder and variables that were set to those.

use std::collections::HashMap;

use super::calls::{DECODERS, DOWNLOADERS, ENVIRONMENTS, PATH_HELPERS};
use super::is_secret_name;
use super::tokens::Token::{self, Command, Mark, Name, Text};
use crate::effect::SOME_NAME;
use crate::shell::UNKNOWN;
use crate::wildcard::has_word;

/// Longer text is no path and hardly a command, and a variable that doubles itself must stop growing.
const MAX_VALUE_BYTES: usize = 1024;

/// From the least suspect to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    #[default]
    Plain,
    Secret,
    Input,
    Decoded,
    Download,
}

#[derive(Default)]
pub(super) struct Variables<'a>(HashMap<&'a str, (Option<String>, Source)>);

impl<'a> Variables<'a> {
    pub(super) fn set(&mut self, name: &'a str, expression: &[Token]) {
        self.0.insert(name, (self.text(expression), self.source(expression)));
    }

    pub(super) fn source(&self, expression: &[Token]) -> Source {
        let reads_environment =
            expression.iter().any(|token| matches!(token, Name(name) if has_word(ENVIRONMENTS, name)));
        let of = |token: &Token| match *token {
            Name(name) if has_word(DOWNLOADERS, name) => Source::Download,
            Text(text) if text.starts_with("http") && expression.contains(&Name("file_get_contents")) => {
                Source::Download
            }
            Name(word) | Text(word) if has_word(DECODERS, word) => Source::Decoded,
            Name("stdin" | "STDIN") | Text("/dev/stdin") => Source::Input,
            Name(word) | Text(word) if reads_environment && is_secret_name(word) => Source::Secret,
            Name(name) => self.0.get(name).map_or(Source::Plain, |(_, source)| *source),
            Text(_) | Command(_) | Mark(_) => Source::Plain,
        };
        expression.iter().map(of).max().unwrap_or_default()
    }

    /// The text, if its start is known. `~` is the home folder, and [`SOME_NAME`] a part that is not known.
    pub(super) fn text(&self, mut expression: &[Token]) -> Option<String> {
        let mut text = String::new();
        let mut separator = "";
        while let Some(token) = expression.split_off_first() {
            let piece = match (*token, expression) {
                (Name("require" | "__import__"), [Mark('('), Text(_), Mark(')'), rest @ ..]) => {
                    expression = rest;
                    continue;
                }
                (Name("HOME" | "homedir") | Text("HOME"), _) => "~".into(),
                (Name("home"), _) if !self.0.contains_key("home") => "~".into(),
                (Name("executable"), _) => "python".into(),
                (Text(literal), _) => self.filled(literal)?,
                (Name(name), _) => match self.0.get(name).filter(|_| !is_module(name, expression)) {
                    Some((value, _)) => value.clone().unwrap_or(SOME_NAME.into()),
                    None if has_word(PATH_HELPERS, name) || has_word(ENVIRONMENTS, name) => {
                        separator = if name == "joinpath" { "/" } else { separator };
                        continue;
                    }
                    None => SOME_NAME.into(),
                },
                (Mark(',' | '/'), _) => {
                    separator = "/";
                    continue;
                }
                (Mark('(' | ')' | '[' | ']' | '{' | '}' | '+' | '.' | '$' | '\n'), _) => continue,
                (Mark(_) | Command(_), _) => SOME_NAME.into(),
            };
            text.extend([std::mem::take(&mut separator), &piece]);
            if text.len() > MAX_VALUE_BYTES || text.starts_with(SOME_NAME) {
                return None;
            }
        }
        Some(text).filter(|text| !text.is_empty())
    }

    /// A literal with its `{name}`, `${name}` and `#{name}` filled in.
    fn filled(&self, literal: &str) -> Option<String> {
        let mut text = String::new();
        let mut rest = Some(literal).filter(|literal| literal.len() <= MAX_VALUE_BYTES)?;
        while let Some((before, after)) = rest.split_once('{')
            && let Some((name, after)) = after.split_once('}')
        {
            let value = match self.0.get(name) {
                Some((Some(value), _)) => value,
                _ if name.contains("HOME") || name.contains(".home") => "~",
                _ => SOME_NAME,
            };
            text.extend([before.trim_end_matches(['$', '#']).trim_end_matches("$ENV"), value]);
            if text.len() > MAX_VALUE_BYTES {
                return None;
            }
            rest = after;
        }
        let text = (text + rest).replace(UNKNOWN, SOME_NAME).replace("%s", SOME_NAME).replace("$HOME", "~");
        Some(text.replace("\\\"", "\"").replace("\\'", "'").replace("\\n", "\n"))
    }
}

/// `path` in `path.join(...)` is the module, even if it was assigned with `require`.
fn is_module(name: &str, after: &[Token]) -> bool {
    matches!(name, "os" | "path")
        && matches!(after, [Mark('.'), Name("join" | "resolve" | "homedir" | "expanduser"), ..])
}
