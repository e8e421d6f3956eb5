//! What `integrate` has done with each task, or would do.

use std::path::PathBuf;

use hobble_checkouts::{Added, IntegrateError, Integrated, LeftOut, Merges, Work};
use hobble_journal::RunId;
use hobble_policy::{Explain, Hinted, Masked};
use serde::Serialize;

use super::Refusal;

#[derive(Serialize)]
pub struct IntegrationReport {
    /// These two are for work that is all of one run.
    pub run: Option<RunId>,
    pub goal: Option<String>,
    pub branches: Vec<Integrated>,
    /// The worktrees that have not passed, were rejected, or have lost their branch.
    pub left_out: Vec<LeftOut>,
    pub tasks: Vec<TaskOutcome>,
}

#[derive(Serialize)]
pub struct TaskOutcome {
    /// For worktrees that belong to no task, their names.
    pub task: String,
    pub goal: String,
    pub run: RunId,
    pub outcome: Outcome,
    /// What its own check says of the result that it was merged into.
    pub check: Option<CheckOutcome>,
    /// Its agent has had it back.
    pub was_sent_back: bool,
    /// The other open tasks whose work it holds.
    pub brings: Vec<String>,
    /// Why it was left out, and the next step.
    pub why: Option<String>,
    pub hint: Option<String>,
    /// Those that conflict.
    pub files: Vec<Masked>,
    /// The end of what a check printed that has failed.
    pub output: Option<Masked>,
    #[serde(skip)]
    pub left_out: Vec<LeftOut>,
    /// Where its checkouts still are.
    #[serde(skip)]
    pub folders: Vec<PathBuf>,
    /// Only its run was asked for, and its record rules it out.
    #[serde(skip)]
    pub(super) is_passed_over: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Merged,
    AlreadyMerged,
    Conflict,
    CheckFailed,
    /// It is left to its pull request.
    PullRequest,
    /// For any other reason.
    LeftOut,
}

/// Of a task with several repositories, the last that fits counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckOutcome {
    /// It has no check, or has not passed.
    Unchecked,
    Skipped,
    /// The result is the very commit on which it passed in the task's run.
    Seen,
    /// In a dry run, it would run.
    Due,
    Passed,
}

impl Outcome {
    pub fn is_merged(self) -> bool {
        matches!(self, Self::Merged | Self::AlreadyMerged)
    }
}

impl IntegrationReport {
    pub(super) fn new(merges: Merges, tasks: Vec<TaskOutcome>) -> Self {
        let only = tasks.first().filter(|first| tasks.iter().all(|other| other.run == first.run));
        let mut left_out = Vec::from_iter(tasks.iter().flat_map(|task| task.left_out.iter().cloned()));
        left_out.sort_by(|a, b| a.worktree.cmp(&b.worktree));
        left_out.dedup_by(|a, b| a.worktree == b.worktree);
        let (run, goal) = (only.map(|task| task.run.clone()), only.map(|task| task.goal.clone()));
        Self { run, goal, tasks, branches: merges.branches, left_out }
    }

    /// Whether it has done all that was asked. Of a run, that is all its open work that has passed, if it has any.
    pub fn is_whole(&self) -> bool {
        let has_any = self.tasks.iter().any(|task| task.outcome.is_merged());
        let mut left_out = self.tasks.iter().filter(|task| !task.outcome.is_merged());
        left_out.all(|task| task.outcome == Outcome::PullRequest || task.is_passed_over && has_any)
    }
}

impl TaskOutcome {
    pub(super) fn new(work: &Work, taken: Result<(Added, CheckOutcome), Refusal>) -> Self {
        let plain = Self {
            task: work.name(),
            goal: work.goal(),
            run: work.run.id.clone(),
            outcome: Outcome::LeftOut,
            check: None,
            was_sent_back: false,
            brings: Vec::new(),
            why: None,
            hint: None,
            files: Vec::new(),
            output: None,
            left_out: Vec::new(),
            folders: Vec::new(),
            is_passed_over: false,
        };
        match taken {
            Ok((Added { steps, left_out, .. }, _)) if steps.is_empty() => {
                Self { outcome: Outcome::AlreadyMerged, left_out, ..plain }
            }
            Ok((Added { steps, left_out, brings, .. }, check)) => {
                let worktrees = steps.into_iter().flat_map(|step| step.worktrees);
                let folders = worktrees.filter_map(|worktree| worktree.folder).collect();
                Self { outcome: Outcome::Merged, check: Some(check), left_out, brings, folders, ..plain }
            }
            Err(refusal) => plain.refused(refusal, work),
        }
    }

    fn refused(mut self, refusal: Refusal, work: &Work) -> Self {
        let resolve = format!("`hobble integrate {} --resolve` hands it to its agent", self.task);
        let resolve = work.task.is_some().then_some(resolve);
        let Hinted { message, hint } = match refusal {
            Refusal::Merge(error) => {
                let mut hinted = error.hinted();
                self.is_passed_over = !work.is_named
                    && matches!(
                        error,
                        IntegrateError::Withheld(_)
                            | IntegrateError::Discarded
                            | IntegrateError::Integrated(_)
                    );
                match error {
                    IntegrateError::Withheld(left_out) => self.left_out = left_out,
                    IntegrateError::HasPullRequest { .. } => self.outcome = Outcome::PullRequest,
                    IntegrateError::Conflict { files, .. } => {
                        (self.outcome, self.files) = (Outcome::Conflict, files);
                        hinted.hint = Some(Vec::from_iter(resolve.into_iter().chain(hinted.hint)).join("; "));
                    }
                    _ => {}
                }
                hinted
            }
            Refusal::Check(broken) => {
                let (check, why) = (&broken.check, &broken.failure.why);
                let whose = if check.task == self.task {
                    "its check".to_owned()
                } else {
                    format!("the check of {}", check.task)
                };
                let message = format!("{whose} fails on the merged result: {why}");
                (self.outcome, self.output) = (Outcome::CheckFailed, Some(broken.failure.checked.output));
                Hinted { message, hint: resolve }
            }
            Refusal::NoCheck(error) => {
                let Hinted { message, hint } = error.hinted();
                let ways = hint.into_iter().chain(["`--no-check` merges without it".to_owned()]);
                Hinted::new(format!("a check could not be run: {message}"), Vec::from_iter(ways).join("; "))
            }
        };
        Self { why: Some(message), hint, ..self }
    }
}
