//! What publishing a task would do, and each reason not to.

use hobble_broker::{Broker, Destination, ForgeRepository, Machine, OwnGit, Scope, Session, Stop};
use hobble_checkouts::{ChangedFile, CheckState, Outgoing, Task, named};
use hobble_history::Catalog;
use hobble_journal::Worktree;
use hobble_policy::{Explain, Hinted, Masked, printable_line};
use hobble_workspace::Workspace;
use serde::Serialize;

use super::Publishing;
use super::commands::Commands;
use super::description::Description;
use super::error::{PullRequestError as Error, Result};
use super::github::Address;
use super::status::State;

const MAX_LISTED_COMMITS: usize = 20;

#[derive(Serialize)]
pub struct Plan {
    pub task: String,
    pub commit: String,
    pub remote: String,
    pub address: String,
    pub branch: String,
    /// Where that branch is before the push.
    pub remote_commit: Option<String>,
    pub base: String,
    /// The one that gets the pull request, as `HOST/OWNER/NAME`.
    pub repository: Option<String>,
    /// Why no pull request can be opened. The push does not depend on that.
    pub obstacle: Option<String>,
    /// Of the pull request that the task has already, which keeps its title and body.
    pub url: Option<String>,
    pub title: Masked,
    pub body: Masked,
    pub is_draft: bool,
    pub files: Vec<ChangedFile>,
    /// What the user may not expect of this push, in printable words. It needs their yes.
    pub concerns: Vec<String>,
}

impl Plan {
    /// Whether the remote had the commit already.
    pub fn is_pushed(&self) -> bool {
        self.remote_commit.as_ref() == Some(&self.commit)
    }
}

/// A plan, and what carries it out.
pub(super) struct Planned<'a> {
    pub(super) plan: Plan,
    pub(super) commands: Commands<'a>,
    pub(super) repository: Result<ForgeRepository, Hinted>,
    pub(super) uses_lfs: bool,
}

impl<'a> Planned<'a> {
    pub(super) fn new(
        machine: &Machine,
        broker: &'a Broker<'a>,
        task: &Task,
        worktree: &Worktree,
        how: &Publishing,
        stop: &'a Stop,
    ) -> Result<Self> {
        let workspace = Workspace::recorded(&worktree.repository);
        let git = broker.git(&workspace)?;
        let tips = task.tips(&git, worktree)?;
        let [commit] = &tips[..] else { return Err(Error::SeveralBranches(task.name().to_owned())) };
        if how.commit.as_ref().is_some_and(|expected| expected != commit) {
            return Err(Error::OtherCommit(commit.clone()));
        }

        let last = task.record.pushed.as_ref();
        let base = how.base.as_ref().or(last.map(|last| &last.base)).or(worktree.target.as_ref());
        let base = base.ok_or(Error::NoTarget)?.as_str();
        let branch = how.branch.as_deref().or(last.map(|last| &*last.branch)).unwrap_or(task.name());
        require_branch_name(&git, base)?;
        require_branch_name(&git, branch)?;
        let mut scope = Scope::new(None, &workspace);
        let named_remote = how.remote.as_deref().or(last.map(|last| &*last.remote));
        let Destination { remote, address, source, base_remote, folders, repository } =
            broker.destination(&workspace, worktree.target.as_deref().unwrap_or(base), named_remote)?;
        scope.reach.write = folders;
        let commands = Commands(Session::open(broker, scope, stop)?);

        let last = last.filter(|last| last.remote == remote && last.branch == branch);
        let url = last.and_then(|last| last.url.clone());
        if let Some((last, url)) = last.zip(url.as_ref()) {
            if last.base != base {
                return Err(Error::OtherBase(printable_line(&last.base)));
            }
            require_open(&commands, url, repository.is_ok())?;
        }

        let (shown_branch, shown_base) = (printable_line(branch), printable_line(base));
        let heads = commands.list(&source, &[branch, base])?;
        if branch == base || heads.default_branch() == Some(branch) {
            return Err(Error::OntoBase(shown_branch));
        }
        let bases = (base_remote != source).then(|| commands.list(&base_remote, &[base])).transpose()?;
        let Some(base_commit) = bases.as_ref().unwrap_or(&heads).tip(base) else {
            return Err(Error::NoBase { remote: base_remote, base: shown_base });
        };
        let fetch = |source: &str, branch: &str, commit: &str| match git
            .call(&["cat-file", "-e", commit])
            .answer()?
        {
            Some(_) => Ok(()),
            None => commands.fetch(source, branch),
        };
        let is_ancestor = |earlier: &str, later: &str| -> Result<bool> {
            Ok(git.call(&["merge-base", "--is-ancestor", earlier, later]).answer()?.is_some())
        };
        let remote_commit = heads.tip(branch);
        if let Some(theirs) = remote_commit {
            // A commit of the task's own is from a push that hobble did not live to record.
            if last.is_none() && !task.has_commit(theirs) {
                return Err(Error::BranchTaken { remote, branch: shown_branch });
            }
            fetch(&source, branch, theirs)?;
            if !is_ancestor(theirs, commit)? {
                // A merge would bring back what a rewrite was meant to remove.
                let is_added = match last.filter(|_| url.is_some() && !task.has_commit(theirs)) {
                    Some(last) => is_ancestor(&last.commit, theirs)?,
                    None => false,
                };
                let (task, branch, commit) = (task.name().to_owned(), shown_branch, theirs.to_owned());
                return Err(if is_added {
                    Error::Behind { task, branch, commit }
                } else {
                    Error::Rewritten(branch)
                });
            }
        }
        fetch(&base_remote, base, base_commit)?;
        if is_ancestor(commit, base_commit)? {
            return Err(Error::NothingNew(shown_base));
        }
        let outgoing = task.outgoing((broker, &git), worktree, commit, base_commit, remote_commit)?;
        let outgoing = outgoing.ok_or_else(|| Error::Unrelated(shown_base.clone()))?;
        if !outgoing.unpushed_submodules.is_empty() {
            return Err(Error::Submodule(named(&outgoing.unpushed_submodules)));
        }

        let (title, body) = describe(machine, task, worktree, commit, &outgoing)?;
        let plan = Plan {
            task: task.name().to_owned(),
            commit: commit.clone(),
            remote,
            address,
            branch: branch.to_owned(),
            remote_commit: remote_commit.map(str::to_owned),
            base: base.to_owned(),
            repository: repository.as_ref().ok().map(|it| format!("{}/{}", it.host, it.name)),
            obstacle: repository.as_ref().err().map(Explain::explain),
            url,
            title: broker.masker().mask(&title),
            body: broker.masker().mask(&body),
            is_draft: how.is_draft,
            concerns: if remote_commit == Some(commit) {
                Vec::new()
            } else {
                concerns(&outgoing, &shown_base)
            },
            files: outgoing.files,
        };
        Ok(Self { plan, commands, repository, uses_lfs: outgoing.uses_lfs })
    }
}

