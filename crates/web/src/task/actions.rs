//! The buttons of a task's page. Each is the command of its name, and each plan is that command's dry run.
//!
//! A plan comes with how the task stood. The page sends that back, and the action is refused if it stands otherwise.

use std::path::Path;

use hobble_broker::Machine;
use hobble_checkouts::{Integration, Task, Tasks, Tidying, Wanted, look_at};
use hobble_engine::Discard;
use hobble_flows::{IntegrationReport, Outcome, Publishing, plan_publishing};
use hobble_history::{Catalog, Run, Status};
use hobble_policy::{Explain, Hinted};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::job;
use crate::actions::Page;
use crate::background;
use crate::cards::project_of;
use crate::error::HttpError;
use crate::request::Request;
use crate::server::State;

/// The task that a request is about, among those of its project.
pub(crate) struct Target<'a> {
    state: &'a State,
    machine: Machine,
    project: &'a Path,
    all: Tasks,
    task: Task,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Standing {
    commits: Vec<String>,
    is_running: bool,
}

/// What the user has agreed to.
#[derive(Deserialize)]
struct Agreed {
    shown: Standing,
    /// To what the plan said needs their yes.
    #[serde(default)]
    yes: bool,
    #[serde(default)]
    resolve: bool,
    #[serde(default)]
    draft: bool,
}

impl<'a> Target<'a> {
    /// Commands take a task by its name, so this fails if that name now means another.
    pub(crate) fn find(state: &'a State, run: &'a Run, request: &Request) -> Result<Self, HttpError> {
        let (machine, name) = (state.fresh_machine()?, request.required("task")?);
        let project = project_of(run);
        let all = Tasks::read(&machine, &Page, &Catalog::open(&machine.places)?, project);
        let all = all.map_err(refused)?;
        let task = all.named(&name).ok_or_else(super::no_such_task)?.clone();
        if task.run.id != run.id {
            let why = format!("`{name}` is now the task of run {}", task.run.id);
            return Err(HttpError::new(409, Hinted::new(why, "open it from the inbox")));
        }
        Ok(Self { state, machine, project, all, task })
    }

    fn standing(&self) -> Result<Standing, HttpError> {
        let mut commits = Vec::new();
        for worktree in self.task.work() {
            // A task whose repository is gone can still be discarded.
            if self.task.trouble.is_some() {
                commits.push(worktree.commit.clone());
                continue;
            }
            let tips = look_at(&self.machine, &Page, &worktree.repository, |_, git, _| {
                self.task.tips(git, worktree)
            });
            commits.extend(tips.map_err(refused)?);
        }
        Ok(Standing { commits, is_running: self.task.run.status == Status::Running })
    }

    fn agreed(&self, request: &Request) -> Result<Agreed, HttpError> {
        let agreed: Agreed = request.json()?;
        if agreed.shown != self.standing()? {
            let why = "nothing was done, since the task has changed since this was shown";
            return Err(HttpError::new(409, Hinted::new(why, "close this, and look at its work again")));
        }
        Ok(agreed)
    }

    fn start(&self, verb: &str, flags: &[String]) -> Result<Value, HttpError> {
        job::start(&self.machine, (&self.task.run, self.task.name()), self.project, verb, flags)
    }

    fn dry_run(&self, accepts_protected_files: bool) -> Result<IntegrationReport, HttpError> {
        let wanted = Wanted::Named(vec![self.task.name().to_owned()]);
        let how = Integration { is_dry_run: true, accepts_protected_files, ..Integration::default() };
        let (user, stop) = (&Page, &self.state.stop);
        hobble_flows::integrate(&self.machine, user, self.project, &wanted, &how, stop, &|_| {})
            .map_err(refused)
    }

    fn discarding(&self) -> Result<Discard<'_>, HttpError> {
        Discard::plan(&self.all, &[self.task.name().to_owned()]).map_err(refused)
    }
}

