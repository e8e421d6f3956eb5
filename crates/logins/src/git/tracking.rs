//! Which branch follows which. Git keeps that in `.git/config`, which commands cannot write, as it can also
//! name programs. So the few subcommands that change it work on a copy, and hobble then takes over the
//! harmless entries alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use hobble_guard::Invocation;
use rustix::fs::{Mode, OFlags};

use super::settings::Config;
use crate::Place;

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

pub(crate) fn keep(place: &Place, tmp: &Path) -> io::Result<()> {
    let Some(folders) = place.git_folders else { return Ok(()) };
    let path = tmp.join(format!("{COPY}{}", folders.common.metadata()?.ino()));
    let Ok(copy) = rustix::fs::open(&path, OFlags::RDONLY | CAREFULLY, Mode::empty()) else { return Ok(()) };
    fs::remove_file(&path)?;
    let copy = io::read_to_string(File::from(copy).take(MAX_COPY_BYTES))?;

    let (programs, real) = (&place.programs, folders.common.join("config"));
    let git = programs.find("git").ok_or(io::ErrorKind::NotFound)?;
    let lock = Lock::take(real.with_added_extension("lock"))?;
    // The folder around a sandbox's `/tmp` is hobble's alone.
    let draft = tmp.with_file_name("git-config");
    let mut real = File::from(rustix::fs::open(&real, OFlags::RDWR | CAREFULLY, Mode::empty())?);
    io::copy(&mut real, &mut File::create(&draft)?)?;
    let file = draft.to_string_lossy();
    let list = |file: &str, input: &str| {
        Config::list(programs, &git, &["--list", "--no-includes", "--file", file], input)
            .ok_or(io::ErrorKind::InvalidData)
    };
    let (old, new) = (list(&file, "")?, list("-", &copy)?);
    for (key, value) in changes(&old, &new).take(MAX_CHANGES) {
        let change = value.map_or(vec!["--unset-all", key], |value| vec!["--replace-all", key, value]);
        let saved = programs.output(&git, &[&["config", "--file", &file], change.as_slice()].concat(), "");
        saved.ok_or_else(|| io::Error::other(format!("git could not set {key}")))?;
    }
    replace(&real, &lock.1, &fs::read(&draft)?)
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
    fn a_shorter_config_leaves_nothing_of_the_old_one_even_before_it_is_cut() {
        assert_eq!([padded(b"[a]\n", 6), padded(b"[a]\n", 2)], [&b"[a]\n\n\n"[..], b"[a]\n"]);
    }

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
