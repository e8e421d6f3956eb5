//! What the shell may look like at one point of a command. Where two ways through it meet, whatever they
//! disagree on becomes unknown.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use super::value::{MAYBE_TEMPORARY, Origin, Value};
use crate::effect::SOME_NAME;
use crate::programs::inline::is_secret_name;

/// Past this many possible working folders, the folder counts as unknown.
const MAX_FOLDERS: usize = 8;

/// A working folder, if it is known.
pub(super) type Folder = Option<Rc<Path>>;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Variable {
    value: Value,
    exported: bool,
    /// Whether an assignment may fail.
    is_readonly: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct State {
    /// Every folder that the shell may be in, since a `cd` can fail.
    pub folders: Vec<Folder>,
    /// What `pushd` saved, if it is known.
    pub pushed: Option<Vec<Folder>>,
    variables: Rc<BTreeMap<Rc<str>, Variable>>,
    /// `$1` and on, if they are known.
    pub arguments: Option<Rc<[Value]>>,
    pub input: Value,
    /// What has been printed so far, where something will use it.
    pub printed: Option<Value>,
    /// Whether the shell is one such as dash, without what bash adds.
    pub is_posix: bool,
}

impl State {
    pub(super) fn new(folder: &Path, home: &Path) -> Self {
        let mut state = Self {
            folders: vec![folder.is_absolute().then(|| folder.into())],
            pushed: Some(Vec::new()),
            variables: Rc::default(),
            arguments: None,
            input: Value::default(),
            printed: None,
            is_posix: false,
        };
        state.set("HOME", home.to_str().map_or(Value::unknown(Origin::Local), Value::new), true);
        state.set("TMPDIR", Value::new("/tmp"), true);
        if let Some(user) = home.file_name().and_then(|name| name.to_str()) {
            state.set("USER", Value::new(user), true);
            state.set(&format!("~{user}"), state.get("HOME"), true);
        }
        state
    }

    /// What a new shell inherits.
    pub(super) fn for_child(&self, arguments: &[Value]) -> Self {
        let mut child = Self { pushed: Some(Vec::new()), arguments: Some(arguments.into()), ..self.clone() };
        child.is_posix = false;
        Rc::make_mut(&mut child.variables).retain(|_, variable| variable.exported);
        child
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        match self.folders.as_slice() {
            [only] => only.as_deref(),
            _ => None,
        }
    }

    /// Roughly what it costs to copy or compare.
    pub(super) fn weight(&self) -> usize {
        8 * (self.variables.len() + self.pushed.as_ref().map_or(0, Vec::len))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(|name| &**name)
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    /// What a program that starts now finds in it.
    pub(super) fn exported(&self, name: &str) -> Option<&str> {
        self.variables.get(name).filter(|variable| variable.exported)?.value.known()
    }

    pub(super) fn get(&self, name: &str) -> Value {
        if let Some(variable) = self.variables.get(name) {
            return variable.value.clone();
        }
        let known = match (name, name.parse::<usize>(), &self.arguments) {
            ("PWD", ..) => self.folder().and_then(Path::to_str).map(Value::new),
            ("$" | "?" | "!" | "#", ..) => Some(Value::new(SOME_NAME)),
            ("BASHPID" | "RANDOM", ..) if !self.is_posix => Some(Value::new(SOME_NAME)),
            (_, Ok(number @ 1..), Some(arguments)) => {
                Some(arguments.get(number - 1).cloned().unwrap_or_default())
            }
            _ => None,
        };
        let origin = if is_secret_name(name) { Origin::SecretVariable } else { Origin::Local };
        known.unwrap_or_else(|| Value::unknown(origin))
    }

    pub(super) fn set(&mut self, name: &str, value: Value, exports: bool) {
        let old = self.variables.get(name);
        let exported = exports || old.is_some_and(|old| old.exported);
        let kept = old.filter(|old| old.is_readonly).map(|old| old.value.or(&value));
        let variable = Variable { exported, is_readonly: kept.is_some(), value: kept.unwrap_or(value) };
        Rc::make_mut(&mut self.variables).insert(name.into(), variable);
    }

    pub(super) fn make_readonly(&mut self, name: &str) {
        if let Some(variable) = Rc::make_mut(&mut self.variables).get_mut(name) {
            variable.is_readonly = true;
        }
    }

    /// Whether the same words would mean the same in both.
    pub(super) fn reads_like(&self, other: &Self) -> bool {
        self.folders == other.folders && self.variables == other.variables
    }

    pub(super) fn forget_variables(&mut self) {
        for variable in Rc::make_mut(&mut self.variables).values_mut() {
            variable.value = Value::unknown(variable.value.origin);
        }
    }

    pub(super) fn without(&self, name: &str) -> Self {
        let mut state = self.clone();
        Rc::make_mut(&mut state.variables).remove(name);
        state
    }

    /// Puts a variable back as it was in an earlier state.
    pub(super) fn restore(&mut self, name: &str, earlier: &Self) {
        let variables = Rc::make_mut(&mut self.variables);
        match earlier.variables.get(name) {
            Some(variable) => variables.insert(name.into(), variable.clone()),
            None => variables.remove(name),
        };
    }

    pub(super) fn print(&mut self, text: &Value) {
        if let Some(printed) = &mut self.printed {
            *printed = printed.followed_by(text);
        }
    }

    /// A state that stands for either of the two.
    pub(super) fn or(mut self, other: Self) -> Self {
        for folder in other.folders {
            if !self.folders.contains(&folder) {
                self.folders.push(folder);
            }
        }
        if self.folders.len() > MAX_FOLDERS {
            self.folders.truncate(MAX_FOLDERS);
            if !self.folders.contains(&None) {
                self.folders.push(None);
            }
        }
        if self.variables != other.variables {
            let unset =
                Variable { value: Value::unknown(Origin::Local), exported: false, is_readonly: false };
            let either = |name: &Rc<str>| {
                let [a, b] = [&self.variables, &other.variables].map(|side| side.get(name).unwrap_or(&unset));
                let (exported, is_readonly) = (a.exported && b.exported, a.is_readonly || b.is_readonly);
                let is_new = !self.variables.contains_key(name) || !other.variables.contains_key(name);
                let is_temporary = is_new && (a.value.is_temporary() || b.value.is_temporary());
                let value = if is_temporary { Value::new(MAYBE_TEMPORARY) } else { a.value.or(&b.value) };
                (name.clone(), Variable { value, exported, is_readonly })
            };
            self.variables =
                Rc::new(self.variables.keys().chain(other.variables.keys()).map(either).collect());
        }
        self.pushed = self.pushed.filter(|pushed| Some(pushed) == other.pushed.as_ref());
        self.arguments = self.arguments.filter(|arguments| Some(arguments) == other.arguments.as_ref());
        self.printed = self.printed.zip(other.printed).map(|(a, b)| a.or(&b));
        self
    }
}

/// The states in which a command can end. With neither, it never returns.
#[derive(Default)]
pub(super) struct Ends {
    pub passed: Option<State>,
    pub failed: Option<State>,
}

impl Ends {
    pub(super) fn passing(state: State) -> Self {
        Self { passed: Some(state), failed: None }
    }

    pub(super) fn either_way(state: State) -> Self {
        Self { passed: Some(state.clone()), failed: Some(state) }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self { passed: either(self.passed, other.passed), failed: either(self.failed, other.failed) }
    }

    pub(super) fn merged(self) -> Option<State> {
        either(self.passed, self.failed)
    }

    pub(super) fn each(&mut self) -> impl Iterator<Item = &mut State> {
        self.passed.iter_mut().chain(&mut self.failed)
    }
}

pub(super) fn either(a: Option<State>, b: Option<State>) -> Option<State> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.or(b)),
        (a, b) => a.or(b),
    }
}
