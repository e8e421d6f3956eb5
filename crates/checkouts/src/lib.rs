//! A run's private checkouts, which graphs call worktrees. `docs/worktrees.md` describes them.
//!
//! The user's repository gains only objects and refs that are named after the run, until `integrate`.

#![forbid(unsafe_code)]

mod branch;
mod check;
mod checkout;
mod collect;
mod dependencies;
mod diff;
mod error;
pub mod exit;
mod git_settings;
mod integrate;
mod kept;
mod merge;
mod message;
mod removal;
mod snapshot;
mod standing;
mod strays;
mod submodules;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io};

use hobble_broker::{Broker, Capture, Machine, OwnGit, Scope, Session, ShellCall, Stop, Streams, name_some};
use hobble_history::{Catalog, Run};
use hobble_journal::{Event, Origin, Task, Worktree};
use hobble_policy::{Places, printable, printable_line};
use hobble_workspace::Workspace;

pub use diff::{RunDiff, WorktreeDiff, diff_with_worktrees};
pub use error::CheckoutError;
pub use integrate::{
    IntegrateError, Integrated, Integration, IntegrationReport, integrate, last_to_integrate,
};
pub use kept::{KeptCheckouts, remove_kept_checkouts};
pub use merge::Conflict;
pub use removal::Leftovers;
pub use standing::{Standing, Standings};

const SETUP_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const SETUP_LINES_SHOWN: usize = 15;

/// What a graph asks of one worktree.
#[derive(Clone)]
pub struct WorktreeSpec {
    /// One of the run's workspaces.
    pub repository: Workspace,
    pub from: Source,
    /// Without these two, the project's settings count.
    pub setup: Option<String>,
    pub copy: Option<Vec<String>>,
    pub kind: WorktreeKind,
    /// Several nodes work in it, so a resumed run may need what an earlier one left there.
    pub is_shared: bool,
}

impl WorktreeSpec {
    /// Whether it starts with the project's dependency and build folders.
    fn takes_dependencies(&self) -> bool {
        self.kind != WorktreeKind::Export && self.copy.as_ref().is_none_or(|patterns| !patterns.is_empty())
    }
}

#[derive(Clone)]
pub enum Source {
    Head,
    Revision(String),
    /// With all its work so far. These never form a circle.
    Worktree(String),
}

/// The last two, if they start from another worktree, are made anew whenever its work has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorktreeKind {
    /// Its work comes back to a branch.
    Branch,
    /// A checkout whose changes are dropped.
    Throwaway,
    /// Only a commit's files, read-only.
    Export,
}

pub struct Checkouts<'a> {
    broker: &'a Broker<'a>,
    places: Places,
    /// What the run is for.
    task: Task,
    folder: PathBuf,
    /// Each is signalled when an occupant leaves.
    worktrees: BTreeMap<String, (WorktreeSpec, Mutex<State>, Condvar)>,
}

#[derive(Default)]
struct State {
    /// As last recorded.
    record: Option<Worktree>,
    /// The folders that the broker knows.
    open: BTreeSet<Workspace>,
    /// How many attempts are working in it.
    occupants: usize,
    has_named_installs: bool,
}

impl<'a> Checkouts<'a> {
    /// Nothing is made before it is entered. A resumed run finds its worktrees again in its journal.
    pub fn new(
        machine: &Machine,
        broker: &'a Broker<'a>,
        worktrees: &BTreeMap<String, WorktreeSpec>,
    ) -> Result<Self, CheckoutError> {
        let id = broker.journal().id();
        let Run { worktrees: recorded, task, .. } = if worktrees.is_empty() {
            Run::new(id.clone())
        } else {
            Catalog::open(&machine.places)?.read(id)?
        };
        let with_state = |(name, spec): (&String, &WorktreeSpec)| {
            let state = State { record: recorded.get(name).cloned(), ..State::default() };
            (name.clone(), (spec.clone(), Mutex::new(state), Condvar::new()))
        };
        let folder = machine.places.worktrees().join(id.as_str());
        Ok(Self {
            broker,
            places: machine.places.clone(),
            task,
            folder,
            worktrees: worktrees.iter().map(with_state).collect(),
        })
    }

