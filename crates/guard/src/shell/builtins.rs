//! The builtins that change the shell itself. Those that only act on files are rows in the tables.

use std::path::Path;
use std::rc::Rc;

use super::Walker;
use super::budget::Bounded;
use super::state::{Ends, Folder, State, either};
use super::value::{Origin, Value};
use crate::effect::{Deed, Touch};
use crate::paths;

impl Walker<'_> {
    pub(super) fn builtin_or_program(&mut self, mut words: &[Value], mut state: State) -> Bounded<Ends> {
        while let [first, rest @ ..] = words
            && matches!(&*first.text, "builtin" | "command")
            && rest.first().is_some_and(|next| !is_option(next))
        {
            words = rest;
        }
        let Some((name, arguments)) = words.split_first() else { return Ok(Ends::passing(state)) };
        let mut operands = arguments.iter().filter(|word| !is_option(word));
        match &*name.text {
            ":" | "true" => return Ok(Ends::passing(state)),
            "exit" => return Ok(Ends::default()),
            "break" | "continue" | "return" => self.jumps = either(self.jumps.take(), Some(state.clone())),
            "cd" | "pushd" | "popd" => return self.change_folder(&name.text, arguments, state),
            "eval" => {
                let code = arguments.iter().fold((String::new(), Origin::Local), |(text, origin), word| {
                    (text + &word.text + " ", origin.max(word.origin))
                });
                return self.shell_text(&Value { text: code.0.into(), origin: code.1 }, state);
            }
            // It may run at any later point: it is followed here, and again at the end.
            "trap" => {
                if let Some(code) = operands.next().filter(|code| &*code.text != "-") {
                    self.traps.push((code.clone(), self.span.clone()));
                    self.shell_text(code, state.clone())?;
                }
            }
            "shift" => {
                state.arguments = state
                    .arguments
                    .filter(|_| arguments.is_empty())
                    .map(|all| all.get(1..).unwrap_or_default().into())
            }
            "set" => {
                state.arguments = state
                    .arguments
                    .filter(|_| arguments.iter().all(|word| is_option(word) && &*word.text != "--"))
            }
            "read" | "mapfile" | "readarray" | "getopts" | "unset" => {
                let names: Vec<_> = operands
                    .filter(|word| {
                        word.text.starts_with(|c: char| !c.is_ascii_digit()) && !word.text.contains(' ')
                    })
                    .collect();
                let line = state.input.with_text(state.input.text.trim_end());
                let is_one_path = &*name.text == "read"
                    && names.len() == 1
                    && line.is_listing()
                    && !line.text.contains('\n');
                let value = if is_one_path { line } else { Value::unknown(line.origin) };
                for variable in names {
                    self.assign(&variable.text, value.clone(), false, &mut state);
                }
                state.set("REPLY", Value::unknown(value.origin), false);
            }
            // Reached only when spelled indirectly, as in `builtin export`.
            "declare" | "export" | "let" | "local" | "readonly" | "typeset" => {
                self.assign("", Value::default(), false, &mut state)
            }
            "printf" if arguments.first().is_some_and(|first| first.text.starts_with("-v")) => {
                self.assign("", Value::default(), false, &mut state);
            }
            _ => {
                let printed = self.program(words, &state)?;
                state.print(&printed);
            }
        }
        Ok(Ends::either_way(state))
    }

    fn change_folder(&mut self, builtin: &str, arguments: &[Value], before: State) -> Bounded<Ends> {
        let mut after = before.clone();
        let operand = arguments.iter().find(|word| !is_option(word));
        let is_plain = arguments
            .iter()
            .all(|word| !word.text.starts_with('+') && (!is_option(word) || &*word.text == "--"));
        let target = match (builtin, operand) {
            ("cd", None) => Some(before.get("HOME")),
            ("cd", Some(operand)) if &*operand.text == "-" => Some(before.get("OLDPWD")),
            ("cd", Some(operand)) => Some(operand.clone()),
            ("pushd", Some(operand)) if is_plain => {
                after.pushed.iter_mut().for_each(|pushed| pushed.push(before.folder().map(Rc::from)));
                Some(operand.clone())
            }
            ("popd", None) if is_plain => after
                .pushed
                .as_mut()
                .and_then(Vec::pop)
                .flatten()
                .as_deref()
                .and_then(Path::to_str)
                .map(Value::new),
            _ => {
                after.pushed = None;
                None
            }
        };
        let target = target.unwrap_or(Value::unknown(Origin::Local));
        self.touch(Touch::Mention, &target, &before)?;
        let is_physical = arguments.iter().any(|word| is_option(word) && word.text.contains('P'));
        let folder = self.folder_named(&target, is_physical, &before);
        let is_certain = folder.as_deref().is_some_and(|folder| self.is_folder(folder));
        after.set("OLDPWD", before.get("PWD"), true);
        if after.is_set("PWD") {
            after.set("PWD", Value::unknown(Origin::Local), false);
        }
        if before.is_set("CDPATH") {
            self.deed(Deed::RunUnresolved, "a change of folder through CDPATH");
        }
        after.folders = vec![folder];
        if builtin != "cd" {
            after.print(&Value::unknown(Origin::Local));
        }
        Ok(Ends { passed: Some(after), failed: (!is_certain).then_some(before) })
    }

    pub(super) fn folder_named(&self, target: &Value, is_physical: bool, state: &State) -> Folder {
        let path = super::files::absolute(target.known()?, state)?;
        Some(if is_physical { self.resolve(&path)? } else { paths::tidy(&path) }.into())
    }
}

fn is_option(word: &Value) -> bool {
    word.text.len() > 1 && word.text.starts_with('-')
}
