//! An attempt in a worktree, and the merging of worktrees.

use hobble_broker::Session;
use hobble_checkouts::{CheckoutError, Conflict};
use hobble_graph::Work;
use hobble_journal::Fault;
use hobble_policy::Explain;

use super::{Attempt, AttemptFailure, Verdict};

impl Attempt<'_> {
    /// Makes an attempt in a worktree. Its work is collected however it ends, and it has not passed unless
    /// that could be done.
    pub(super) fn in_worktree(&mut self, worktree: &str) -> Verdict {
        let checkouts = &self.shared.checkouts;
        let _occupant = checkouts.occupy(worktree)?;
        self.job.workspace = checkouts.enter(worktree, self.stop).map_err(|error| self.not_entered(error))?;
        let result = self.merge(worktree).and_then(|()| match self.live.attendance {
            Some(attendance) if self.job.is_attended => self.attend(attendance, worktree),
            _ => self.between_points(),
        });
        let collected = checkouts.collect(worktree);
        result.and_then(|basis| Ok(collected.map(|()| basis)?))
    }

    fn not_entered(&self, error: CheckoutError) -> AttemptFailure {
        let CheckoutError::Setup { name, exit, output } = &error else { return error.into() };
        let setup = self.live.graph().worktrees.get(name).and_then(|worktree| worktree.setup.as_ref());
        let hint = setup.and_then(|setup| setup.hint_after(&self.job.values, *exit, output));
        AttemptFailure::from(error).hinting(hint)
    }

    /// Merges each source of a `merge` node, or what a revision asks for.
    fn merge(&mut self, into: &str) -> Result<(), AttemptFailure> {
        let (sources, has_agent) = match &self.node.work {
            Work::Merge { sources, prompt, .. } => (sources.clone(), prompt.is_some()),
            _ => (Vec::from_iter(self.job.merge.clone()), !self.so_far.is_recheck),
        };
        let checkouts = &self.shared.checkouts;
        for from in &sources {
            let Some(conflict) = checkouts.merge(into, from, &self.job.name, self.stop)? else { continue };
            let resolved = if has_agent { self.resolve(&conflict) } else { Err(conflict.error().into()) };
            match resolved {
                Ok(()) => checkouts.conclude(&conflict)?,
                Err(_) => checkouts.abandon(&conflict)?,
            }
            resolved?;
        }
        Ok(())
    }

    fn resolve(&mut self, conflict: &Conflict) -> Result<(), AttemptFailure> {
        let mut session = Session::open(self.live.broker, self.scope(), self.stop)?;
        let cwd = session.workspace().to_owned();
        let asked =
            self.stop.within(self.node.timeout, || self.ask_agent(&mut session, &cwd, Some(conflict)));
        drop(session);
        self.save_the_end()?;
        asked
    }
}

impl From<CheckoutError> for AttemptFailure {
    fn from(error: CheckoutError) -> Self {
        match error {
            CheckoutError::Broker(error) => error.into(),
            CheckoutError::Unresolved { .. } | CheckoutError::GivenUp(_) => {
                Self::new(Fault::ResultMismatch, error.explain())
            }
            error => Self::new(Fault::RunError, error.explain()),
        }
    }
}
