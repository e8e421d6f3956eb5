//! Moving the user's branches, as one run with a restore point before it. Once a branch is touched, no signal stops
//! the rest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hobble_broker::{Broker, End, OwnGit, Start, with_run};
use hobble_history::Catalog;
use hobble_journal::Purpose;
use hobble_policy::printable_line;
use hobble_workspace::Workspace;

use super::obstacles::Change;
use super::{
    IntegrateError, Integrated, Integrator, Merges, Result, Work, current_branch, fast_forward, tip_of,
};
use crate::submodules::Repository;
use crate::{CheckoutError, exit, named};

impl Integrator<'_> {
    /// Fails if another run is working in a repository of `work`. It releases what a killed merge has locked there
    /// or in `project`.
    pub fn prepare(&self, project: &Path, work: &[Work]) -> Result<()> {
        let worktrees = work.iter().flat_map(|one| one.run.worktrees.values());
        let roots = BTreeSet::from_iter(worktrees.map(|worktree| &*worktree.repository));
        let catalog = Catalog::open(&self.machine.places)?;
        roots.iter().try_for_each(|root| catalog.require_idle(&Workspace::recorded(root), None))?;
        for root in BTreeSet::from_iter(roots.into_iter().chain([project])) {
            let repository = Workspace::recorded(root);
            if fast_forward::is_locked(&repository) {
                self.as_run(root, &[root], "a killed merge".to_owned(), |broker| {
                    fast_forward::recover(&broker.git(&repository)?).map(drop)
                })?;
            }
        }
        Ok(())
    }

    /// Nothing changes unless every task is as it was, and every branch is where it was and can take its work.
    pub fn apply(&self, merges: &Merges) -> Result<()> {
        let plans = Vec::from_iter(merges.branches.iter().filter(|plan| plan.from != plan.to));
        let Some(first) = plans.first() else { return Ok(()) };
        let roots = Vec::from_iter(plans.iter().map(|plan| &*plan.repository));
        self.as_run(&first.repository, &roots, merges.runs.join(", "), |broker| {
            // Ctrl-C can kill a sandbox while it starts, so all of them start before anything changes.
            let moves = plans.iter().map(|plan| BranchMove::new(broker, plan)).collect::<Result<Vec<_>>>()?;
            if self.stop.reason().is_some() {
                return Err(IntegrateError::Stopped);
            }
            let catalog = Catalog::open(&self.machine.places)?;
            for task in &merges.closes {
                if task.is_outdated(&catalog)? {
                    return Err(IntegrateError::TaskChanged(task.name().to_owned()));
                }
            }
            if !merges.accepted.is_empty() {
                broker.notice(None, &format!("with your yes, this changes {}", named(&merges.accepted)))?;
            }
            moves.iter().try_for_each(BranchMove::apply)?;
            for task in &merges.closes {
                task.record_merge(self.machine, broker.journal().id().to_string())?;
            }
            Ok(())
        })
    }

    fn as_run(
        &self,
        directory: &Path,
        roots: &[&Path],
        of: String,
        work: impl FnOnce(&Broker) -> Result<()>,
    ) -> Result<()> {
        let (machine, _exit) = (self.machine, exit::defer());
        let find = |root: &&Path| Workspace::find(root, &machine.places).map_err(CheckoutError::from);
        let repositories = roots.iter().map(find).collect::<Result<BTreeSet<_>, _>>()?;
        let require_idle = |own| -> Result<()> {
            let catalog = Catalog::open(&machine.places)?;
            Ok(repositories.iter().try_for_each(|one| catalog.require_idle(one, Option::as_ref(&own)))?)
        };
        require_idle(None)?;
        machine.settle_backend(Some(self.user), self.stop)?;
        let start = Start { directory, workspaces: Vec::from_iter(repositories.clone()), earlier: None };
        with_run(
            machine,
            self.user,
            start,
            |_| Purpose::Integrate { of: of.clone() },
            |broker| {
                // The second look is for a merge that starts at the same moment, whose lock would pass for a stale one.
                require_idle(Some(broker.journal().id().clone()))?;
                Ok((work(broker)?, End::Passed))
            },
        )
    }
}

/// A move that nothing is in the way of.
struct BranchMove<'a> {
    plan: &'a Integrated,
    git: OwnGit,
    change: Change,
    /// The files that a killed merge has been at.
    half_way: BTreeSet<PathBuf>,
}

impl<'a> BranchMove<'a> {
    fn new(broker: &Broker, plan: &'a Integrated) -> Result<Self> {
        let repository = Workspace::recorded(&plan.repository);
        let git = broker.git(&repository)?;
        if tip_of(&git, &plan.branch)? != plan.from {
            return Err(IntegrateError::MovedMeanwhile(printable_line(&plan.branch)));
        }
        let top = Repository::top(&git, &repository);
        let (change, mut half_way) = (Change::between(top, &plan.from, &plan.to)?, BTreeSet::new());
        if current_branch(&git)?.as_ref() == Some(&plan.branch) && fast_forward::recover(&git)? {
            half_way = fast_forward::half_way(&git, &repository, &change.files, &plan.to)?;
        }
        change.require_room(top, plan, &half_way)?;
        Ok(Self { plan, git: broker.git_for_checkout(&repository)?, change, half_way })
    }

    /// Moves the branch, and with it the files if it is checked out. Git itself refuses if the branch has moved, or
    /// a file is in the way, since the last look.
    fn apply(&self) -> Result<()> {
        let Self { plan: Integrated { repository, branch, from, to, .. }, git, change, half_way } = self;
        if current_branch(git)?.as_ref() != Some(branch) {
            let full = format!("refs/heads/{branch}");
            return Ok(git.call(&["update-ref", "-m", "hobble integrate", &full, to, from]).run()?);
        }
        let repository = Workspace::recorded(repository);
        fast_forward::fast_forward(git, &repository, to, half_way)?;
        change.moves.iter().try_for_each(|submodule| submodule.apply(Repository::top(git, &repository)))
    }
}
