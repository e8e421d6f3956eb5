//! Which branch follows which. Git keeps that in `.git/config`, which commands cannot write, as it can also
//! name programs. So the few subcommands that change it work on a copy, and hobble then takes over the
//! harmless entries alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use hobble_guard::Invocation;
use rustix::fs::{Mode, OFlags};

use super::settings::Config;
use crate::Session;
use crate::grants::outside::Outside;

/// A function that bash imports from its environment.
const WRAPPER: &str = include_str!("tracking.sh");
/// In the sandbox's `/tmp`, followed by the inode of the repository's folder.
const COPY: &str = ".hobble-git-config-";
const MAX_COPY_BYTES: u64 = 1 << 20;
const MAX_CHANGES: usize = 64;
const CAREFULLY: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub(crate) fn may_change_tracking(call: &Invocation) -> bool {
    ["git branch", "git checkout", "git push", "git switch"].contains(&call.name.as_str())
}

pub(crate) fn add_variables(variables: &mut BTreeMap<String, String>) {
    variables.insert("BASH_FUNC_git%%".into(), WRAPPER.trim_end().into());
}

pub(crate) fn keep(session: &Session) -> io::Result<()> {
    let Some(folders) = session.site.triggers.git_folders() else { return Ok(()) };
    let path = session.scratch.tmp().join(format!("{COPY}{}", folders.common.metadata()?.ino()));
    let Ok(copy) = rustix::fs::open(&path, OFlags::RDONLY | CAREFULLY, Mode::empty()) else { return Ok(()) };
    fs::remove_file(&path)?;
    let copy = io::read_to_string(File::from(copy).take(MAX_COPY_BYTES))?;

    let (outside, real) = (Outside::new(session), folders.common.join("config"));
    let git = outside.find("git").ok_or(io::ErrorKind::NotFound)?;
    let _lock = Lock::take(real.with_added_extension("lock"))?;
    let draft = session.scratch.path().join("git-config");
    let mut real = File::from(rustix::fs::open(&real, OFlags::RDWR | CAREFULLY, Mode::empty())?);
    io::copy(&mut real, &mut File::create(&draft)?)?;
    let file = draft.to_string_lossy();
    let list = |file: &str, input: &str| {
        Config::list(&outside, &git, &["--list", "--no-includes", "--file", file], input)
            .ok_or(io::ErrorKind::InvalidData)
    };
    let (old, new) = (list(&file, "")?, list("-", &copy)?);
    for (key, value) in changes(&old, &new).take(MAX_CHANGES) {
        let change = value.map_or(vec!["--unset-all", key], |value| vec!["--replace-all", key, value]);
        let saved = outside.output(&git, &[&["config", "--file", &file], change.as_slice()].concat(), "");
        saved.ok_or_else(|| io::Error::other(format!("git could not set {key}")))?;
    }
    // In place: a new file would, for a moment, not be read-only in the sandboxes that are running.
    let content = fs::read(&draft)?;
    real.write_all_at(&content, 0)?;
    real.set_len(content.len() as u64)
}

/// Git's own way to keep two writers apart.
struct Lock(PathBuf);

impl Lock {
    fn take(path: PathBuf) -> io::Result<Self> {
        File::create_new(&path).map(|_| Self(path))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// A branch may follow a remote that the project already has, and never an address.
fn changes<'a>(old: &'a Config, new: &'a Config) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    let keys: BTreeSet<&str> = old.0.iter().chain(&new.0).map(|(key, _)| key.as_str()).collect();
    let changed =
        keys.into_iter().map(|key| (key, new.get(key))).filter(|(key, value)| old.get(key) != *value);
    changed.filter(|(key, value)| {
        let Some((_, setting)) = key.strip_prefix("branch.").and_then(|rest| rest.rsplit_once('.')) else {
            return false;
        };
        match (setting, *value) {
            ("remote" | "merge" | "rebase" | "description", None) | ("rebase", Some("true" | "false")) => {
                true
            }
            ("remote", Some(name)) => name == "." || old.get(&format!("remote.{name}.url")).is_some(),
            ("merge", Some(name)) => name.starts_with("refs/") && !name.contains(char::is_whitespace),
            _ => false,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_names_a_program_or_an_address_is_taken_over() {
        let config =
            |entries: &[(&str, &str)]| Config(entries.iter().map(|&(k, v)| (k.into(), v.into())).collect());
        let old = config(&[("remote.origin.url", "https://example.com/a"), ("branch.old.remote", "origin")]);
        let new = config(&[
            ("remote.origin.url", "https://example.org/a"),
            ("remote.other.url", "https://example.org/a"),
            ("core.fsmonitor", "./run"),
            ("branch.a.remote", "origin"),
            ("branch.a.mergeoptions", "-s run"),
            ("branch.b.remote", "ext::./run"),
            ("branch.c.remote", "other"),
            ("branch.c.merge", "--upload-pack=./run"),
        ]);
        let kept: Vec<_> = changes(&old, &new).collect();
        assert_eq!(kept, [("branch.a.remote", Some("origin")), ("branch.old.remote", None)]);
    }
}
