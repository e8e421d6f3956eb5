//! From an argument to the path that it names, given what earlier parts of the text did to the files.

use std::path::{Path, PathBuf};

use super::Walker;
use super::budget::Bounded;
use super::state::State;
use super::value::{MAYBE_TEMPORARY, Origin, UNKNOWN, Value, shown};
use crate::effect::{Deed, Effect, SOME_NAME, Touch};
use crate::paths;

/// The kernel refuses longer paths.
const MAX_PATH_BYTES: usize = 4096;

/// Each `<(...)` and `>(...)` gets a descriptor of its own, above any that can really be open.
const FIRST_PIPE: usize = 1 << 31;

pub(super) enum Made {
    Folder,
    Link(PathBuf),
    File(Value),
    Gone,
}

pub(super) fn absolute(path: &str, state: &State) -> Option<PathBuf> {
    if path.starts_with('/') { Some(path.into()) } else { state.folder().map(|folder| folder.join(path)) }
}

impl Walker<'_> {
    pub(super) fn touch(&mut self, touch: Touch, path: &Value, state: &State) -> Bounded<()> {
        // Deleting a link leaves what it points to, unless it is spelled as a folder.
        let follows = touch != Touch::Delete || path.text.ends_with('/') || path.text.ends_with("/.");
        self.touch_entry(touch, path, follows, state)
    }

    pub(super) fn touch_entry(
        &mut self,
        touch: Touch,
        path: &Value,
        follows: bool,
        state: &State,
    ) -> Bounded<()> {
        if path.text.is_empty() || (path.text.len() > MAX_PATH_BYTES && !touch.changes()) {
            return Ok(());
        }
        // If the variable is empty after all, the write goes to the top of the sandbox, which is read-only.
        if let Some(rest) = path.text.strip_prefix(MAYBE_TEMPORARY)
            && (touch == Touch::Write
                && self.policy.sandboxed
                && (rest.is_empty() || rest.starts_with('/'))
                && !rest.contains(".."))
        {
            self.deed(Deed::Unseen, &path.text);
            return self.touch(touch, &path.with_text(&format!("/tmp/{SOME_NAME}{rest}")), state);
        }
        // The known start of a path can be enough to refuse it, as in `~/.ssh/$name`.
        let located =
            Some(&path.text).filter(|text| !text.starts_with(UNKNOWN) && text.len() <= MAX_PATH_BYTES);
        let located = located.and_then(|text| absolute(&text.replace(UNKNOWN, SOME_NAME), state));
        let mut is_resolved = located.is_some() && path.known().is_some();
        if let Some(located) = located {
            self.budget.spend(located.as_os_str().len())?;
            // A link made earlier in the text may not have been reached, so both readings are judged.
            let as_it_is = follow(&located, follows, &|link| self.facts.read_link(link));
            let as_made =
                (!self.made.is_empty()).then(|| follow(&located, follows, &|link| self.read_link(link)));
            for real in as_made.filter(|real| *real != as_it_is).into_iter().chain([as_it_is]) {
                is_resolved &= real.is_some();
                let Some(real) = real.filter(|real| !is_stream(touch, real)) else { continue };
                if touch == Touch::Delete {
                    self.note_gone(&real);
                }
                self.emit(Effect::Path { touch, named: paths::tidy(&located), real });
            }
            // A word that is only handed on is more often a pattern, in which a backslash is an escape.
            if !matches!(touch, Touch::List | Touch::Mention)
                && let Some(decoded) = paths::decoded(&located, &self.policy.workspace)
                && let Some(real) = self.resolve(&decoded)
            {
                self.emit(Effect::Path { touch, named: paths::tidy(&decoded), real });
            }
        }
        if !is_resolved {
            let place = if path.known().is_some() { " in a folder that is not known yet" } else { "" };
            self.emit(Effect::Unresolved { touch, shown: shown(&path.text) + place });
        }
        Ok(())
    }

    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        match self.made.get(path) {
            Some(Made::Link(target)) => Some(target.clone()),
            Some(Made::Gone) => None,
            Some(Made::Folder | Made::File(_)) | None => self.facts.read_link(path),
        }
    }

    pub(super) fn resolve(&self, path: &Path) -> Option<PathBuf> {
        paths::resolve_with(path, &|link| self.read_link(link))
    }

    pub(super) fn locate(&self, path: &Value, state: &State) -> Option<PathBuf> {
        self.resolve(&absolute(path.known().filter(|text| text.len() <= MAX_PATH_BYTES)?, state)?)
    }

    pub(super) fn is_in_workspace(&self, path: &Value, state: &State) -> bool {
        self.locate(path, state).is_some_and(|real| self.policy.workspace_of(&real).is_some())
    }

    pub(super) fn is_link(&self, path: &Value, state: &State) -> bool {
        self.entry(path, state).is_some_and(|entry| self.read_link(&entry).is_some())
    }

    /// Where a path leads, short of a link at its end.
    fn entry(&self, path: &Value, state: &State) -> Option<PathBuf> {
        follow(&absolute(path.known()?, state)?, false, &|link| self.read_link(link))
    }

    pub(super) fn is_folder(&self, path: &Path) -> bool {
        self.resolve(path).is_some_and(|real| {
            let is_gone = real.ancestors().any(|above| matches!(self.made.get(above), Some(Made::Gone)));
            matches!(self.made.get(&real), Some(Made::Folder)) || (!is_gone && self.facts.is_dir(&real))
        })
    }

    /// What a file holds, as far as earlier parts of the text show.
    pub(super) fn content(&self, path: &Value, state: &State) -> Value {
        let may_be_known =
            !self.made.is_empty() || path.text.starts_with("/dev/") || !state.input.text.is_empty();
        let real = may_be_known.then(|| self.locate(path, state)).flatten();
        if &*path.text == "-" || real.as_deref().and_then(paths::descriptor) == Some(0) {
            return state.input.clone();
        }
        if &*path.text == "/dev/null" {
            return Value::default();
        }
        real.and_then(|real| self.written(&real)).cloned().unwrap_or(Value::unknown(Origin::Local))
    }

    fn written(&self, real: &Path) -> Option<&Value> {
        if let Some(Made::File(content)) = self.made.get(real) { Some(content) } else { None }
    }

    /// The paths at or under a folder that the text did something to.
    pub(super) fn made_under(&self, folder: &Path) -> impl Iterator<Item = &PathBuf> {
        let from_there = self.made.range(folder.to_owned()..).map(|(path, _)| path);
        from_there.take_while(move |path| path.starts_with(folder))
    }

    /// A download that the text has put, under this name, where the shell may look for a program.
    pub(super) fn download_on_path(&self, name: &str, state: &State) -> Option<Value> {
        let is_searched =
            |folder: &Path| state.is_set("PATH") || folder.ends_with("bin") || folder.ends_with(".bin");
        let mut files =
            self.made.keys().filter(|file| file.ends_with(name) && file.parent().is_some_and(is_searched));
        files
            .find_map(|file| self.written(file).filter(|content| content.origin == Origin::Download))
            .cloned()
    }

    /// A copy of a download is a download, and so is one that lies in a folder that is copied. `to` may be a
    /// folder that only the sandbox has.
    pub(super) fn note_copied_downloads(&mut self, from: &Value, to: &Value, state: &State) -> Bounded<()> {
        let Some((from, to)) = self.locate(from, state).zip(self.locate(to, state)) else { return Ok(()) };
        let is_download =
            |path: &&PathBuf| self.written(path).is_some_and(|it| it.origin == Origin::Download);
        for file in Vec::from_iter(self.made_under(&from).filter(is_download).cloned()) {
            let places = [Some(&*from), from.parent()].into_iter().flatten();
            for rest in places.filter_map(|place| file.strip_prefix(place).ok()) {
                let copy = PathBuf::from_iter(to.iter().chain(rest));
                self.budget.spend(copy.as_os_str().len())?;
                if !self.is_folder(&copy) {
                    self.made.insert(copy, Made::File(Value::unknown(Origin::Download)));
                }
            }
        }
        Ok(())
    }

    pub(super) fn note_content(&mut self, path: &Value, mut content: Value, state: &State) {
        if let Some(real) = self.locate(path, state).filter(|real| !real.starts_with("/dev")) {
            // This write may not be reached, so a download stays a download.
            let earlier = self.written(&real).map_or(Origin::Stored, |earlier| earlier.origin);
            content.origin = content.origin.max(earlier);
            self.made.insert(real, Made::File(content));
        }
    }

    /// Gives the path of a pipe that holds the text.
    pub(super) fn note_pipe(&mut self, content: Value) -> Value {
        let path = content.with_text(&format!("/proc/self/fd/{}", FIRST_PIPE + self.made.len()));
        self.made.insert(PathBuf::from(&*path.text), Made::File(content));
        path
    }

    /// The deletion may not be reached, so it hides neither a file nor a link that the text made.
    fn note_gone(&mut self, real: &Path) {
        match self.made.get(real) {
            Some(Made::File(_)) => None,
            Some(Made::Link(_)) => self.made.insert(real.into(), Made::Link(real.into())),
            Some(Made::Folder | Made::Gone) | None => self.made.insert(real.into(), Made::Gone),
        };
    }

    pub(super) fn note_folder(&mut self, path: &Value, state: &State) {
        // `mkdir` fails on a file.
        if let Some(real) = self.locate(path, state).filter(|real| self.written(real).is_none()) {
            self.made.insert(real, Made::Folder);
        }
    }

    /// A link, and the links and files that the text made in a folder, keep their meaning under a new name.
    pub(super) fn note_moved(&mut self, from: &Value, to: &Value, state: &State) -> Bounded<()> {
        let Some(from) = self.entry(from, state) else { return Ok(()) };
        let inside = self.made_under(&from).filter(|path| **path != from);
        for old in std::iter::once(&from).chain(inside).cloned().collect::<Vec<_>>() {
            let rest = old.strip_prefix(&from).unwrap_or(&old);
            let new = if rest == "" {
                to.clone()
            } else {
                to.with_text(&format!("{}/{}", to.text, rest.display()))
            };
            self.budget.spend(new.text.len())?;
            if let Some(target) = self.read_link(&old) {
                self.note_link(&new, &Value::new(&target.to_string_lossy()), state);
            } else if let Some(content) = self.written(&old) {
                self.note_content(&new, content.clone(), state);
            }
        }
        Ok(())
    }

    /// A link to an unknown place, or to either of two, is noted as a loop, so that nothing through it resolves.
    pub(super) fn note_link(&mut self, path: &Value, target: &Value, state: &State) {
        if let Some(link) = self.entry(path, state) {
            let is_only = |target: &&str| !matches!(self.made.get(&link), Some(Made::Link(earlier)) if earlier != *target);
            let target = target.known().filter(is_only).map_or_else(|| link.clone(), PathBuf::from);
            self.made.insert(link, Made::Link(target));
        }
    }
}

fn follow(path: &Path, follows_last: bool, read_link: &dyn Fn(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !follows_last => {
            Some(paths::resolve_with(parent, read_link)?.join(name))
        }
        _ => paths::resolve_with(path, read_link),
    }
}

/// Reading or writing these touches no file. Other descriptors could be reopened for writing.
fn is_stream(touch: Touch, real: &Path) -> bool {
    match paths::descriptor(real) {
        Some(number) => !touch.changes() || (touch == Touch::Write && matches!(number, 1 | 2 | FIRST_PIPE..)),
        None => {
            touch != Touch::Delete && matches!(real.to_str(), Some("/dev/null" | "/dev/tty" | "/dev/zero"))
        }
    }
}
