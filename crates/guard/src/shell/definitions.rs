//! Code that is written in one place and runs in another: functions, aliases and traps.
//!
//! Every definition counts from where it is met, whether or not it would have been reached.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::ops::Range;
use std::rc::Rc;

use super::Walker;
use super::budget::{Bounded, MAX_NESTING};
use super::state::{Ends, State};
use super::tree::Command;
use super::value::{UNKNOWN, Value};
use crate::effect::Deed;

/// A call holds the stack of several levels of syntax, so it counts as several.
const FUNCTION_LEVELS: usize = MAX_NESTING / 16;

/// Its code, and the command that set it.
type Trap = (Value, Range<usize>);

#[derive(Default)]
pub(super) struct Definitions {
    functions: BTreeMap<String, Vec<Rc<Command>>>,
    /// The functions that nothing has called yet, with the commands that define them.
    uncalled: BTreeMap<String, Range<usize>>,
    pub is_in_function: bool,
    aliases: BTreeMap<String, Vec<Value>>,
    /// A subshell starts with none.
    pub traps: Vec<Trap>,
}

impl Definitions {
    pub(super) fn count(&self) -> usize {
        self.functions.len() + self.aliases.len()
    }
}

impl Walker<'_> {
    pub(super) fn define_function(&mut self, name: &str, body: &Rc<Command>) -> Bounded<()> {
        let bodies = self.definitions.functions.entry(name.into()).or_default();
        if !bodies.iter().any(|known| Rc::ptr_eq(known, body)) {
            bodies.push(body.clone());
            self.definitions.uncalled.insert(name.into(), self.span.clone());
        }
        self.budget.spend(bodies.len())
    }

    pub(super) fn define_alias(&mut self, definition: &Value) {
        match definition.text.split_once('=') {
            Some((name, code)) if !definition.text.contains(UNKNOWN) => {
                let code = definition.with_text(&format!("{code} \"$@\""));
                self.definitions.aliases.entry(name.into()).or_default().push(code);
            }
            _ if definition.text.contains(UNKNOWN) => self.run_as_code(definition, Deed::RunUnresolved),
            _ => {}
        }
    }

    /// A trap may run at any later point, so it is followed now and whenever the shell changes.
    pub(super) fn define_trap(&mut self, code: &Value, signals: &[Value], state: &State) -> Bounded<()> {
        let after = self.shell_text(code, state.clone())?.merged();
        let returns = signals.iter().any(|signal| !matches!(&*signal.text, "0" | "EXIT"));
        if returns && after.is_some_and(|after| !after.reads_like(state)) {
            self.deed(Deed::RunUnresolved, "a trap that changes the shell");
        }
        self.definitions.traps.push((code.clone(), self.span.clone()));
        Ok(())
    }

    pub(super) fn run_traps(&mut self, state: &State) -> Bounded<()> {
        let traps = take(&mut self.definitions.traps);
        for (code, span) in &traps {
            let outer = replace(&mut self.span, span.clone());
            self.capturing(state.clone(), |walker, state| walker.shell_text(code, state))?;
            self.span = outer;
        }
        self.definitions.traps = traps;
        Ok(())
    }

    /// Follows the words as a call to each alias and function of that name.
    pub(super) fn defined(&mut self, words: &[Value], state: &State) -> Bounded<Ends> {
        let mut ends = Ends::default();
        let Some((name, arguments)) = words.split_first() else { return Ok(ends) };
        let inside = || {
            let mut inside = state.clone();
            inside.arguments = Some(arguments.into());
            inside
        };
        // An alias is not expanded inside itself.
        if let Some((name, codes)) = self.definitions.aliases.remove_entry(&*name.text) {
            for code in &codes {
                ends = ends.or(self.shell_text(code, inside())?);
            }
            self.definitions.aliases.entry(name).or_default().extend(codes);
        }
        if self.definitions.functions.contains_key(&*name.text) {
            ends = ends.or(self.call_function(&name.text, &inside())?);
        }
        ends.each().for_each(|end| end.arguments.clone_from(&state.arguments));
        Ok(ends)
    }

    fn call_function(&mut self, name: &str, state: &State) -> Bounded<Ends> {
        let mut ends = Ends::default();
        self.definitions.uncalled.remove(name);
        let outer = replace(&mut self.definitions.is_in_function, true);
        self.budget.descend(FUNCTION_LEVELS)?;
        for body in self.definitions.functions.get(name).cloned().unwrap_or_default() {
            ends = ends.or(Ends::either_way(self.elsewhere(|walker| walker.round(&body, state.clone()))?));
        }
        self.budget.ascend(FUNCTION_LEVELS);
        self.definitions.is_in_function = outer;
        Ok(ends)
    }

    /// Follows what may still run at the end. A function that the text never calls may be called by a script,
    /// or by bash itself, as `command_not_found_handle` is.
    pub(super) fn finish(&mut self, end: &State) -> Bounded<()> {
        while let Some((name, span)) = self.definitions.uncalled.pop_first() {
            self.span = span;
            self.call_function(&name, end)?;
        }
        self.run_traps(end)
    }
}
