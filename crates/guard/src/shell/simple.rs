//! One command: its words, assignments and redirections.

use super::Walker;
use super::budget::Bounded;
use super::state::{Ends, State};
use super::tree::{Assignment, Command, Kind, Redirect, Word};

impl Walker<'_> {
    /// Relative paths mean something else in each folder that the shell may be in.
    pub(super) fn in_each_folder(&mut self, command: &Command, mut state: State) -> Bounded<Ends> {
        let mut ends = Ends::default();
        for folder in std::mem::take(&mut state.folders) {
            let mut here = state.clone();
            here.folders.push(folder);
            ends = ends.or(match &command.kind {
                Kind::Simple { assignments, words } => {
                    self.simple(assignments, words, &command.redirects, here)
                }
                compound => self.redirected(&command.redirects, None, false, here, |walker, state| {
                    walker.kind(compound, state)
                }),
            }?);
        }
        Ok(ends)
    }

    pub(super) fn simple(
        &mut self,
        assignments: &[Assignment],
        words: &[Word],
        redirects: &[Redirect],
        mut state: State,
    ) -> Bounded<Ends> {
        let words = self.fields(words, &mut state)?;
        words.iter().for_each(|word| self.doubt(word));
        let call = (!redirects.is_empty()).then(|| self.new_call(&words, false));
        let lasts = matches!(words.as_slice(), [only] if &*only.text == "exec");
        self.redirected(redirects, call, lasts, state, |walker, mut state| {
            let before = state.clone();
            walker.assign_all(assignments, !words.is_empty(), &mut state)?;
            if words.is_empty() {
                // `a=$(b)` fails if `b` does.
                return Ok(Ends::either_way(state));
            }
            let mut ends = walker.defined(&words, &state)?.or(walker.builtin_or_program(&words, state)?);
            for end in ends.each() {
                assignments.iter().for_each(|assignment| end.restore(&assignment.name, &before));
            }
            Ok(ends)
        })
    }
}
