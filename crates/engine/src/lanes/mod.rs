//! A run's private checkouts, which graphs call worktrees. `docs/worktrees.md` describes them.
//!
//! The user's repository gains only objects and refs that are named after the run, until `integrate`.

mod branch;
mod check;
mod checkout;
mod collect;
mod dependencies;
mod diff;
mod error;
mod git_settings;
mod integrate;
mod kept;
mod merge;
mod message;
mod prepare;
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
use hobble_journal::{Event, JournalError, Origin, Runs, Task, Worktree};
use hobble_policy::{Places, printable, printable_line};
use hobble_workspace::Workspace;

pub use diff::{RunDiff, WorktreeDiff};
pub use error::LaneError;
pub use integrate::{IntegrateError, Integrated, Integration, IntegrationReport, integrate};
pub use kept::{KeptCheckouts, remove_kept_checkouts};
pub(crate) use merge::Conflict;
pub use removal::Leftovers;
pub use standing::{Standing, Standings};

const SETUP_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const SETUP_LINES_SHOWN: usize = 15;

/// What a graph asks of one worktree.
#[derive(Clone)]
pub(crate) struct Lane {
    /// One of the run's workspaces.
    pub(crate) repository: Workspace,
    pub(crate) from: Source,
    /// Without these two, the project's settings count.
    pub(crate) setup: Option<String>,
    pub(crate) copy: Option<Vec<String>>,
    pub(crate) kind: LaneKind,
    /// Several nodes work in it, so a resumed run may need what an earlier one left there.
    pub(crate) is_shared: bool,
}

impl Lane {
    /// Whether it starts with the project's dependency and build folders.
    fn takes_dependencies(&self) -> bool {
        self.kind != LaneKind::Export && self.copy.as_ref().is_none_or(|patterns| !patterns.is_empty())
    }
}

#[derive(Clone)]
pub(crate) enum Source {
    Head,
    Revision(String),
    /// With all its work so far. These never form a circle.
    Lane(String),
}

/// The last two, if they start from another lane, are made anew whenever its work has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LaneKind {
    /// Its work comes back to a branch.
    Branch,
    /// A checkout whose changes are dropped.
    Throwaway,
    /// Only a commit's files, read-only.
    Export,
}

pub(crate) struct Lanes<'a> {
    broker: &'a Broker<'a>,
    places: Places,
    /// What the run is for.
    task: Task,
    folder: PathBuf,
    /// Each is signalled when an occupant leaves.
    lanes: BTreeMap<String, (Lane, Mutex<State>, Condvar)>,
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

impl<'a> Lanes<'a> {
    /// Nothing is made before it is entered. A resumed run finds its lanes again in its journal.
    pub(crate) fn new(
        machine: &Machine,
        broker: &'a Broker<'a>,
        lanes: &BTreeMap<String, Lane>,
    ) -> Result<Self, JournalError> {
        let (mut recorded, mut task) = (BTreeMap::new(), Task::Save);
        if !lanes.is_empty() {
            for record in Runs::new(&machine.places).read(broker.journal().id())? {
                match record.event {
                    Event::Worktree(worktree) => drop(recorded.insert(worktree.name.clone(), worktree)),
                    Event::RunStarted { task: latest, .. } | Event::RunResumed { task: latest, .. } => {
                        task = latest
                    }
                    _ => {}
                }
            }
        }
        let with_state = |(name, lane): (&String, &Lane)| {
            let state = State { record: recorded.get(name).cloned(), ..State::default() };
            (name.clone(), (lane.clone(), Mutex::new(state), Condvar::new()))
        };
        let folder = machine.places.worktrees().join(broker.journal().id().as_str());
        Ok(Self {
            broker,
            places: machine.places.clone(),
            task,
            folder,
            lanes: lanes.iter().map(with_state).collect(),
        })
    }

    /// Makes the checkout and sets it up, unless that has been done.
    pub(crate) fn enter(&self, name: &str, stop: &Stop) -> Result<Workspace, LaneError> {
        let (lane, mut state) = self.lane(name)?;
        if state.record.as_ref().is_some_and(|record| record.repository != lane.repository.root()) {
            return Err(LaneError::RepositoryChanged(name.to_owned()));
        }
        let follows = lane.kind != LaneKind::Branch && self.parent(lane).is_some();
        let mut record = match state.record.clone() {
            Some(record) if !follows => record,
            earlier => {
                let start = self.start(name, lane)?;
                earlier.filter(|earlier| earlier.base == start.base).unwrap_or(start)
            }
        };
        let workspace = match checkout_of(&record) {
            Some(workspace) => workspace,
            None => {
                let workspace = self.make(lane, &mut record)?;
                state.open.remove(&workspace);
                self.record(&mut state, &record)?;
                workspace
            }
        };
        self.open(lane, &mut state, &workspace)?;
        if !record.is_set_up {
            self.set_up(name, lane, &workspace, stop)?;
            if lane.kind == LaneKind::Branch {
                let git = self.broker.git(&workspace)?;
                strays::note_given(
                    &git,
                    &workspace,
                    &lane.repository,
                    &self.snapshot(&git, &workspace, &record)?,
                )?;
            }
            // A lane with a setup command installs its own.
            if let Some((parent, _)) = self.parent(lane)
                && lane.takes_dependencies()
                && self.setup_command(lane)?.is_none()
                && let Some((from, folders)) = self.installed_in(parent)?
            {
                from.update(&workspace, &folders)?;
            }
            record.is_set_up = true;
            self.record(&mut state, &record)?;
        }
        Ok(workspace)
    }

