//! Files that git, the agents' CLIs and hobble act on unasked, outside any sandbox. Those that exist are
//! mounted read-only. A missing one cannot be, without leaving a placeholder in the project, so one that a
//! command creates is renamed.

mod git_config;
mod newcomers;
mod repository;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;
use std::{fs, io};

use hobble_guard::{Access, Verdict};
use hobble_policy::Outcome;
use hobble_sandbox::{Content, Mount, QUARANTINED};

use newcomers::Newcomers;
pub(crate) use repository::GitFolders;

use crate::placement::Placement;
use crate::site::Site;
use crate::{Broker, Machine};

const AT_THE_TOP: [&str; 8] =
    [".agents", ".claude", ".codex", ".envrc", ".githooks", ".husky", ".mcp.json", "hobble.toml"];
const MAX_NAMED: usize = 10;
const IN_GIT: [&str; 4] = ["config", "config.worktree", "hooks", "worktrees"];

/// Its own paths are the host's. Those that it is asked about, and those of a verdict, are inside.
pub(crate) struct Triggers {
    root: PathBuf,
    placement: Placement,
    repository: Option<GitFolders>,
    /// Each is a mount, so that it cannot be renamed along with what is protected in it.
    git_folders: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    /// A `commondir` would move a repository's settings and hooks elsewhere.
    forbidden: Vec<PathBuf>,
    gaps: Vec<String>,
    state: Mutex<State>,
}

struct State {
    /// Those of `protected` that the user made, each with its folder, which a command could exchange for
    /// another. `None` for those that the user let a command make.
    accepted: BTreeMap<PathBuf, Option<(u64, u64)>>,
    /// When the oldest of the suspects began.
    since: SystemTime,
    newcomers: Newcomers,
    /// Commands that are running, and sandboxes in which something was left running.
    suspects: usize,
}

impl Triggers {
    /// `repositories` are the `.git` entries in the workspace.
    pub(crate) fn find(
        root: &Path,
        repositories: &[PathBuf],
        placement: Placement,
        machine: &Machine,
    ) -> Self {
        let (folders, pointers): (Vec<_>, Vec<_>) =
            repositories.iter().cloned().partition(|git| git.is_dir());
        let mut git_folders: Vec<PathBuf> =
            folders.iter().flat_map(|git| repository::with_modules(git)).collect();
        let (mut protected, mut gaps) = (pointers, Vec::new());
        let is_closed = |path: &Path| machine.private.iter().any(|private| path.starts_with(private));
        let linked = repository::linked(root).filter(|linked| !is_closed(&linked.common));
        match &linked {
            Some(linked) => {
                git_folders.extend(repository::with_modules(&linked.common));
                git_folders.extend(repository::with_modules(&linked.own));
                git_folders.sort();
                git_folders.dedup();
                gaps.push(
                    "git's folder lies outside this checkout, so commits and branches cannot be undone"
                        .into(),
                );
            }
            None if root.join(".git").is_file() => {
                gaps.push(
                    "git will not work in the sandbox: the folder that .git names does not point back".into(),
                );
            }
            None => {}
        }
        let mut forbidden = Vec::new();
        for git in &git_folders {
            protected.extend(IN_GIT.map(|name| git.join(name)));
            let config = git.join("config");
            if git_config::read(&config).is_some_and(|text| git_config::holds_a_login(&text)) {
                gaps.push(format!(
                    "{} holds a password or token, which commands can read; give it to a credential helper instead",
                    config.strip_prefix(root).unwrap_or(&config).display()
                ));
            }
            match git.join("commondir") {
                pointer if pointer.exists() => protected.extend([pointer, git.join("gitdir")]),
                pointer => forbidden.push(pointer),
            }
        }
        protected.extend(AT_THE_TOP.map(|name| root.join(name)));
        let own_checkouts = repositories.iter().filter_map(|git| Some((git.as_path(), git.parent()?)));
        for (git, checkout) in own_checkouts.chain(linked.iter().map(|linked| (&*linked.common, root))) {
            for source in repository::further_sources(git, checkout) {
                if source == root {
                    gaps.push(
                        "git's hooks lie at the top of the project, where scripts can change them".into(),
                    );
                } else if source.starts_with(root) && !protected.iter().any(|path| source.starts_with(path)) {
                    protected.push(source);
                }
            }
        }
        let top = root.join(".git");
        for link in protected.clone().iter().chain([&top]).filter(|path| path.is_symlink()) {
            match link.canonicalize() {
                Ok(target) if !target.starts_with(root) => {}
                Ok(target) if *link != top && target != root => protected.push(target),
                _ => gaps.push(format!(
                    "{} is a link, and the sandbox cannot protect what it leads to",
                    link.display()
                )),
            }
        }
        protected.extend(Some(top).filter(|top| top.is_symlink()));
        let own = Some(root.join(".git")).filter(|git| git_folders.contains(git) && !git.is_symlink());
        let repository = linked.or(own.map(|own| GitFolders { common: own.clone(), own }));
        let newcomers = Newcomers::besides(&git_folders);
        Self {
            root: root.to_owned(),
            placement,
            repository,
            git_folders,
            protected,
            forbidden,
            gaps,
            state: State { accepted: BTreeMap::new(), since: SystemTime::now(), newcomers, suspects: 0 }
                .into(),
        }
    }

