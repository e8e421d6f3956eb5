//! Removing the checkouts that runs have kept, by the steps that end a run which passes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hobble_broker::{Broker, BrokerError, Machine, Stop, User};
use hobble_history::{Catalog, Run, Status};
use hobble_journal::{Journal, JournalError, Purpose, RunId, Runs, Worktree};
use hobble_workspace::Workspace;
use serde::Serialize;

use crate::worktrees::checkout_of;
use crate::{Checkouts, Leftovers, Result, Source, WorktreeKind, WorktreeSpec, exit};

#[derive(Default, Serialize)]
pub struct KeptCheckouts {
    pub removed: Vec<PathBuf>,
    /// Their runs have not ended, so their checkouts stay.
    pub unfinished_runs: BTreeSet<RunId>,
}

/// Removes the checkouts of the runs that have ended in these projects. `stop` counts between runs. What
/// happens is added to each run's own journal, so that it can still be resumed and integrated.
pub fn remove_kept_checkouts(
    machine: &Machine,
    user: &dyn User,
    projects: &[Workspace],
    leftovers: Leftovers,
    stop: &Stop,
) -> Result<KeptCheckouts> {
    let (catalog, mut found) = (Catalog::open(&machine.places)?, KeptCheckouts::default());
    let has_ended = |run: &Run| match run.status {
        // Nothing resumes a check that was killed.
        Status::Abandoned => matches!(run.purpose, Purpose::Check { .. }),
        status => matches!(status, Status::Passed | Status::Failed | Status::Cancelled),
    };
    for id in catalog.all().filter(|run| kept(run, projects).next().is_some()).map(|run| run.id) {
        let _exit = exit::defer();
        if let Some(reason) = stop.reason() {
            return Err(BrokerError::Stopped(reason).into());
        }
        // The lock keeps a resume out, and the run is read again under it.
        let ended = match Journal::reopen(&Runs::new(&machine.places), &id) {
            Err(JournalError::Busy(_)) => None,
            opened => {
                let (journal, records) = opened?;
                Run::fold(id.clone(), records, false).filter(has_ended).map(|run| (run, journal))
            }
        };
        let Some((run, journal)) = ended else {
            found.unfinished_runs.insert(id);
            continue;
        };
        let worktrees: BTreeMap<_, _> =
            kept(&run, projects).map(|record| (record.name.clone(), spec(record))).collect();
        let folders: Vec<_> = kept(&run, projects).filter_map(|record| record.folder.clone()).collect();
        let repositories = BTreeSet::from_iter(worktrees.values().map(|spec| spec.repository.clone()));
        machine.settle_backend(Some(user), stop)?;
        let broker = Broker::after_run(machine, user, Vec::from_iter(repositories), journal)?;
        Checkouts::new(machine, &broker, &worktrees)?.finish_as(Some(leftovers))?;
        found.removed.extend(folders.into_iter().filter(|folder| !folder.exists()));
    }
    Ok(found)
}

/// A run's kept checkouts in these projects. One whose repository is gone has nowhere to leave its work, and
/// stays.
fn kept<'a>(run: &'a Run, projects: &'a [Workspace]) -> impl Iterator<Item = &'a Worktree> {
    run.worktrees.values().filter(|record| {
        let is_chosen = projects.iter().any(|project| project.root() == record.repository);
        is_chosen && record.repository.is_dir() && checkout_of(record).is_some()
    })
}

/// As much of a worktree's spec as its removal needs. Only the folder of a worktree with a branch has the
/// worktree's bare name.
fn spec(record: &Worktree) -> WorktreeSpec {
    let has_branch = record.folder.as_ref().is_some_and(|folder| folder.ends_with(&record.name));
    WorktreeSpec {
        repository: Workspace::recorded(&record.repository),
        from: Source::Head,
        setup: None,
        copy: None,
        is_shared: false,
        kind: if has_branch { WorktreeKind::Branch } else { WorktreeKind::Throwaway },
    }
}
