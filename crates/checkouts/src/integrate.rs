//! The one way from a run's worktrees onto a branch of the user's. The result is worked out and checked
//! before any file is touched, so a refusal leaves the checkout as it was. Once a branch is touched, no
//! signal stops the rest.

mod error;
mod fast_forward;
mod selection;
mod submodules;

use std::collections::BTreeSet;
use std::path::PathBuf;

use hobble_broker::{Broker, End, Machine, Need, OwnGit, Start, Stop, User, with_run};
use hobble_history::{Catalog, Run};
use hobble_journal::Purpose;
use hobble_policy::{Masked, printable, printable_line};
use hobble_workspace::Workspace;
use serde::Serialize;

use crate::branch::{self, Branches};
use crate::collect::is_checked_out;
use crate::dropped::dropped_base;
use crate::filters::Filtered;
use crate::git::{branch_tip, commit_of, files_between, is_ancestor, uncommitted};
use crate::message::merge_message;
use crate::submodules::Repository;
use crate::{CheckoutError, exit, named};
pub use error::IntegrateError;
pub use fast_forward::release_killed_merge;
pub use selection::last_to_integrate;
use selection::{LeftOut, Selection, Taken};
use submodules::Move;

type Result<T, E = IntegrateError> = std::result::Result<T, E>;

/// The node of a build that merges the target branch.
const CATCH_UP: &str = "catch-up";

#[derive(Default)]
pub struct Integration {
    /// The worktrees to take. With none, it takes all whose work can be taken.
    pub worktrees: Vec<String>,
    /// The branch to merge into. By default it is the one that the work started from.
    pub into: Option<String>,
    /// Refuse a merge commit, so that the branch gets exactly a commit that the run had.
    pub fast_forward_only: bool,
    /// Also take work that has not passed, but never work that was rejected at a gate.
    pub takes_unfinished: bool,
    /// Files that other tools act on unasked may change without a question.
    pub accepts_protected_files: bool,
}

#[derive(Serialize)]
pub struct IntegrationReport {
    pub branches: Vec<Integrated>,
    pub left_out: Vec<LeftOut>,
}

/// What happened to one branch.
#[derive(Serialize)]
pub struct Integrated {
    pub repository: PathBuf,
    pub branch: String,
    pub from: String,
    pub to: String,
    pub worktrees: Vec<String>,
    /// The worktrees whose work has not passed.
    pub unfinished: Vec<String>,
    pub files: Vec<Masked>,
    /// The submodules that it moves to another commit.
    pub submodules: Vec<Masked>,
    #[serde(skip)]
    moves: Vec<Move>,
    /// The files that a killed merge has been at.
    #[serde(skip)]
    half_way: BTreeSet<PathBuf>,
    pub unchecked: Vec<Unchecked>,
    /// Whether `to` is a combination that no check of the run has seen.
    pub is_new_merge: bool,
    pub is_checked_out: bool,
}

/// A worktree's branch that has changed since the run's nodes left it.
#[derive(Serialize)]
pub struct Unchecked {
    pub branch: String,
    /// The id and subject of each that the run did not make, newest first. None if commits were only dropped.
    pub commits: Vec<Masked>,
}

/// Merges the work of `run`, as a run of its own with a restore point before it. Nothing changes unless every
/// branch can take its work. `stop` counts until the first branch is touched, and after that all are finished.
pub fn integrate(
    machine: &Machine,
    user: &dyn User,
    run: &Run,
    how: &Integration,
    stop: &Stop,
) -> Result<IntegrationReport> {
    let _exit = exit::defer();
    let selection = Selection::new(run, how)?;
    let find = |root| Workspace::find(root, &machine.places).map_err(CheckoutError::from);
    let repositories = selection.candidates.iter().map(|worktree| find(&worktree.repository));
    let repositories = repositories.collect::<Result<BTreeSet<_>, _>>()?;
    let catalog = Catalog::open(&machine.places)?;
    repositories.iter().try_for_each(|repository| catalog.require_idle(repository, None))?;
    machine.settle_backend(Some(user), stop)?;
    let directory = selection.candidates.first().map_or(&run.directory, |first| &first.repository);
    let start = Start { directory, workspaces: Vec::from_iter(repositories.clone()), earlier: None };
    let purpose = Purpose::Integrate { of: run.id.to_string() };
    let work = |broker: &Broker| {
        // The second look is for a merge that starts at the same moment, whose lock would pass for a stale one.
        let (catalog, own) = (Catalog::open(&machine.places)?, Some(broker.journal().id()));
        repositories.iter().try_for_each(|repository| catalog.require_idle(repository, own))?;
        Ok((Integrator { broker, run, how, stop, selection }.all()?, End::Passed))
    };
    with_run(machine, user, start, |_| purpose.clone(), work)
}

