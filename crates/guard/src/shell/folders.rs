//! `cd`, `pushd` and `popd`.

use std::path::Path;
use std::rc::Rc;

use super::Walker;
use super::budget::Bounded;
use super::builtins::split_options;
use super::state::{Ends, Folder, State};
use super::value::{Origin, Value};
use crate::effect::{Deed, Touch};
use crate::paths;

impl Walker<'_> {
    pub(super) fn change_folder(
        &mut self,
        builtin: &str,
        arguments: &[Value],
        before: State,
    ) -> Bounded<Ends> {
        let mut after = before.clone();
        let (options, operands) = split_options(arguments);
        let operand = operands.first();
        let is_plain = options.is_empty() && operand.is_none_or(|operand| !operand.text.starts_with('+'));
        let target = match (builtin, operand) {
            ("cd", None) => Some(before.get("HOME")),
            ("cd", Some(operand)) if &*operand.text == "-" => Some(before.get("OLDPWD")),
            ("cd", Some(operand)) => Some(operand.clone()),
            ("pushd", Some(operand)) if is_plain => {
                after.pushed.iter_mut().for_each(|pushed| pushed.push(before.folder().map(Rc::from)));
                Some(operand.clone())
            }
            ("popd", None) if is_plain => {
                let saved = after.pushed.as_mut().and_then(Vec::pop).flatten();
                saved.as_deref().and_then(Path::to_str).map(Value::new)
            }
            _ => {
                after.pushed = None;
                None
            }
        };
        let target = target.unwrap_or(Value::unknown(Origin::Local));
        self.touch(Touch::Mention, &target, &before)?;
        let is_physical = options.iter().any(|option| option.text.contains('P'));
        let folder = self.folder_named(&target, is_physical, &before);
        let exists = folder.as_deref().is_some_and(|folder| self.is_folder(folder));
        let is_certain = exists && options.is_empty() && operands.len() <= 1;
        after.set("OLDPWD", before.get("PWD"), true);
        if after.is_set("PWD") {
            after.set("PWD", Value::unknown(Origin::Local), false);
        }
        if before.is_set("CDPATH") {
            self.deed(Deed::RunUnresolved, "a change of folder through CDPATH");
        }
        after.folders = vec![folder];
        // Where `..` by name leads nowhere, bash tries it again through the links.
        if (!exists || options.len() > 1) && target.text.contains("..") {
            for way in [false, true].map(|is_physical| self.folder_named(&target, is_physical, &before)) {
                if !after.folders.contains(&way) {
                    after.folders.push(way);
                }
            }
        }
        if builtin != "cd" || operand.is_some_and(|operand| &*operand.text == "-") {
            after.print(&Value::unknown(Origin::Local));
        }
        Ok(Ends { passed: Some(after), failed: (!is_certain).then_some(before) })
    }

    pub(super) fn folder_named(&self, target: &Value, is_physical: bool, state: &State) -> Folder {
        let path = super::files::absolute(target.known()?, state)?;
        Some(if is_physical { self.resolve(&path)? } else { paths::tidy(&path) }.into())
    }
}
