//! From a program and its arguments to effects, by what its row in the tables says of each argument.

use std::path::Path;
use std::rc::Rc;

use super::Walker;
use super::budget::Bounded;
use super::state::State;
use super::value::{Origin, UNKNOWN, Value};
use crate::effect::{Call, Deed, SOME_NAME, Touch};
use crate::programs::{self, Language, Reading, Role, find, scripts, urls};

/// A program in one of these is the one that its name says.
const SYSTEM_FOLDERS: &[&str] = &["/bin", "/sbin", "/usr/bin", "/usr/local/bin", "/usr/sbin"];

impl Walker<'_> {
    /// Follows a program, and gives what it prints.
    pub(super) fn program(&mut self, words: &[Value], state: &State) -> Bounded<Value> {
        let Some((program, arguments)) = words.split_first() else { return Ok(Value::default()) };
        self.budget.spend(words.iter().map(|word| word.text.len() + 8).sum())?;
        let (folder, name) = program
            .text
            .rsplit_once('/')
            .map_or((None, &*program.text), |(folder, name)| (Some(folder), name));
        let reading = programs::read(name, arguments);
        let call = self.new_call(words, reading.row.does == Some(Deed::Unseen));
        let outer = self.call.replace(call);
        self.emit(crate::effect::Effect::Start { name: reading.name.clone() });
        if name.contains(UNKNOWN) || reading.has_unknown_subcommand {
            let origin = if name.contains(UNKNOWN) { program.origin } else { Origin::Local };
            self.run_as_code(&Value::unknown(origin), Deed::RunUnresolved);
        } else if folder.is_some_and(|folder| !SYSTEM_FOLDERS.contains(&folder)) {
            self.script(program, None, arguments, state)?;
        }
        let printed = self.apply(&reading, arguments, state.clone())?;
        self.call = outer;
        Ok(printed)
    }

    pub(super) fn new_call(&self, words: &[Value], is_runner: bool) -> Rc<Call> {
        let mut line = words.first().map(|name| name.text.replace(' ', "\\ ")).unwrap_or_default();
        for word in words.iter().skip(1) {
            line.push(' ');
            line.push_str(&word.text);
        }
        Rc::new(Call { line, is_runner, parent: self.call.clone() })
    }

    fn apply(&mut self, reading: &Reading, arguments: &[Value], mut state: State) -> Bounded<Value> {
        for folder in reading.values(Role::Folder) {
            self.touch(Touch::Mention, folder, &state)?;
            state.folders = vec![self.folder_named(folder, true, &state)];
        }
        self.deeds(reading, arguments);
        if let Some((touch, path)) = reading.row.touches {
            self.touch(touch, &self.implied(path, &state), &state)?;
        }
        if reading.row.operands.contains(&Role::Search)
            && reading.values(Role::Search).next().is_none()
            && state.input.text.is_empty()
        {
            self.touch(Touch::Read, &Value::new("."), &state)?;
        }
        let mut printed = self.output(reading, arguments, &state)?;
        for (role, value) in &reading.uses {
            if let Some(inner) = self.argument(*role, value, reading, &printed, &state)? {
                printed = inner;
            }
        }
        Ok(printed)
    }

    fn deeds(&mut self, reading: &Reading, arguments: &[Value]) {
        let writes = |method: &Value| {
            !["GET", "HEAD", "OPTIONS"].iter().any(|safe| method.text.eq_ignore_ascii_case(safe))
        };
        let sends = reading.values(Role::Method).any(writes)
            || reading.values(Role::Body).chain(reading.values(Role::Upload)).next().is_some();
        let mut addresses = reading.values(Role::Url).chain(reading.values(Role::Download)).peekable();
        // A server on the sandbox's own loopback is the project's code.
        let is_local = addresses.peek().is_some() && addresses.all(|url| urls::is_loopback(&url.text));
        let sending = sends.then_some(if is_local { Deed::Unseen } else { Deed::Send });
        for deed in
            reading.row.does.into_iter().chain(sending).chain(reading.is_uncertain.then_some(Deed::Unseen))
        {
            self.deed(deed, &reading.target(deed));
        }
        let shows = reading.row.does == Some(Deed::Fetch) || reading.row.prints.repeats_arguments();
        if shows && arguments.iter().any(|argument| argument.origin == Origin::SecretVariable) {
            self.deed(Deed::UseSecretVariable, &format!("a variable given to {}", reading.name));
        }
    }

    /// A path that a row names: `~/...`, `.git/...` in the enclosing repository, or a relative one.
    fn implied(&self, path: &str, state: &State) -> Value {
        if let Some(rest) = path.strip_prefix('~') {
            state.get("HOME").followed_by(&Value::new(rest))
        } else if path.starts_with(".git/") {
            self.repository(state).followed_by(&Value::new(&format!("/{path}")))
        } else {
            Value::new(path)
        }
    }

    pub(super) fn repository(&self, state: &State) -> Value {
        let root = state.folder().and_then(|folder| {
            let is_root =
                |above: &&Path| *above == self.policy.workspace || self.facts.is_dir(&above.join(".git"));
            folder.ancestors().find(is_root).unwrap_or(folder).to_str()
        });
        root.map_or(Value::unknown(Origin::Local), Value::new)
    }

    /// Follows one argument. If that runs a command, gives what the command prints.
    fn argument(
        &mut self,
        role: Role,
        value: &Value,
        reading: &Reading,
        printed: &Value,
        state: &State,
    ) -> Bounded<Option<Value>> {
        match role {
            Role::Text
            | Role::Pattern
            | Role::Folder
            | Role::Method
            | Role::Placeholder
            | Role::LinkTarget => {}
            Role::List => self.touch(Touch::List, value, state)?,
            Role::Mention => self.touch(Touch::Mention, value, state)?,
            Role::Read | Role::Search | Role::PatternFile | Role::Upload => {
                self.touch(Touch::Read, value, state)?
            }
            Role::Alter => self.touch(Touch::Write, value, state)?,
            Role::Delete => self.touch(Touch::Delete, value, state)?,
            Role::Write if &*value.text == "-" => {}
            Role::Write => self.write(value, printed, state)?,
            Role::Empty => {
                self.touch(Touch::Write, value, state)?;
                self.touch(Touch::Discard, value, state)?;
            }
            Role::Create => {
                self.touch(Touch::Write, value, state)?;
                self.note_folder(value, state);
            }
            Role::Sweep => {
                self.touch(Touch::Delete, &value.followed_by(&Value::new(&format!("/{SOME_NAME}"))), state)?
            }
            Role::Destination => self.destination(value, reading, state)?,
            Role::Revision => match value.text.split_once(':') {
                Some((_, path)) => self.touch(Touch::Read, &value.with_text(path), state)?,
                None => self.touch(Touch::Mention, value, state)?,
            },
            Role::Refspec if value.text.starts_with([':', '+']) => {
                self.deed(Deed::ForcePush, &reading.target(Deed::ForcePush))
            }
            Role::Refspec => {}
            Role::Setting => match value.text.split_once('=') {
                Some(("if", path)) => self.touch(Touch::Read, &value.with_text(path), state)?,
                Some(("of", path)) => self.write(&value.with_text(path), printed, state)?,
                Some(_) => {}
                None => self.deed(Deed::Unseen, &reading.name),
            },
            Role::Body | Role::Url | Role::Download => {
                if let Some(path) = urls::local_file(role, &value.text) {
                    self.touch(Touch::Read, &value.with_text(path), state)?;
                }
                if role == Role::Download {
                    self.write(&value.with_text(urls::file_name(&value.text)), printed, state)?;
                }
            }
            Role::Hook => self.deed(Deed::Unseen, &value.text),
            Role::Code(Language::Shell) => {
                return self.child_shell(value, reading.rest.get(1..).unwrap_or_default(), state).map(Some);
            }
            Role::Code(language)
                if value.known().is_some_and(|code| scripts::only_prints(language, code)) => {}
            Role::Code(_) => self.run_as_code(value, Deed::Unseen),
            Role::Script(language) => self.script(value, Some(language), &reading.rest, state)?,
            Role::Input(language) => {
                self.script(&Value::new("-"), Some(language), &reading.operands, state)?
            }
            Role::Command => return self.wrapped(value, &reading.rest, state).map(Some),
            Role::Package => {
                let (name, version) =
                    value.text.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unzip();
                if version.is_some() {
                    self.deed(Deed::Install, &value.text);
                }
                return self
                    .wrapped(&value.with_text(name.unwrap_or(&value.text)), &reading.rest, state)
                    .map(Some);
            }
            Role::Batch => return self.batch(value, reading, state).map(Some),
            Role::Expression => return self.find(&reading.rest, state).map(Some),
        }
        Ok(None)
    }

    fn write(&mut self, path: &Value, content: &Value, state: &State) -> Bounded<()> {
        self.touch(Touch::Write, path, state)?;
        self.note_content(path, content.clone(), state);
        Ok(())
    }

    /// The last operand of `cp`, `mv` or `ln`: a new name, or a folder that gets each source's name.
    fn destination(&mut self, destination: &Value, reading: &Reading, state: &State) -> Bounded<()> {
        let sources = reading
            .uses
            .iter()
            .filter(|(role, _)| matches!(role, Role::Read | Role::Delete | Role::LinkTarget));
        let is_folder = sources.clone().count() > 1
            || destination.text.ends_with(['/', '.'])
            || (self.locate(destination, state).is_some_and(|real| self.is_folder(&real))
                && !(reading.replaces_link && self.is_link(destination, state)));
        if sources.clone().next().is_none() {
            self.touch(Touch::Write, destination, state)?;
        }
        for (role, source) in sources {
            let name = source.text.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            // Whatever the name is, it has no slash.
            let inside = Value::new(&format!("/{}", name.replace(UNKNOWN, SOME_NAME).replace("..", ".")));
            let path = if is_folder { destination.followed_by(&inside) } else { destination.clone() };
            // Only a copy writes through a link; the others replace it.
            self.touch_entry(Touch::Write, &path, *role == Role::Read, state)?;
            if *role == Role::LinkTarget {
                self.note_link(&path, source, state);
            } else if *role == Role::Read && !self.made.is_empty() {
                self.note_content(&path, self.content(source, state), state);
            }
        }
        Ok(())
    }

    /// A file that is run. With no language, its first line chooses one.
    fn script(
        &mut self,
        path: &Value,
        language: Option<Language>,
        arguments: &[Value],
        state: &State,
    ) -> Bounded<()> {
        let is_input = &*path.text == "-";
        if !is_input {
            self.touch(Touch::Read, path, state)?;
        }
        let code = self.content(path, state);
        let first_line = code.text.lines().next().unwrap_or_default();
        let names_shell =
            !first_line.starts_with("#!") || first_line.split_whitespace().any(|word| word.ends_with("sh"));
        let is_shell = language.map_or(names_shell, |language| language == Language::Shell);
        self.run_as_code(&code, Deed::Unseen);
        if is_shell && (is_input || code.known().is_some()) {
            let mut inside = state.clone();
            if is_input {
                inside.input = Value::default();
            }
            self.child_shell(&code, arguments, &inside)?;
        }
        Ok(())
    }

    fn child_shell(&mut self, code: &Value, arguments: &[Value], state: &State) -> Bounded<Value> {
        self.capturing(state.for_child(arguments), |walker, child| walker.shell_text(code, child))
    }

    /// The command behind a wrapper such as `env` or `timeout`.
    fn wrapped(&mut self, first: &Value, rest: &[Value], state: &State) -> Bounded<Value> {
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

    /// `xargs`: the command gets its input as arguments.
    fn batch(&mut self, program: &Value, reading: &Reading, state: &State) -> Bounded<Value> {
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
            printed = self.wrapped(
                program,
                &reading.rest.iter().cloned().chain(items).collect::<Vec<_>>(),
                &inside,
            )?;
        }
        Ok(if printed.is_listing() { printed } else { Value::unknown(printed.origin.max(input.origin)) })
    }

    fn filled(&mut self, words: &[Value], placeholder: &str, item: &Value) -> Bounded<Vec<Value>> {
        let fill = |word: &Value| {
            let count = word.text.matches(placeholder).count();
            self.budget.spend(count.saturating_mul(item.text.len()))?;
            Ok(if count == 0 {
                word.clone()
            } else {
                Value {
                    text: word.text.replace(placeholder, &item.text).into(),
                    origin: word.origin.max(item.origin),
                }
            })
        };
        words.iter().map(fill).collect()
    }

    fn find(&mut self, arguments: &[Value], state: &State) -> Bounded<Value> {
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
