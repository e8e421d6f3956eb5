//! The dashboard's life: it takes a port on the loopback address, shares one [`State`] among its requests, and
//! at its end waits for the work that they began.

use std::fs::File;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use hobble_broker::{Machine, Served, Stop, StopReason, note_own_port};
use hobble_journal::RunId;
use hobble_policy::Hinted;
use parking_lot::{Mutex, RwLock};

use crate::access::Access;
use crate::cards::Cards;
use crate::diff::Diffs;
use crate::error::HttpError;
use crate::inbox::Inbox;
use crate::listeners::Listeners;
use crate::{WebError, connection};

/// Requests do a main thread's work, so their threads get as much stack.
pub(crate) const STACK_BYTES: usize = 8 << 20;
/// The time for an open page to fetch how the run ended, before the run's own server goes.
const LAST_LOOK: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Host {
    /// `hobble serve`.
    Serve,
    /// A run's own process, which may end at any moment, and so takes on no other work.
    Run,
}

/// Serves until the process ends. Dropping it waits for the work that must not be cut short, such as an undo.
pub struct Dashboard {
    state: Arc<State>,
    _claim: Option<File>,
}

pub(crate) struct State {
    pub(crate) machine: Machine,
    pub(crate) access: Access,
    pub(crate) cards: Cards,
    pub(crate) inbox: Inbox,
    pub(crate) diffs: Diffs,
    /// The run whose routes are also at the root.
    pub(crate) main_run: Option<RunId>,
    pub(crate) host: Host,
    pub(crate) stop: Stop,
    /// Shared by all work that must not be cut short.
    work: RwLock<()>,
    /// Counts the open streams of events, each of which holds a copy.
    pub(crate) streams: Arc<()>,
    /// Held during an undo. They go one by one, so that a repeated one finds its plan stale.
    pub(crate) undoing: Mutex<()>,
}

impl State {
    /// Begins work that must not be cut short. The process lasts while the result is held.
    pub(crate) fn begin_work(&self) -> Result<impl Sized, HttpError> {
        if self.host == Host::Run {
            let why = Hinted::new("this page ends with its run, so it cannot do that", "use `hobble serve`");
            return Err(HttpError::new(409, why));
        }
        let held = self.work.try_read();
        if held.is_none() || self.stop.reason().is_some() {
            return Err(HttpError::new(503, "the dashboard is stopping"));
        }
        Ok(held)
    }

    /// The machine, with the settings as they are now.
    pub(crate) fn fresh_machine(&self) -> Result<Machine, HttpError> {
        Ok(Machine::load(self.machine.environment.clone())?)
    }
}

impl Dashboard {
    pub fn start(
        machine: Machine,
        port: Option<u16>,
        host: Host,
        run: Option<&RunId>,
    ) -> Result<Self, WebError> {
        let mut listeners = Listeners::bind(port)?;
        let claim = if host == Host::Serve { listeners.claim(&machine)? } else { None };
        let (places, port) = (&machine.places, listeners.served.port);
        let failed = |cause| WebError::Listen { port, cause };
        let state = Arc::new(State {
            access: Access::new(places, listeners.served.clone()).map_err(failed)?,
            cards: Cards::new(places),
            inbox: Inbox::default(),
            diffs: Diffs::default(),
            main_run: run.cloned(),
            host,
            stop: Stop::default(),
            work: RwLock::default(),
            streams: Arc::default(),
            undoing: Mutex::default(),
            machine,
        });
        connection::serve(listeners, &state).map_err(failed)?;
        note_own_port(port);
        Ok(Self { state, _claim: claim })
    }

    pub fn served(&self) -> &Served {
        &self.state.access.served
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        self.state.stop.trigger(StopReason::Cancelled);
        drop(self.state.work.write());
        if self.state.host == Host::Run && Arc::strong_count(&self.state.streams) > 1 {
            thread::sleep(LAST_LOOK);
        }
    }
}
