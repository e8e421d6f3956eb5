//! `hobble integrate`: tasks one after another, each on top of the result so far, and checked there before any branch
//! moves. What may be merged is decided in `hobble_checkouts`.

mod checks;
mod report;
mod resolve;

use std::path::Path;

use hobble_broker::{Machine, Stop, User};
use hobble_checkouts::{Added, IntegrateError, Integration, Integrator, Merges, Tasks, Wanted, Work};
use hobble_history::Catalog;
use hobble_journal::{Obstacle, TaskChange};

use crate::FlowError;
use checks::{Broken, Checks};
pub use report::{CheckOutcome, IntegrationReport, Outcome, TaskOutcome};

/// How often it all begins, if the user's branch or files change while the checks run.
const MAX_ROUNDS: usize = 3;

pub enum IntegrateEvent<'a> {
    /// `command` runs on the result with this task in it.
    Checking {
        task: &'a str,
        command: &'a str,
    },
    /// Others follow. The report has the whole reason.
    LeavingOut {
        task: &'a str,
        why: &'a str,
    },
    Resolving {
        task: &'a str,
    },
    /// The user's branch or files have changed meanwhile.
    StartingOver,
}

/// Why a task is left out.
enum Refusal {
    Merge(IntegrateError),
    Check(Box<Broken>),
    /// Its check could not be run.
    NoCheck(FlowError),
}

impl Refusal {
    fn in_brief(&self) -> String {
        match self {
            Self::Merge(error) => error.to_string(),
            Self::Check(_) => "a check fails on the merged result".to_owned(),
            Self::NoCheck(_) => "a check could not be run".to_owned(),
        }
    }

    fn is_for_an_agent(&self) -> bool {
        matches!(self, Self::Merge(IntegrateError::Conflict { .. }) | Self::Check(_))
    }
}

/// Merges what is `wanted`, or with `how.is_dry_run` says what that would do. An error means that no branch moved.
pub fn integrate(
    machine: &Machine,
    user: &dyn User,
    project: &Path,
    wanted: &Wanted,
    how: &Integration,
    stop: &Stop,
    tell: &dyn Fn(IntegrateEvent),
) -> Result<IntegrationReport, FlowError> {
    let catalog = Catalog::open(&machine.places)?;
    let tasks = &Tasks::read(machine, user, &catalog, project)?;
    let mut all = wanted.find(&catalog, tasks, project, how)?;
    let (integrator, mut rounds) = (Integrator { machine, user, how, stop, tasks }, 1);
    if !how.is_dry_run {
        integrator.prepare(project, &all)?;
    }
    loop {
        let mut round = Round {
            integrator: &integrator,
            tell,
            merges: Merges::default(),
            taken: 0,
            checks: Checks::default(),
        };
        let mut outcomes = round.take_all(&mut all)?;
        if !how.worktrees.is_empty() && outcomes.iter().any(|one| !one.outcome.is_merged()) {
            // Worktrees that are named go together or not at all.
            outcomes.retain(|one| !one.outcome.is_merged());
            round.merges = Merges::default();
        }
        if how.is_dry_run {
            return Ok(IntegrationReport::new(round.merges, outcomes));
        }
        match integrator.apply(&round.merges) {
            Err(IntegrateError::MovedMeanwhile(_) | IntegrateError::Uncommitted(_))
                if rounds < MAX_ROUNDS && (how.resolves || round.checks.have_run()) =>
            {
                rounds += 1;
                tell(IntegrateEvent::StartingOver);
            }
            applied => {
                applied?;
                note_obstacles(machine, &all, &outcomes);
                return Ok(IntegrationReport::new(round.merges, outcomes));
            }
        }
    }
}

/// Puts on record, for `status`, which tasks their agents would have to resolve.
fn note_obstacles(machine: &Machine, all: &[Work], outcomes: &[TaskOutcome]) {
    for task in all.iter().filter_map(|work| work.task.as_ref()) {
        let own = outcomes.iter().find(|one| one.run == task.run.id && one.task == task.name());
        let obstacle = match own.map(|one| one.outcome) {
            Some(Outcome::Conflict) => Obstacle::Conflict,
            Some(Outcome::CheckFailed) => Obstacle::CheckFailed,
            _ => continue,
        };
        // The branch has moved by now, and the report says the same.
        let _ = task.record_change(machine, TaskChange::LeftOut { obstacle });
    }
}

/// One pass over the tasks, from where the user's branches stand.
struct Round<'a> {
    integrator: &'a Integrator<'a>,
    tell: &'a dyn Fn(IntegrateEvent),
    merges: Merges,
    /// How many tasks are in it.
    taken: usize,
    checks: Checks,
}

impl Round<'_> {
    /// Those that need their agent come last, so that it works on top of all the others.
    fn take_all(&mut self, all: &mut [Work]) -> Result<Vec<TaskOutcome>, FlowError> {
        let mut results = Vec::new();
        for (number, work) in (1..).zip(&*all) {
            let result = self.take(work)?;
            if let Err(refusal) = &result
                && number < all.len()
                && !self.integrator.how.is_dry_run
            {
                (self.tell)(IntegrateEvent::LeavingOut { task: &work.name(), why: &refusal.in_brief() });
            }
            results.push((result, self.taken));
        }
        let (how, mut outcomes) = (self.integrator.how, Vec::new());
        for (work, (mut result, taken_then)) in all.iter_mut().zip(results) {
            let resolves = how.resolves && !how.is_dry_run && work.task.is_some();
            let needs_agent = |refusal: &Refusal| resolves && refusal.is_for_an_agent();
            if self.taken != taken_then && result.as_ref().is_err_and(needs_agent) {
                result = self.take(work)?;
            }
            outcomes.push(match result {
                Err(refusal) if needs_agent(&refusal) => self.resolve(work, refusal)?,
                result => TaskOutcome::new(work, result),
            });
        }
        Ok(outcomes)
    }

    /// Adds `work` to the result so far, unless it is refused.
    fn take(&mut self, work: &Work) -> Result<Result<(Added, CheckOutcome), Refusal>, FlowError> {
        let added = self.integrator.add(&self.merges, work).map_err(Refusal::Merge);
        let taken = added.and_then(|added| self.check(work, &added.steps).map(|check| (added, check)));
        self.require_going_on()?;
        match taken {
            Ok((added, check)) => {
                self.merges = added.merges.clone();
                self.taken += 1;
                Ok(Ok((added, check)))
            }
            // These are no fault of one task's.
            Err(Refusal::Merge(error @ (IntegrateError::UnderWay(_) | IntegrateError::History(_)))) => {
                Err(error.into())
            }
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    fn require_going_on(&self) -> Result<(), IntegrateError> {
        if self.integrator.stop.reason().is_some() { Err(IntegrateError::Stopped) } else { Ok(()) }
    }
}
