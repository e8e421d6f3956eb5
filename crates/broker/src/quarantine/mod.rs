//! Protected files that did not exist, and so could not be mounted read-only. One that a command creates is
//! renamed when the command ends. One that appears while no command runs is the user's.

mod new_repositories;
mod pointers;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;
use std::{fs, io};

use hobble_guard::{Access, Verdict};
use hobble_mounts::ProtectedFiles;
use hobble_policy::Outcome;
use hobble_sandbox::QUARANTINED;
use parking_lot::Mutex;

use crate::Broker;
use crate::open_workspace::OpenWorkspace;
use new_repositories::NewRepositories;
pub(crate) use new_repositories::has_changed_since;

const MAX_NAMED: usize = 10;

pub(crate) struct Quarantine(Mutex<State>);

struct State {
    /// The protected files that the user made, each with its folder, which a command could exchange for another.
    /// `None` for those that the user let a command make.
    accepted: BTreeMap<PathBuf, Option<(u64, u64)>>,
    /// When the oldest of the writers began.
    since: SystemTime,
    new_repositories: NewRepositories,
    /// Commands that are running, and sandboxes in which something was left running.
    writers: usize,
}

impl Quarantine {
    pub(crate) fn new(protected: &ProtectedFiles) -> Self {
        let new_repositories = NewRepositories::besides(protected);
        Self(Mutex::new(State {
            accepted: BTreeMap::new(),
            since: SystemTime::now(),
            new_repositories,
            writers: 0,
        }))
    }
}

/// Whatever a session's commands have left running. It is dropped once all of that has ended.
pub(crate) struct Background<'a> {
    broker: &'a Broker<'a>,
    open: Arc<OpenWorkspace>,
    /// It counts as one writer, however many commands leave something running.
    is_writer: AtomicBool,
}

impl<'a> Background<'a> {
    pub(crate) fn new(broker: &'a Broker<'a>, open: Arc<OpenWorkspace>) -> Self {
        Self { broker, open, is_writer: AtomicBool::new(false) }
    }

    /// Called before a command starts, or with no `verdict` before a server does.
    pub(crate) fn watch<'w>(&'w self, verdict: Option<&'w Verdict>) -> Writer<'w> {
        let (protected, mut state) = (self.open.protected(), self.open.quarantine().0.lock());
        if state.writers == 0 {
            let present = protected.paths().iter().filter(|path| exists(path));
            state.accepted = present.map(|path| (path.clone(), path.parent().and_then(identity))).collect();
            state.since = SystemTime::now();
            state.new_repositories.covered_worktrees = protected.other_worktrees();
        }
        let granted = protected.paths().iter().filter(|path| protected.is_granted(path, access(verdict)));
        state.accepted.extend(granted.map(|path| (path.clone(), None)));
        state.writers += 1;
        Writer { background: self, verdict, may_have_left_processes: true }
    }

    /// Renames what writers have made, and says what it did. `ended` is the command that has just ended, if it was one.
    fn quarantine(&self, ended: Option<&Verdict>) -> io::Result<Vec<String>> {
        let (protected, root) = (self.open.protected(), self.open.workspace().root());
        let (mut state, mut done, mut renamed) = (self.open.quarantine().0.lock(), Vec::new(), Vec::new());
        let shown = |path: &Path| path.strip_prefix(root).unwrap_or(path).display().to_string();
        for path in protected.paths().iter().filter(|path| exists(path)) {
            let is_same = |folder| path.parent().and_then(identity) == Some(folder);
            if !state.accepted.get(path).is_some_and(|folder| folder.is_none_or(is_same)) {
                // Through a link that a command has put on the way, a file outside would be renamed.
                let mut way = path.ancestors().skip(1).take_while(|step| *step != root);
                let made = way.find(|step| step.is_symlink()).unwrap_or(path);
                renamed.push((made.to_owned(), set_aside(made)?));
            }
        }
        for path in protected.forbidden() {
            // The sandbox itself has usually renamed it by now.
            if [path.clone(), aside(path, 1)].iter().filter(|name| fs::remove_file(name).is_ok()).count() > 0
            {
                done.push(format!(
                    "a command made {}, which would redirect git. It was removed.",
                    shown(path)
                ));
            }
        }
        let walk = ended.is_none_or(|verdict| verdict.may_write() || verdict.outcome() > Outcome::Allow);
        let (since, is_granted) = (state.since, |path: &Path| protected.is_granted(path, access(ended)));
        renamed.extend(state.new_repositories.disarm(protected, walk, since, is_granted)?);
        done.extend(renamed.iter().take(MAX_NAMED).map(|(old, new)| {
            format!(
                "a command made {}, which other tools act on unasked. It is now {}, for the user to read and rename.",
                shown(old),
                shown(new)
            )
        }));
        if renamed.len() > MAX_NAMED {
            done.push(format!("{} more were renamed in the same way.", renamed.len() - MAX_NAMED));
        }
        Ok(done)
    }
}

impl Drop for Background<'_> {
    fn drop(&mut self) {
        if *self.is_writer.get_mut() {
            let done = self.quarantine(None);
            self.open.quarantine().0.lock().writers -= 1;
            for text in done
                .unwrap_or_else(|error| vec![format!("a new settings file could not be set aside: {error}")])
            {
                let _ = self.broker.notice(None, &text);
            }
        }
    }
}

/// A command or a server that is running. Unless it is finished, it counts until its sandbox has ended.
pub(crate) struct Writer<'a> {
    background: &'a Background<'a>,
    verdict: Option<&'a Verdict>,
    may_have_left_processes: bool,
}

impl Writer<'_> {
    /// Gives what its caller should know.
    pub(crate) fn finish(mut self, has_left_processes: bool) -> io::Result<Vec<String>> {
        let done = self.background.quarantine(self.verdict)?;
        self.may_have_left_processes = has_left_processes;
        Ok(done)
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let passes_to_background =
            self.may_have_left_processes && !self.background.is_writer.swap(true, Ordering::SeqCst);
        if !passes_to_background {
            self.background.open.quarantine().0.lock().writers -= 1;
        }
    }
}

fn aside(path: &Path, number: u32) -> PathBuf {
    let suffix = if number == 1 { String::new() } else { format!("-{number}") };
    path.with_added_extension(format!("{}{suffix}", QUARANTINED.trim_start_matches('.')))
}

/// Gives the new name.
fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let free = (1..).map(|number| aside(path, number)).find(|name| !exists(name)).unwrap_or_default();
    fs::rename(path, &free).map_err(|error| {
        let name = path.file_name().unwrap_or_default().display();
        io::Error::other(format!(
            "a command made a `{name}` that other tools act on, and it could not be renamed: {error}"
        ))
    })?;
    Ok(free)
}

/// Its device and inode.
fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn access(verdict: Option<&Verdict>) -> &[Access] {
    verdict.map_or(&[], Verdict::access)
}