    /// Of the workspace's own repository, if it had one at the start, so that its settings are protected.
    pub(crate) fn git_folders(&self) -> Option<&GitFolders> {
        self.repository.as_ref()
    }

    /// Where that repository keeps its objects, and then where its submodules keep theirs.
    pub(crate) fn object_stores(&self) -> Vec<PathBuf> {
        let Some(GitFolders { own, common }) = &self.repository else { return Vec::new() };
        let modules = repository::with_modules(own).into_iter().skip(1);
        // A submodule that was cloned before it was added keeps its git folder in its own checkout.
        let listed = git_config::read(&self.root.join(".gitmodules")).unwrap_or_default();
        let paths = git_config::settings(&listed).flatten().filter(|setting| setting.key == "path");
        let embedded = paths.map(|setting| self.root.join(setting.value).join(".git"));
        let embedded = embedded
            .filter(|git| self.git_folders.contains(git))
            .flat_map(|git| repository::with_modules(&git));
        [common.clone()].into_iter().chain(modules).chain(embedded).map(|git| git.join("objects")).collect()
    }

    /// Each repository's `alternates` file, with the object store that it names.
    pub(crate) fn alternates(&self) -> Vec<(PathBuf, PathBuf)> {
        let files = self.git_folders.iter().map(|git| git.join("objects/info/alternates"));
        files.filter_map(|file| Some((file.clone(), repository::small_file(&file)?.into()))).collect()
    }

    /// Those that a commit can hold, by their paths inside.
    pub(crate) fn outside_git(&self) -> Vec<PathBuf> {
        let is_gits =
            |path: &Path| path.ends_with(".git") || self.git_folders.iter().any(|git| path.starts_with(git));
        self.protected.iter().filter(|path| !is_gits(path)).map(|path| self.placement.inside(path)).collect()
    }

    /// What the user should know.
    pub(crate) fn gaps(&self) -> &[String] {
        &self.gaps
    }

    pub(crate) fn is_protected(&self, path: &Path) -> bool {
        let path = self.placement.on_host(path);
        self.protected.iter().chain(&self.forbidden).any(|protected| path.starts_with(protected))
    }

    pub(crate) fn mounts(&self, granted: &[Access], bind: impl Fn(&Path, bool) -> Mount) -> Vec<Mount> {
        let closed = |paths: &[PathBuf], content: Content| -> Vec<Mount> {
            let paths = paths.iter().filter(|path| !self.is_granted(path, granted));
            paths.map(|path| Mount::new(self.placement.inside(path), content.clone())).collect()
        };
        let is_kept = |git: &&PathBuf| {
            let mut open = granted.iter().map(|open| self.placement.on_host(open.path()));
            git.is_dir() && !open.any(|open| git.starts_with(&open) && open != self.root.join(".git"))
        };
        let pins = self.git_folders.iter().filter(is_kept).map(|git| bind(git, true));
        pins.chain(closed(&self.protected, Content::ReadOnlyIfPresent))
            .chain(closed(&self.forbidden, Content::Forbidden))
            .collect()
    }

