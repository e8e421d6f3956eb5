//! A node's work sandbox, which is replaced when standing grants change what it is to show.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hobble_sandbox::Sandbox;

use crate::plans::{self, Layout};
use crate::session::start_covered;
use crate::{BrokerError, Reach, Scope, Session};

pub(crate) struct Work(Mutex<Current>);

struct Current {
    sandbox: Arc<Sandbox>,
    shown: Vec<PathBuf>,
    reach: Reach,
}

impl Work {
    pub(crate) fn new(sandbox: Sandbox, shown: Vec<PathBuf>, reach: Reach) -> Self {
        Self(Mutex::new(Current { sandbox: sandbox.into(), shown, reach }))
    }

    pub(crate) fn sandbox(&self) -> Arc<Sandbox> {
        self.current().sandbox.clone()
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Session<'_> {
    pub(crate) fn reach_now(&self) -> Reach {
        self.work.current().reach.clone()
    }

    /// Gives a remark if it was replaced. The old one ends with its last running command.
    pub(crate) fn renew_work(&self) -> Result<Option<&'static str>, BrokerError> {
        let (machine, mut current) = (self.machine(), self.work.current());
        let shown = self.site.shown_files();
        // A folder that has gone, or cannot be opened, leaves things as they are.
        let reach = self.scope.checked_reach(machine, &self.site);
        let reach = reach.unwrap_or_else(|_| current.reach.clone());
        if shown == current.shown && reach.read == current.reach.read {
            return Ok(None);
        }
        let scope = Scope { reach, ..self.scope.clone() };
        let (sandbox, _) =
            start_covered(self.broker, &scope, self.policy.terms.limits, self.stop, |layout| {
                let layout = Layout { shown: &shown, ..layout };
                Ok(plans::work(&layout, self.scratch.tmp()))
            })?;
        *current = Current { sandbox: sandbox.into(), shown, reach: scope.reach };
        Ok(Some(
            "the sandbox was started anew for a changed grant, so start again what ran in the background.",
        ))
    }
}
