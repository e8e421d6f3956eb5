//! The one way from a run's worktrees onto a branch of the user's. The result is worked out before any file
//! is touched, so a conflict leaves the checkout as it was.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hobble_broker::{Broker, Machine, OwnGit, Stop, User};
use hobble_journal::{Task, Worktree};
use hobble_policy::printable_line;
use hobble_workspace::Workspace;
use serde::Serialize;

use super::checkout::filtered;
use super::collect::is_checked_out;
use super::message::merge_message;
use super::{LaneError, commit_of, files_between, is_ancestor, named, uncommitted};
use crate::{Catalog, EngineError, Run, Status};

#[derive(Default)]
pub struct Integration {
    /// With none, all that have work.
    pub worktrees: Vec<String>,
    /// By default, the branch that the work started from.
    pub into: Option<String>,
    /// Then the branch gets exactly a commit that the run had.
    pub fast_forward_only: bool,
    pub takes_unfinished: bool,
    /// Files that other tools act on unasked may change without a question.
    pub accepts_triggers: bool,
}

/// What happened to one branch.
#[derive(Serialize)]
pub struct Integrated {
    pub repository: PathBuf,
    pub branch: String,
    pub from: String,
    pub to: String,
    pub worktrees: Vec<String>,
    pub files: Vec<String>,
    /// Then `to` is a combination that no check of the run has seen.
    pub is_new_merge: bool,
    pub is_checked_out: bool,
}

/// It is a run, with a restore point before it. Nothing changes unless every branch can take its work.
pub fn integrate(
    machine: &Machine,
    user: &dyn User,
    run: &Run,
    how: &Integration,
) -> Result<Vec<Integrated>, EngineError> {
    if let Some(unknown) = how.worktrees.iter().find(|name| !run.worktrees.contains_key(*name)) {
        return Err(LaneError::Unknown(printable_line(unknown)).into());
    }
    let is_wanted = |lane: &&Worktree| how.worktrees.is_empty() || how.worktrees.contains(&lane.name);
    let lanes =
        Vec::from_iter(run.worktrees.values().filter(is_wanted).filter(|lane| lane.reference.is_some()));
    let first = lanes.first().ok_or_else(|| LaneError::NoWork(run.id.clone()))?;
    if run.status != Status::Passed && !how.takes_unfinished {
        return Err(LaneError::NotPassed(run.id.clone()).into());
    }
    let repositories = lanes.iter().map(|lane| Workspace::find(&lane.repository, &machine.places));
    let repositories = repositories.collect::<Result<BTreeSet<_>, _>>()?;
    let catalog = Catalog::open(&machine.places)?;
    repositories.iter().try_for_each(|repository| catalog.require_idle(repository, None))?;
    machine.settle_backend(Some(user), &Stop::default())?;
    let broker = Broker::begin(machine, user, &first.repository, Vec::from_iter(repositories), |_| {
        Task::Integrate { of: run.id.to_string() }
    })?;
    let done = Integrator { broker: &broker, user, run, how }.all(&lanes);
    broker.end(done.is_ok())?;
    Ok(done?)
}

struct Integrator<'a> {
    broker: &'a Broker<'a>,
    user: &'a dyn User,
    run: &'a Run,
    how: &'a Integration,
}