    /// Brings a lane's work, committed or not, back to the user's repository.
    pub(crate) fn collect(&self, name: &str) -> Result<(), LaneError> {
        self.collected(name).map(drop)
    }

    /// `None` for a lane that has not been entered.
    pub(crate) fn collected(&self, name: &str) -> Result<Option<Worktree>, LaneError> {
        let (lane, mut state) = self.lane(name)?;
        self.collect_locked(lane, &mut state)
    }

    fn collect_locked(&self, lane: &Lane, state: &mut State) -> Result<Option<Worktree>, LaneError> {
        if let Some(record) = state.record.clone().filter(|_| lane.kind == LaneKind::Branch)
            && let Some(workspace) = checkout_of(&record)
        {
            self.open(lane, state, &workspace)?;
            if let Some(record) = self.bring_back(lane, &workspace, record)? {
                self.record(state, &record)?;
            }
        }
        Ok(state.record.clone())
    }

    /// The record of a lane that begins now.
    fn start(&self, name: &str, lane: &Lane) -> Result<Worktree, LaneError> {
        let (base, target) = match self.parent(lane) {
            Some((parent, its_lane)) => {
                let parent = self.collected(parent)?.map_or_else(|| self.start(parent, its_lane), Ok)?;
                (parent.commit, parent.target)
            }
            None => self.resolve(name, lane)?,
        };
        Ok(Worktree {
            name: name.to_owned(),
            repository: lane.repository.root().to_owned(),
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
    fn resolve(&self, name: &str, lane: &Lane) -> Result<(String, Option<String>), LaneError> {
        if self.broker.object_stores(&lane.repository)?.is_empty() {
            return Err(LaneError::NoRepository(named(&[lane.repository.root().to_owned()])));
        }
        let git = self.broker.git(&lane.repository)?;
        let from = if let Source::Revision(revision) = &lane.from { revision } else { "HEAD" };
        let commit = commit_of(&git, from)?.ok_or_else(|| LaneError::NoCommit(printable_line(from)))?;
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

    fn setup_command(&self, lane: &Lane) -> Result<Option<String>, LaneError> {
        let command = lane.setup.clone().or(self.broker.worktree_settings(&lane.repository)?.setup);
        Ok(command.filter(|command| !command.is_empty() && lane.kind != LaneKind::Export))
    }

    fn set_up(&self, name: &str, lane: &Lane, workspace: &Workspace, stop: &Stop) -> Result<(), LaneError> {
        let Some(command) = self.setup_command(lane)? else { return Ok(()) };
        let session = Session::open(self.broker, Scope::new(None, workspace), stop)?;
        let index = self.lanes.keys().take_while(|other| *other != name).count();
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
        Err(LaneError::Setup { name: name.to_owned(), exit, output })
    }

    fn lane(&self, name: &str) -> Result<(&Lane, MutexGuard<'_, State>), LaneError> {
        let (lane, state, _) =
            self.lanes.get(name).ok_or_else(|| LaneError::Unknown(printable_line(name)))?;
        Ok((lane, state.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn vacated(&self, name: &str) -> Option<&Condvar> {
        self.lanes.get(name).map(|(.., vacated)| vacated)
    }

    fn parent(&self, lane: &Lane) -> Option<(&str, &Lane)> {
        let Source::Lane(name) = &lane.from else { return None };
        let (name, (parent, ..)) = self.lanes.get_key_value(name)?;
        Some((name, parent))
    }

    fn open(&self, lane: &Lane, state: &mut State, workspace: &Workspace) -> Result<(), LaneError> {
        if !state.open.contains(workspace) {
            // hobble may have been killed during a check.
            strays::put_back(workspace)?;
            self.broker.open_lane(workspace, &lane.repository, lane.kind == LaneKind::Export)?;
            state.open.insert(workspace.clone());
        }
        Ok(())
    }

    fn record(&self, state: &mut State, record: &Worktree) -> Result<(), LaneError> {
        self.broker.record(Event::Worktree(record.clone()))?;
        state.record = Some(record.clone());
        Ok(())
    }

    fn notice(&self, name: &str, text: &str) -> Result<(), LaneError> {
        Ok(self.broker.notice(None, &format!("worktree `{name}` {text}"))?)
    }

    /// The same in the lane and in the user's repository.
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
) -> Result<Vec<PathBuf>, LaneError> {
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

fn commit_of(git: &OwnGit, revision: &str) -> Result<Option<String>, LaneError> {
    Ok(git
        .call(&["rev-parse", "-q", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
        .answer()?)
}

fn is_ancestor(git: &OwnGit, earlier: &str, later: &str) -> Result<bool, LaneError> {
    Ok(git.call(&["merge-base", "--is-ancestor", earlier, later]).answer()?.is_some())
}

fn files_between(git: &OwnGit, from: &str, to: &str) -> Result<Vec<PathBuf>, LaneError> {
    Ok(git
        .call(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", from, to])
        .paths()?)
}

fn uncommitted(git: &OwnGit, untracked: &str) -> Result<Vec<PathBuf>, LaneError> {
    let status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", untracked];
    let without_state = |entry: &PathBuf| entry.to_string_lossy().get(3..).map(PathBuf::from);
    Ok(git.call(&status).paths()?.iter().filter_map(without_state).collect())
}

fn named(paths: &[PathBuf]) -> String {
    printable_line(&name_some(paths, Path::new("")))
}