    /// Makes the checkout and sets it up, unless that has been done.
    pub fn enter(&self, name: &str, stop: &Stop) -> Result<Workspace, CheckoutError> {
        let (spec, mut state) = self.spec(name)?;
        if state.record.as_ref().is_some_and(|record| record.repository != spec.repository.root()) {
            return Err(CheckoutError::RepositoryChanged(name.to_owned()));
        }
        let follows = spec.kind != WorktreeKind::Branch && self.parent(spec).is_some();
        let mut record = match state.record.clone() {
            Some(record) if !follows => record,
            earlier => {
                let start = self.start(name, spec)?;
                earlier.filter(|earlier| earlier.base == start.base).unwrap_or(start)
            }
        };
        let workspace = match checkout_of(&record) {
            Some(workspace) => workspace,
            None => {
                let workspace = self.make(spec, &mut record)?;
                state.open.remove(&workspace);
                self.record(&mut state, &record)?;
                workspace
            }
        };
        self.open(spec, &mut state, &workspace)?;
        if !record.is_set_up {
            self.set_up(name, spec, &workspace, stop)?;
            if spec.kind == WorktreeKind::Branch {
                let git = self.broker.git(&workspace)?;
                strays::note_given(
                    &git,
                    &workspace,
                    &spec.repository,
                    &self.snapshot(&git, &workspace, &record)?,
                )?;
            }
            // A worktree with a setup command installs its own.
            if let Some((parent, _)) = self.parent(spec)
                && spec.takes_dependencies()
                && self.setup_command(spec)?.is_none()
                && let Some((from, folders)) = self.installed_in(parent)?
            {
                from.update(&workspace, &folders)?;
            }
            record.is_set_up = true;
            self.record(&mut state, &record)?;
        }
        Ok(workspace)
    }

    /// Brings a worktree's work, committed or not, back to the user's repository.
    pub fn collect(&self, name: &str) -> Result<(), CheckoutError> {
        self.collected(name).map(drop)
    }

    /// `None` for a worktree that has not been entered.
    pub fn collected(&self, name: &str) -> Result<Option<Worktree>, CheckoutError> {
        let (spec, mut state) = self.spec(name)?;
        self.collect_locked(spec, &mut state)
    }

    fn collect_locked(
        &self,
        spec: &WorktreeSpec,
        state: &mut State,
    ) -> Result<Option<Worktree>, CheckoutError> {
        if let Some(record) = state.record.clone().filter(|_| spec.kind == WorktreeKind::Branch)
            && let Some(workspace) = checkout_of(&record)
        {
            self.open(spec, state, &workspace)?;
            let _exit = exit::defer();
            if let Some(record) = self.bring_back(spec, &workspace, record)? {
                self.record(state, &record)?;
            }
        }
        Ok(state.record.clone())
    }

    /// The record of a worktree that begins now.
    fn start(&self, name: &str, spec: &WorktreeSpec) -> Result<Worktree, CheckoutError> {
        let (base, target) = match self.parent(spec) {
            Some((parent, its_spec)) => {
                let parent = self.collected(parent)?.map_or_else(|| self.start(parent, its_spec), Ok)?;
                (parent.commit, parent.target)
            }
            None => self.resolve(name, spec)?,
        };
        Ok(Worktree {
            name: name.to_owned(),
            repository: spec.repository.root().to_owned(),
            target,
            head: base.clone(),
            commit: base.clone(),
            base,
            reference: None,
            changed: 0,
            files: Vec::new(),
            folder: None,
            is_set_up: false,
        })
    }

    /// A commit of the user's repository, and the branch that was named if one was.
    fn resolve(&self, name: &str, spec: &WorktreeSpec) -> Result<(String, Option<String>), CheckoutError> {
        if self.broker.object_stores(&spec.repository)?.is_empty() {
            return Err(CheckoutError::NoRepository(named(&[spec.repository.root().to_owned()])));
        }
        let git = self.broker.git(&spec.repository)?;
        let from = if let Source::Revision(revision) = &spec.from { revision } else { "HEAD" };
        let commit = commit_of(&git, from)?.ok_or_else(|| CheckoutError::NoCommit(printable_line(from)))?;
        let full =
            git.call(&["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", from]).line()?;
        if from == "HEAD" {
            let left_out = uncommitted(&git, "--untracked-files=normal")?;
            if !left_out.is_empty() {
                self.notice(name, &format!("starts without your uncommitted changes: {}", named(&left_out)))?;
            }
        }
        Ok((commit, full.strip_prefix("refs/heads/").map(str::to_owned)))
    }

    fn setup_command(&self, spec: &WorktreeSpec) -> Result<Option<String>, CheckoutError> {
        let command = spec.setup.clone().or(self.broker.worktree_settings(&spec.repository)?.setup);
        Ok(command.filter(|command| !command.is_empty() && spec.kind != WorktreeKind::Export))
    }

    fn set_up(
        &self,
        name: &str,
        spec: &WorktreeSpec,
        workspace: &Workspace,
        stop: &Stop,
    ) -> Result<(), CheckoutError> {
        let Some(command) = self.setup_command(spec)? else { return Ok(()) };
        let session = Session::open(self.broker, Scope::new(None, workspace), stop)?;
        let index = self.worktrees.keys().take_while(|other| *other != name).count();
        let mut call = ShellCall::new(Origin::User, command, session.workspace());
        call.variables.insert("HOBBLE_WORKTREE".to_owned(), name.to_owned());
        call.variables.insert("HOBBLE_WORKTREE_INDEX".to_owned(), index.to_string());
        let mut output = Capture::new(Vec::new());
        let exit = stop.within(SETUP_TIME_LIMIT, || session.run(call, Streams::merged(&mut output)))?.exit;
        if exit == 0 {
            return Ok(());
        }
        let output = printable(&String::from_utf8_lossy(&output.kept));
        let last = output.lines().skip(output.lines().count().saturating_sub(SETUP_LINES_SHOWN));
        let output = last.map(|line| format!("\n    | {line}")).collect();
        Err(CheckoutError::Setup { name: name.to_owned(), exit, output })
    }

