//! Which back end a run gets, and the user's say in that.

use hobble_policy::{Limits, Remembered};
use hobble_sandbox::{Backend, Gap, Plan, Refusal, Sandbox, Use};

use crate::{Broker, BrokerError, Machine, Scratch, Stop, User, plans};

impl Machine {
    /// Starts a sandbox with nothing in it, unless one has been started. So work that cannot run here fails
    /// before it begins, and the user is asked once.
    pub fn settle_backend(&self, user: Option<&dyn User>, stop: &Stop) -> Result<Backend, BrokerError> {
        if self.backend.made().is_none() {
            let scratch = Scratch::new(&self.places)?;
            let plan = Plan {
                mounts: plans::programs(),
                tmp: scratch.tmp(),
                tmp_use: Use::Anything,
                hosts: Vec::new(),
                limits: Limits::default(),
                upstream: None,
                socket: None,
            };
            self.start_sandbox(plan, user, stop)?;
        }
        self.backend.made().ok_or(BrokerError::Machine("no sandbox was chosen"))
    }

    /// False until a back end is known.
    pub(crate) fn has_gap(&self, gap: Gap) -> bool {
        self.backend.made().is_some_and(|backend| backend.has(gap))
    }

    pub(crate) fn start_sandbox(
        &self,
        plan: Plan,
        user: Option<&dyn User>,
        stop: &Stop,
    ) -> Result<Sandbox, BrokerError> {
        let sandbox =
            Sandbox::start(plan, &self.backend, &|refusal| self.accepts_landlock(refusal, user, stop))?;
        let switch = sandbox.kill_switch();
        stop.on_trigger(move || switch.pull());
        Ok(sandbox)
    }

    fn accepts_landlock(&self, refusal: &Refusal, user: Option<&dyn User>, stop: &Stop) -> bool {
        if self.settings.allow_landlock
            || Remembered::load(&self.places).is_ok_and(|said| said.allow_landlock)
        {
            return true;
        }
        let question = format!("{refusal}\nUse it from now on, whenever namespaces are refused?");
        let agrees = user.is_some_and(|user| user.agrees(&question, stop));
        if agrees {
            // A yes that cannot be stored holds for this run, and is asked for again.
            let _ = Remembered::change(&self.places, |said| said.allow_landlock = true);
        }
        agrees
    }
}

impl Broker<'_> {
    /// Once in a run, before its first command.
    pub(crate) fn announce_backend(&self) -> Result<(), BrokerError> {
        let Some(text) = self.machine.backend.made().and_then(Backend::announcement) else { return Ok(()) };
        let mut recorded = Ok(());
        self.backend_announced.call_once(|| recorded = self.gap(&text));
        recorded
    }
}
