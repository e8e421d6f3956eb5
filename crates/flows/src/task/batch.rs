//! A batch, seen from another process: the runs that one command began. A run that has no batch is one by itself.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use hobble_broker::{Machine, Stop, User};
use hobble_checkouts::{Task, TaskState};
use hobble_engine::{Amendments, EngineError, Resumption};
use hobble_history::{Catalog, Run, Status};
use hobble_journal::Runs;
use hobble_policy::Places;

use super::is_handed_over;
use super::together::{self, Trouble};
use crate::auto::{PLANNER, has_saved_plan};
use crate::{Assessment, FlowError};

/// How long a batch's command may take from one run to the next, unless it waits for the user.
const LONGEST_GAP: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// Oldest first.
pub struct Batch(Vec<Run>);

impl Batch {
    pub fn of(catalog: &Catalog, run: Run) -> Self {
        let mut runs =
            catalog.rest_of_batches(&run.batch().into_iter().collect(), &BTreeSet::from([&run.id]));
        runs.push(run);
        runs.sort_by(|a, b| a.id.cmp(&b.id));
        Self(runs)
    }

    /// The runs of its tasks, if `hobble do` began it.
    pub fn handed_over(&self) -> impl Iterator<Item = &Run> {
        self.0.iter().filter(|run| is_handed_over(run))
    }

    /// Its last run that did the work itself. `None` if the command did not get that far.
    pub fn work(&self) -> Option<&Run> {
        self.0.iter().rfind(|run| !run.is_step())
    }

    /// Whether it ends with a planner that gave no plan, or with an assessor that did not find the goal met.
    pub fn is_goal_unmet(&self, places: &Places, catalog: &Catalog) -> Result<bool, FlowError> {
        if let Some(run) = self.0.last().filter(|run| run.is_built_in(PLANNER)) {
            return Ok(!has_saved_plan(places, &run.id));
        }
        let Some(run) = self.0.last().filter(|run| run.is_assessment()) else { return Ok(false) };
        let reply = run.nodes.first().map(|node| catalog.reply(run, node)).transpose()?.flatten();
        let assessment = reply.and_then(|reply| serde_json::from_str::<Assessment>(&reply).ok());
        Ok(!assessment.is_some_and(|assessment| assessment.goal_met))
    }

    /// Stops its runs, also those that its command begins meanwhile, and gives those that had not ended.
    pub fn cancel(machine: &Machine, last: &Run) -> Result<Vec<Run>, FlowError> {
        let (mut stopped, mut since) = (Vec::new(), Instant::now());
        loop {
            let is_open = last.batch().is_some_and(|name| Runs::new(&machine.places).is_batch_open(name));
            let catalog = Catalog::open(&machine.places)?;
            let Self(runs) = Self::of(&catalog, catalog.read(&last.id)?);
            // The newest first, so that no queued task takes the place of one that has been stopped.
            for run in runs.into_iter().rev() {
                let is_closed = !run.tasks.is_empty() && run.tasks.iter().all(|task| task.closed.is_some());
                if is_closed || !matches!(run.status, Status::Running | Status::Paused | Status::Abandoned) {
                    continue;
                }
                match hobble_engine::cancel(machine, &run.id) {
                    Ok(()) => stopped.push(run),
                    Err(EngineError::HasEnded(_)) => {}
                    Err(error) => return Err(error.into()),
                }
                since = Instant::now();
            }
            if !is_open || since.elapsed() > LONGEST_GAP {
                break;
            }
            thread::sleep(LOOK_AGAIN);
        }
        stopped.sort_by(|a, b| a.id.cmp(&b.id));
        if stopped.is_empty() { Err(EngineError::HasEnded(last.id.clone()).into()) } else { Ok(stopped) }
    }

    /// The runs to go on with: those that were killed, cancelled or paused, and those that failed if there is
    /// no other or `with_failed`. A task that is closed or ready is left alone, and one that only waits for an answer goes on waiting.
    pub fn unfinished(&self, tasks: &[Task], with_failed: bool) -> Vec<&Run> {
        let state = |run: &Run| tasks.iter().find(|task| task.run.id == run.id).map(|task| task.state);
        let was_stopped = |run: &&Run| match (run.status, state(run)) {
            // It was killed before its task was on record.
            (Status::Abandoned, None) => run.tasks.is_empty(),
            (Status::Abandoned, Some(state)) => !state.is_closed(),
            (Status::Cancelled, Some(TaskState::Failed)) => true,
            (Status::Paused, Some(TaskState::NeedsYou | TaskState::Failed)) => !run.is_asking(),
            _ => false,
        };
        let with_failed = with_failed || !self.handed_over().any(|run| was_stopped(&run));
        let has_failed = |run: &Run| state(run) == Some(TaskState::Failed);
        self.handed_over().filter(|run| was_stopped(run) || with_failed && has_failed(run)).collect()
    }

    /// Goes on with `runs` side by side. All are taken over before the first starts, so none looks dead meanwhile.
    pub fn resume<U: User + Send>(
        machine: &Machine,
        runs: &[&Run],
        amendments: &Amendments,
        user_of: impl Fn(&str) -> U,
        stop: &Stop,
    ) -> Result<Vec<Trouble>, FlowError> {
        let plan =
            |run: &&Run| (task_name(run).to_owned(), Resumption::plan(machine, &run.id, amendments.clone()));
        let mut plans = Vec::from_iter(runs.iter().map(plan));
        // One that cannot go on must not be the first, whose error ends them all.
        plans.sort_by_key(|(_, plan)| plan.is_err());
        let job =
            |plan: Result<Resumption, EngineError>| move |user: &dyn User, stop: &Stop| plan?.run(user, stop);
        let jobs = plans.into_iter().map(|(task, plan)| (task, job(plan))).collect();
        Ok(together::run(jobs, user_of, stop)?.1)
    }
}

/// The name of a run's first task, or else its id.
pub fn task_name(run: &Run) -> &str {
    run.tasks.first().map_or(run.id.as_str(), |task| &task.spec.name)
}
