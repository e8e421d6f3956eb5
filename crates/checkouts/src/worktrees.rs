//! A run's worktrees, and the state of each. A checkout is made at its first use, and every change of its state
//! is recorded in the journal before it counts. One lock for each worktree orders all that is done to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::OnceLock;

use hobble_broker::{Broker, Machine, Stop};
use hobble_history::{Catalog, Run};
use hobble_journal::{Event, Head, NoticeKind, Purpose, Worktree};
use hobble_policy::{Masked, Places, printable_line};
use hobble_workspace::Workspace;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::dependencies::receipts_of;
use crate::git::{commit_of, uncommitted};
use crate::{CheckoutError, Result, Source, WorktreeKind, WorktreeSpec, exit, named, strays};

pub struct Checkouts<'a> {
    pub(crate) broker: &'a Broker<'a>,
    pub(crate) places: Places,
    /// What the run is for.
    pub(crate) purpose: Purpose,
    /// The same, once a conversation has given the run its goal.
    pub(crate) with_goal: OnceLock<Purpose>,
    pub(crate) folder: PathBuf,
    pinned: BTreeMap<String, Head>,
    /// Each worktree's spec and state, and a condition that is signalled when an occupant leaves.
    pub(crate) worktrees: BTreeMap<String, (WorktreeSpec, Mutex<State>, Condvar)>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The worktree's last record in the journal.
    pub(crate) record: Option<Worktree>,
    /// The folders that the broker knows.
    pub(crate) open: BTreeSet<Workspace>,
    /// How many attempts are working in it.
    pub(crate) occupants: usize,
    pub(crate) has_named_installs: bool,
    /// An earlier invocation made it, and this one has not used it yet.
    pub(crate) is_resumed: bool,
}

impl<'a> Checkouts<'a> {
    /// Makes no checkout yet: `enter` does that. A resumed run finds its worktrees again in its journal.
    pub fn new(
        machine: &Machine,
        broker: &'a Broker<'a>,
        worktrees: &BTreeMap<String, WorktreeSpec>,
    ) -> Result<Self> {
        let id = broker.journal().id();
        let Run { worktrees: recorded, pinned, purpose, .. } = if worktrees.is_empty() {
            Run::new(id.clone())
        } else {
            Catalog::open(&machine.places)?.read(id)?
        };
        let with_state = |(name, spec): (&String, &WorktreeSpec)| {
            let record = recorded.get(name).cloned();
            let state = State { is_resumed: record.is_some(), record, ..State::default() };
            (name.clone(), (spec.clone(), Mutex::new(state), Condvar::new()))
        };
        let folder = machine.places.worktrees().join(id.as_str());
        let (places, worktrees) = (machine.places.clone(), worktrees.iter().map(with_state).collect());
        Ok(Self { broker, places, purpose, with_goal: OnceLock::new(), folder, pinned, worktrees })
    }

    /// Makes `goal` the message of the commits that hobble makes from now on.
    pub fn state_goal(&self, goal: &Masked) {
        let mut purpose = self.purpose.clone();
        purpose.state_goal(goal);
        self.with_goal.get_or_init(|| purpose);
    }