impl Integrator<'_> {
    fn all(&self, lanes: &[&Worktree]) -> Result<Vec<Integrated>, LaneError> {
        let mut plans = Vec::new();
        for root in BTreeSet::from_iter(lanes.iter().map(|lane| &lane.repository)) {
            let (repository, mut targeted) = (Workspace::recorded(root), Vec::new());
            let git = self.broker.git(&repository)?;
            for lane in lanes.iter().filter(|lane| lane.repository == *root) {
                let branch = self.how.into.clone().or(lane.target.clone()).or(current_branch(&git)?);
                targeted.push((branch.ok_or(LaneError::NoTarget)?, *lane));
            }
            targeted.sort_by(|a, b| a.0.cmp(&b.0));
            for group in targeted.chunk_by(|a, b| a.0 == b.0) {
                let Some((branch, _)) = group.first() else { continue };
                let lanes = Vec::from_iter(group.iter().map(|(_, lane)| *lane));
                plans.push(self.plan(&git, &repository, branch, &lanes)?);
            }
        }
        plans.iter().filter(|plan| plan.from != plan.to).try_for_each(|plan| self.apply(plan))?;
        Ok(plans)
    }

    fn plan(
        &self,
        git: &OwnGit,
        repository: &Workspace,
        branch: &str,
        lanes: &[&Worktree],
    ) -> Result<Integrated, LaneError> {
        let (full, shown) = (format!("refs/heads/{branch}"), || printable_line(branch));
        let from = commit_of(git, &full)?.ok_or_else(|| LaneError::NoBranch(shown()))?;
        let (to, is_new_merge) = self.combine(git, branch, &from, lanes)?;
        let files = files_between(git, &from, &to)?;
        let is_here = current_branch(git)?.as_deref() == Some(branch);
        if from != to {
            let is_rebased = |file| git.read(file).map(|name| name.trim_ascii() == full.as_bytes());
            if !is_here && is_checked_out(git, &full)?
                || is_rebased("rebase-merge/head-name")?
                || is_rebased("rebase-apply/head-name")?
            {
                return Err(LaneError::BranchInUse(shown()));
            }
            if is_here {
                check_checkout(git, &files, lanes)?;
            }
            self.check_triggers(repository, &files, &format!("{from:.12} {to:.12}"))?;
        }
        Ok(Integrated {
            repository: repository.root().to_owned(),
            branch: branch.to_owned(),
            from,
            to,
            worktrees: lanes.iter().map(|lane| lane.name.clone()).collect(),
            files: files.iter().map(|file| file.to_string_lossy().into_owned()).collect(),
            is_new_merge,
            is_checked_out: is_here,
        })
    }

    /// The commit that has all the work, and whether it had to be made.
    fn combine(
        &self,
        git: &OwnGit,
        branch: &str,
        from: &str,
        lanes: &[&Worktree],
    ) -> Result<(String, bool), LaneError> {
        let tips = ["merge-base", "--independent"].into_iter().chain(lanes.iter().map(|lane| &*lane.commit));
        let tips = git.call(&Vec::from_iter(tips)).line()?;
        let (mut result, mut is_new) = (from.to_owned(), false);
        for Worktree { name, commit, reference, .. } in
            lanes.iter().filter(|lane| tips.contains(&lane.commit))
        {
            if is_ancestor(git, commit, &result)? {
                continue;
            }
            if is_ancestor(git, &result, commit)? {
                result.clone_from(commit);
                continue;
            }
            if self.how.fast_forward_only {
                return Err(LaneError::Moved(printable_line(branch)));
            }
            let merge = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &result, commit];
            let merged = git.call(&merge).output()?;
            if merged.exit == 1 {
                let files = named(merged.paths()?.get(1..).unwrap_or_default());
                return Err(LaneError::IntegrationConflict {
                    files,
                    reference: reference.clone().unwrap_or_default(),
                });
            }
            let (tree, message) = (merged.checked()?.text()?, merge_message(&self.run.task, name));
            let make =
                ["commit-tree", "-p", &result, "-p", commit, "-m", &message, tree.trim_end_matches('\0')];
            (result, is_new) = (git.call(&make).line()?, true);
        }
        Ok((result, is_new))
    }

    /// A commit can hold such a file although no command could write it.
    fn check_triggers(
        &self,
        repository: &Workspace,
        files: &[PathBuf],
        range: &str,
    ) -> Result<(), LaneError> {
        let mut triggers = Vec::new();
        for file in files {
            triggers.extend(self.broker.is_trigger(repository, file)?.then(|| file.clone()));
        }
        let files = named(&triggers);
        let question = format!("This changes files that other tools act on unasked: {files}\nMerge it?");
        if triggers.is_empty() || self.how.accepts_triggers || self.user.agrees(&question, &Stop::default()) {
            return Ok(());
        }
        Err(LaneError::Triggers { files, range: range.to_owned() })
    }

    fn apply(&self, Integrated { repository, branch, from, to, .. }: &Integrated) -> Result<(), LaneError> {
        let git = self.broker.git_for_checkout(&Workspace::recorded(repository))?;
        // Git itself refuses if the branch has moved, or a file is in the way, since the plan was made.
        if current_branch(&git)?.as_ref() == Some(branch) {
            Ok(git.call(&["merge", "-q", "--ff-only", "--no-overwrite-ignore", to]).run()?)
        } else {
            let full = format!("refs/heads/{branch}");
            Ok(git.call(&["update-ref", "-m", "hobble integrate", &full, to, from]).run()?)
        }
    }
}

/// Whether git in a sandbox can write these files, and lose nothing.
fn check_checkout(git: &OwnGit, files: &[PathBuf], lanes: &[&Worktree]) -> Result<(), LaneError> {
    let mut at_risk = uncommitted(git, "--untracked-files=no")?;
    let changed = BTreeSet::from_iter(files);
    at_risk
        .extend(uncommitted(git, "--untracked-files=all")?.into_iter().filter(|file| changed.contains(file)));
    at_risk.sort();
    at_risk.dedup();
    if !at_risk.is_empty() {
        return Err(LaneError::Uncommitted(named(&at_risk)));
    }
    let secret = Vec::from_iter(files.iter().filter(|file| git.hides(file)).cloned());
    let obstacles =
        [(secret, "hobble keeps from git as secret"), (filtered(git, files)?, "need LFS or another filter")];
    let Some((files, why)) = obstacles.into_iter().find(|(files, _)| !files.is_empty()) else {
        return Ok(());
    };
    let commits = Vec::from_iter(lanes.iter().filter_map(|lane| lane.reference.as_deref())).join(" ");
    Err(LaneError::NeedsUsersGit { files: named(&files), why, commits })
}

fn current_branch(git: &OwnGit) -> Result<Option<String>, LaneError> {
    let full = git.call(&["symbolic-ref", "-q", "HEAD"]).answer()?;
    Ok(full.and_then(|full| full.strip_prefix("refs/heads/").map(str::to_owned)))
}
