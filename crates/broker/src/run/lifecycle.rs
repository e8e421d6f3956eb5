//! The one way to begin and end a run.
//!
//! [`with_run`] writes the first record, saves a restore point of each workspace on both sides of the work, and
//! writes a last record whatever happens in between. So only a run that was killed lacks one.
//!
//! A run that works only in private checkouts saves no point of the project that they are made from. So it has no
//! part in what changes there meanwhile. That project's secret files are still followed, hidden and masked.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hobble_journal::{CallId, Event, Journal, Moment, Purpose, QuestionId, Redo, RunId, Runs};
use hobble_policy::{Explain, Masker};
use hobble_workspace::{Saved, Store, Workspace};

use super::{Broker, open_all};
use crate::open_workspace::OpenWorkspace;
use crate::{BrokerError, Machine, User};

pub struct Start<'a> {
    /// Where hobble was started.
    pub directory: &'a Path,
    pub workspaces: Vec<Workspace>,
    /// Set if the run is resumed.
    pub earlier: Option<Earlier>,
}

impl<'a> Start<'a> {
    pub fn new(directory: &'a Path, workspace: &Workspace) -> Self {
        Self { directory, workspaces: vec![workspace.clone()], earlier: None }
    }
}

/// A run that was begun before, with the last call and question that it has on record.
pub struct Earlier {
    pub journal: Journal,
    pub calls: CallId,
    pub questions: QuestionId,
    pub redo: Redo,
}

/// How a run's work has ended. An error is a failure too.
pub enum End {
    Passed,
    Failed,
    Cancelled,
    /// With what it waits for.
    Paused(String),
}

impl End {
    pub fn passed_if(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::Failed }
    }
}

/// Runs `work` as a run. An error from before the first record means that nothing ran and nothing is recorded.
pub fn with_run<T, E: From<BrokerError>>(
    machine: &Machine,
    user: &dyn User,
    Start { directory, workspaces, earlier }: Start,
    purpose: impl Fn(&Masker) -> Purpose,
    work: impl FnOnce(&Broker) -> Result<(T, End), E>,
) -> Result<T, E> {
    let moves = follow_moves(machine, &workspaces)?;
    let (open, masker) = open_for(machine, workspaces, &purpose)?;
    let purpose = purpose(&masker);
    // These write without a call, and so without a later point to wait for.
    let may_defer = !matches!(purpose, Purpose::Undo { .. } | Purpose::Integrate { .. });
    let (mut broker, first) = take_up(machine, user, directory, earlier, Survey::of(&open, masker), purpose)?;
    broker.workspaces = open.into_iter().map(Arc::new).collect();
    let record = Unfinished::begin(first, |event| broker.record(event))?;
    moves.iter().try_for_each(|text| broker.notice(None, text))?;
    carry_out(&broker, record, may_defer, work)
}

/// Like [`with_run`], but the run is on record while it `waits`, with a broker that has no workspace open. If that
/// gives nothing, the run was cancelled.
pub fn with_queued_run<W, E: From<BrokerError>>(
    machine: &Machine,
    user: &dyn User,
    Start { directory, workspaces, earlier }: Start,
    survey: Survey,
    purpose: impl Fn(&Masker) -> Purpose,
    waits: impl FnOnce(&Broker) -> Result<Option<W>, E>,
    work: impl FnOnce(&Broker, W) -> Result<End, E>,
) -> Result<RunId, E> {
    let (moves, described) = (follow_moves(machine, &workspaces)?, purpose(&survey.masker));
    let (mut broker, first) = take_up(machine, user, directory, earlier, survey, described)?;
    let id = broker.journal.id().clone();
    let record = Unfinished::begin(first, |event| broker.record(event))?;
    moves.iter().try_for_each(|text| broker.notice(None, text))?;
    let Some(turn) = waits(&broker)? else {
        record.finish(Event::RunCancelled)?;
        return Ok(id);
    };
    let (open, masker) = open_for(machine, workspaces, &purpose)
        .inspect_err(|error| broker.record_why_not_begun(&error.explain()))?;
    record.hand_on();
    (broker.workspaces, broker.masker) = (open.into_iter().map(Arc::new).collect(), masker);
    let record = Unfinished { record: |event| broker.record(event), is_finished: false };
    carry_out(&broker, record, true, |broker| Ok((id, work(broker, turn)?)))
}

