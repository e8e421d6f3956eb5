//! The builtins that change the shell itself. Those that only act on files are rows in the tables.

use super::Walker;
use super::budget::Bounded;
use super::state::{Ends, State, either};
use super::value::{Origin, Value};
use crate::effect::Deed;

/// Options of `shopt` that make wildcards match more.
const WIDE_GLOBS: &[&str] = &["dotglob", "globstar", "nocaseglob"];
/// Options of `shopt` and `set -o` under which commands mean something that is not followed here.
const UNFOLLOWED_OPTIONS: &[&str] =
    &["autocd", "cdable_vars", "histexpand", "keyword", "lastpipe", "physical"];
/// The same, as letters for `set`.
const UNFOLLOWED_LETTERS: [char; 3] = ['H', 'k', 'P'];
/// Builtins that are taken to move the shell, and that a POSIX shell does not have.
const BASH_ONLY: &[&str] = &["builtin", "popd", "pushd"];

impl Walker<'_> {
    pub(super) fn builtin_or_program(&mut self, words: &[Value], mut state: State) -> Bounded<Ends> {
        let mut names = words.iter().filter(|word| &*word.text != "command" && !is_option(word));
        if state.is_posix
            && let Some(name) = names.next().filter(|name| BASH_ONLY.contains(&&*name.text))
        {
            self.deed(Deed::BashOnly, &name.text);
        }
        let words = without_prefixes(words);
        let Some((name, arguments)) = words.split_first() else { return Ok(Ends::passing(state)) };
        let (options, operands) = split_options(arguments);
        let has = |letter| options.iter().any(|option| option.text.contains(letter));
        match &*name.text {
            ":" | "true" => return Ok(Ends::passing(state)),
            "exit" => {
                self.exits = either(self.exits.take(), Some(state));
                return Ok(Ends::default());
            }
            "break" | "continue" | "return" => self.jumps = either(self.jumps.take(), Some(state.clone())),
            "cd" | "pushd" | "popd" => return self.change_folder(&name.text, arguments, state),
            "eval" => return self.shell_text(&Value::spaced(operands), state),
            "source" | "." => return self.source(words, operands, state),
            "alias" => operands.iter().for_each(|definition| self.define_alias(definition)),
            "trap" => {
                if let Some((code, signals)) = operands.split_first().filter(|(code, _)| &*code.text != "-") {
                    self.define_trap(code, signals, &state)?;
                }
            }
            "shift" => {
                let all = state.arguments.filter(|_| arguments.is_empty());
                state.arguments = all.map(|all| all.get(1..).unwrap_or_default().into());
            }
            "set" if arguments.is_empty() => state.print(&Value::unknown(Origin::SecretVariable)),
            "set" | "shopt" => self.set_options(&name.text, arguments, &mut state),
            "read" | "mapfile" | "readarray" | "getopts" | "unset" => {
                self.fill(&name.text, arguments, &mut state)
            }
            "let" => {
                for expression in arguments {
                    self.evaluate_text(expression, &mut state)?;
                }
            }
            // Reached only when spelled indirectly, as in `builtin export`.
            "declare" | "export" | "local" | "readonly" | "typeset" => {
                self.assign_unknown(arguments, &mut state)
            }
            "printf" if has('v') => self.assign_unknown(arguments.get(..2).unwrap_or(arguments), &mut state),
            "wait" if has('p') => self.assign_unknown(arguments, &mut state),
            // These give a name another meaning, or run a command of their own.
            "hash" if has('p') => self.runs_unresolved(words),
            "enable" if !operands.is_empty() => self.runs_unresolved(words),
            "compgen" if has('C') || has('F') || has('W') => self.runs_unresolved(words),
            "jobs" if has('x') => self.runs_unresolved(words),
            _ => {
                let printed = self.program(words, &state)?;
                state.print(&printed);
            }
        }
        Ok(Ends::either_way(state))
    }

    /// Beyond what any script does, one whose text is known changes this shell.
    fn source(&mut self, words: &[Value], operands: &[Value], mut state: State) -> Bounded<Ends> {
        let printed = self.program(words, &state)?;
        state.print(&printed);
        let code = operands.first().map(|path| self.content(path, &state));
        let Some(code) = code.filter(|code| code.known().is_some()) else {
            return Ok(Ends::either_way(state));
        };
        let mut inside = state.clone();
        inside.arguments =
            operands.get(1..).filter(|given| !given.is_empty()).map(Into::into).or(inside.arguments);
        inside.input = Value::default();
        Ok(self.shell_text(&code, inside)?.or(Ends::either_way(state)))
    }

    fn set_options(&mut self, builtin: &str, arguments: &[Value], state: &mut State) {
        let (options, operands) = split_options(arguments);
        let has_letter =
            builtin == "set" && options.iter().any(|option| option.text.contains(UNFOLLOWED_LETTERS));
        let names = |names: &[&str]| arguments.iter().any(|word| names.contains(&&*word.text));
        if has_letter || names(UNFOLLOWED_OPTIONS) {
            self.deed(Deed::RunUnresolved, &format!("{builtin} {}", Value::spaced(arguments).text));
        }
        self.has_wide_globs |=
            names(WIDE_GLOBS) || (builtin == "shopt" && Value::spaced(operands).known().is_none());
        let option_names = options.iter().filter(|option| option.text.ends_with('o')).count();
        if builtin == "set" && options.len() + option_names < arguments.len() {
            state.arguments = None;
        }
    }

    fn runs_unresolved(&mut self, words: &[Value]) {
        self.deed(Deed::RunUnresolved, &Value::spaced(words).text);
    }

    /// Any variable may be set by these words, and a subscript in them may run commands.
    fn assign_unknown(&mut self, words: &[Value], state: &mut State) {
        self.assign(&format!("{} ", Value::spaced(words).text), Value::default(), false, state);
    }
}

/// `builtin` and `command` run what follows in this same shell.
fn without_prefixes(mut words: &[Value]) -> &[Value] {
    while let [first, rest @ ..] = words
        && matches!(&*first.text, "builtin" | "command")
        && let (options, operands) = split_options(rest)
        && options.iter().all(|option| &*option.text == "-p")
    {
        words = operands;
    }
    words
}

/// A builtin's options end at `--` or at its first operand.
pub(super) fn split_options(arguments: &[Value]) -> (&[Value], &[Value]) {
    let count = arguments.iter().take_while(|word| is_option(word) && &*word.text != "--").count();
    match arguments.split_at(count) {
        (options, [end, operands @ ..]) if &*end.text == "--" => (options, operands),
        split => split,
    }
}

pub(super) fn is_option(word: &Value) -> bool {
    word.text.len() > 1 && word.text.starts_with('-')
}
