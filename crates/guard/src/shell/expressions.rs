//! Arithmetic, `[[ ]]` and the forms of `${ }` that are not worked out.
//!
//! Bash evaluates a value that is used as a number, and runs any command in a subscript of it.

use super::Walker;
use super::budget::Bounded;
use super::state::State;
use super::value::{Origin, Value};
use super::variables::is_name_char;
use crate::effect::{Deed, SOME_NAME};

/// The tests in `[[ ]]` that evaluate their operands.
const EVALUATING_TESTS: &[&str] = &["-eq", "-ge", "-gt", "-le", "-lt", "-ne", "-v"];

impl Walker<'_> {
    /// Allows for what an expression may do with the variables that it names, and gives their origin.
    pub(super) fn evaluate(&mut self, text: &str, is_arithmetic: bool, state: &mut State) -> Bounded<Origin> {
        let may_count = is_arithmetic || uses_numbers(text);
        let may_assign = may_count && ["=", "++", "--"].iter().any(|operator| text.contains(operator));
        let mut is_unseen = may_count && runs_commands(text);
        let mut origin = Origin::Local;
        let mut rest = text;
        while let Some(start) = rest.find(is_name_char) {
            let (before, from_name) = rest.split_at(start);
            let name;
            (name, rest) =
                from_name.split_at(from_name.find(|c| !is_name_char(c)).unwrap_or(from_name.len()));
            let is_numeral = name.starts_with(|c: char| c.is_ascii_digit()) && !before.ends_with(['$', '{']);
            if is_numeral || (!is_arithmetic && before.ends_with(" -")) {
                continue;
            }
            let value = state.get(name);
            self.budget.spend(value.text.len())?;
            origin = origin.max(value.origin);
            if may_count && value.text.split_once('[').is_some_and(|(_, index)| runs_commands(index)) {
                self.deed(Deed::RunUnresolved, &value.text);
            }
            let operator = if is_arithmetic { rest.trim_start() } else { rest };
            let is_assigned = operator.starts_with('=') && !operator.starts_with("==");
            is_unseen |= may_count && !is_assigned && !value.is_number();
            if is_arithmetic && is_assigned && !state.is_set(name) {
                state.set(name, Value::new(SOME_NAME), false);
            } else if !is_arithmetic && (is_assigned || rest.starts_with(":=")) {
                state.set(name, Value::unknown(value.origin), false);
            } else if may_assign && state.is_set(name) {
                state.set(name, value.or(&Value::new(SOME_NAME)), false);
            }
        }
        if is_unseen {
            self.deed(Deed::Unseen, text);
        }
        Ok(origin)
    }

    /// An argument of `let`.
    pub(super) fn evaluate_text(&mut self, expression: &Value, state: &mut State) -> Bounded<()> {
        if runs_commands(&expression.text) {
            self.deed(Deed::RunUnresolved, &expression.text);
        } else if expression.known().is_none() {
            self.deed(Deed::Unseen, &expression.text);
        }
        self.evaluate(&expression.text, true, state).map(drop)
    }
}

/// Whether it may hold a subscript, an offset, an indirection or a comparison of numbers.
fn uses_numbers(text: &str) -> bool {
    let text = text.trim_start_matches('[');
    text.split_whitespace().any(|word| EVALUATING_TESTS.contains(&word))
        || text.starts_with('!')
        || text.contains("${!")
        || text.split('[').skip(1).any(|index| !index.starts_with(['@', '*']))
        || text.split(':').skip(1).any(|offset| !offset.starts_with(['-', '=', '?', '+']))
}

pub(super) fn runs_commands(text: &str) -> bool {
    text.contains("$(") || text.contains('`')
}
