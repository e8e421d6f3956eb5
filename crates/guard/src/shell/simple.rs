//! One command: its words, assignments and redirections.

use std::rc::Rc;

use super::Walker;
use super::budget::{Bounded, MAX_NESTING};
use super::state::{Ends, State};
use super::tree::{Assignment, Command, Kind, Redirect, Word};
use super::value::{Origin, Value};
use crate::effect::{Call, Deed, Touch};
use crate::wildcard::matches_stars;

/// Variables that can make a program which only reads run other code.
const STEERING_VARIABLES: &[&str] = &[
    "*PAGER",
    "*_CONFIG_PATH",
    "BASH_*",
    "CURL_HOME",
    "DYLD_*",
    "EDITOR",
    "ENV",
    "GCONV_PATH",
    "GIT_*",
    "HOME",
    "LD_*",
    "LESS*",
    "PATH",
    "PS4",
    "SHELLOPTS",
    "TAR_OPTIONS",
    "VISUAL",
    "WGETRC",
    "XDG_*",
];
const HARMLESS_VARIABLES: &[&str] =
    &["GIT_AUTHOR_*", "GIT_COMMITTER_*", "GIT_OPTIONAL_LOCKS", "GIT_TERMINAL_PROMPT"];

/// A call holds the stack of several levels of syntax, so it counts as several.
const FUNCTION_LEVELS: usize = MAX_NESTING / 16;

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
                compound => self
                    .redirected(&command.redirects, None, here, |walker, state| walker.kind(compound, state)),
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
        let call = (!redirects.is_empty()).then(|| self.new_call(&words, false));
        self.redirected(redirects, call, state, |walker, mut state| {
            let before = state.clone();
            walker.assign_all(assignments, !words.is_empty(), &mut state)?;
            if words.is_empty() {
                // `a=$(b)` fails if `b` does.
                return Ok(Ends::either_way(state));
            }
            let mut ends = walker.functions_or_command(&words, state)?;
            for end in ends.each() {
                assignments.iter().for_each(|assignment| end.restore(&assignment.name, &before));
            }
            Ok(ends)
        })
    }

    /// A definition may not have been reached, so the name is followed as a program too.
    fn functions_or_command(&mut self, words: &[Value], state: State) -> Bounded<Ends> {
        let mut ends = Ends::default();
        if let [name, arguments @ ..] = words {
            for body in self.functions.get(&*name.text).cloned().unwrap_or_default() {
                let mut inside = state.clone();
                inside.arguments = Some(arguments.into());
                self.budget.descend(FUNCTION_LEVELS)?;
                let mut after = self.elsewhere(|walker| walker.round(&body, inside))?;
                self.budget.ascend(FUNCTION_LEVELS);
                after.arguments.clone_from(&state.arguments);
                ends = ends.or(Ends::either_way(after));
            }
        }
        Ok(ends.or(self.builtin_or_program(words, state)?))
    }

    pub(super) fn declare(
        &mut self,
        exports: bool,
        names: &[String],
        assignments: &[Assignment],
        mut state: State,
    ) -> Bounded<Ends> {
        for name in names {
            // `local a` empties it.
            let value = if exports { state.get(name) } else { Value::unknown(state.get(name).origin) };
            self.budget.spend(state.weight())?;
            state.set(name, value, exports);
        }
        // Every value is expanded before the first is assigned.
        let values =
            assignments.iter().map(|it| self.joined(&it.value, &mut state)).collect::<Bounded<Vec<_>>>()?;
        for (assignment, value) in assignments.iter().zip(values) {
            self.budget.spend(state.weight())?;
            self.assign(&assignment.name, value, exports, &mut state);
        }
        Ok(Ends::passing(state))
    }

    fn assign_all(&mut self, assignments: &[Assignment], exports: bool, state: &mut State) -> Bounded<()> {
        for assignment in assignments {
            let value = self.joined(&assignment.value, state)?;
            self.assign(&assignment.name, value, exports, state);
        }
        Ok(())
    }

    /// Sets a variable. One whose name is not plain could be any of them.
    pub(super) fn assign(&mut self, name: &str, value: Value, exports: bool, state: &mut State) {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            self.deed(Deed::Unseen, "a variable whose name is not known yet");
            return state.forget_variables();
        }
        let is_among = |patterns: &[&str]| patterns.iter().any(|pattern| matches_stars(pattern, name));
        let is_off_switch = (name.ends_with("PAGER") || name.ends_with("EDITOR"))
            && ["", ":", "cat", "true"].contains(&&*value.text);
        if name.starts_with(char::is_uppercase)
            && is_among(STEERING_VARIABLES)
            && !is_among(HARMLESS_VARIABLES)
            && !is_off_switch
        {
            self.deed(Deed::Unseen, &format!("whatever {name} leads to"));
        }
        state.set(name, value, exports);
    }

    fn redirected(
        &mut self,
        redirects: &[Redirect],
        call: Option<Rc<Call>>,
        mut state: State,
        run: impl FnOnce(&mut Self, State) -> Bounded<Ends>,
    ) -> Bounded<Ends> {
        if redirects.is_empty() {
            return run(self, state);
        }
        let (input, printed) = (state.input.clone(), state.printed.clone());
        let mut outputs = Vec::new();
        let mut is_diverted = false;
        for redirect in redirects {
            match redirect {
                Redirect::Text { is_input, text } => {
                    let text = self.joined(text, &mut state)?;
                    if *is_input {
                        state.input = text;
                    }
                }
                Redirect::Read { is_input, path } => {
                    for path in self.open(Touch::Read, path, call.as_ref(), &mut state)? {
                        if *is_input {
                            state.input = self.content(&path, &state);
                        }
                    }
                }
                Redirect::Write { is_output, appends, path } => {
                    let paths = self.open(Touch::Write, path, call.as_ref(), &mut state)?;
                    outputs.extend(paths.into_iter().filter(|_| *is_output).map(|path| (path, *appends)));
                    is_diverted |= is_output;
                }
                Redirect::Divert => is_diverted = true,
            }
        }
        if is_diverted {
            state.printed = Some(Value::default());
        }
        let start = state.clone();
        let mut ends = run(self, state)?;
        let written = ends.each().filter_map(|end| end.printed.clone()).reduce(|a, b| a.or(&b));
        let written = written.unwrap_or(Value::unknown(Origin::Local));
        for (path, appends) in outputs {
            let content =
                if appends { self.content(&path, &start).followed_by(&written) } else { written.clone() };
            self.budget.spend(content.text.len() / 16)?;
            self.note_content(&path, content, &start);
        }
        for end in ends.each() {
            end.input = input.clone();
            if is_diverted {
                // `>/dev/stdout` and `>&1` change nothing, so it may have been printed all the same.
                end.printed = printed.as_ref().map(|before| before.or(&before.followed_by(&written)));
            }
        }
        Ok(ends)
    }

    fn open(
        &mut self,
        touch: Touch,
        path: &Word,
        call: Option<&Rc<Call>>,
        state: &mut State,
    ) -> Bounded<Vec<Value>> {
        let paths = self.fields(std::slice::from_ref(path), state)?;
        let first = self.effects.len();
        for path in &paths {
            if path.text.starts_with("/dev/tcp/") || path.text.starts_with("/dev/udp/") {
                self.deed(Deed::Send, &path.text);
            } else {
                self.touch(touch, path, state)?;
            }
        }
        for traced in self.effects.iter_mut().skip(first) {
            traced.by_redirection = true;
            traced.call = call.cloned().or(traced.call.take());
        }
        Ok(paths)
    }
}
