//! The checks on a merged result: the task's own, and those of the tasks before it, which it may break.
//!
//! A check's pins are taken anew from the result before the task. So the user may change a pinned script on their
//! branch, and the task that is being merged may not.

use std::path::PathBuf;

use hobble_checkouts::{Integrator, Step, Work};
use hobble_engine::{CheckFailure, MergeCheck, checks_of};

use super::{CheckOutcome, IntegrateEvent, Refusal, Round};
use crate::FlowError;
use crate::auto::pins;

/// What has been taken so far.
#[derive(Clone, Default)]
pub(super) struct Checks {
    steps: Vec<(Step, Vec<TaskCheck>)>,
    have_run: bool,
}

#[derive(Clone)]
pub(super) struct TaskCheck {
    pub(super) task: String,
    pub(super) check: MergeCheck,
    /// Where its run was started.
    directory: PathBuf,
}

/// A check that fails on the result with one more task.
pub(super) struct Broken {
    pub(super) check: TaskCheck,
    pub(super) failure: CheckFailure,
    pub(super) step: Step,
}

impl Checks {
    pub(super) fn have_run(&self) -> bool {
        self.have_run
    }
}

impl TaskCheck {
    /// As the user gave it.
    pub(super) fn command(&self) -> &str {
        hobble_graph::pins::shown(&self.check.command)
    }

    fn is_pinned(&self) -> bool {
        hobble_graph::pins::unpinned(&self.check.command).is_some()
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (self.command(), self.is_pinned(), &self.directory)
            == (other.command(), other.is_pinned(), &other.directory)
            && self.check.is_judged_like(&other.check)
    }

    fn has_stale_pins(&self, onto: &str) -> bool {
        self.is_pinned() && self.check.base != onto
    }

    fn has_seen(&self, step: &Step) -> bool {
        self.check.seen.as_ref() == Some(&step.to) && !self.has_stale_pins(&step.onto)
    }

    /// Its whole command, with the pins of the commit `onto`.
    pub(super) fn command_on(&self, onto: &str, all: &Integrator) -> Result<String, FlowError> {
        if !self.has_stale_pins(onto) {
            return Ok(self.check.command.clone());
        }
        let printer = pins::later_printer(self.command(), &self.directory);
        let printed = self.check.read(&printer, onto, all.user, all.stop)?;
        Ok(pins::pinned(self.command(), &self.directory, &printed))
    }
}

impl Round<'_> {
    /// Runs the checks that have not seen the result of `steps`. If all pass, the task's own hold for later tasks too.
    pub(super) fn check(&mut self, work: &Work, steps: &[Step]) -> Result<CheckOutcome, Refusal> {
        let how = self.integrator.how;
        if how.skips_checks {
            return Ok(CheckOutcome::Skipped);
        }
        let (mut state, mut taken) = (CheckOutcome::Unchecked, Vec::new());
        for step in steps {
            // Work that has not passed is taken as it is.
            let own = if step.has_passed {
                self.own_checks(work, step).map_err(Refusal::NoCheck)?
            } else {
                Vec::new()
            };
            state = state.max(match own.iter().all(|one| one.has_seen(step)) {
                _ if own.is_empty() => CheckOutcome::Unchecked,
                true => CheckOutcome::Seen,
                false if how.is_dry_run => CheckOutcome::Due,
                false => CheckOutcome::Passed,
            });
            if !how.is_dry_run {
                self.run_checks(work, step, &own)?;
            }
            taken.push((step.clone(), own));
        }
        self.checks.steps.extend(taken);
        Ok(state)
    }

    pub(super) fn own_checks(&self, work: &Work, step: &Step) -> Result<Vec<TaskCheck>, FlowError> {
        let checks = checks_of(self.integrator.machine, &work.run, &step.worktrees)?.into_iter();
        Ok(checks
            .map(|check| TaskCheck { task: work.name(), check, directory: work.run.directory.clone() })
            .collect())
    }

    fn run_checks(&mut self, work: &Work, step: &Step, own: &[TaskCheck]) -> Result<(), Refusal> {
        let all @ Integrator { user, stop, .. } = self.integrator;
        let earlier = self.checks.steps.iter();
        let earlier =
            earlier.filter(|(other, _)| other.repository == step.repository && other.branch == step.branch);
        let steps = Vec::from_iter(earlier.clone().map(|(step, _)| step).chain([step]));
        let mut distinct: Vec<&TaskCheck> = Vec::new();
        for one in own.iter().chain(earlier.flat_map(|(_, checks)| checks)) {
            if !distinct.iter().any(|other| other.is_same_as(one)) {
                distinct.push(one);
            }
        }
        for one in distinct.into_iter().filter(|one| !one.has_seen(step)) {
            self.checks.have_run = true;
            (self.tell)(IntegrateEvent::Checking { task: &work.name(), command: one.command() });
            let run = |command: String| Ok(one.check.run(&command, &step.to, &steps, *user, stop)?);
            if let Some(failure) = one.command_on(&step.onto, all).and_then(run).map_err(Refusal::NoCheck)? {
                return Err(Refusal::Check(
                    Broken { check: one.clone(), failure, step: step.clone() }.into(),
                ));
            }
        }
        Ok(())
    }
}
