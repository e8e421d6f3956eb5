//! Code that a program is given to run: scripts, inline code and helper commands.

use hobble_policy::GitKey;

use crate::effect::{Deed, Touch};
use crate::programs::inline::{self, Sign};
use crate::programs::{self, Language, Reading, Role, powershell, urls};
use crate::shell::Walker;
use crate::shell::budget::Bounded;
use crate::shell::state::State;
use crate::shell::value::Value;
use crate::wildcard::matches_any;

const GIT_COMMAND_SETTINGS: &str = "alias.* pager.* *.pager *.editor *command *.cmd *.helper *.askpass \
    *.fsmonitor *.external *.textconv *.program *.clean *.smudge *.process *.driver";
const GIT_PLAIN_SETTINGS: &str = "advice.* color.* core.quotepath init.defaultbranch user.email user.name";

impl Walker<'_> {
    /// A file that is run. With no language, its first line chooses one.
    pub(super) fn script(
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
        let language = language.unwrap_or_else(|| Language::of_script(&code.text));
        if urls::is_address(&path.text) {
            self.deed(Deed::RunDownload, &path.text);
        }
        self.inline(language, &code, state)?;
        if language == Language::Shell && (is_input || code.known().is_some()) {
            let mut inside = state.clone();
            if is_input {
                inside.input = Value::default();
            }
            self.child_shell(&code, arguments, &inside)?;
        }
        Ok(())
    }

    pub(super) fn child_shell(&mut self, code: &Value, arguments: &[Value], state: &State) -> Bounded<Value> {
        self.capturing(state.for_child(arguments), |walker, child| walker.shell_text(code, child))
    }

    /// `python manage.py flush` does what `./manage.py flush` does.
    pub(super) fn known_script(&mut self, path: &Value, arguments: &[Value], state: &State) -> Bounded<()> {
        let name = path.text.rsplit('/').next().unwrap_or_default();
        if name != "." && programs::is_listed(name) {
            self.wrapped(&path.with_text(name), arguments, state)?;
        }
        Ok(())
    }

    /// Code in another language. It is unseen whatever it holds, so a sign only ever adds to that.
    pub(super) fn inline(&mut self, language: Language, code: &Value, state: &State) -> Bounded<()> {
        self.run_as_code(code, Deed::Unseen);
        self.budget.spend(code.text.len())?;
        let mut state = state.clone();
        let input = std::mem::take(&mut state.input);
        for sign in inline::signs(language, &code.text) {
            self.budget.spend(0)?;
            match sign {
                Sign::Path(touch, path) => self.touch(touch, &self.in_home(&path, &state), &state)?,
                Sign::Folder(path) => {
                    state.folders = vec![self.folder_named(&self.in_home(&path, &state), true, &state)];
                }
                Sign::Shell(text) => drop(self.child_shell(&Value::new(&text), &[], &state)?),
                Sign::Program(words) => {
                    let words: Vec<_> = words.iter().map(|word| self.in_home(word, &state)).collect();
                    if let [program, arguments @ ..] = words.as_slice() {
                        self.wrapped(program, arguments, &state)?;
                    }
                }
                Sign::Deed(deed, target) => self.deed(deed, &target),
                Sign::RunsInput => self.run_as_code(&input, Deed::Unseen),
            }
        }
        Ok(())
    }

    /// A command that a program runs on the side, such as `tar --to-command`.
    pub(super) fn helper(&mut self, command: &Value, state: &State) -> Bounded<()> {
        self.run_as_code(command, Deed::Unseen);
        if let Some(text) = command.known() {
            let text = text.strip_prefix("exec=").or(text.strip_prefix('!')).unwrap_or(text);
            let mut inside = state.clone();
            inside.input = Value::default();
            self.child_shell(&command.with_text(text), &[], &inside)?;
        }
        Ok(())
    }

    pub(super) fn powershell(&mut self, reading: &Reading, state: &State) -> Bounded<()> {
        match powershell::given(&reading.name, &reading.rest) {
            powershell::Given::Encoded => self.deed(Deed::RunDisguised, "an encoded PowerShell command"),
            powershell::Given::Code(code) => self.inline(Language::PowerShell, &code, state)?,
            powershell::Given::File(path) => self.script(&path, Some(Language::PowerShell), &[], state)?,
        }
        Ok(())
    }

    /// `git config` or `git remote add`. What is not known to be harmless is a change to a protected file.
    pub(super) fn stored_git_setting(&mut self, reading: &Reading, state: &State) -> Bounded<()> {
        // A value that is not known may be a command, which starts with `!`.
        let given = reading.operands.get(1).map_or("", |value| value.known().unwrap_or("!"));
        let is_harmless = reading.uses.iter().all(|(role, value)| match role {
            Role::GitKey => {
                value.known().is_some_and(|key| GitKey::of(key, given) == Some(GitKey::Preference))
            }
            Role::Remote => value.known().is_some_and(urls::is_plain_git_address),
            _ => true,
        });
        if is_harmless {
            Ok(())
        } else {
            self.touch(Touch::Write, &self.implied(".git/config", state), state)
        }
    }

    pub(super) fn git_setting(&mut self, setting: &Value, state: &State) -> Bounded<()> {
        let (name, value) = setting.text.split_once('=').unwrap_or((&setting.text, ""));
        let name = name.to_ascii_lowercase();
        // This is how the shim in front of git says to ask for a protected file. Git passes over it.
        if name == "hobble.write" {
            self.touch(Touch::Write, &setting.with_text(value), state)
        } else if name.starts_with("alias.") && !value.starts_with('!') {
            self.helper(&setting.with_text(&format!("git {value}")), state)
        } else if matches_any(GIT_COMMAND_SETTINGS, &name) {
            self.helper(&setting.with_text(value), state)
        } else {
            if !matches_any(GIT_PLAIN_SETTINGS, &name) {
                self.deed(Deed::Unseen, &setting.text);
            }
            Ok(())
        }
    }
}