    fn spec(&self, name: &str) -> Result<(&WorktreeSpec, MutexGuard<'_, State>), CheckoutError> {
        let (spec, state, _) =
            self.worktrees.get(name).ok_or_else(|| CheckoutError::Unknown(printable_line(name)))?;
        Ok((spec, state.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn vacated(&self, name: &str) -> Option<&Condvar> {
        self.worktrees.get(name).map(|(.., vacated)| vacated)
    }

    fn parent(&self, spec: &WorktreeSpec) -> Option<(&str, &WorktreeSpec)> {
        let Source::Worktree(name) = &spec.from else { return None };
        let (name, (parent, ..)) = self.worktrees.get_key_value(name)?;
        Some((name, parent))
    }

    fn open(
        &self,
        spec: &WorktreeSpec,
        state: &mut State,
        workspace: &Workspace,
    ) -> Result<(), CheckoutError> {
        if !state.open.contains(workspace) {
            // hobble may have been killed during a check.
            strays::put_back(workspace)?;
            self.broker.open_lane(workspace, &spec.repository, spec.kind == WorktreeKind::Export)?;
            state.open.insert(workspace.clone());
        }
        Ok(())
    }

    fn record(&self, state: &mut State, record: &Worktree) -> Result<(), CheckoutError> {
        self.broker.record(Event::Worktree(record.clone()))?;
        state.record = Some(record.clone());
        Ok(())
    }

    fn notice(&self, name: &str, text: &str) -> Result<(), CheckoutError> {
        Ok(self.broker.notice(None, &format!("worktree `{name}` {text}"))?)
    }

    /// The same in the worktree and in the user's repository.
    fn branch(&self, name: &str) -> String {
        format!("hobble/{}/{name}", self.broker.journal().id())
    }

    /// A ref that keeps a commit from being collected as garbage.
    fn pin(&self, name: &str, what: &str) -> String {
        format!("refs/{}/{what}", self.branch(name))
    }
}

fn checkout_of(record: &Worktree) -> Option<Workspace> {
    record.folder.as_deref().filter(|folder| folder.is_dir()).map(Workspace::recorded)
}

/// The folder beside a checkout in which hobble keeps what it knows of it. No sandbox sees it.
fn notes_of(checkout: &Workspace) -> PathBuf {
    let name = checkout.root().file_name().unwrap_or_default();
    checkout.root().with_file_name(format!(".{}.notes", name.display()))
}

/// What the repository `at` that path does not track, relative to the checkout. A folder with no tracked file
/// is one entry.
fn list_others(
    git: &OwnGit,
    at: &Path,
    index: Option<&str>,
    flags: &[&str],
) -> Result<Vec<PathBuf>, CheckoutError> {
    let mut call = git.call(&[&["ls-files", "-z", "--others", "--directory"], flags].concat()).within(at);
    if let Some(index) = index {
        call = call.with_index(index);
    }
    Ok(call.paths()?.iter().map(|path| at.iter().chain(path).collect()).collect())
}

fn nul_separated<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect()
}

fn write_paths(file: &Path, paths: &[PathBuf]) -> io::Result<()> {
    fs::write(file, nul_separated(paths))
}

/// None from a file that is missing.
fn read_paths(file: &Path) -> Vec<PathBuf> {
    let bytes = fs::read(file).unwrap_or_default();
    bytes
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
        .collect()
}

/// A line in which git gives fields, a tab and a path.
fn split_at_tab(line: &Path) -> Option<(&str, PathBuf)> {
    let mut parts = line.as_os_str().as_bytes().splitn(2, |&byte| byte == b'\t');
    Some((str::from_utf8(parts.next()?).ok()?, OsStr::from_bytes(parts.next()?).into()))
}

fn commit_of(git: &OwnGit, revision: &str) -> Result<Option<String>, CheckoutError> {
    Ok(git
        .call(&["rev-parse", "-q", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
        .answer()?)
}

fn is_ancestor(git: &OwnGit, earlier: &str, later: &str) -> Result<bool, CheckoutError> {
    Ok(git.call(&["merge-base", "--is-ancestor", earlier, later]).answer()?.is_some())
}

fn files_between(git: &OwnGit, from: &str, to: &str) -> Result<Vec<PathBuf>, CheckoutError> {
    Ok(git
        .call(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", from, to])
        .paths()?)
}

fn uncommitted(git: &OwnGit, untracked: &str) -> Result<Vec<PathBuf>, CheckoutError> {
    let status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", untracked];
    let without_state = |entry: &PathBuf| entry.to_string_lossy().get(3..).map(PathBuf::from);
    Ok(git.call(&status).paths()?.iter().filter_map(without_state).collect())
}

/// Some of `paths`, fit for a message.
pub fn named(paths: &[PathBuf]) -> String {
    printable_line(&name_some(paths, Path::new("")))
}
