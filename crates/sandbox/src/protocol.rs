//! What hobble and its helper say to each other.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hobble_policy::Limit;
use serde::{Deserialize, Serialize};

use crate::Mount;
use crate::proof::Challenge;
use crate::refusal::Stumbled;
use crate::stage::Rule;

#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    /// Parents come before what is mounted inside them.
    pub(crate) mounts: Vec<Mount>,
    /// The same plan, for a back end with no root of its own.
    pub(crate) rules: Vec<Rule>,
    /// A private folder on the host, for a back end that needs one.
    #[serde(with = "any_path")]
    pub(crate) stage: PathBuf,
    /// Where commands find their temporary folder.
    #[serde(with = "any_path")]
    pub(crate) tmp: PathBuf,
    pub(crate) socket: Option<PathBuf>,
    pub(crate) challenge: Challenge,
    pub(crate) ceilings: Ceilings,
    /// Whether macOS may check certificates for commands.
    pub(crate) trustd: bool,
}

/// For all of a sandbox's processes together.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ceilings {
    pub(crate) memory: u64,
    pub(crate) processes: u64,
    pub(crate) tmp: u64,
}

/// Each comes with a socket for its answer.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Run(Command),
    /// For a TCP socket in the sandbox's network.
    Socket {
        ipv6: bool,
    },
}

/// Comes with the proxy's listener, then the socket's if the plan has one.
pub(crate) type Ready = Result<(), Failure>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// The machine does not allow namespaces.
    Refused(Stumbled, String),
    /// The back end is not on this machine.
    Missing {
        cause: String,
        fix: String,
    },
    Step(String),
}

/// A program to start inside. The socket for its [`Exit`] is followed by its descriptors from 0 up.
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

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ended {
    /// As a shell reports it.
    pub code: i32,
    /// The limit at which the sandbox's processes were killed, since the last command ended.
    pub limit: Option<Limit>,
    /// Whether any other process is still running in the sandbox.
    pub has_company: bool,
}

/// Or why the program did not start.
pub(crate) type Exit = Result<Ended, String>;

/// Serde refuses a path that is not UTF-8, and an agent chooses the names in a workspace.
pub(crate) mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// Text is several times quicker to send than a list of bytes.
    #[derive(Serialize, Deserialize)]
    enum Spelling {
        Text(String),
        Bytes(OsString),
    }

    pub(crate) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        OsString::from(path).into_string().map_or_else(Spelling::Bytes, Spelling::Text).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(match Spelling::deserialize(deserializer)? {
            Spelling::Text(text) => text.into(),
            Spelling::Bytes(bytes) => bytes.into(),
        })
    }
}
