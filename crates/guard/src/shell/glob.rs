//! Wildcards in paths.

use super::Walker;
use super::budget::Bounded;
use super::files::absolute;
use super::state::State;
use super::value::UNKNOWN;
use crate::effect::SOME_NAME;
use crate::wildcard::matches_glob;

/// Past this many matches, one [`SOME_NAME`] stands for them all.
const MAX_MATCHES: usize = 1000;

impl Walker<'_> {
    /// The paths that a pattern matches, or else the pattern itself. `wild` has the offsets of its unquoted
    /// wildcards.
    pub(super) fn glob(&mut self, pattern: &str, wild: &[usize], state: &State) -> Bounded<Vec<String>> {
        let mut paths = vec![String::new()];
        let mut end = 0;
        for piece in pattern.split_inclusive('/') {
            let start = end;
            end += piece.len();
            let is_wild = wild.get(wild.partition_point(|at| *at < start)).is_some_and(|at| *at < end);
            if is_wild {
                paths = self.matches(&paths, piece, state)?;
            } else {
                self.budget.spend(paths.len() * piece.len())?;
                paths.iter_mut().for_each(|path| path.push_str(piece));
            }
        }
        Ok(if paths.is_empty() { vec![pattern.into()] } else { paths })
    }

    fn is_match(&self, pattern: &str, name: &str) -> bool {
        if self.has_wide_globs {
            matches_glob(&pattern.to_lowercase(), &name.to_lowercase())
        } else {
            (pattern.starts_with('.') || !name.starts_with('.')) && matches_glob(pattern, name)
        }
    }

    fn matches(&mut self, parents: &[String], piece: &str, state: &State) -> Bounded<Vec<String>> {
        let pattern = piece.trim_end_matches('/');
        let slash = if pattern == piece { "" } else { "/" };
        let mut paths = Vec::new();
        for parent in parents {
            self.budget.spend(parent.len())?;
            let Some(folder) = absolute(parent, state).and_then(|folder| self.resolve(&folder)) else {
                continue;
            };
            let mut names = self.facts.list(&folder);
            let made = self.made_under(&folder).filter(|path| path.parent() == Some(&folder));
            names.extend(made.filter_map(|path| path.file_name().map(Into::into)));
            // Before bash 5.2, and in other shells, `.*/` leads to the parent too.
            if pattern.starts_with('.') && !slash.is_empty() {
                names.push("..".into());
            }
            if self.has_wide_globs && pattern == "**" {
                paths.extend([parent.clone(), format!("{parent}{SOME_NAME}{slash}")]);
            }
            self.budget.spend(names.len() * pattern.len())?;
            names.sort();
            names.dedup();
            names.retain(|name| {
                let text = name.to_string_lossy();
                self.is_match(pattern, &text) && (slash.is_empty() || self.is_folder(&folder.join(name)))
            });
            if paths.len() + names.len() > MAX_MATCHES {
                paths.extend((!names.is_empty()).then(|| format!("{parent}{SOME_NAME}/{piece}")));
                continue;
            }
            let path = |name: &std::ffi::OsString| match name.to_str() {
                Some(name) => format!("{parent}{name}{slash}"),
                None => format!("{parent}{UNKNOWN}{slash}"),
            };
            paths.extend(names.iter().map(path));
        }
        Ok(paths)
    }
}
