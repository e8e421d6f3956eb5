//! The browsers that are signed in. Each is a file with its key, so any hobble process can list them, and deleting
//! one signs it out. A file's time is that of its last use.
//!
//! A sign-in at a server process's own origin ends with that process, which keeps the file locked to show that.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::SystemTime;

use hobble_policy::{Places, create_private_dir, printable_line, random_name};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::Admitted;
use crate::error::HttpError;
use crate::keys::Key;
use crate::server::State;
use crate::{Keys, WebError};

/// How long a device stays signed in without being used.
const IDLE_LIFE_SECONDS: i64 = 30 * 24 * 3600;
const ID_DIGITS: usize = 8;

pub struct Devices {
    pub(crate) folder: PathBuf,
}

#[derive(Serialize)]
pub struct Device {
    pub id: String,
    /// Such as `Safari on iPhone`.
    pub browser: String,
    pub origin: String,
    pub signed_in: Timestamp,
    pub last_used: Timestamp,
}

impl Device {
    /// Whether it signed in at a server process's own origin, and not at the user's `dashboard_url`.
    pub fn is_local(&self) -> bool {
        !self.origin.starts_with("https:")
    }
}

#[derive(Deserialize, Serialize)]
struct Stored {
    browser: String,
    origin: String,
    signed_in: Timestamp,
    key: String,
}

pub(crate) struct Added {
    pub(crate) id: String,
    pub(crate) key: String,
    pub(crate) lock: File,
}

impl Devices {
    pub fn new(places: &Places) -> Self {
        Self { folder: Keys::new(places).folder.join("devices") }
    }

    /// Oldest first. It deletes those whose sign-in has ended.
    pub fn list(&self) -> Result<Vec<Device>, WebError> {
        self.at(|| {
            create_private_dir(&self.folder)?;
            let mut devices = Vec::new();
            for entry in fs::read_dir(&self.folder)? {
                let id = entry?.file_name().to_string_lossy().into_owned();
                let Some((device, _)) = self.read(&id) else { continue };
                if is_idle(&device) || (device.is_local() && !self.is_held(&id)) {
                    self.remove(&id)?;
                } else {
                    devices.push(device);
                }
            }
            devices.sort_by_key(|device| device.signed_in);
            Ok(devices)
        })
    }

    pub fn sign_out(&self, id: &str) -> Result<(), WebError> {
        self.at(|| self.remove(id))?.then_some(()).ok_or_else(|| WebError::NoDevice(printable_line(id)))
    }

    pub(crate) fn add(&self, origin: &str, user_agent: &str) -> Result<Added, WebError> {
        self.list()?;
        self.at(|| {
            let (id, key) = (format!("{:.ID_DIGITS$}", random_name()?), random_name()? + &random_name()?);
            let (browser, signed_in) = (browser_name(user_agent), Timestamp::now());
            let file = tempfile::NamedTempFile::new_in(&self.folder)?;
            serde_json::to_writer(
                &file,
                &Stored { browser, origin: origin.into(), signed_in, key: key.clone() },
            )?;
            file.as_file().lock()?;
            Ok(Added { lock: file.persist_noclobber(self.folder.join(&id))?, id, key })
        })
    }

    /// The key of a device that is signed in at `origin`. It is read for each request, so a sign-out holds at once.
    pub(crate) fn key(&self, id: &str, origin: &str) -> Option<Key> {
        let (_, key) = self.read(id).filter(|(device, _)| device.origin == origin && !is_idle(device))?;
        Some(key)
    }

    /// A failure only lets the sign-in end sooner.
    pub(crate) fn note_use(&self, id: &str) {
        if let Some(file) = self.open(id) {
            let _ = file.set_modified(SystemTime::now());
        }
    }

    fn read(&self, id: &str) -> Option<(Device, Key)> {
        let file = self.open(id)?;
        let last_used = Timestamp::try_from(file.metadata().ok()?.modified().ok()?).ok()?;
        let Stored { browser, origin, signed_in, key } =
            serde_json::from_str(&io::read_to_string(file).ok()?).ok()?;
        let device = Device { id: id.to_owned(), browser, origin, signed_in, last_used };
        Some((device, key.into_bytes().try_into().ok()?))
    }

    fn is_held(&self, id: &str) -> bool {
        self.open(id).is_some_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether there was such a device.
    fn remove(&self, id: &str) -> io::Result<bool> {
        match self.path(id).map(fs::remove_file) {
            Some(Ok(())) => Ok(true),
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(false),
        }
    }

    fn open(&self, id: &str) -> Option<File> {
        File::open(self.path(id)?).ok()
    }

    /// An id comes from a request, so nothing else may become a path.
    fn path(&self, id: &str) -> Option<PathBuf> {
        (id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| self.folder.join(id))
    }

    fn at<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Result<T, WebError> {
        work().map_err(|cause| WebError::Files { path: self.folder.clone(), cause })
    }
}

fn is_idle(device: &Device) -> bool {
    Timestamp::now().as_second() - device.last_used.as_second() > IDLE_LIFE_SECONDS
}

/// Only these words are kept of the header. Each browser also names those that it descends from, so order counts.
fn browser_name(user_agent: &str) -> String {
    const BROWSERS: [(&str, &str); 6] = [
        ("Edg", "Edge"),
        ("Firefox", "Firefox"),
        ("FxiOS", "Firefox"),
        ("Chrome", "Chrome"),
        ("CriOS", "Chrome"),
        ("Safari", "Safari"),
    ];
    let browser =
        BROWSERS.iter().find(|(mark, _)| user_agent.contains(mark)).map_or("A browser", |found| found.1);
    let systems = ["iPhone", "iPad", "Android", "Windows", "Mac", "Linux"];
    match systems.iter().find(|system| user_agent.contains(**system)) {
        Some(system) => format!("{browser} on {system}"),
        None => browser.to_owned(),
    }
}

/// The route that lists them.
pub(crate) fn view(state: &State, request: &Admitted) -> Result<Value, HttpError> {
    Ok(json!({"devices": state.access.devices.list()?, "own": request.device}))
}

/// The route that signs one out.
pub(crate) fn sign_out(state: &State, request: &Admitted) -> Result<Value, HttpError> {
    #[derive(Deserialize)]
    struct Body {
        id: String,
    }
    match state.access.devices.sign_out(&request.json::<Body>()?.id) {
        Err(error @ WebError::NoDevice(_)) => Err(HttpError(404, error.to_string())),
        other => Ok(other.map(|()| json!({}))?),
    }
}