impl Standing {
    /// The command checks again, at the moment when it takes the work.
    fn as_flags(&self) -> Vec<String> {
        self.commits.iter().map(|commit| format!("--commit={commit}")).collect()
    }
}

fn refused(error: impl Explain) -> HttpError {
    HttpError(409, error.explain())
}

pub(crate) fn revise(target: &Target, request: &Request) -> Result<Value, HttpError> {
    #[derive(Deserialize)]
    struct Body {
        comment: String,
    }
    let Body { comment } = request.json()?;
    background::start(target.state, target.project, "revise", &[target.task.name(), "-"], &comment)
}

pub(crate) fn pick(target: &Target, request: &Request) -> Result<Value, HttpError> {
    target.task.pick(&target.machine, &request.required("try")?).map_err(refused)?;
    Ok(json!({}))
}

pub(crate) fn plan_integrate(target: &Target, _: &Request) -> Result<Value, HttpError> {
    let (shown, mut report, mut concerns) = (target.standing()?, target.dry_run(false)?, Vec::new());
    // What a yes alone would let through is what the command asks about.
    if report.tasks.iter().any(|task| task.outcome == Outcome::LeftOut) {
        let with_yes = target.dry_run(true)?;
        if with_yes.is_whole() {
            concerns.extend(report.tasks.into_iter().filter_map(|task| task.why));
            report = with_yes;
        }
    }
    Ok(json!({"shown": shown, "report": report, "concerns": concerns}))
}

pub(crate) fn integrate(target: &Target, request: &Request) -> Result<Value, HttpError> {
    let Agreed { shown, yes, resolve, .. } = target.agreed(request)?;
    // A yes is never given ahead to what an agent has yet to write.
    if resolve {
        return target.start("integrate", &["--resolve".to_owned()]);
    }
    let mut flags = shown.as_flags();
    flags.extend(yes.then(|| "--yes".to_owned()));
    target.start("integrate", &flags)
}

pub(crate) fn plan_pull_request(target: &Target, _: &Request) -> Result<Value, HttpError> {
    let (shown, how) = (target.standing()?, Publishing::default());
    let plan = plan_publishing(&target.machine, &Page, &target.task, &how, &target.state.stop);
    Ok(json!({"shown": shown, "plan": plan.map_err(refused)?}))
}

pub(crate) fn pull_request(target: &Target, request: &Request) -> Result<Value, HttpError> {
    let Agreed { shown, yes, draft, .. } = target.agreed(request)?;
    let mut flags = shown.as_flags();
    flags.push("--questions=ask".to_owned());
    flags.extend(yes.then(|| "--yes".to_owned()));
    flags.extend(draft.then(|| "--draft".to_owned()));
    target.start("pr", &flags)
}

pub(crate) fn plan_discard(target: &Target, _: &Request) -> Result<Value, HttpError> {
    let plan = target.discarding()?;
    Ok(json!({
        "shown": target.standing()?, "has_work_to_lose": plan.has_work_to_lose(),
        "also_stopped": Vec::from_iter(plan.also_stopped.iter().map(|task| task.name())),
    }))
}

pub(crate) fn discard(target: &Target, request: &Request) -> Result<Value, HttpError> {
    let (machine, plan) = (&target.machine, target.discarding()?);
    target.agreed(request)?;
    plan.apply(machine)?;
    let catalog = Catalog::open(&machine.places)?;
    let tasks = Tasks::recent_on_record(&catalog, target.project);
    let tidied = tasks.tidy(machine, &Page, &catalog, Tidying::Usual);
    Ok(json!({"notes": ([tidied.kept, tidied.failures].concat())}))
}

pub(crate) fn restore(target: &Target, _: &Request) -> Result<Value, HttpError> {
    let task = target.all.restorable(target.task.name()).map_err(refused)?;
    task.restore(&target.machine, &Page).map_err(refused)?;
    Ok(json!({}))
}
