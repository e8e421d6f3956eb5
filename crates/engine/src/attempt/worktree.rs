//! An attempt in a worktree, and the merging of worktrees.

use hobble_broker::{Session, Stop};
use hobble_checkouts::{CheckoutError, Conflict};
use hobble_graph::Work;
use hobble_journal::{Basis, Fault, Moment};
use hobble_policy::{Explain, random_name};

use super::{AttemptFailure, Attempted, Attempts, Job};

impl Attempts<'_> {
    /// Makes an attempt in a worktree. Its work is collected however it ends, and it has not passed unless
    /// that could be done.
    pub(super) fn in_worktree(
        &self,
        worktree: &str,
        job: &Job,
        stop: &Stop,
        so_far: &mut Attempted,
    ) -> Result<Basis, AttemptFailure> {
        let _occupant = self.checkouts.occupy(worktree)?;
        let job = Job { workspace: self.checkouts.enter(worktree, stop)?, ..job.clone() };
        let result =
            self.merge(worktree, &job, stop, so_far).and_then(|()| self.between_points(&job, stop, so_far));
        let collected = self.checkouts.collect(worktree);
        result.and_then(|basis| Ok(collected.map(|()| basis)?))
    }

    /// Merges each source of a `merge` node. Other nodes have none.
    fn merge(
        &self,
        into: &str,
        job: &Job,
        stop: &Stop,
        so_far: &mut Attempted,
    ) -> Result<(), AttemptFailure> {
        let Work::Merge { sources, prompt, .. } = &self.node(job.node).work else { return Ok(()) };
        for from in sources {
            let Some(conflict) = self.checkouts.merge(into, from, &job.name, stop)? else { continue };
            let resolved = match prompt {
                Some(_) => self.resolve(&conflict, job, stop, so_far),
                None => Err(conflict.error().into()),
            };
            match resolved {
                Ok(()) => self.checkouts.conclude(&conflict)?,
                Err(_) => self.checkouts.abandon(&conflict)?,
            }
            resolved?;
        }
        Ok(())
    }

    /// Has an agent resolve a conflict, always in a new conversation, since a merge that was cut short starts
    /// over.
    fn resolve(
        &self,
        conflict: &Conflict,
        job: &Job,
        stop: &Stop,
        so_far: &mut Attempted,
    ) -> Result<(), AttemptFailure> {
        let prompt = format!("{}\n\n{}", job.prompt, conflict.instructions());
        let name = format!("{}-{:.8}", job.conversation.as_deref().unwrap_or_default(), random_name()?);
        let job = Job { prompt, conversation: Some(name), ..job.clone() };
        let mut session = Session::open(self.live.broker, self.scope(&job), stop)?;
        let cwd = session.workspace().to_owned();
        let ask = || self.ask_agent(&job, &mut session, &cwd, so_far);
        let asked = stop.within(self.node(job.node).timeout, ask);
        drop(session);
        self.live.broker.save_point_after(&job.workspace, Moment::NodeEnd { node: job.name.clone() })?;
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
