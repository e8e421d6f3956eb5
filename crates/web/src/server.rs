//! The dashboard's life: it takes a port on the loopback address, shares one [`State`] among its requests, and
//! at its end waits for the work that they began.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use hobble_broker::{DEFAULT_PORT, Machine, Stop, StopReason, note_own_port};
use hobble_journal::RunId;
use hobble_policy::{Hinted, Places, create_private_dir, random_name};
use parking_lot::{Mutex, RwLock};

use crate::access::Access;
use crate::cards::Cards;
use crate::error::HttpError;
use crate::inbox::Inbox;
use crate::{Keys, WebError, connection};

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
        let wanted = port.unwrap_or(DEFAULT_PORT);
        let failed = |cause| WebError::Listen { port: wanted, cause };
        let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && port.is_none() => {
                TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            }
            bound => bound,
        };
        let listener = listener.map_err(failed)?;
        let (places, port) = (&machine.places, listener.local_addr().map_err(failed)?.port());
        let claim = (host == Host::Serve).then(|| claim(places, port)).transpose();
        let claim = claim.map_err(|cause| WebError::Files { path: places.dashboard(), cause })?.flatten();
        let state = Arc::new(State {
            access: Access { keys: Keys::new(places), port, challenge: random_name().map_err(failed)? },
            cards: Cards::new(places),
            inbox: Inbox::default(),
            main_run: run.cloned(),
            host,
            stop: Stop::default(),
            work: RwLock::default(),
            streams: Arc::default(),
            undoing: Mutex::default(),
            machine,
        });
        connection::serve(listener, state.clone()).map_err(failed)?;
        note_own_port(port);
        Ok(Self { state, _claim: claim })
    }

    pub fn port(&self) -> u16 {
        self.state.access.port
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

/// Tells other hobble processes where to link to. `None` if another `hobble serve` does.
fn claim(places: &Places, port: u16) -> io::Result<Option<File>> {
    create_private_dir(&places.dashboard())?;
    let mut file = fs::OpenOptions::new().append(true).create(true).open(places.dashboard().join("port"))?;
    if file.try_lock().is_err() {
        return Ok(None);
    }
    file.set_len(0)?;
    file.write_all(port.to_string().as_bytes())?;
    Ok(Some(file))
}