struct Integrator<'a> {
    broker: &'a Broker<'a>,
    run: &'a Run,
    how: &'a Integration,
    stop: &'a Stop,
    selection: Selection<'a>,
}

impl<'a> Integrator<'a> {
    fn all(mut self) -> Result<IntegrationReport> {
        let mut chosen = Vec::new();
        let candidates = self.selection.candidates.clone();
        for root in BTreeSet::from_iter(candidates.iter().map(|worktree| &worktree.repository)) {
            let repository = Workspace::recorded(root);
            let git = self.broker.git(&repository)?;
            chosen.push((self.choose(&git, &repository)?, git, repository));
        }
        self.selection.require_enough()?;
        let mut branches = Vec::new();
        for (taken, git, repository) in chosen {
            for group in taken.chunk_by(|a, b| a.into == b.into) {
                let Some(first) = group.first() else { continue };
                branches.push(self.plan(Repository::top(&git, &repository), &first.into, group)?);
            }
        }
        // Ctrl-C can kill a sandbox while it starts, so all of them start before anything changes.
        let mut ready = Vec::new();
        for plan in branches.iter().filter(|plan| plan.from != plan.to) {
            ready.push((plan, self.broker.git_for_checkout(&Workspace::recorded(&plan.repository))?));
        }
        if self.stop.reason().is_some() {
            return Err(IntegrateError::Stopped);
        }
        for (plan, git) in ready {
            apply(plan, &git)?;
        }
        Ok(IntegrationReport { branches, left_out: self.selection.left_out })
    }

