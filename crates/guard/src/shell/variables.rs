//! Everything that sets a variable.

use super::Walker;
use super::budget::Bounded;
use super::builtins::is_option;
use super::expressions::runs_commands;
use super::state::{Ends, State};
use super::tree::{Assignment, Declaration};
use super::value::{Origin, UNKNOWN, Value};
use crate::effect::Deed;
use crate::wildcard::matches_any;

/// Variables that can make a program which only reads run other code.
const STEERING_VARIABLES: &str = "*PAGER *_CONFIG_PATH BASH_* CURL_HOME DYLD_* EDITOR ENV GCONV_PATH GIT_* \
    HOME LD_* LESS* PATH PS4 SHELLOPTS TAR_OPTIONS VISUAL WGETRC XDG_*";
const HARMLESS_VARIABLES: &str = "GIT_AUTHOR_* GIT_COMMITTER_* GIT_OPTIONAL_LOCKS GIT_TERMINAL_PROMPT";

impl Walker<'_> {
    pub(super) fn assign_all(
        &mut self,
        assignments: &[Assignment],
        exports: bool,
        state: &mut State,
    ) -> Bounded<()> {
        for assignment in assignments {
            let value = self.joined(&assignment.value, state)?;
            self.assign(&assignment.name, value, exports, state);
        }
        Ok(())
    }

    /// Sets a variable. One whose name is not plain could be any of them.
    pub(super) fn assign(&mut self, name: &str, value: Value, exports: bool, state: &mut State) {
        if !is_name(name) {
            let deed = if runs_commands(name) { Deed::RunUnresolved } else { Deed::Unseen };
            self.deed(deed, "a variable whose name is not known yet");
            return state.forget_variables();
        }
        let is_off_switch = (name.ends_with("PAGER") || name.ends_with("EDITOR"))
            && ["", ":", "cat", "true"].contains(&&*value.text);
        let steers = name.starts_with(char::is_uppercase) && matches_any(STEERING_VARIABLES, name);
        if steers && !matches_any(HARMLESS_VARIABLES, name) && !is_off_switch {
            self.deed(Deed::Unseen, &format!("whatever {name} leads to"));
        }
        self.has_wide_globs |= name == "GLOBIGNORE";
        state.set(name, value, exports);
    }

    pub(super) fn declare(&mut self, it: &Declaration, mut state: State) -> Bounded<Ends> {
        if it.names.is_empty() && it.assignments.is_empty() {
            state.print(&Value::unknown(Origin::SecretVariable));
        }
        let before = state.clone();
        for name in &it.names {
            let old = state.get(name);
            // `local a` empties it.
            let value = if it.exports || it.is_readonly { old } else { Value::unknown(old.origin) };
            self.budget.spend(state.weight())?;
            state.set(name, value, it.exports);
            if it.is_readonly {
                state.make_readonly(name);
            }
        }
        // Every value is expanded before the first is assigned.
        let values = it.assignments.iter().map(|each| self.joined(&each.value, &mut state));
        for (assignment, value) in it.assignments.iter().zip(values.collect::<Bounded<Vec<_>>>()?) {
            self.budget.spend(state.weight())?;
            self.declare_one(&assignment.name, &value, it, &mut state);
        }
        // Outside a function, `local` sets nothing.
        let may_fail = it.is_local && !self.definitions.is_in_function;
        Ok(Ends::either_way(if may_fail { state.or(before) } else { state }))
    }

    fn declare_one(&mut self, name: &str, value: &Value, it: &Declaration, state: &mut State) {
        let (name, text) = match value.text.split_once('=') {
            // Unquoted, it may be split into several.
            Some((spelled, text)) if name.is_empty() && !text.contains([' ', '\t', '\n', UNKNOWN]) => {
                (spelled, text)
            }
            Some(_) | None if name.is_empty() => (&*value.text, "\0"),
            Some(_) | None => (name, &*value.text),
        };
        // Bash expands the elements of an array again.
        if text.starts_with('(') && runs_commands(text) {
            self.deed(Deed::RunUnresolved, text);
        }
        self.assign(name, value.with_text(text), it.exports, state);
        if it.is_readonly {
            state.make_readonly(name);
        }
    }

    /// `read` and the other builtins that take the names of variables.
    pub(super) fn fill(&mut self, builtin: &str, arguments: &[Value], state: &mut State) {
        let (with_value, with_name, implied) = match builtin {
            "read" => ("dinNptu", 'a', "REPLY"),
            "mapfile" | "readarray" => ("cdnOsu", 'C', "MAPFILE"),
            "getopts" => ("", ' ', "OPTARG"),
            _ => ("", ' ', "REPLY"),
        };
        let mut names = Vec::new();
        let mut words = arguments.iter().skip(usize::from(builtin == "getopts"));
        while let Some(word) = words.next() {
            if !is_option(word) {
                names.push(&*word.text);
            } else if let Some(at) = word.text.find(|c| c == with_name || with_value.contains(c)) {
                let (letter, attached) = word.text.split_at(at).1.split_at(1);
                let value =
                    if attached.is_empty() { words.next().map(|next| &*next.text) } else { Some(attached) };
                match letter {
                    "a" => names.extend(value),
                    "C" => self.deed(Deed::RunUnresolved, value.unwrap_or(builtin)),
                    _ => {}
                }
            }
        }
        let line = state.input.with_text(state.input.text.trim_end());
        let is_one_path =
            builtin == "read" && names.len() == 1 && line.is_listing() && !line.text.contains('\n');
        let unknown = Value::unknown(if builtin == "unset" { Origin::Local } else { line.origin });
        state.set(implied, unknown.clone(), false);
        for name in names {
            self.assign(name, if is_one_path { line.clone() } else { unknown.clone() }, false, state);
        }
    }
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_name_char)
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
