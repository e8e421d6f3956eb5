//! What hobble and its helper say to each other.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Mount;
use crate::proof::Challenge;

#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    /// Parents come before what is mounted inside them.
    pub(crate) mounts: Vec<Mount>,
    pub(crate) socket: Option<PathBuf>,
    pub(crate) challenge: Challenge,
}

/// Comes with the proxy's listener, then the socket's if the plan has one.
pub(crate) type Ready = Result<(), Failure>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    NoNamespaces(String),
    Step(String),
}

/// A program to start inside. It comes with a socket for its [`Exit`], then its descriptors from 0 up.
/// Closing that socket kills its process group.
#[derive(Serialize, Deserialize)]
pub struct Command {
    pub program: String,
    pub args: Vec<String>,
    #[serde(with = "any_path")]
    pub cwd: PathBuf,
    /// Its whole environment, apart from the proxy's address.
    pub env: BTreeMap<String, String>,
}

/// The exit code as a shell reports it, or why the program did not start.
pub(crate) type Exit = Result<i32, String>;

/// Serde refuses a path that is not UTF-8, and an agent chooses the names in a workspace.
pub(crate) mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
