//! Takes over the harmless part of what a command has changed in its draft of a repository's settings.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use hobble_policy::{GitKey, resolved};
use rustix::fs::{Mode, OFlags};

use super::Remote;
use super::settings::{ADDED_REMOTE, Config};
use crate::HostPrograms;

const MAX_CHANGES: usize = 2000;

/// One file of settings. Paths are the host's.
pub(super) struct TakeOver<'a> {
    pub(super) programs: &'a HostPrograms<'a>,
    pub(super) workspace: &'a Path,
    pub(super) file: &'a Path,
    /// A file in a folder that is hobble's alone.
    pub(super) spare: &'a Path,
}

#[derive(Default)]
pub(super) struct Taken {
    /// Each remote's name and address.
    pub(super) added: Vec<String>,
    /// The keys that were not taken over.
    pub(super) left: Vec<String>,
}

impl TakeOver<'_> {
    /// Makes the changes from `old` to `new`. Git reads and edits the text, so it cannot read it differently later.
    pub(super) fn apply(&self, old: &[u8], new: &[u8]) -> io::Result<Taken> {
        let git = self.programs.find("git").ok_or(io::ErrorKind::NotFound)?;
        let spare = self.spare.to_string_lossy();
        let list = |text: &[u8]| {
            fs::write(self.spare, text)?;
            Config::list(self.programs, &git, &["--list", "--no-includes", "--file", &spare])
                .ok_or_else(|| io::Error::other("git cannot read them"))
        };
        let (old, new) = (list(old)?, list(new)?);
        let lock = Lock::take(self.file.with_added_extension("lock"))?;
        let flags = OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(self.file, flags, Mode::empty())?);
        let mut text = Vec::new();
        io::copy(&mut &file, &mut text)?;
        let review = Review { workspace: self.workspace, file: self.file, real: &list(&text)?, new: &new };

        let keys = BTreeSet::from_iter(old.0.iter().chain(&new.0).map(|(key, _)| key.as_str()));
        let changed = keys.into_iter().filter(|key| !old.all(key).eq(new.all(key)));
        let (harmless, left): (Vec<_>, Vec<_>) = changed.partition(|key| review.is_harmless(key));
        if harmless.len() > MAX_CHANGES {
            return Err(io::Error::other(format!("one command can change at most {MAX_CHANGES}")));
        }
        let mut taken = Taken { added: Vec::new(), left: left.into_iter().map(str::to_owned).collect() };
        for key in harmless {
            let edit = |change: &[&str]| {
                let edited =
                    self.programs.output(&git, &[&["config", "--file", &spare], change].concat(), "");
                edited.map(drop).ok_or_else(|| io::Error::other(format!("git could not set {key}")))
            };
            match Vec::from_iter(new.all(key)).split_first() {
                Some((first, rest)) => {
                    edit(&["--replace-all", "--", key, first])?;
                    rest.iter().try_for_each(|value| edit(&["--add", "--", key, value]))?;
                }
                None if review.real.get(key).is_some() => edit(&["--unset-all", "--", key])?,
                None => {}
            }
            let remote = remote_of(key).filter(|_| key.ends_with(".url"));
            taken.added.extend(remote.zip(new.get(key)).map(|(name, url)| format!("{name} {url}")));
        }
        let marks = String::from_iter(taken.added.iter().map(|remote| format!("{ADDED_REMOTE}{remote}\n")));
        let edited = fs::read(self.spare)?;
        let edited =
            [marks.as_bytes(), edited.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&edited)].concat();
        if edited != text {
            replace(&file, &lock.1, &edited)?;
        }
        Ok(taken)
    }
}

struct Review<'a> {
    workspace: &'a Path,
    file: &'a Path,
    real: &'a Config,
    new: &'a Config,
}

