//! Programs that run another program.

use std::path::Path;

use crate::effect::{Deed, Touch};
use crate::programs::{self, Reading, Role, find};
use crate::shell::Walker;
use crate::shell::budget::Bounded;
use crate::shell::state::State;
use crate::shell::value::{Origin, Value};

/// What parallel replaces in its command, and shell text that gives the same or a path beside it.
const PLACEHOLDERS: [(&str, &str); 8] = [
    ("{}", "\"$@\""),
    ("{.}", "\"$1\""),
    ("{1}", "\"$1\""),
    ("{2}", "\"$2\""),
    ("{3}", "\"$3\""),
    ("{/}", "\"$(basename \"$1\")\""),
    ("{/.}", "\"$(basename \"$1\")\""),
    ("{//}", "\"$(dirname \"$1\")\""),
];

impl Walker<'_> {
    /// The command behind a wrapper such as `env` or `timeout`.
    pub(super) fn wrapped(&mut self, first: &Value, rest: &[Value], state: &State) -> Bounded<Value> {
        let mut state = state.clone();
        let mut words = Vec::new();
        for word in std::iter::once(first).chain(rest) {
            match word.text.split_once('=') {
                Some((name, value)) if words.is_empty() && !name.contains('/') => {
                    self.assign(name, word.with_text(value), true, &mut state)
                }
                None if words.is_empty() && &*word.text == "-" => state.forget_variables(),
                _ => words.push(word.clone()),
            }
        }
        self.budget.descend(1)?;
        let printed = self.program(&words, &state)?;
        self.budget.ascend(1);
        Ok(printed)
    }

    /// `npx NAME` fetches the package unless it is installed. A tool in the tables is taken to be.
    pub(super) fn package(&mut self, package: &Value, reading: &Reading, state: &State) -> Bounded<Value> {
        let pinned = package.text.rsplit_once('@').map(|(name, _)| name).filter(|name| !name.is_empty());
        let name = pinned.unwrap_or(&package.text);
        let program = programs::program_of_package(name);
        let has_it = |above: &Path| {
            self.facts.is_dir(&above.join("node_modules").join(name))
                || self.facts.list(&above.join("node_modules/.bin")).iter().any(|tool| tool == name)
        };
        let is_installed = name.starts_with(['.', '/'])
            || (!name.contains(':') && programs::is_listed(program.rsplit('/').next().unwrap_or_default()))
            || state.folder().is_some_and(|folder| folder.ancestors().any(has_it));
        if (pinned.is_some() || !is_installed)
            && !self.is_offline(reading, std::slice::from_ref(package), state)
        {
            self.deed(Deed::Install, &package.text);
        }
        self.wrapped(&package.with_text(program), &reading.rest, state)
    }

    /// `xargs`: the command gets its input as arguments.
    pub(super) fn batch(&mut self, program: &Value, reading: &Reading, state: &State) -> Bounded<Value> {
        let mut inside = state.clone();
        let input = std::mem::take(&mut inside.input);
        // Quotes in the input group words in ways that are not followed here.
        let input = if input.text.contains(['"', '\'', '\\']) { Value::unknown(input.origin) } else { input };
        let mut printed = Value::default();
        if let Some(placeholder) = reading.values(Role::Placeholder).next() {
            for line in input.text.lines().chain(input.text.is_empty().then_some("\0")) {
                let rest =
                    self.filled(&reading.rest, &placeholder.text, &input.with_text(line.trim_start()))?;
                printed = printed.or(&self.wrapped(program, &rest, &inside)?);
            }
        } else {
            let items = input.text.split_whitespace().map(|item| input.with_text(item));
            let rest = Vec::from_iter(reading.rest.iter().cloned().chain(items));
            printed = self.wrapped(program, &rest, &inside)?;
        }
        Ok(if printed.is_listing() { printed } else { Value::unknown(printed.origin.max(input.origin)) })
    }

    /// GNU parallel: the text is run for the items after each `:::`, or else for each line of the input. Every item
    /// is followed once, and not in every combination.
    pub(super) fn template(&mut self, first: &Value, reading: &Reading, state: &State) -> Bounded<()> {
        let mut inside = state.clone();
        let input = std::mem::take(&mut inside.input);
        let words = [std::slice::from_ref(first), &reading.rest].concat();
        let mut parts = words.split(|word| word.text.starts_with(":::"));
        let template = Value::spaced(parts.next().unwrap_or_default());
        let mut lists = Vec::from_iter(parts.map(Vec::from));
        if words.iter().any(|word| word.text.starts_with("::::"))
            || reading.values(Role::Read).next().is_some()
        {
            lists = vec![vec![Value::unknown(Origin::Local)]];
        } else if lists.is_empty() {
            lists.push(input.text.lines().map(|line| input.with_text(line)).collect());
        }
        let own = reading.values(Role::Placeholder).map(|placeholder| (&*placeholder.text, "\"$@\""));
        let filled = own
            .chain(PLACEHOLDERS)
            .fold(template.text.to_string(), |text, (from, to)| text.replace(from, to));
        let text = if filled == *template.text { filled + " \"$@\"" } else { filled };
        for round in 0..lists.iter().map(Vec::len).max().unwrap_or_default() {
            let items =
                Vec::from_iter(lists.iter().filter_map(|list| list.get(round).or(list.first())).cloned());
            let code =
                if template.text.is_empty() { Value::spaced(&items) } else { template.with_text(&text) };
            self.child_shell(&code, &items, &inside)?;
        }
        Ok(())
    }

    fn filled(&mut self, words: &[Value], placeholder: &str, item: &Value) -> Bounded<Vec<Value>> {
        let fill = |word: &Value| {
            let count = word.text.matches(placeholder).count();
            self.budget.spend(count.saturating_mul(item.text.len()))?;
            let origin = if count == 0 { word.origin } else { word.origin.max(item.origin) };
            Ok(Value { text: word.text.replace(placeholder, &item.text).into(), origin })
        };
        words.iter().map(fill).collect()
    }

    pub(super) fn find(&mut self, arguments: &[Value], state: &State) -> Bounded<Value> {
        let search = find::read(arguments);
        if search.is_uncertain {
            self.deed(Deed::Unseen, "find");
        }
        for root in &search.roots {
            self.touch(Touch::List, root, state)?;
        }
        for report in &search.reports {
            self.touch(Touch::Write, report, state)?;
        }
        let mut listing = String::new();
        for found in search.found() {
            self.budget.spend(found.text.len())?;
            if search.deletes {
                self.touch(Touch::Delete, &found, state)?;
            }
            for command in &search.commands {
                if let [program, rest @ ..] = self.filled(command, "{}", &found)?.as_slice() {
                    self.wrapped(program, rest, state)?;
                }
            }
            listing.extend([&*found.text, "\n"]);
        }
        Ok(if search.prints_paths { Value::new(&listing) } else { Value::unknown(Origin::Local) })
    }
}