/// What a run's first record needs to know of its workspaces. Runs that are queued together can share one.
#[derive(Clone)]
pub struct Survey {
    roots: Vec<PathBuf>,
    masker: Masker,
}

impl Survey {
    /// Fails where the start of a run would, and leaves nothing open.
    pub fn take(
        machine: &Machine,
        workspaces: Vec<Workspace>,
        purpose: impl Fn(&Masker) -> Purpose,
    ) -> Result<Self, BrokerError> {
        open_for(machine, workspaces, &purpose).map(|(open, masker)| Self::of(&open, masker))
    }

    fn of(open: &[OpenWorkspace], masker: Masker) -> Self {
        Self { roots: open.iter().map(|open| open.workspace().root().to_owned()).collect(), masker }
    }
}

fn follow_moves(machine: &Machine, workspaces: &[Workspace]) -> Result<Vec<String>, BrokerError> {
    Ok(workspaces.iter().map(|one| machine.follow_moves(one)).collect::<Result<Vec<_>, _>>()?.concat())
}

/// Opens the workspaces, and those that are added to them.
fn open_for(
    machine: &Machine,
    workspaces: Vec<Workspace>,
    purpose: &impl Fn(&Masker) -> Purpose,
) -> Result<(Vec<OpenWorkspace>, Masker), BrokerError> {
    let (mut open, masker) = open_all(machine, workspaces)?;
    let described = purpose(&masker);
    // An undo must work even if the run has broken the project's settings, or filled its quota.
    if !matches!(described, Purpose::Undo { .. }) {
        open.iter_mut().try_for_each(|workspace| workspace.load_settings(machine))?;
    }
    if !matches!(described, Purpose::Undo { .. } | Purpose::Integrate { .. }) {
        open.iter_mut().try_for_each(|workspace| workspace.find_added(machine))?;
    }
    let pairs = open
        .iter()
        .flat_map(|open| open.added().iter().map(|added| (added.clone(), open.workspace().clone())));
    for (added, project) in Vec::from_iter(pairs) {
        if open.iter().all(|open| *open.workspace() != added) {
            let one = OpenWorkspace::new(machine, &added, &project, added.root(), false, &masker)?;
            open.push(one.only_added(machine, &project)?);
        }
    }
    let sources = Vec::from_iter(open.iter().map(|open| open.protected().elsewhere().to_vec()));
    for (at, one) in open.iter_mut().enumerate() {
        let others = sources.iter().enumerate().filter(|(other, _)| *other != at);
        one.protect(others.flat_map(|(_, paths)| paths.clone()).collect())?;
    }
    Ok((open, masker))
}

/// A broker on the run's journal with no workspace yet, and the invocation's first record.
fn take_up<'a>(
    machine: &'a Machine,
    user: &'a dyn User,
    directory: &Path,
    earlier: Option<Earlier>,
    Survey { roots, masker }: Survey,
    purpose: Purpose,
) -> Result<(Broker<'a>, Event), BrokerError> {
    let (is_graph, is_in_worktrees) = (matches!(purpose, Purpose::Graph(_)), purpose.is_in_worktrees());
    let (journal, first, calls, questions) = match earlier {
        Some(Earlier { journal, calls, questions, mut redo }) => {
            if let Some(revision) = &mut redo.revision {
                revision.mask(&masker);
            }
            let first = Event::RunResumed { hobble: VERSION.to_owned(), workspaces: roots, purpose, redo };
            (journal, first, calls, questions)
        }
        None => (new_journal(machine)?, started(directory, roots, purpose), 0, 0),
    };
    let broker = Broker::new(machine, user, journal, masker, Vec::new());
    let broker = Broker { calls: calls.into(), is_in_worktrees, ..broker };
    broker.questions.count.store(questions, Ordering::Relaxed);
    user.meet(broker.journal.id());
    if is_graph {
        // If it cannot start, that is said when the subject is set. There is no record to say it in yet.
        let _ = broker.notifier.watch(machine, broker.journal.id(), None);
    }
    Ok((broker, first))
}

