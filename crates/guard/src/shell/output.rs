//! What a program prints, as far as it can be worked out.

use super::Walker;
use super::budget::Bounded;
use super::state::State;
use super::value::{Origin, TEMPORARY, UNKNOWN, Value};
use crate::effect::SOME_NAME;
use crate::programs::{Prints, Reading, Role};

impl Walker<'_> {
    pub(super) fn output(&mut self, reading: &Reading, arguments: &[Value], state: &State) -> Bounded<Value> {
        let mut files = reading.values(Role::Read).chain(reading.values(Role::Search)).peekable();
        let has_files = files.peek().is_some();
        let contents: Vec<_> = if has_files {
            files.map(|file| self.content(file, state)).collect()
        } else {
            vec![state.input.clone()]
        };
        let origin = arguments.iter().chain(&contents).map(|value| value.origin).max().unwrap_or_default();
        let operand = reading.operands.first().map(|operand| &*operand.text);
        let line = |text: &str| format!("{text}\n");
        let listing = (!has_files && state.input.is_listing()).then_some(&state.input.text);
        let text = match reading.row.prints {
            Prints::Unknown => None,
            Prints::Nothing => Some(String::new()),
            Prints::Download => return Ok(Value::unknown(Origin::Download)),
            Prints::Decoded => return Ok(Value::unknown(origin.max(Origin::Decoded))),
            Prints::Environment => return Ok(Value::unknown(origin.max(Origin::SecretVariable))),
            Prints::Echo if state.is_posix && arguments.iter().any(depends_on_the_shell) => None,
            Prints::Echo => echo(arguments),
            Prints::Printf => printf(arguments),
            Prints::Input => {
                self.budget.spend(contents.iter().map(|content| content.text.len()).sum())?;
                Some(contents.iter().map(|content| &*content.text).collect())
            }
            Prints::MostLines => listing.map(|lines| lines.to_string()),
            Prints::SomeLines => listing.map(|lines| lines.replace("/*\n", &format!("/{SOME_NAME}\n"))),
            Prints::Entries => Some(line("./*")),
            Prints::Date => operand.filter(|format| is_digits_format(format)).map(|_| line(SOME_NAME)),
            Prints::Names => Some(line(SOME_NAME)),
            Prints::Paths => {
                let mut places = reading.values(Role::Search).chain(reading.values(Role::List)).peekable();
                let here = places.peek().is_none().then(|| line(SOME_NAME));
                here.or(Some(places.map(|place| format!("{}/{SOME_NAME}\n", place.text)).collect()))
            }
            Prints::Operand => operand.map(line),
            Prints::WorkingFolder => Some(line(&state.get("PWD").text)),
            Prints::Repository => Some(line(&self.repository(state).text)),
            Prints::Program => operand
                .map(|name| line(&if name.contains('/') { name.into() } else { format!("/usr/bin/{name}") })),
            Prints::RealPath => {
                reading.operands.first().and_then(|path| self.locate(path, state)?.to_str().map(line))
            }
            Prints::Parent => operand.filter(|path| !path.contains(UNKNOWN)).map(|path| line(parent(path))),
            Prints::BaseName => operand.map(|path| {
                let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
                let suffix = reading.operands.get(1).map_or("", |suffix| &suffix.text);
                line(name.strip_suffix(suffix).unwrap_or(name))
            }),
            Prints::Temporary => {
                // One call has one name, in whichever folder the shell may be.
                let path =
                    format!("{}/{TEMPORARY}{}0{}", state.get("TMPDIR").text, self.span.start, state.weight());
                self.touch(crate::effect::Touch::List, &Value::new(&path), state)?;
                self.note_folder(&Value::new(&path), state);
                Some(line(&path))
            }
        };
        // These print something for each operand, and only the first is worked out.
        let is_partial = matches!(reading.row.prints, Prints::Program | Prints::RealPath | Prints::Parent)
            && reading.operands.len() > 1;
        // A name that was hidden behind escapes is as good as encoded.
        let is_escaped = reading.row.prints.repeats_arguments()
            && arguments.iter().any(|argument| has_character_codes(&argument.text));
        let origin = if text.is_none() && is_escaped { origin.max(Origin::Decoded) } else { origin };
        Ok(text
            .filter(|_| !is_partial)
            .map_or(Value::unknown(origin), |text| Value { text: text.into(), origin }))
    }
}

fn parent(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit_once('/') {
        Some(("", _)) => "/",
        Some((parent, _)) => parent,
        None if path.starts_with('/') => "/",
        None => ".",
    }
}

/// Whether `date` prints, by this format, one word that cannot lead out of a folder.
fn is_digits_format(format: &str) -> bool {
    format.strip_prefix("+%").is_some_and(|fields| {
        fields.split('%').all(|field| {
            field.starts_with(|c| "FHMNSTYdjmsy".contains(c))
                && field.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
        })
    })
}

fn has_character_codes(text: &str) -> bool {
    text.split('\\').skip(1).any(|escape| escape.starts_with(['x', '0', '1']))
}

/// Dash's `echo` always reads escapes, and has no option but `-n`.
fn depends_on_the_shell(word: &Value) -> bool {
    word.text.contains('\\') || word.text.starts_with('-')
}

fn echo(arguments: &[Value]) -> Option<String> {
    let is_option = |word: &&Value| {
        word.text
            .strip_prefix('-')
            .is_some_and(|rest| !rest.is_empty() && rest.chars().all(|c| "neE".contains(c)))
    };
    let (options, words) = arguments.split_at(arguments.iter().take_while(is_option).count());
    let has = |letter| options.iter().any(|option| option.text.contains(letter));
    let text = words.iter().map(|word| &*word.text).collect::<Vec<_>>().join(" ");
    Some(if has('e') { unescape(&text)? } else { text } + if has('n') { "" } else { "\n" })
}

/// Only `%s`, `\n` and `\t` are worked out, and only where the format is used once or is short.
fn printf(arguments: &[Value]) -> Option<String> {
    let (format, mut values) = arguments.split_first().filter(|(format, _)| !format.text.starts_with('-'))?;
    let format = unescape(&format.text).filter(|format| !format.replace("%s", "").contains('%'))?;
    let slots = format.matches("%s").count();
    if values.len() > slots && format.len() > 16 {
        return None;
    }
    let mut text = String::new();
    loop {
        for (index, piece) in format.split("%s").enumerate() {
            if index > 0
                && let Some(value) = values.split_off_first()
            {
                text.push_str(&value.text);
            }
            text.push_str(piece);
        }
        if slots == 0 || values.is_empty() {
            return Some(text);
        }
    }
}

fn unescape(text: &str) -> Option<String> {
    Some(text.replace("\\n", "\n").replace("\\t", "\t")).filter(|text| !text.contains('\\'))
}