    /// Makes the checkout and sets it up, unless that has been done.
    pub fn enter(&self, name: &str, stop: &Stop) -> Result<Workspace> {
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
            self.set_up(&workspace, &record, stop)?;
            record.is_set_up = true;
            self.record(&mut state, &record)?;
        }
        self.follow_branch(spec, &mut state)?;
        Ok(workspace)
    }

    /// Brings a worktree's work, committed or not, back to the user's repository.
    pub fn collect(&self, name: &str) -> Result<()> {
        self.collected(name).map(drop)
    }

    /// Collects a worktree, and returns its record. `None` for one that has not been entered.
    pub fn collected(&self, name: &str) -> Result<Option<Worktree>> {
        let (spec, mut state) = self.spec(name)?;
        self.collect_locked(spec, &mut state)
    }

    /// Collects a worktree that another starts from or merges.
    pub fn work_to_build_on(&self, name: &str) -> Result<Option<Worktree>> {
        let (spec, mut state) = self.spec(name)?;
        self.follow_branch(spec, &mut state)?;
        self.collect_locked(spec, &mut state)
    }

    pub(crate) fn collect_locked(&self, spec: &WorktreeSpec, state: &mut State) -> Result<Option<Worktree>> {
        if spec.kind == WorktreeKind::Branch
            && let Some(record) = state.record.clone()
            && let Some(workspace) = checkout_of(&record)
        {
            self.open(spec, state, &workspace)?;
            let _exit = exit::defer();
            if let Some(record) = self.bring_back(&workspace, record)? {
                self.record(state, &record)?;
            }
        }
        Ok(state.record.clone())
    }

    /// The record of a worktree that begins now.
    fn start(&self, name: &str, spec: &WorktreeSpec) -> Result<Worktree> {
        let (base, target, origin) = match self.parent(spec) {
            Some((parent, its_spec)) => {
                let parent =
                    self.work_to_build_on(parent)?.map_or_else(|| self.start(parent, its_spec), Ok)?;
                (parent.commit, parent.target, parent.origin.or(Some(parent.base)))
            }
            None => self.resolve(name, spec).map(|(base, target)| (base, target, None))?,
        };
        Ok(Worktree {
            name: name.to_owned(),
            repository: spec.repository.root().to_owned(),
            target,
            head: base.clone(),
            commit: base.clone(),
            base,
            origin,
            ..Worktree::default()
        })
    }

    /// A commit of the user's repository, and the branch that was named if one was.
    fn resolve(&self, name: &str, spec: &WorktreeSpec) -> Result<(String, Option<String>)> {
        if self.broker.object_stores(&spec.repository)?.is_empty() {
            return Err(CheckoutError::NoRepository(named(&[spec.repository.root().to_owned()])));
        }
        let git = self.broker.git(&spec.repository)?;
        let from = if let Source::Revision(revision) = &spec.from { revision } else { "HEAD" };
        let pinned = self.pinned.get(name).filter(|_| matches!(spec.from, Source::Head));
        let wanted = pinned.map_or(from, |head| &head.commit);
        let commit =
            commit_of(&git, wanted)?.ok_or_else(|| CheckoutError::NoCommit(printable_line(wanted)))?;
        let branch = match pinned {
            Some(head) => head.branch.clone(),
            None => {
                let full =
                    git.call(&["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", from]);
                full.line()?.strip_prefix("refs/heads/").map(str::to_owned)
            }
        };
        if from == "HEAD" {
            // It only serves a notice, so a filter that fails on the user's own files stops nothing.
            let left_out = uncommitted(&git, "--untracked-files=normal").unwrap_or_default();
            if !left_out.is_empty() {
                let text =
                    format!("a worktree starts without your uncommitted changes: {}", named(&left_out));
                let text = self.broker.masker().mask(&text);
                let kind = Some(NoticeKind::UncommittedLeftOut);
                self.broker.record(Event::Notice { node: None, text, is_gap: false, kind })?;
            }
        }
        Ok((commit, branch))
    }

    pub(crate) fn spec(&self, name: &str) -> Result<(&WorktreeSpec, MutexGuard<'_, State>)> {
        self.worktree(name).map(|(spec, state, _)| (spec, state.lock()))
    }

    pub(crate) fn worktree(&self, name: &str) -> Result<&(WorktreeSpec, Mutex<State>, Condvar)> {
        self.worktrees.get(name).ok_or_else(|| CheckoutError::Unknown(printable_line(name)))
    }

    pub(crate) fn parent(&self, spec: &WorktreeSpec) -> Option<(&str, &WorktreeSpec)> {
        let Source::Worktree(name) = &spec.from else { return None };
        let (name, (parent, ..)) = self.worktrees.get_key_value(name)?;
        Some((name, parent))
    }

    pub(crate) fn open(&self, spec: &WorktreeSpec, state: &mut State, workspace: &Workspace) -> Result<()> {
        if !state.open.contains(workspace) {
            // hobble may have been killed during a check.
            strays::put_back(workspace)?;
            self.broker.open_checkout(workspace, &spec.repository, spec.kind == WorktreeKind::Export)?;
            self.broker.set_origin(workspace, &spec.repository, receipts_of(workspace))?;
            state.open.insert(workspace.clone());
        }
        Ok(())
    }

    pub(crate) fn record(&self, state: &mut State, record: &Worktree) -> Result<()> {
        self.broker.record(Event::Worktree(record.clone()))?;
        state.record = Some(record.clone());
        Ok(())
    }

    pub(crate) fn notice(&self, name: &str, text: &str) -> Result<()> {
        Ok(self.broker.notice(None, &format!("worktree `{name}` {text}"))?)
    }

    /// The name of a worktree's branch, which is the same in its checkout and in the user's repository.
    pub(crate) fn branch(&self, name: &str) -> String {
        format!("hobble/{}/{name}", self.broker.journal().id())
    }

    /// A ref that keeps a commit from being collected as garbage.
    pub(crate) fn pin(&self, name: &str, what: &str) -> String {
        format!("refs/{}/{what}", self.branch(name))
    }
}

pub(crate) fn checkout_of(record: &Worktree) -> Option<Workspace> {
    record.folder.as_deref().filter(|folder| folder.is_dir()).map(Workspace::recorded)
}