impl Review<'_> {
    fn is_harmless(&self, key: &str) -> bool {
        let values = Vec::from_iter(self.new.all(key));
        if values.is_empty() {
            return self.real.all(key).all(|old| self.may_remove(key, old));
        }
        values.iter().all(|value| match (GitKey::of(key, value), remote_of(key)) {
            (Some(GitKey::Preference), remote) => remote.is_none_or(|name| self.is_remote(name)),
            // The user's own pushes go where their remotes lead.
            (Some(GitKey::Address), Some(name)) => {
                values.len() == 1 && self.real.get(key).is_none() && is_plain(name) && self.is_address(value)
            }
            (Some(GitKey::Address), None) => self.is_address(value),
            (Some(GitKey::Remote), _) => *value == "." || self.is_remote(value),
            (Some(GitKey::Checkout), _) => {
                let checkout = self.file.with_file_name("").join(value).canonicalize();
                self.is_submodule() && checkout.is_ok_and(|checkout| checkout.starts_with(self.workspace))
            }
            (Some(GitKey::Format) | None, _) => false,
        })
    }

    fn may_remove(&self, key: &str, old: &str) -> bool {
        match (GitKey::of(key, old), remote_of(key)) {
            (Some(GitKey::Preference), Some(name)) => self.new.get(&format!("remote.{name}.url")).is_some(),
            (Some(GitKey::Preference | GitKey::Remote | GitKey::Address), None) => true,
            (Some(GitKey::Checkout), _) => self.is_submodule(),
            _ => false,
        }
    }

    /// Git takes any other name for a path.
    fn is_remote(&self, name: &str) -> bool {
        let key = format!("remote.{name}.url");
        self.real.get(&key).is_some() || self.new.get(&key).is_some() && self.is_harmless(&key)
    }

    fn is_address(&self, url: &str) -> bool {
        let is_remote = Remote::parse(&url.replacen("git://", "http://", 1)).is_some();
        is_plain(url) && (is_remote || self.is_outside(url.strip_prefix("file://").unwrap_or(url)))
    }

    /// A repository in the workspace could have hooks, which a push to it would run. So a path must not even pass
    /// through it, with or without the `.git` that git tries at its end.
    fn is_outside(&self, path: &str) -> bool {
        let (mut start, mut rest) = (self.workspace, path);
        while let (Some(parent), Some(shorter)) = (start.parent(), rest.strip_prefix("../")) {
            (start, rest) = (parent, shorter);
        }
        let whole = start.join(rest);
        let passes_through =
            |path: &Path| path.ancestors().any(|step| resolved(step).starts_with(self.workspace));
        let is_from_the_top = self.file == self.workspace.join(".git/config");
        (is_from_the_top || path.starts_with('/'))
            && !rest.contains(['%', ':', '~'])
            && !rest.contains("..")
            && !passes_through(&whole)
            && !passes_through(&whole.with_added_extension("git"))
    }

    fn is_submodule(&self) -> bool {
        self.file.iter().skip_while(|name| *name != ".git").any(|name| name == "modules")
    }
}

fn remote_of(key: &str) -> Option<&str> {
    Some(key.strip_prefix("remote.")?.rsplit_once('.')?.0)
}

fn is_plain(text: &str) -> bool {
    !text.contains(char::is_control) && !text.starts_with('-')
}

/// Git would rename the lock file over the config. A new file would for a moment not be read-only in the
/// sandboxes that are running, so this one is kept. It is a whole config at every step: the new text is on disk in
/// the lock file first, and one write replaces all of the old, with blank lines where that was longer.
fn replace(config: &File, lock: &File, content: &[u8]) -> io::Result<()> {
    lock.write_all_at(content, 0)?;
    lock.sync_all()?;
    config.write_all_at(&padded(content, config.metadata()?.len()), 0)?;
    config.sync_all()?;
    config.set_len(content.len() as u64)
}

fn padded(content: &[u8], length: u64) -> Vec<u8> {
    let mut bytes = content.to_vec();
    bytes.resize(content.len().max(length as usize), b'\n');
    bytes
}

/// Git's own way to keep two writers apart.
struct Lock(PathBuf, File);

impl Lock {
    fn take(path: PathBuf) -> io::Result<Self> {
        File::create_new(&path).map(|file| Self(path, file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shorter_config_leaves_nothing_of_the_old_one_even_before_it_is_cut() {
        assert_eq!([padded(b"[a]\n", 6), padded(b"[a]\n", 2)], [&b"[a]\n\n\n"[..], b"[a]\n"]);
    }

    #[test]
    fn nothing_is_harmless_that_would_run_a_program_or_divert_the_users_pushes() {
        let config = |text: &str| {
            let entries = text.split(", ").filter_map(|entry| entry.split_once('='));
            Config(entries.map(|(key, value)| (key.into(), value.into())).collect())
        };
        let real = config(
            "remote.origin.url=https://example.com/a, core.hookspath=/hooks, branch.old.remote=origin",
        );
        for (new, expected) in [
            ("branch.a.remote=origin", true),
            ("branch.old.remote", true),
            ("branch.a.remote=new, remote.new.url=git@example.com:a", true),
            ("remote.new.url=../sibling", true),
            ("submodule.a.url=https://example.com/b", true),
            ("branch.a.remote=folder", false),
            ("branch.a.remote=new, remote.new.url=./bare", false),
            ("remote.new.url=../project/bare", false),
            ("remote.new.url=/nowhere/project/link", false),
            ("remote.new.url=../other/../project/bare", false),
            ("remote.new.url=file:///nowhere/%70roject/bare", false),
            ("remote.new.url=ext::./run", false),
            ("remote.new.fetch=+refs/*:refs/*", false),
            ("remote.origin.url=https://example.org/a", false),
            ("remote.origin.url", false),
            ("core.hookspath", false),
            ("core.worktree=..", false),
            ("core.fsmonitor=./run", false),
        ] {
            let (workspace, file) = ("/nowhere/project".as_ref(), "/nowhere/project/.git/config".as_ref());
            let review = Review { workspace, file, real: &real, new: &config(new) };
            assert_eq!(review.is_harmless(new.split('=').next().unwrap()), expected, "{new}");
        }
    }
}
