//! Listening, with a thread for each connection.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, RwLock};
use std::thread;
use std::time::Duration;

use hobble_broker::{Machine, Stop, StopReason};
use hobble_journal::RunId;
use hobble_policy::random_name;
use hobble_policy::{Places, create_private_dir};

use crate::access::Door;
use crate::cards::Cards;
use crate::error::Failure;
use crate::http::{Request, Response};
use crate::{Keys, WebError, routes};

const DEFAULT_PORT: u16 = 8642;
const MAX_CONNECTIONS: usize = 256;
/// For an open page to fetch how the run ended, before the run's own server goes.
const LAST_LOOK: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Host {
    /// `hobble serve`.
    Serve,
    /// A run's own process, which may end at any moment, and so takes on no other work.
    Run,
}

/// Serves until the process ends. Dropping it stops the runs that it resumed, and waits for them and for an undo.
pub struct Dashboard {
    state: Arc<State>,
    _claim: Option<File>,
}

pub(crate) struct State {
    pub(crate) machine: Machine,
    pub(crate) door: Door,
    pub(crate) cards: Cards,
    /// The run whose routes are also at the root.
    pub(crate) main_run: Option<RunId>,
    pub(crate) host: Host,
    pub(crate) stop: Stop,
    /// Shared by all work that must not be cut short.
    work: RwLock<()>,
    /// Each open stream of events holds a copy.
    pub(crate) audience: Arc<()>,
    /// Undos go one by one, so that a repeated one finds its plan stale.
    pub(crate) undoing: Mutex<()>,
}

impl State {
    /// The process lasts while this is held.
    pub(crate) fn begin_work(&self) -> Result<impl Sized, Failure> {
        if self.host == Host::Run {
            return Err(Failure::new(
                409,
                "this page ends with its run, so it cannot do that\nhint: use `hobble serve`",
            ));
        }
        let held = self.work.try_read().ok().filter(|_| self.stop.reason().is_none());
        held.ok_or_else(|| Failure::new(503, "the dashboard is stopping"))
    }

    /// With the settings as they are now.
    pub(crate) fn fresh_machine(&self) -> Result<Machine, Failure> {
        Ok(Machine::load(self.machine.environment.clone())?)
    }
}

pub(crate) fn folder(places: &Places) -> PathBuf {
    places.journals().join("dashboard")
}

impl Dashboard {
    /// The port of the user's `hobble serve`, if one is running.
    pub fn running(places: &Places) -> Option<u16> {
        let file = File::open(folder(places).join("port")).ok()?;
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(())?;
        io::read_to_string(file).ok()?.parse().ok()
    }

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
        let claim = claim.map_err(|cause| WebError::Files { path: folder(places), cause })?.flatten();
        let state = Arc::new(State {
            door: Door { keys: Keys::new(places), port, challenge: random_name().map_err(failed)? },
            cards: Cards::new(places),
            main_run: run.cloned(),
            host,
            stop: Stop::default(),
            work: RwLock::default(),
            audience: Arc::default(),
            undoing: Mutex::default(),
            machine,
        });
        let shared = state.clone();
        thread::Builder::new().spawn(move || accept(&listener, &shared)).map_err(failed)?;
        Ok(Self { state, _claim: claim })
    }

    pub fn port(&self) -> u16 {
        self.state.door.port
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        self.state.stop.trigger(StopReason::Cancelled);
        drop(self.state.work.write());
        if self.state.host == Host::Run && Arc::strong_count(&self.state.audience) > 1 {
            thread::sleep(LAST_LOOK);
        }
    }
}

/// Tells other hobble processes where to link to. `None` if another `hobble serve` does.
fn claim(places: &Places, port: u16) -> io::Result<Option<File>> {
    create_private_dir(&folder(places))?;
    let mut file = fs::OpenOptions::new().append(true).create(true).open(folder(places).join("port"))?;
    if file.try_lock().is_err() {
        return Ok(None);
    }
    file.set_len(0)?;
    file.write_all(port.to_string().as_bytes())?;
    Ok(Some(file))
}

fn accept(listener: &TcpListener, state: &Arc<State>) {
    // A resumed run plans on its connection's thread, so that gets as much stack as a main thread.
    let builder = || thread::Builder::new().stack_size(8 << 20);
    loop {
        match listener.accept() {
            Ok((stream, _)) if Arc::strong_count(state) < MAX_CONNECTIONS => {
                let state = state.clone();
                let _ = builder().spawn(move || serve(&state, &stream));
            }
            Ok(_) => {}
            // Such as too many open files, which would otherwise be tried again without a pause.
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}

fn serve(state: &State, stream: &TcpStream) {
    let response = Request::read(stream).and_then(|request| routes::handle(state, &request, stream));
    if let Some(response) = response.unwrap_or_else(|failure| Some(Response::from(failure))) {
        let _ = response.send(stream);
    }
}
