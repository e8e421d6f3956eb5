//! Where the user has the files and folders that [`crate::ecosystems`] names, and which folders may be shown at all.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Host;
use crate::ecosystems::{ECOSYSTEMS, Move, fits};

/// Under HOME. Every program keeps its own in these, logins included.
const SHARED_IN_HOME: [&str; 4] = [".cache", ".config", ".local/share", ".local/state"];
const SHARED: [&str; 8] = ["/home", "/media", "/mnt", "/opt", "/srv", "/tmp", "/usr", "/var/tmp"];
/// Each sandbox has its own.
const NEVER_SHOWN: [&str; 5] = ["/dev", "/etc", "/proc", "/run", "/sys"];

/// The user's files, as seen from one workspace. No path that passes through the workspace is followed.
#[derive(Clone, Copy)]
pub(crate) struct Locations<'a> {
    pub(crate) host: Host<'a>,
    pub(crate) workspace: &'a Path,
}

impl<'a> Locations<'a> {
    pub(crate) fn home(self) -> &'a Path {
        &self.host.places.home
    }

    /// Where the user has what is usually at `usual`.
    pub(crate) fn find(self, usual: &str) -> PathBuf {
        let mut moves = ECOSYSTEMS.iter().flat_map(|ecosystem| ecosystem.moves);
        let moved = moves.find_map(|(from, how)| {
            let rest = Path::new(usual).strip_prefix(from).ok()?;
            Some(self.moved_by(how)?.iter().chain(rest).collect())
        });
        moved.unwrap_or_else(|| self.home().join(self.host.places.with_home(usual.as_ref())))
    }

    pub(crate) fn moved_by(self, how: &Move) -> Option<PathBuf> {
        let environment = self.host.environment;
        let text = match how {
            Move::Folder(other) => return Some(self.find(other)).filter(|path| path.exists()),
            Move::Variable(name) => {
                environment.get(name).or(environment.get(&name.to_lowercase()))?.to_owned()
            }
            Move::Setting(file, format, key) => format.value(&self.read(&self.find(file))?, key)?,
        };
        // Of a list such as GOPATH, the first is the one that is written.
        let first = text.split(':').next()?.replace("${user.home}", "~").replace("${HOME}", "~");
        Some(self.in_real_home(&self.host.places.with_home(first.as_ref()))).filter(|path| path.is_absolute())
    }

    /// The text of a file of settings.
    pub(crate) fn read(self, path: &Path) -> Option<String> {
        let real = path.is_file().then(|| self.host.outside(path, Some(self.workspace)))??;
        Some(String::from_utf8_lossy(&fs::read(real).ok()?).trim_start_matches('\u{feff}').to_owned())
    }

    /// HOME is mounted at its real path, which need not be the one that the user spells.
    pub(crate) fn in_real_home(self, path: &Path) -> PathBuf {
        let spelled = self.host.environment.absolute_path("HOME").filter(|_| !path.starts_with(self.home()));
        match spelled.and_then(|home| path.strip_prefix(home).ok()) {
            Some(rest) => self.home().iter().chain(rest).collect(),
            None => path.to_owned(),
        }
    }

    /// Where `path` leads, if that exists and may be shown whole.
    pub(crate) fn showable(self, path: &Path) -> Option<PathBuf> {
        let real = self.host.outside(path, Some(self.workspace))?;
        let is_closed = self.host.private.iter().any(|private| real.starts_with(private))
            || real.starts_with(self.host.places.worktrees())
            || (NEVER_SHOWN.iter().any(|own| real.starts_with(own)) && !real.starts_with("/run/media"));
        (!is_closed && !self.is_shared(path) && !self.is_shared(&real)).then_some(real)
    }

    /// Whether a folder holds much besides one program, or holds a file of settings that the sandbox has its own of.
    pub(crate) fn is_shared(self, folder: &Path) -> bool {
        let mut settings = ECOSYSTEMS.iter().flat_map(|ecosystem| ecosystem.settings).map(|file| file.at);
        let holds = |path: &str| Path::new(path).starts_with(folder);
        let is_in_home = folder.strip_prefix(self.home()).is_ok_and(|rest| {
            let holds = |path: &str| Path::new(path).starts_with(rest);
            SHARED_IN_HOME.into_iter().any(holds) || settings.any(holds)
        });
        let moved = ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"]
            .map(|name| self.host.environment.get(name));
        is_in_home
            || self.home().starts_with(folder)
            || SHARED.into_iter().chain(moved.into_iter().flatten()).any(holds)
    }
}

/// The files and folders in `top` that fit a pattern.
pub(crate) fn matching(top: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![top.to_owned()];
    for name in pattern.split('/') {
        if name.contains('*') {
            let entries = found.iter().flat_map(fs::read_dir).flatten().flatten();
            let fitting = entries.filter(|entry| fits(name, &entry.file_name().to_string_lossy()));
            found = fitting.map(|entry| entry.path()).collect();
        } else {
            found.iter_mut().for_each(|path| path.push(name));
        }
    }
    found.retain(|path| path.exists());
    found
}