/// From the first restore points to the last record.
fn carry_out<T, E: From<BrokerError>>(
    broker: &Broker,
    record: Unfinished<impl Fn(Event) -> Result<(), BrokerError>>,
    may_defer: bool,
    work: impl FnOnce(&Broker) -> Result<(T, End), E>,
) -> Result<T, E> {
    let worked = broker.begin(may_defer).map_err(E::from).and_then(|()| {
        let worked = broker.with_upkeep(&broker.workspaces, || {
            broker.with_quarantines(&broker.workspaces, || work(broker))
        })?;
        for open in broker.workspaces.iter().filter(|open| broker.works_in(open)) {
            broker
                .save_whole(open, Moment::RunEnd)
                .map(drop)
                .or_else(|cause| broker.announce_lost_point(&cause))?;
        }
        worked
    });
    record.finish(match &worked {
        Ok((_, End::Passed)) => Event::RunFinished { passed: true },
        Ok((_, End::Cancelled)) => Event::RunCancelled,
        Ok((_, End::Paused(why))) => Event::RunPaused { why: broker.masker.mask(why) },
        Ok((_, End::Failed)) | Err(_) => Event::RunFinished { passed: false },
    })?;
    worked.map(|(value, _)| value)
}

/// A run that only saves a restore point. It starts no sandbox, so it needs no settings.
pub fn save_point(
    machine: &Machine,
    directory: &Path,
    workspace: &Workspace,
    name: Option<String>,
) -> Result<Saved, BrokerError> {
    let mut store = Store::open(&machine.places, workspace)?;
    store.set_quota(machine.quota(workspace));
    crate::secrets::note_aliases(machine, workspace)?;
    let (journal, root) = (new_journal(machine)?, workspace.root().to_owned());
    let first = started(directory, vec![root.clone()], Purpose::Save);
    let record = Unfinished::begin(first, |event| Ok(journal.append_durably(event).map(drop)?))?;
    let (beside, saved) = (store.other_holders()?, store.save()?);
    let (point, sequence) = (saved.point.to_string(), Some(saved.sequence));
    journal.append(Event::PointSaved {
        workspace: root,
        point,
        sequence,
        beside,
        moment: Moment::Saved { name },
    })?;
    record.finish(Event::RunFinished { passed: true })?;
    Ok(saved)
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn started(directory: &Path, workspaces: Vec<PathBuf>, purpose: Purpose) -> Event {
    Event::RunStarted { hobble: VERSION.to_owned(), directory: directory.to_owned(), workspaces, purpose }
}

fn new_journal(machine: &Machine) -> Result<Journal, BrokerError> {
    Ok(Journal::create(&Runs::new(&machine.places))?)
}

/// A run between its first record and its last. If it is dropped, as by an error or a panic, the run has failed.
struct Unfinished<F: Fn(Event) -> Result<(), BrokerError>> {
    record: F,
    is_finished: bool,
}

impl<F: Fn(Event) -> Result<(), BrokerError>> Unfinished<F> {
    fn begin(first: Event, record: F) -> Result<Self, BrokerError> {
        record(first).map(|()| Self { record, is_finished: false })
    }

    /// The run goes on under another of these.
    fn hand_on(mut self) {
        self.is_finished = true;
    }

    fn finish(mut self, last: Event) -> Result<(), BrokerError> {
        self.is_finished = true;
        (self.record)(last)
    }
}

impl<F: Fn(Event) -> Result<(), BrokerError>> Drop for Unfinished<F> {
    fn drop(&mut self) {
        if !self.is_finished {
            let _ = (self.record)(Event::RunFinished { passed: false });
        }
    }
}
