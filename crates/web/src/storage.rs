//! A copy of what the page keeps in `localStorage`, such as unsent comments. Each server process has an origin of
//! its own, so a restart would otherwise lose them. An item is a file, so two servers undo nothing of each other's.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use hobble_policy::create_private_dir;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::access::Admitted;
use crate::error::HttpError;
use crate::server::State;

/// How long an item is kept after its last change.
const LIFE: Duration = Duration::from_hours(90 * 24);

#[derive(Deserialize, Serialize)]
struct Item {
    name: String,
    /// `None` removes the item.
    text: Option<String>,
}

pub(crate) fn load(state: &State) -> Result<Value, HttpError> {
    let mut items = Vec::<Item>::new();
    for entry in fs::read_dir(folder(state)?)?.flatten() {
        let changed = entry.metadata().and_then(|file| file.modified());
        if changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|age| age > LIFE)) {
            let _ = fs::remove_file(entry.path());
        } else if let Ok(bytes) = fs::read(entry.path()) {
            items.extend(serde_json::from_slice(&bytes).ok());
        }
    }
    Ok(json!(items))
}

pub(crate) fn save(state: &State, request: &Admitted) -> Result<Value, HttpError> {
    let (item, folder) = (request.json::<Item>()?, folder(state)?);
    let path = folder.join(hex::encode(Sha256::digest(&item.name)));
    if item.text.is_some() {
        let file = tempfile::NamedTempFile::new_in(&folder)?;
        fs::write(&file, json!(item).to_string())?;
        file.persist(path).map_err(|error| error.error)?;
    } else if let Err(error) = fs::remove_file(path)
        && error.kind() != ErrorKind::NotFound
    {
        return Err(error.into());
    }
    Ok(json!({}))
}

fn folder(state: &State) -> Result<PathBuf, HttpError> {
    let folder = state.machine.places.dashboard().join("storage-1");
    create_private_dir(&folder)?;
    Ok(folder)
}