fn require_branch_name(git: &OwnGit, name: &str) -> Result<()> {
    let is_valid = git.call(&["check-ref-format", &format!("refs/heads/{name}")]).answer()?.is_some();
    if is_valid && !name.starts_with('-') && !name.starts_with("refs/") && name != "HEAD" {
        return Ok(());
    }
    Err(Error::BadBranch(printable_line(name)))
}

/// Without `gh` it cannot be asked, and the push goes ahead.
fn require_open(commands: &Commands, url: &str, can_ask: bool) -> Result<()> {
    let state = if can_ask { commands.status(&Address::parse(url)?)?.state } else { State::Open };
    match state {
        State::Open => Ok(()),
        State::Closed => Err(Error::Ended { url: url.to_owned(), state: "closed" }),
        State::Merged => Err(Error::Ended { url: url.to_owned(), state: "merged" }),
    }
}

fn describe(
    machine: &Machine,
    task: &Task,
    worktree: &Worktree,
    commit: &str,
    outgoing: &Outgoing,
) -> Result<(String, String)> {
    let (summary, (checks, state)) = (task.last_reply(&Catalog::open(&machine.places)?), task.checks());
    let description = Description {
        goal: task.goal(),
        is_users_goal: task.run.is_graph(),
        summary: summary.as_deref(),
        commit,
        outgoing,
        checks,
        is_checked: outgoing.is_checked && state != CheckState::ChangedSince,
        checkouts: [&*worktree.repository].into_iter().chain(worktree.folder.as_deref()).collect(),
    };
    Ok((description.title(), description.body()))
}

fn concerns(outgoing: &Outgoing, base: &str) -> Vec<String> {
    let Outgoing { users_commits, ci_files, protected_files, .. } = outgoing;
    let mut concerns = Vec::new();
    if !users_commits.is_empty() {
        let listed =
            users_commits.iter().take(MAX_LISTED_COMMITS).map(|line| format!("\n  {}", printable_line(line)));
        let count = users_commits.len();
        concerns.push(format!(
            "It publishes {count} of your own commits, which the remote's {base} lacks:{}",
            String::from_iter(listed)
        ));
    }
    if !ci_files.is_empty() {
        concerns.push(format!(
            "It changes what CI runs, which may get the repository's secrets: {}",
            named(ci_files)
        ));
    }
    if !protected_files.is_empty() {
        concerns
            .push(format!("It changes files that other tools act on unasked: {}", named(protected_files)));
    }
    if outgoing.adds_secret {
        concerns.push("One of its commits adds what looks like a secret.".to_owned());
    }
    if !outgoing.is_checked {
        concerns
            .push("The task's branch was changed after its check, and no check has seen that.".to_owned());
    }
    concerns
}