    /// The work for one repository, sorted by the branch that gets it.
    fn choose(&mut self, git: &OwnGit, repository: &Workspace) -> Result<Vec<Taken<'a>>> {
        let (branches, current, mut taken) =
            (Branches::read(git, self.run)?, current_branch(git)?, Vec::new());
        for worktree in self.selection.candidates.clone() {
            if worktree.repository == repository.root() {
                let into = self.how.into.as_ref().or(worktree.target.as_ref()).or(current.as_ref());
                let into = into.ok_or(IntegrateError::NoTarget)?;
                taken.extend(self.selection.take(git, &branches, worktree, into, &tip_of(git, into)?)?);
            }
        }
        taken.sort_by(|a, b| a.into.cmp(&b.into));
        Ok(taken)
    }

    fn plan(&self, top: Repository, branch: &str, work: &[Taken]) -> Result<Integrated> {
        let Repository { git, workspace: repository, .. } = top;
        let (full, from) = (format!("refs/heads/{branch}"), tip_of(git, branch)?);
        for taken in work {
            self.require_own_commits(git, taken, &from)?;
        }
        let (to, is_new_merge) = self.combine(git, branch, &from, work)?;

        let (mut files, moves) = (files_between(git, &from, &to)?, submodules::moves(top, &from, &to, 0)?);
        let is_here = current_branch(git)?.as_deref() == Some(branch);
        let (was_killed, mut half_way) = (is_here && fast_forward::recover(git)?, BTreeSet::new());
        if from != to {
            self.selection.require_other_files(git, repository.root(), &to)?;
            let is_rebased = |file| git.read(file).map(|name| name.trim_ascii() == full.as_bytes());
            if !is_here && is_checked_out(git, &full)?
                || is_rebased("rebase-merge/head-name")?
                || is_rebased("rebase-apply/head-name")?
            {
                return Err(IntegrateError::BranchInUse(printable_line(branch)));
            }
            if is_here {
                if was_killed {
                    half_way = fast_forward::half_way(git, repository, &files, &to)?;
                }
                check_checkout(git, &files, &half_way, &to, work)?;
                let obstacles =
                    moves.iter().map(|one| one.obstacles(top)).collect::<Result<Vec<_>, _>>()?.concat();
                if !obstacles.is_empty() {
                    return Err(IntegrateError::Uncommitted(named(&obstacles)));
                }
            }
            files.retain(|file| moves.iter().all(|one| one.at != *file || one.files.is_empty()));
            files.extend(moves.iter().flat_map(|one| one.files.iter().cloned()));
            self.check_protected_files(repository, &files, &format!("{from:.12} {to:.12}"))?;
        }
        let mut unchecked = Vec::new();
        for taken in work {
            unchecked.extend(self.unchecked(git, taken, &from)?);
        }
        let worktrees = Vec::from_iter(work.iter().map(|taken| taken.worktree.name.clone()));
        let mask = |path: &PathBuf| self.broker.masker().mask(&path.to_string_lossy());
        Ok(Integrated {
            repository: repository.root().to_owned(),
            branch: branch.to_owned(),
            from,
            to,
            unfinished: worktrees.iter().filter(|name| !self.selection.has_passed(name)).cloned().collect(),
            worktrees,
            files: files.iter().map(mask).collect(),
            submodules: moves.iter().map(|one| mask(&one.at)).collect(),
            moves,
            half_way,
            unchecked,
            is_new_merge,
            is_checked_out: is_here,
        })
    }

    /// Fails if the work would bring along commits of the user's that their branch, at `from`, does not have.
    fn require_own_commits(&self, git: &OwnGit, taken: &Taken, from: &str) -> Result<()> {
        for tip in &taken.tips {
            if let Some(base) = dropped_base(git, self.run, &taken.worktree.repository, tip, from)? {
                let listed = git.call(&["rev-list", "--oneline", "-20", base, "--not", from, "--"]).line()?;
                let listed = printable(&self.broker.masker().mask(&listed));
                return Err(IntegrateError::DroppedCommits {
                    into: printable_line(&taken.into),
                    commits: listed.lines().map(|line| format!("\n  {line}")).collect(),
                    base: base.to_owned(),
                    branch: branch::name(self.run, &taken.worktree.name),
                });
            }
        }
        Ok(())
    }

    /// The commits on a worktree's branch that no check has seen. `None` if the branch is as the run left it,
    /// or the commit `from` has all that differs.
    fn unchecked(&self, git: &OwnGit, taken: &Taken, from: &str) -> Result<Option<Unchecked>> {
        let checked = branch::left_by_run(self.run, taken.worktree);
        let mut moved = Vec::new();
        for tip in taken.tips.iter().filter(|tip| *tip != checked) {
            moved.extend((!is_ancestor(git, tip, from)?).then_some(tip.as_str()));
        }
        if moved.is_empty() {
            return Ok(None);
        }
        // Git may have pruned the run's commit, if the user rewrote it.
        let list =
            [&["rev-list", "--ignore-missing", "--oneline"], &moved[..], &["--not", checked, from, "--"]];
        let commits = git.call(&list.concat()).line()?;
        Ok(Some(Unchecked {
            branch: branch::name(self.run, &taken.worktree.name),
            commits: commits.lines().map(|line| self.broker.masker().mask(line)).collect(),
        }))
    }

    /// The commit that has all the work, and whether it had to be made.
    fn combine(&self, git: &OwnGit, branch: &str, from: &str, work: &[Taken]) -> Result<(String, bool)> {
        let tips =
            || work.iter().flat_map(|taken| taken.tips.iter().map(|tip| (taken.worktree, tip.as_str())));
        let independent = ["merge-base", "--independent"].into_iter().chain(tips().map(|(_, tip)| tip));
        let independent = git.call(&Vec::from_iter(independent)).line()?;
        let (mut result, mut is_new) = (from.to_owned(), false);
        for (worktree, tip) in tips().filter(|(_, tip)| independent.contains(tip)) {
            if is_ancestor(git, tip, &result)? {
                continue;
            }
            if is_ancestor(git, &result, tip)? {
                tip.clone_into(&mut result);
                continue;
            }
            // A build's pass covers only the commit that it checked and reviewed.
            if is_build(self.run) {
                let (branch, run) = (printable_line(branch), self.run.id.clone());
                return Err(IntegrateError::BuildOutdated { branch, run });
            }
            if self.how.fast_forward_only {
                return Err(IntegrateError::Moved(printable_line(branch)));
            }
            let merge = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &result, tip];
            let merged = git.call(&merge).output()?;
            if merged.exit == 1 {
                return Err(IntegrateError::Conflict {
                    files: named(merged.paths()?.get(1..).unwrap_or_default()),
                    reference: worktree.reference.clone().unwrap_or_default(),
                });
            }
            let (tree, message) =
                (merged.checked()?.text()?, merge_message(&self.run.purpose, &worktree.name));
            let (signing, tree) = (git.signing_option("".as_ref())?, tree.trim_end_matches('\0'));
            let make = git.call(&["commit-tree", signing, "-p", &result, "-p", tip, "-m", &message, tree]);
            (result, is_new) = (make.line()?, true);
        }
        Ok((result, is_new))
    }

    /// Asks before files change that other tools act on. A commit can hold such a file although no command
    /// could write it.
    fn check_protected_files(&self, repository: &Workspace, files: &[PathBuf], range: &str) -> Result<()> {
        let mut protected = Vec::new();
        for file in files {
            protected.extend(self.broker.is_protected(repository, file)?.then(|| file.clone()));
        }
        let files = named(&protected);
        let confirm =
            || self.broker.confirm(&Need::ProtectedFiles(&files), &format!("git merge {range}"), self.stop);
        if protected.is_empty() || self.how.accepts_protected_files || confirm()? {
            return Ok(());
        }
        Err(IntegrateError::ProtectedFiles { files, range: range.to_owned() })
    }
}

