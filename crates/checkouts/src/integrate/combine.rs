//! Adding one task's work to the result so far. It makes commits, and moves no branch.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hobble_broker::{Broker, Need, OwnGit};
use hobble_history::{Closed, Run};
use hobble_journal::Purpose;
use hobble_policy::{printable, printable_line};
use hobble_workspace::Workspace;

use super::obstacles::Change;
use super::selection::{Selection, Taken};
use super::{
    Added, CATCH_UP, IntegrateError, Integrated, Integrator, Merges, Result, Step, Unchecked, Work,
    current_branch, fast_forward, tip_of,
};
use crate::branch::{self, Branches};
use crate::dropped::dropped_base;
use crate::git::is_ancestor;
use crate::look::look_at;
use crate::message::{merge_message, task_merge_message};
use crate::submodules::Repository;
use crate::{Task, TaskState, named};

impl Integrator<'_> {
    /// `merges` with `work` on top. An error leaves all of that work out.
    pub fn add(&self, merges: &Merges, work: &Work) -> Result<Added> {
        let mut added =
            Added { merges: merges.clone(), steps: Vec::new(), left_out: Vec::new(), brings: Vec::new() };
        let mut selection = Selection::new(work, self.how)?;
        for root in BTreeSet::from_iter(selection.candidates.iter().map(|worktree| &worktree.repository)) {
            look_at(self.machine, self.user, root, |broker, git, repository| {
                let combiner = Combiner { all: self, broker, git, repository, work };
                Ok(combiner.add(&mut selection, &mut added))
            })??;
        }
        selection.require_enough()?;
        if !added.steps.is_empty() {
            let Merges { runs, closes, .. } = &mut added.merges;
            let id = work.run.id.to_string();
            if !runs.contains(&id) {
                runs.push(id);
            }
            let is_taken = |name: &String| selection.candidates.iter().any(|taken| taken.name == *name);
            closes.extend(work.task.clone().filter(|task| task.work().all(|own| is_taken(&own.name))));
        }
        Ok(Added { left_out: selection.left_out, ..added })
    }
}

/// One task's work in one repository.
struct Combiner<'a> {
    all: &'a Integrator<'a>,
    broker: &'a Broker<'a>,
    git: &'a OwnGit,
    repository: &'a Workspace,
    work: &'a Work,
}

