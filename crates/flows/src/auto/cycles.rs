//! The loop of `auto`: plan, run and assess, until the goal is met or a limit is reached. A run that was paused
//! or cancelled, or that made a forbidden remote change, is never followed by another.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use hobble_broker::User;
use hobble_engine::GraphFile;
use hobble_history::{Catalog, Run, Status};
use hobble_journal::RunId;
use serde::Serialize;

use super::{Assessment, FlowError, Goal, SavedPlan};

#[derive(Clone, Copy)]
pub struct CycleLimits {
    /// With only one cycle, nothing is assessed.
    pub cycles: NonZeroUsize,
    /// No further cycle begins once all so far have cost this much.
    pub budget_usd: Option<f64>,
}

/// What the user is told as the cycles go by.
pub enum AutoEvent<'a> {
    /// A plan was refused for these reasons, and is asked for again.
    Refused(&'a str),
    Planned(&'a SavedPlan),
    Ran(&'a Run),
    Assessed {
        cycle: usize,
        assessment: &'a Assessment,
        has_passed: bool,
    },
}

#[derive(Serialize)]
pub struct Cycle {
    pub run: RunId,
    pub plan: PathBuf,
    pub status: Status,
    pub assessment: Option<Assessment>,
}

/// How the cycles ended.
pub struct Pursuit {
    pub cycles: Vec<Cycle>,
    /// The last plan's run, which holds the work of all of them.
    pub last: Run,
    pub gave_up: Option<GaveUp>,
}

/// Why no further cycle begins, although the goal is not met.
#[derive(Debug, PartialEq)]
pub enum GaveUp {
    CyclesUsed(usize),
    BudgetSpent(f64),
    CostUnknown,
}

impl Goal<'_> {
    /// Runs the cycles. `user` attends the runs of the plans, and an error from `tell` ends the work.
    pub fn pursue<E: From<FlowError>>(
        &mut self,
        user: &dyn User,
        tell: impl Fn(AutoEvent) -> Result<(), E>,
    ) -> Result<Pursuit, E> {
        self.is_pursued = true;
        let limits = self.brief.limits;
        let mut cycles = Vec::new();
        loop {
            let plan = self.plan(&tell)?;
            let run = self.run_plan(&plan, user)?;
            tell(AutoEvent::Ran(&run))?;
            let has_passed = run.status == Status::Passed;
            let has_ended = has_passed || run.status == Status::Failed;
            let mut cycle =
                Cycle { run: run.id.clone(), plan: plan.file, status: run.status, assessment: None };
            let mut is_over = true;
            if limits.cycles.get() > 1 && has_ended && run.forbidden_remote_changes().is_empty() {
                let assessment = cycle.assessment.insert(self.assess(&run)?);
                tell(AutoEvent::Assessed { cycle: cycles.len() + 1, assessment, has_passed })?;
                // After a run that changed nothing, another cycle would find nothing to do either.
                is_over = assessment.goal_met && (has_passed || run.is_no_change());
            }
            cycles.push(cycle);
            let gave_up = if is_over { None } else { limits.reached(cycles.len(), self.spent) };
            if is_over || gave_up.is_some() {
                return Ok(Pursuit { cycles, last: run, gave_up });
            }
        }
    }

    /// Runs a plan, and has the next one go on from its work. It runs from its file, so that an edit there counts
    /// when the run is resumed.
    fn run_plan(&mut self, plan: &SavedPlan, user: &dyn User) -> Result<Run, FlowError> {
        let inputs = self.brief.inputs.clone().into_iter().chain(self.repositories.inputs()).collect();
        let id = self.run(GraphFile::load(&plan.file)?, inputs, self.brief.choices.clone(), user, false)?;
        let run = Catalog::open(&self.machine.places)?.read_just_ended(&id)?;
        self.repositories.take_in(&run);
        if let Some(task) = run.tasks.first() {
            self.task.name = task.spec.name.parse().ok();
            self.task.replaces = Some(id);
        }
        // In place, no later run carries this one's work, and so none need add to it.
        if self.brief.in_place && !run.changed_nothing {
            self.brief.must_change = false;
        }
        self.count(&run);
        Ok(run)
    }
}

impl Default for CycleLimits {
    fn default() -> Self {
        Self { cycles: NonZeroUsize::MIN, budget_usd: None }
    }
}

impl CycleLimits {
    fn reached(self, cycles: usize, (usd, is_whole): (f64, bool)) -> Option<GaveUp> {
        if cycles >= self.cycles.get() {
            return Some(GaveUp::CyclesUsed(cycles));
        }
        let budget = self.budget_usd?;
        if usd >= budget {
            return Some(GaveUp::BudgetSpent(budget));
        }
        (!is_whole).then_some(GaveUp::CostUnknown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_cycle_begins_only_within_the_limits() {
        for (budget_usd, cycles, spent, expected) in [
            (None, 2, (9.0, false), None),
            (None, 3, (0.0, true), Some(GaveUp::CyclesUsed(3))),
            (Some(1.0), 1, (0.99, true), None),
            (Some(1.0), 1, (1.0, true), Some(GaveUp::BudgetSpent(1.0))),
            (Some(1.0), 1, (0.0, false), Some(GaveUp::CostUnknown)),
        ] {
            let limits = CycleLimits { cycles: NonZeroUsize::new(3).unwrap(), budget_usd };
            assert_eq!(limits.reached(cycles, spent), expected);
        }
    }
}
