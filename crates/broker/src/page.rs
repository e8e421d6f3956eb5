//! Where the dashboard can be reached.

use std::fs::{File, TryLockError};
use std::io;
use std::sync::atomic::{AtomicU16, Ordering};

use hobble_journal::{QuestionId, RunId};
use hobble_policy::{DashboardUrl, Places};
use serde::{Deserialize, Serialize};

use crate::Machine;

pub const DEFAULT_PORT: u16 = 8642;

/// That of this process's own dashboard, if it has one.
static OWN_PORT: AtomicU16 = AtomicU16::new(DEFAULT_PORT);

pub fn note_own_port(port: u16) {
    OWN_PORT.store(port, Ordering::Relaxed);
}

/// The addresses of one server process.
#[derive(Clone, Deserialize, Serialize)]
pub struct Served {
    pub port: u16,
    /// A random name under `.localhost`, chosen once the port is bound, so no other program has served it.
    pub name: String,
    /// The user's `dashboard_url`, if this process answers for it.
    pub public: Option<DashboardUrl>,
}

impl Served {
    /// Where a browser on this machine signs in.
    pub fn origin(&self) -> String {
        match self.port {
            80 => format!("http://{}", self.name),
            port => format!("http://{}:{port}", self.name),
        }
    }
}

/// The user's `hobble serve`, if one is running.
pub fn served(places: &Places) -> Option<Served> {
    let file = File::open(places.dashboard().join("port")).ok()?;
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(())?;
    serde_json::from_str(&io::read_to_string(file).ok()?).ok()
}

/// A link to a run's page, or to one of its questions. It signs nobody in, so it may leave the machine. It names
/// no server process, so it outlasts a restart: 127.0.0.1 leads a browser on to the one that is running.
pub fn page_link(machine: &Machine, run: &RunId, question: Option<QuestionId>) -> String {
    let port = served(&machine.places).map_or_else(|| OWN_PORT.load(Ordering::Relaxed), |served| served.port);
    let local = format!("http://127.0.0.1:{port}");
    let origin = machine.settings.dashboard_url.as_ref().map_or(local.as_str(), DashboardUrl::origin);
    let query = question.map(|question| format!("?question={question}")).unwrap_or_default();
    format!("{origin}/run/{run}/{query}")
}