impl Combiner<'_> {
    fn add(&self, selection: &mut Selection, added: &mut Added) -> Result<()> {
        let (git, root) = (self.git, self.repository.root());
        let (branches, current, mut taken) =
            (Branches::read(git, &self.work.run)?, current_branch(git)?, Vec::new());
        for worktree in selection.candidates.clone().into_iter().filter(|one| one.repository == root) {
            let into = self.all.how.into.as_ref().or(worktree.target.as_ref()).or(current.as_ref());
            let into = into.ok_or(IntegrateError::NoTarget)?;
            let at = self.so_far(&added.merges, into)?.to;
            taken.extend(selection.take(git, &branches, worktree, into, &at)?);
        }
        taken.sort_by(|a, b| a.into.cmp(&b.into));
        for group in taken.chunk_by(|a, b| a.into == b.into) {
            let Some(first) = group.first() else { continue };
            let mut plan = self.so_far(&added.merges, &first.into)?;
            self.add_to_branch(&mut plan, group, selection, added)?;
            let branches = &mut added.merges.branches;
            match branches.iter_mut().find(|other| other.repository == root && other.branch == plan.branch) {
                Some(earlier) => *earlier = plan,
                None => branches.push(plan),
            }
        }
        Ok(())
    }

    fn so_far(&self, merges: &Merges, branch: &str) -> Result<Integrated> {
        let repository = self.repository.root().to_owned();
        let mut plans = merges.branches.iter();
        if let Some(plan) = plans.find(|plan| plan.repository == repository && plan.branch == branch) {
            return Ok(plan.clone());
        }
        let from = tip_of(self.git, branch)?;
        let is_checked_out = current_branch(self.git)?.as_deref() == Some(branch);
        let (branch, to) = (branch.to_owned(), from.clone());
        Ok(Integrated { repository, branch, from, to, is_checked_out, ..Integrated::default() })
    }

    fn add_to_branch(
        &self,
        plan: &mut Integrated,
        work: &[Taken],
        selection: &Selection,
        added: &mut Added,
    ) -> Result<()> {
        let (git, onto) = (self.git, plan.to.clone());
        let names = Vec::from_iter(work.iter().map(|taken| taken.worktree.name.clone()));
        let new_names = Vec::from_iter(names.iter().filter(|name| !plan.worktrees.contains(name)).cloned());
        plan.unfinished.extend(new_names.iter().filter(|name| !selection.has_passed(name)).cloned());
        plan.worktrees.extend(new_names);
        let tips = work.iter().flat_map(|taken| &taken.tips).map(String::as_str);
        let list = ["rev-list"].into_iter().chain(tips).chain(["--not", &onto, "--"]);
        let new = git.call(&Vec::from_iter(list)).line()?;
        if new.is_empty() {
            return Ok(());
        }
        self.work.require_open()?;
        let expected = &self.all.how.commits;
        let is_unexpected = |tip: &&String| !expected.is_empty() && !expected.contains(tip);
        if let Some(tip) = work.iter().flat_map(|taken| &taken.tips).find(is_unexpected) {
            return Err(IntegrateError::OtherCommit(tip.clone()));
        }
        for other in self.other_tasks_among(&new)? {
            added.brings.push(other.name().to_owned());
            added
                .merges
                .closes
                .extend((other.work().count() == 1 && !other.has_moved).then(|| other.clone()));
        }
        for taken in work {
            self.require_own_commits(taken, &onto)?;
            plan.unchecked.extend(self.unchecked(taken, &onto)?);
            plan.references.extend(taken.worktree.reference.clone());
        }
        let step = Step {
            repository: plan.repository.clone(),
            branch: plan.branch.clone(),
            onto: onto.clone(),
            to: onto.clone(),
            run: self.work.run.id.clone(),
            worktrees: work.iter().map(|taken| taken.worktree.clone()).collect(),
            has_passed: names.iter().all(|name| selection.has_passed(name)),
        };
        let (to, is_new_merge) = self.combine(&step, work)?;
        selection.require_other_files(git, self.repository.root(), &to)?;

        let top = Repository::top(git, self.repository);
        let mut change = Change::between(top, &onto, &to)?;
        // The files that a killed merge has left half way can only be told by the whole result.
        if !fast_forward::was_killed(self.repository) {
            change.require_room(top, plan, &BTreeSet::new())?;
        }
        added.merges.accepted.extend(self.accept_protected_files(&change.all_files(), &onto, &to)?);
        if onto != plan.from {
            change = Change::between(top, &plan.from, &to)?;
        }
        let mask = |path: &PathBuf| self.broker.masker().mask(&path.to_string_lossy());
        plan.files = change.all_files().iter().map(mask).collect();
        plan.submodules = change.moves.iter().map(|one| mask(&one.at)).collect();
        plan.tasks.push(self.work.name());
        plan.is_new_merge |= is_new_merge;
        plan.to.clone_from(&to);
        added.steps.push(Step { to, ..step });
        Ok(())
    }

    /// The open tasks of other runs that have their work among `commits`, as after a conflict with them was
    /// resolved. It fails for one that was discarded.
    fn other_tasks_among(&self, commits: &str) -> Result<Vec<&Task>> {
        let mut open = Vec::new();
        for task in self.all.tasks.all().iter().filter(|task| task.run.id != self.work.run.id) {
            // Two runs that do the same in the same second make the same commit.
            let is_own = |id: &str| self.work.run.commits.iter().any(|own| !own.is_start && own.id == id);
            let is_held = |id: &str| !is_own(id) && commits.lines().any(|commit| commit == id);
            if !task.work().any(|worktree| is_held(&worktree.commit)) {
                continue;
            }
            if matches!(task.record.closed, Some((_, Closed::Discarded))) {
                let reference = self.work.reference();
                return Err(IntegrateError::HoldsDiscarded { task: task.name().to_owned(), reference });
            }
            open.extend((task.state != TaskState::Integrated).then_some(task));
        }
        Ok(open)
    }

    /// Fails if the work would bring along commits of the user's that their branch, at `from`, does not have.
    fn require_own_commits(&self, taken: &Taken, from: &str) -> Result<()> {
        let git = self.git;
        for tip in &taken.tips {
            if let Some(base) = dropped_base(git, &self.work.run, &taken.worktree.repository, tip, from)? {
                let listed = git.call(&["rev-list", "--oneline", "-20", base, "--not", from, "--"]).line()?;
                let listed = printable(&self.broker.masker().mask(&listed));
                return Err(IntegrateError::DroppedCommits {
                    into: printable_line(&taken.into),
                    commits: listed.lines().map(|line| format!("\n  {line}")).collect(),
                    base: base.to_owned(),
                    branch: branch::name(&self.work.run, &taken.worktree.name),
                });
            }
        }
        Ok(())
    }

    /// The commits on a worktree's branch that no check has seen. `None` if the branch is as the run left it,
    /// or the commit `from` has all that differs.
    fn unchecked(&self, taken: &Taken, from: &str) -> Result<Option<Unchecked>> {
        let (git, checked) = (self.git, branch::left_by_run(&self.work.run, taken.worktree));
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
            branch: branch::name(&self.work.run, &taken.worktree.name),
            commits: commits.lines().map(|line| self.broker.masker().mask(line)).collect(),
        }))
    }

    /// The commit that has all the work, and whether it had to be made.
    fn combine(&self, step: &Step, work: &[Taken]) -> Result<(String, bool)> {
        let (git, Step { branch, onto: from, .. }) = (self.git, step);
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
            if is_build(&self.work.run) {
                let (branch, run) = (printable_line(branch), self.work.run.id.clone());
                return Err(IntegrateError::BuildOutdated { branch, run });
            }
            if self.all.how.fast_forward_only {
                return Err(IntegrateError::Moved(printable_line(branch)));
            }
            let merge = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &result, tip];
            let merged = git.call(&merge).output()?;
            if merged.exit == 1 {
                let mask = |path: &PathBuf| self.broker.masker().mask(&path.to_string_lossy());
                return Err(IntegrateError::Conflict {
                    files: merged.paths()?.iter().skip(1).map(mask).collect(),
                    reference: worktree.reference.clone().unwrap_or_default(),
                    step: step.clone().into(),
                });
            }
            let message = match &self.work.task {
                Some(task) => task_merge_message(task.goal()),
                None => merge_message(&self.work.run.purpose, &worktree.name),
            };
            let signing =
                if self.all.how.is_dry_run { "--no-gpg-sign" } else { git.signing_option("".as_ref())? };
            let tree = merged.checked()?.text()?;
            let tree = tree.trim_end_matches('\0');
            let make = git.call(&["commit-tree", signing, "-p", &result, "-p", tip, "-m", &message, tree]);
            (result, is_new) = (make.line()?, true);
        }
        Ok((result, is_new))
    }

    /// Asks before files change that other tools act on, and gives those. A commit can hold such a file although no
    /// command could write it.
    fn accept_protected_files(&self, files: &[PathBuf], from: &str, to: &str) -> Result<Vec<PathBuf>> {
        let (Integrator { how, stop, .. }, mut protected) = (self.all, Vec::new());
        for file in files {
            protected.extend(self.broker.is_protected(self.repository, file)?.then(|| file.clone()));
        }
        let (files, range) = (named(&protected), format!("{from:.12} {to:.12}"));
        let confirm =
            || self.broker.confirm(&Need::ProtectedFiles(&files), &format!("git merge {range}"), stop);
        if protected.is_empty() || how.accepts_protected_files || !how.is_dry_run && confirm()? {
            return Ok(protected);
        }
        Err(IntegrateError::ProtectedFiles { files, range })
    }
}

/// Whether this is a run of `hobble build`, or of an edited copy of its graph.
fn is_build(run: &Run) -> bool {
    matches!(&run.purpose, Purpose::Graph(source) if &*source.name == "build")
        && run.nodes.named(CATCH_UP).is_some()
}