    /// Called before a command starts. What has appeared while no command could make it is the user's.
    pub(crate) fn begin<'a>(&'a self, verdict: Option<&'a Verdict>, company: &'a Company) -> Working<'a> {
        let mut state = self.state();
        if state.suspects == 0 {
            let present = self.protected.iter().filter(|path| exists(path));
            state.accepted = present.map(|path| (path.clone(), path.parent().and_then(identity))).collect();
            state.since = SystemTime::now();
        }
        let granted = self.protected.iter().filter(|path| self.is_granted(path, access(verdict)));
        state.accepted.extend(granted.map(|path| (path.clone(), None)));
        state.suspects += 1;
        Working { triggers: self, verdict, company: &company.is_suspect }
    }

    /// Says what it did. `ended` is the command that has just ended, if it was one.
    fn quarantine(&self, ended: Option<&Verdict>) -> io::Result<Vec<String>> {
        let (mut state, mut done, mut renamed) = (self.state(), Vec::new(), Vec::new());
        let shown = |path: &Path| path.strip_prefix(&self.root).unwrap_or(path).display().to_string();
        for path in self.protected.iter().filter(|path| exists(path)) {
            let is_same = |folder| path.parent().and_then(identity) == Some(folder);
            if !state.accepted.get(path).is_some_and(|folder| folder.is_none_or(is_same)) {
                // Through a link that a command has put on the way, a file outside would be renamed.
                let mut way = path.ancestors().skip(1).take_while(|step| *step != self.root);
                let made = way.find(|step| step.is_symlink()).unwrap_or(path);
                // All that a refused `git worktree add` leaves.
                if made.ends_with("worktrees") && fs::remove_dir(made).is_ok() {
                    continue;
                }
                renamed.push((made.to_owned(), set_aside(made)?));
            }
        }
        for path in &self.forbidden {
            // The sandbox itself has usually renamed it by now.
            if [path.clone(), aside(path, 1)].iter().filter(|name| fs::remove_file(name).is_ok()).count() > 0
            {
                done.push(format!(
                    "a command made {}, which would redirect git. It was removed.",
                    shown(path)
                ));
            }
        }
        // This takes a walk of the workspace.
        if ended.is_none_or(|verdict| verdict.may_write() || verdict.outcome() > Outcome::Allow) {
            let (since, granted) = (state.since, access(ended));
            renamed.extend(state.newcomers.disarm(&self.root, since, |path| self.is_granted(path, granted))?);
        }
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

    fn is_granted(&self, path: &Path, granted: &[Access]) -> bool {
        let path = self.placement.inside(path);
        granted.iter().any(|access| matches!(access, Access::Trigger(open) if open.starts_with(&path)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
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

/// A command that is running. If it is not finished, it stays a suspect until its sandbox has ended.
pub(crate) struct Working<'a> {
    triggers: &'a Triggers,
    /// A server has none.
    verdict: Option<&'a Verdict>,
    company: &'a AtomicBool,
}

impl Working<'_> {
    pub(crate) fn finish(self, has_company: bool) -> io::Result<Vec<String>> {
        let done = self.triggers.quarantine(self.verdict)?;
        self.hand_over(has_company);
        std::mem::forget(self);
        Ok(done)
    }

    fn hand_over(&self, has_company: bool) {
        // A session counts once, however many of its commands leave something running.
        if !has_company || self.company.swap(true, Ordering::SeqCst) {
            self.triggers.state().suspects -= 1;
        }
    }
}

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.hand_over(true);
    }
}

/// Whatever a session's commands have left running. It is dropped once all of that has ended.
pub(crate) struct Company<'a> {
    broker: &'a Broker<'a>,
    site: Arc<Site>,
    is_suspect: AtomicBool,
}

impl<'a> Company<'a> {
    pub(crate) fn new(broker: &'a Broker<'a>, site: Arc<Site>) -> Self {
        Self { broker, site, is_suspect: AtomicBool::new(false) }
    }
}

impl Drop for Company<'_> {
    fn drop(&mut self) {
        if *self.is_suspect.get_mut() {
            let done = self.site.triggers.quarantine(None);
            self.site.triggers.state().suspects -= 1;
            for text in done
                .unwrap_or_else(|error| vec![format!("a new settings file could not be set aside: {error}")])
            {
                let _ = self.broker.notice(None, &text);
            }
        }
    }
}
