//! From words to the arguments that bash would make of them.

use super::budget::Bounded;
use super::state::State;
use super::tree::{Edit, Part, Word};
use super::value::{Origin, Value};
use super::{Walker, braces};
use crate::effect::{Deed, SOME_NAME};
use crate::wildcard::matches_glob;

/// Longer values are not trimmed, but become unknown.
const MAX_TRIMMED_BYTES: usize = 256;

/// One argument in the making.
#[derive(Default)]
struct Field {
    text: String,
    origin: Origin,
    /// The offsets of its unquoted wildcards.
    wild: Vec<usize>,
    /// `""` is an argument; an empty variable is not.
    is_quoted: bool,
}

impl Field {
    fn push(&mut self, text: &str, origin: Origin, quoted: bool) {
        if !quoted {
            self.wild.extend(text.match_indices(['*', '?', '[']).map(|(at, _)| self.text.len() + at));
        }
        self.text.push_str(text);
        self.origin = self.origin.max(origin);
        self.is_quoted |= quoted;
    }
}

impl Walker<'_> {
    pub(super) fn fields(&mut self, words: &[Word], state: &mut State) -> Bounded<Vec<Value>> {
        let mut fields = Vec::new();
        for word in words {
            if braces::has_braces(word) {
                for word in braces::expand(word, &mut self.budget)? {
                    self.split(&word, state, &mut fields)?;
                }
            } else {
                self.split(word, state, &mut fields)?;
            }
        }
        let mut values = Vec::with_capacity(fields.len());
        for field in fields.into_iter().filter(|field| field.is_quoted || !field.text.is_empty()) {
            let value = |text: &str| Value { text: text.into(), origin: field.origin };
            if field.wild.is_empty() || field.text == "[" {
                values.push(value(&field.text));
            } else {
                values.extend(self.glob(&field.text, &field.wild, state)?.iter().map(|path| value(path)));
            }
        }
        Ok(values)
    }

    fn split(&mut self, word: &Word, state: &mut State, fields: &mut Vec<Field>) -> Bounded<()> {
        let mut field = Field::default();
        for part in word {
            let (values, quoted) = match (part, &state.arguments) {
                (Part::Bare(text), _) => {
                    field.push(text, Origin::Local, false);
                    continue;
                }
                (Part::Quoted(text), _) => {
                    field.push(text, Origin::Local, true);
                    continue;
                }
                (Part::Variable { name, quoted, .. }, Some(arguments)) if name == "@" => {
                    (arguments.to_vec(), *quoted)
                }
                (Part::Variable { quoted, .. } | Part::Substitution { quoted, .. }, _) => {
                    (vec![self.value(part, state)?], *quoted)
                }
                (Part::Pipe { .. } | Part::Opaque { .. } | Part::Unparsed(_), _) => {
                    (vec![self.value(part, state)?], true)
                }
            };
            for (index, value) in values.iter().enumerate() {
                self.budget.spend(value.text.len())?;
                // With its own separators, there is no telling where the shell would split.
                let value =
                    if !quoted && state.is_set("IFS") { &Value::unknown(value.origin) } else { value };
                for (piece_index, piece) in value.text.split(|c| !quoted && " \t\n".contains(c)).enumerate() {
                    if index > 0 || piece_index > 0 {
                        self.budget.spend(0)?;
                        fields.push(std::mem::take(&mut field));
                    }
                    field.push(piece, value.origin, quoted);
                }
            }
        }
        self.budget.spend(field.text.len())?;
        fields.push(field);
        Ok(())
    }

    /// A word as one value, as in an assignment or a heredoc.
    pub(super) fn joined(&mut self, word: &Word, state: &mut State) -> Bounded<Value> {
        let mut field = Field::default();
        for part in word {
            let value = self.value(part, state)?;
            self.budget.spend(value.text.len())?;
            field.push(&value.text, value.origin, true);
        }
        Ok(Value { text: field.text.into(), origin: field.origin })
    }

    fn value(&mut self, part: &Part, state: &mut State) -> Bounded<Value> {
        Ok(match part {
            Part::Bare(text) | Part::Quoted(text) => Value::new(text),
            Part::Variable { name, edit, .. } => edited(name, edit, state),
            Part::Substitution { body, .. } => {
                let printed = self.capture(body, state)?;
                printed.with_text(printed.text.trim_end_matches('\n'))
            }
            Part::Pipe { body, is_read } => {
                let mut inside = state.clone();
                if !is_read {
                    inside.input = Value::unknown(state.input.origin);
                }
                let printed = self.capture(body, &inside)?;
                self.note_pipe(printed)
            }
            Part::Opaque { text, inner, is_arithmetic } => {
                let substituted = self.joined(inner, state)?.origin;
                let origin = substituted.max(self.evaluate(text, *is_arithmetic, state)?);
                if *is_arithmetic { Value::new(SOME_NAME) } else { Value::unknown(origin) }
            }
            Part::Unparsed(text) => {
                self.deed(Deed::Unparsed, text);
                Value::unknown(Origin::Local)
            }
        })
    }
}

fn edited(name: &str, edit: &Edit, state: &mut State) -> Value {
    let value = state.get(name);
    match (edit, value.known()) {
        (Edit::None, _) => value,
        (Edit::UnlessEmpty, Some("")) => {
            state.set(name, Value::unknown(value.origin), false);
            Value::unknown(value.origin)
        }
        (Edit::UnlessEmpty, _) => value,
        (Edit::Trim { pattern, from_end, longest }, Some(text))
            if text.len() + pattern.len() <= MAX_TRIMMED_BYTES =>
        {
            let mut kept =
                (0..=text.len()).filter_map(|at| text.split_at_checked(at)).filter_map(|(start, end)| {
                    let (removed, kept) = if *from_end { (end, start) } else { (start, end) };
                    matches_glob(pattern, removed).then_some(kept)
                });
            value.with_text(if from_end == longest { kept.next() } else { kept.next_back() }.unwrap_or(text))
        }
        (Edit::Trim { .. }, _) => Value::unknown(value.origin),
    }
}
