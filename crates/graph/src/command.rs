//! Shell commands in which every value stays one piece of data.
//!
//! A value with any character that means something to bash is assigned to a variable in front of the
//! command, and only a reference to that variable goes in. Misjudged quoting around the reference gives
//! wrong text, but cannot make bash parse the value.

use std::collections::BTreeMap;

use hobble_policy::{Explain, Hinted};

use crate::quoting::{self, Choice, HOLE, Layout, Quoting, Unfit};
use crate::template::{Piece, Token};
use crate::{Template, Values};

/// What bash exits with when it finds no such program.
const NOT_FOUND: i32 = 127;

#[derive(Clone, Debug, Default)]
pub struct CommandTemplate {
    pub(crate) template: Template,
    /// The one exception: all of it is shell text, which the guard judges as it would an agent's own command.
    pub(crate) is_proposed: bool,
    /// The inputs that go in as data, each with how much of what runs it chooses.
    pub(crate) quoted_inputs: Vec<(String, Choice)>,
}

impl CommandTemplate {
    /// Makes a command of a template. Also gives, for each token in order, why it cannot stand where it does.
    pub(crate) fn new(mut template: Template) -> (Self, Vec<Option<Hinted>>) {
        let is_blank = |piece: &&mut Piece| matches!(piece, Piece::Text(text) if text.trim().is_empty());
        let mut filled = template.0.iter_mut().filter(|piece| !is_blank(piece));
        if let (Some(Piece::Token(Token::Input { raw, .. })), None) = (filled.next(), filled.next()) {
            *raw = true;
        }
        let stand_in = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Token(token) if token.is_raw() => "raw".into(),
            Piece::Token(_) => HOLE.into(),
        };
        let mut slots = quoting::scan(&template.0.iter().map(stand_in).collect::<String>()).slots.into_iter();
        let (mut misfits, mut quoted_inputs) = (Vec::new(), Vec::new());
        for token in template.tokens() {
            let slot = if token.is_raw() { None } else { slots.next() };
            misfits.push(slot.and_then(|slot| fit(token, slot).err()).map(|unfit| refusal(token, unfit)));
            quoted_inputs.extend(token.input().map(str::to_owned).zip(slot.map(|slot| slot.chooses)));
        }
        (Self { template, is_proposed: false, quoted_inputs }, misfits)
    }

    pub fn is_proposed(&self) -> bool {
        self.is_proposed
    }

    /// The text to give to `bash -c`.
    pub fn render(&self, values: &dyn Values) -> Result<String, Hinted> {
        self.render_with(|token| token.value(values))
    }

    /// The text as far as it is known before a run, with `unknown` for every other value.
    pub fn preview(&self, inputs: &BTreeMap<String, String>, unknown: &str) -> Option<String> {
        self.render_with(|token| Ok(token.preview(inputs, unknown))).ok()
    }

    /// The inputs that stand as the name of a program, each with whether it stands as a whole command.
    pub fn inputs_as_programs(&self) -> impl Iterator<Item = (&str, bool)> {
        let programs = self.quoted_inputs.iter().filter(|(_, choice)| *choice >= Choice::Program);
        programs.map(|(name, choice)| (name.as_str(), *choice == Choice::Command))
    }

    /// The next step after a failure, if bash has looked for a program named by all the words of an input.
    pub fn hint_after(&self, values: &dyn Values, exit: i32, output: &str) -> Option<String> {
        let was_looked_for = |(name, choice): &&(String, Choice)| {
            let value = values.input(name).filter(|value| value.contains(char::is_whitespace));
            // Each sign can be missing: after `timeout`, `||` or `2>/dev/null`.
            let signs = |value| [*choice >= Choice::Program, exit == NOT_FOUND, output.contains(value)];
            value.is_some_and(|value| signs(value).iter().filter(|sign| **sign).count() >= 2)
        };
        let (name, _) = self.quoted_inputs.iter().find(was_looked_for)?;
        Some(format!(
            "input `{name}` went in as one word; to run it as a command, write `{{{{ inputs.{name} | raw }}}}`"
        ))
    }

    fn render_with(&self, value: impl Fn(&Token) -> Result<String, Hinted>) -> Result<String, Hinted> {
        let value_of = |token: &Token| match value(token)? {
            value if value.contains('\0') => Err(refusal(token, Unfit::Nul)),
            value => Ok(value),
        };
        // Raw inputs go in first, since they may change the quoting around the other tokens.
        let mut outline = String::new();
        let mut data = Vec::new();
        for piece in &self.template.0 {
            match piece {
                Piece::Text(text) => outline += text,
                Piece::Token(token) if token.is_raw() || self.is_proposed => outline += &value_of(token)?,
                Piece::Token(token) => {
                    outline.push(HOLE);
                    data.push((token, value_of(token)?));
                }
            }
        }
        if outline.trim().is_empty() {
            return Err(Hinted::new("the command is empty", "give its input a command"));
        }

        let Layout { slots, does_arithmetic } = quoting::scan(&outline);
        let mut texts = outline.split(HOLE);
        let (mut assignments, mut command) = (String::new(), String::new());
        for (index, ((token, value), slot)) in data.into_iter().zip(slots).enumerate() {
            let quoting = fit(token, slot).map_err(|unfit| refusal(token, unfit))?;
            // Bash runs the `$(...)` in `a[$(...)]` if that text reaches arithmetic by way of any variable.
            if does_arithmetic && value.contains(['$', '`']) {
                return Err(refusal(token, Unfit::Evaluated));
            }
            command += texts.next().unwrap_or_default();
            command += &in_place(&value, quoting).unwrap_or_else(|| {
                let variable = format!("hobble_value_{}", index + 1);
                assignments += &format!("{variable}='{}'; ", value.replace('\'', r"'\''"));
                reference(&variable, quoting)
            });
        }
        Ok(assignments + &command + texts.next().unwrap_or_default())
    }
}

fn refusal(token: &Token, unfit: Unfit) -> Hinted {
    Hinted { message: format!("{} {unfit}", token.describe()), ..unfit.hinted() }
}

fn fit(token: &Token, slot: quoting::Slot) -> Result<Quoting, Unfit> {
    let quoting = slot.quoting?;
    if slot.chooses > Choice::Nothing && token.is_agent_text() { Err(Unfit::Program) } else { Ok(quoting) }
}

/// A plain value is written where it is used, so that people and the guard can read the command.
fn in_place(value: &str, quoting: Quoting) -> Option<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_./:@%+,-".contains(&byte);
    match quoting {
        _ if value.is_empty() || !value.bytes().all(is_plain) => None,
        // Unquoted, it could still be a keyword, a descriptor's number or a list in braces.
        Quoting::Bare => Some(format!("'{value}'")),
        Quoting::Single | Quoting::Double => Some(value.to_owned()),
        // It could lengthen a variable's name, end a heredoc or complete an escape.
        Quoting::AfterName | Quoting::Heredoc | Quoting::DollarSingle => None,
    }
}

fn reference(variable: &str, quoting: Quoting) -> String {
    match quoting {
        Quoting::Bare => format!(r#""${{{variable}}}""#),
        Quoting::Single => format!(r#"'"${{{variable}}}"'"#),
        Quoting::DollarSingle => format!(r#"'"${{{variable}}}"$'"#),
        Quoting::Double | Quoting::AfterName | Quoting::Heredoc => format!("${{{variable}}}"),
    }
}
