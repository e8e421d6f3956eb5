//! A plan: all that one sandbox can see and reach, as data. It starts from nothing, so what a plan does not
//! name is not there. Every back end works from the same plan.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hobble_policy::{HostRule, Limits, real_path};
use serde::{Deserialize, Serialize};

use crate::protocol::any_path;
use crate::{Cache, Upstream};

/// Everything that a sandbox can see and reach. Beyond this it has only `/proc` and a minimal `/dev`.
pub struct Plan {
    /// The mounts, in any order. Of two at the same path, the later one counts.
    pub mounts: Vec<Mount>,
    /// The folder that becomes `/tmp`.
    pub tmp: PathBuf,
    pub tmp_use: Use,
    pub hosts: Vec<HostRule>,
    pub limits: Limits,
    pub upstream: Option<Upstream>,
    /// A Unix socket to make at this path inside, which hobble listens on.
    pub socket: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    #[serde(with = "any_path")]
    pub at: PathBuf,
    pub content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    /// A file or folder of the host, at a path with no link in it: a link that an agent swapped in after
    /// the plan was made must not be followed.
    Host {
        #[serde(with = "any_path")]
        source: PathBuf,
        writable: bool,
        usage: Use,
    },
    /// A folder of the host that can be written, without the host's copy changing.
    Overlay(#[serde(with = "any_path")] PathBuf),
    Cache(Cache),
    /// A read-only folder with nothing in it but further mounts.
    Frame,
    /// A writable, empty folder in memory.
    Memory(Use),
    File(String),
    Link(#[serde(with = "any_path")] PathBuf),
    /// Hides what is there under an empty, read-only file or folder. If a device and inode are given,
    /// it must be that very file.
    Hidden(Option<(u64, u64)>),
    /// The same, for something that may be gone by the time the sandbox starts.
    HiddenIfPresent,
    /// Makes what is there, or comes to be there, read-only. Nothing is created for it to lie on.
    ReadOnlyIfPresent,
    /// Shows what is at this path inside in the place of what is there, which stays as it is. Unless the stand-in
    /// is a mount of its own, it shows as a link, so that a program can replace it by renaming. Where that cannot
    /// be done, what is there is read-only.
    StandIn(#[serde(with = "any_path")] PathBuf),
    /// Whatever is put there is at once renamed, to end in [`QUARANTINED`].
    Forbidden,
}

pub const QUARANTINED: &str = ".quarantined";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Use {
    Anything,
    /// Nothing on it can be executed, and no link on it is followed.
    DataOnly,
    /// Nothing on it can be executed.
    DataAndLinks,
}

impl Content {
    /// The user's file or folder that it shows.
    pub fn source(&self) -> Option<&Path> {
        match self {
            Self::Host { source, .. } | Self::Overlay(source) => Some(source),
            Self::Cache(cache) => cache.base.as_ref().map(|base| base.0.as_path()),
            _ => None,
        }
    }
}

impl Mount {
    /// Shows a path of the host read-only, under its own name, if it exists.
    pub fn read_only(path: impl AsRef<Path>) -> Option<Self> {
        let source = real_path(path.as_ref()).ok()?;
        Some(Self::new(path.as_ref(), Content::Host { source, writable: false, usage: Use::Anything }))
    }

    pub fn new(at: impl Into<PathBuf>, content: Content) -> Self {
        Self { at: at.into(), content }
    }
}

/// Puts parents before what is inside them, and drops what could never be seen: all but the last mount
/// at one path, and everything inside a hidden folder.
pub(crate) fn in_mount_order(mounts: Vec<Mount>) -> Vec<Mount> {
    let by_path: BTreeMap<PathBuf, Content> =
        mounts.into_iter().map(|mount| (mount.at, mount.content)).collect();
    let mut ordered: Vec<Mount> = Vec::new();
    for (at, content) in by_path {
        let is_hidden = ordered.last().is_some_and(|last| {
            matches!(last.content, Content::Hidden(_) | Content::HiddenIfPresent) && at.starts_with(&last.at)
        });
        if !is_hidden {
            ordered.push(Mount { at, content });
        }
    }
    ordered
}

/// The host's file that shows at `at`, by the nearest of the ordered `mounts` around it.
pub(crate) fn on_host(mounts: &[Mount], at: &Path) -> Option<PathBuf> {
    let mut around = mounts.iter().rev().filter(|mount| at.starts_with(&mount.at));
    let nearest = around.find(|mount| {
        mount.content.source().is_some()
            || matches!(mount.content, Content::Memory(_) | Content::Frame | Content::Cache(_))
    })?;
    Some(nearest.content.source()?.iter().chain(at.strip_prefix(&nearest.at).ok()?).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_shows_through_a_hidden_folder() {
        let memory = || Content::Memory(Use::Anything);
        let mounts =
            [("/a/b/c", memory()), ("/a/b", memory()), ("/a/b-x", memory()), ("/a/b", Content::Hidden(None))];
        let ordered =
            in_mount_order(mounts.into_iter().map(|(at, content)| Mount::new(at, content)).collect());
        let shown: Vec<String> =
            ordered.iter().map(|m| format!("{} {:?}", m.at.display(), m.content)).collect();
        assert_eq!(shown, ["/a/b Hidden(None)", "/a/b-x Memory(Anything)"]);
    }
}
