//! What a push of a task's work would publish.

use std::path::{Path, PathBuf};

use hobble_broker::{Broker, OwnGit};
use hobble_history::{Catalog, Status};
use hobble_journal::{RunId, Worktree};
use hobble_policy::Masked;
use hobble_workspace::Workspace;
use serde::Serialize;

use super::Task;
use crate::Result;
use crate::branch::{self, Branches};
use crate::git::{COMPARE, branch_tip, commit_of, files_between};
use crate::submodules::{Repository, gitlinks};

/// What a forge or its CI runs on a push, often with the repository's secrets.
const CI_FILES: [&str; 15] = [
    ".buildkite",
    ".circleci",
    ".cirrus.yml",
    ".drone.yml",
    ".forgejo",
    ".gitea",
    ".github/actions",
    ".github/workflows",
    ".gitlab-ci.yml",
    ".travis.yml",
    ".woodpecker",
    ".woodpecker.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "jenkinsfile",
];

pub struct Outgoing {
    /// Whether the commit is the one that the run's nodes left, and not one from after it.
    pub is_checked: bool,
    /// All that differs from the base.
    pub files: Vec<ChangedFile>,
    /// The rest concern only what the remote does not have yet. These are each an id and a subject.
    pub users_commits: Vec<Masked>,
    pub ci_files: Vec<PathBuf>,
    pub protected_files: Vec<PathBuf>,
    pub adds_secret: bool,
    /// Those that it sets to a commit which only this machine is known to have.
    pub unpushed_submodules: Vec<PathBuf>,
    pub uses_lfs: bool,
}

#[derive(Serialize)]
pub struct ChangedFile {
    pub path: Masked,
    /// How many it adds and removes. `None` for a binary file.
    pub lines: Option<(usize, usize)>,
}

impl Task {
    /// The commits that hold a worktree's work. There are two if the run went on beside commits of the user's.
    pub fn tips(&self, git: &OwnGit, worktree: &Worktree) -> Result<Vec<String>> {
        Ok(Branches::read(git, &self.run)?.tips(worktree))
    }

    /// Whether its run made this commit, or the user has pushed it as the task's.
    pub fn has_commit(&self, id: &str) -> bool {
        let is_start = self.starts().any(|start| start == id);
        self.record.pushed.as_ref().is_some_and(|pushed| pushed.commit == id)
            || !is_start && self.run.commits.iter().any(|commit| commit.id == id)
    }

    /// The commits of the user's that its run's worktrees started from.
    fn starts(&self) -> impl Iterator<Item = &str> {
        let commits = &self.run.commits;
        let is_first = |id: &&str| commits.iter().find(|first| first.id == *id).is_some_and(|it| it.is_start);
        commits.iter().map(|commit| commit.id.as_str()).filter(is_first)
    }

    /// The run that follows its pull request now.
    pub fn follower(&self, catalog: &Catalog) -> Option<RunId> {
        let run = catalog.find(self.record.pushed.as_ref()?.follower.as_ref()?, &self.run.directory).ok()?;
        (run.status == Status::Running).then_some(run.id)
    }

    /// For a push of `commit`. The remote has `base` on its base branch, and `pushed` on the task's. `None` if
    /// the commit shares no history with that base.
    pub fn outgoing(
        &self,
        (broker, git): (&Broker, &OwnGit),
        worktree: &Worktree,
        commit: &str,
        base: &str,
        pushed: Option<&str>,
    ) -> Result<Option<Outgoing>> {
        let Some(shared) = git.call(&["merge-base", base, commit]).answer()? else { return Ok(None) };
        let repository = Workspace::recorded(&worktree.repository);
        let new = [&[commit, "--not", base], pushed.as_slice()].concat();
        let list =
            |more: &[&str]| git.call(&[&["rev-list", "--oneline"], &new[..], more, &["--"]].concat()).line();

        let mut users = Vec::new();
        for start in self.starts() {
            users.extend(commit_of(git, start)?);
        }
        if let Some(target) = &worktree.target {
            users.extend(branch_tip(git, target)?);
        }
        let (all, own) = (list(&[])?, list(&Vec::from_iter(users.iter().map(String::as_str)))?);
        let users_commits = all.lines().filter(|line| !own.lines().any(|own| own == *line));

        let mut changed = files_between(git, &shared, commit)?;
        if let Some(pushed) = pushed {
            let since = files_between(git, pushed, commit)?;
            changed.retain(|file| since.contains(file));
        }
        let mut protected_files = Vec::new();
        for file in &changed {
            protected_files.extend(broker.is_protected(&repository, file)?.then(|| file.clone()));
        }
        let log = ["log", "-p", "--cc", "--format=+%B", "--no-ext-diff", "--no-textconv", "--no-color"];
        let log = git.call(&[&log[..], &["--no-show-signature"], &new[..], &["--"]].concat()).line()?;
        let added =
            Vec::from_iter(log.lines().filter_map(|line| line.trim_start_matches(' ').strip_prefix('+')));

        Ok(Some(Outgoing {
            is_checked: commit == branch::left_by_run(&self.run, worktree),
            files: changed_files(broker, git, &shared, commit)?,
            users_commits: users_commits.map(|line| broker.masker().mask(line)).collect(),
            ci_files: changed.iter().filter(|file| is_for_ci(file)).cloned().collect(),
            protected_files,
            adds_secret: broker.masker().finds_secret(&added.join("\n")),
            unpushed_submodules: unpushed_submodules(Repository::top(git, &repository), &shared, commit)?,
            uses_lfs: !git.lfs_objects("".as_ref())?.is_empty(),
        }))
    }
}

/// A folder on the way counts too, since only a link or a submodule can change as a whole.
fn is_for_ci(file: &Path) -> bool {
    let file = PathBuf::from(file.to_string_lossy().to_lowercase());
    CI_FILES.iter().any(|known| file.starts_with(known) || Path::new(known).starts_with(&file))
}

fn changed_files(broker: &Broker, git: &OwnGit, from: &str, to: &str) -> Result<Vec<ChangedFile>> {
    let entries = git.call(&[&COMPARE[..], &["-z", "--numstat", from, to]].concat()).paths()?;
    let parse = |entry: &PathBuf| {
        let entry = entry.to_string_lossy();
        let mut fields = entry.splitn(3, '\t');
        let lines = fields.next()?.parse().ok().zip(fields.next()?.parse().ok());
        Some(ChangedFile { path: broker.masker().mask(fields.next()?), lines })
    };
    Ok(entries.iter().filter_map(parse).collect())
}

fn unpushed_submodules(top: Repository, from: &str, to: &str) -> Result<Vec<PathBuf>> {
    let (changes, mut unpushed) =
        (top.call(&[&COMPARE[..], &["-z", from, to]].concat()).paths()?, Vec::new());
    for (commit, path) in gitlinks(&changes) {
        let holder = top.holder_of(path);
        let on_remotes = ["for-each-ref", "--count=1", "--contains", commit, "refs/remotes"];
        if holder.has(commit)? && holder.call(&on_remotes).line()?.is_empty() {
            unpushed.push(path.clone());
        }
    }
    Ok(unpushed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_for_ci_by_its_place() {
        for (file, expected) in [
            (".github/workflows/ci.yml", true),
            (".GitHub/Actions/setup/run.sh", true),
            (".github", true),
            ("Jenkinsfile", true),
            (".github/ISSUE_TEMPLATE.md", false),
            ("docs/.travis.yml", false),
        ] {
            assert_eq!(is_for_ci(file.as_ref()), expected, "{file}");
        }
    }
}