/// Moves the branch, and with it the files if it is checked out. Git itself refuses if the branch has moved, or
/// a file is in the way, since the plan was made.
fn apply(plan: &Integrated, git: &OwnGit) -> Result<()> {
    let Integrated { repository, branch, from, to, moves, half_way, .. } = plan;
    if current_branch(git)?.as_ref() != Some(branch) {
        let full = format!("refs/heads/{branch}");
        return Ok(git.call(&["update-ref", "-m", "hobble integrate", &full, to, from]).run()?);
    }
    let repository = Workspace::recorded(repository);
    fast_forward::fast_forward(git, &repository, to, half_way)?;
    for submodule in moves {
        submodule.apply(Repository::top(git, &repository))?;
    }
    Ok(())
}

/// Whether this is a run of `hobble build`, or of an edited copy of its graph.
fn is_build(run: &Run) -> bool {
    matches!(&run.purpose, Purpose::Graph(source) if &*source.name == "build")
        && run.nodes.named(CATCH_UP).is_some()
}

/// Fails unless git in a sandbox can write these files and lose nothing. The user's other edits stay as they are.
fn check_checkout(
    git: &OwnGit,
    files: &[PathBuf],
    half_way: &BTreeSet<PathBuf>,
    to: &str,
    work: &[Taken],
) -> Result<()> {
    for (head, what) in
        [("MERGE_HEAD", "merge"), ("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")]
    {
        if commit_of(git, head)?.is_some() {
            return Err(IntegrateError::UnderWay(what));
        }
    }
    if !git.read("rebase-apply/next")?.is_empty() {
        return Err(IntegrateError::UnderWay("`git am`"));
    }
    let changed = BTreeSet::from_iter(files.iter().map(PathBuf::as_path));
    let with_folders = BTreeSet::from_iter(files.iter().flat_map(|file| file.ancestors()));
    let mut at_risk = uncommitted(git, "--untracked-files=all")?;
    at_risk
        .retain(|path| with_folders.contains(&**path) || path.ancestors().any(|part| changed.contains(part)));
    at_risk.retain(|path| !half_way.contains(path));
    at_risk.dedup();
    if !at_risk.is_empty() {
        return Err(IntegrateError::Uncommitted(named(&at_risk)));
    }
    let secret = Vec::from_iter(files.iter().filter(|file| git.hides(file)).cloned());
    let failing = Filtered::among(git, files, to)?.failing_in(git, to)?;
    let obstacles = [
        (secret, "hobble keeps from git as secret"),
        (failing, "need a filter that does not work in a sandbox"),
    ];
    let Some((files, why)) = obstacles.into_iter().find(|(files, _)| !files.is_empty()) else {
        return Ok(());
    };
    let commits =
        Vec::from_iter(work.iter().filter_map(|taken| taken.worktree.reference.as_deref())).join(" ");
    Err(CheckoutError::NeedsUsersGit { files: named(&files), why, commits }.into())
}

fn current_branch(git: &OwnGit) -> Result<Option<String>> {
    let full = git.call(&["symbolic-ref", "-q", "HEAD"]).answer()?;
    Ok(full.and_then(|full| full.strip_prefix("refs/heads/").map(str::to_owned)))
}

fn tip_of(git: &OwnGit, branch: &str) -> Result<String> {
    branch_tip(git, branch)?.ok_or_else(|| IntegrateError::NoBranch(printable_line(branch)))
}
