//! `hobble pr`: a ready task's commit goes to a branch of its own on the remote, and gets a pull request.
//!
//! It is a run of its own. The user's command is the yes for the calls in `commands` and `github`, and for no other.
//! `plan` works out what is to be done, and changes nothing but to fetch commits.

mod commands;
mod description;
mod error;
mod feedback;
mod follow;
mod github;
mod plan;
mod status;

use hobble_broker::{Broker, End, Machine, Need, Scope, Session, Start, Stop, User, with_run};
use hobble_checkouts::{Task, TaskState};
use hobble_engine::{no_gates, serve};
use hobble_journal::{Purpose, TaskChange, Worktree};
use hobble_policy::{Explain, Hinted};
use hobble_workspace::Workspace;

use commands::Commands;
pub use error::PullRequestError;
use error::Result;
pub use follow::{Ending, Following, follow};
pub use plan::Plan;
use plan::Planned;

/// What the user has chosen. The names default to those of the task's last push.
#[derive(Clone, Default)]
pub struct Publishing {
    pub remote: Option<String>,
    pub branch: Option<String>,
    pub base: Option<String>,
    /// The only commit that may be pushed.
    pub commit: Option<String>,
    pub is_draft: bool,
    pub skips_hook: bool,
    pub concerns: OnConcerns,
}

/// What is done about [`Plan::concerns`].
#[derive(Clone, Copy, Default)]
pub enum OnConcerns {
    #[default]
    Ask,
    Accept,
    Refuse,
}

/// The remote has the plan's commit.
pub struct Published {
    pub plan: Plan,
    /// The pull request's address, or why it has none.
    pub url: Result<String, Hinted>,
    pub was_opened: bool,
}

/// What [`publish`] would do. It reads the remote with the user's login.
pub fn plan_publishing(
    machine: &Machine,
    user: &dyn User,
    task: &Task,
    how: &Publishing,
    stop: &Stop,
) -> Result<Plan> {
    as_run(machine, user, task, stop, |broker, worktree| {
        Ok((Planned::new(machine, broker, task, worktree, how, stop)?.plan, End::Passed))
    })
}

/// Pushes the task's commit, and opens its pull request unless it has one.
pub fn publish(
    machine: &Machine,
    user: &dyn User,
    task: &Task,
    how: &Publishing,
    stop: &Stop,
) -> Result<Published> {
    as_run(machine, user, task, stop, |broker, worktree| {
        let Planned { plan, commands, repository, uses_lfs } =
            Planned::new(machine, broker, task, worktree, how, stop)?;
        let Plan { remote, branch, base, commit, .. } = &plan;
        if !plan.is_pushed() {
            require_yes(broker, &plan, how.concerns, stop)?;
            if !how.skips_hook {
                // In a sandbox of its own, which has ended before the push.
                let scope = Scope::new(None, &Workspace::recorded(&worktree.repository));
                let old = plan.remote_commit.clone().unwrap_or_else(|| "0".repeat(commit.len()));
                let update = format!("{commit} {commit} refs/heads/{branch} {old}\n");
                Commands(Session::open(broker, scope, stop)?).run_hook(remote, &plan.address, &update)?;
            }
            if uses_lfs {
                commands.push_lfs(remote, commit)?;
            }
            commands.push(remote, commit, branch)?;
        }
        let record = |change| task.record_change(machine, change).map_err(PullRequestError::from);
        let [remote, branch, base, commit] = [remote, branch, base, commit].map(String::clone);
        let opened = record(TaskChange::Pushed { remote, branch, base, commit }).and_then(|()| {
            if let Some(url) = &plan.url {
                return Ok((url.clone(), false));
            }
            let (url, is_new) = commands.open(&repository?, &plan)?;
            record(TaskChange::PullRequestOpened { url: url.clone() }).map(|()| (url, is_new))
        });
        let (end, was_opened) = (End::passed_if(opened.is_ok()), matches!(opened, Ok((_, true))));
        Ok((
            Published { plan, url: opened.map(|(url, _)| url).map_err(|error| error.hinted()), was_opened },
            end,
        ))
    })
}

fn as_run<T>(
    machine: &Machine,
    user: &dyn User,
    task: &Task,
    stop: &Stop,
    work: impl FnOnce(&Broker, &Worktree) -> Result<(T, End)>,
) -> Result<T> {
    if task.state != TaskState::Ready {
        return Err(PullRequestError::NotReady { task: task.name().to_owned(), state: task.state });
    }
    let worktree = only_worktree(task)?;
    let repository = Workspace::find(&worktree.repository, &machine.places)?;
    machine.settle_backend(Some(user), stop)?;
    let purpose = Purpose::PullRequest { task: task.name().to_owned(), follows: false };
    with_run(
        machine,
        user,
        Start::new(repository.root(), &repository),
        |_| purpose.clone(),
        |broker| serve(machine, broker, stop, &no_gates, || work(broker, worktree)),
    )
}

fn only_worktree(task: &Task) -> Result<&Worktree> {
    match Vec::from_iter(task.work())[..] {
        [only] => Ok(only),
        _ => Err(PullRequestError::SeveralBranches(task.name().to_owned())),
    }
}

fn require_yes(broker: &Broker, plan: &Plan, on_concerns: OnConcerns, stop: &Stop) -> Result<()> {
    let (concerns, target) = (plan.concerns.join("\n"), format!("{} at {}", plan.branch, plan.address));
    let is_allowed = match on_concerns {
        _ if concerns.is_empty() => true,
        OnConcerns::Ask => broker.confirm(&Need::Push(&target), &concerns, stop)?,
        OnConcerns::Accept => broker.notice(None, &concerns).map(|()| true)?,
        OnConcerns::Refuse => false,
    };
    if is_allowed { Ok(()) } else { Err(PullRequestError::NeedsYes { task: plan.task.clone(), concerns }) }
}
