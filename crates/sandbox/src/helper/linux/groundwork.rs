//! The part of a helper's work that is the same for every sandbox, so that a forker can do it for many.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::Step;
use super::privileges::{Sockets, filter_system_calls};
use crate::protocol::Failure;
use crate::refusal::Stumbled;

/// Only a new kernel module adds to `/proc`.
const LISTING_LASTS: Duration = Duration::from_secs(1);

/// Shows that the system calls of this process, and of its children, are filtered.
pub(super) struct Groundwork {
    pub(super) to_hide_in_proc: Vec<PathBuf>,
    listed: Instant,
}

impl Groundwork {
    pub(super) fn lay() -> Result<Self, Failure> {
        filter_system_calls(Sockets::OfItsOwnNetwork).step("filtering system calls")?;
        Self::list().map_err(|error| Failure::Refused(Stumbled::MountingProc, error.to_string()))
    }

    pub(super) fn renewed(self) -> io::Result<Self> {
        if self.listed.elapsed() < LISTING_LASTS { Ok(self) } else { Self::list() }
    }

    fn list() -> io::Result<Self> {
        Ok(Self { listed: Instant::now(), to_hide_in_proc: to_hide_in_proc()? })
    }
}

/// For root, the files at the top of `/proc` that only root may read. They go by user id and not by capability.
pub(super) fn to_hide_in_proc() -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if rustix::process::getuid().is_root() {
        for entry in fs::read_dir("/proc")? {
            let entry = entry?;
            if entry.file_type().is_ok_and(|kind| kind.is_file()) && entry.metadata()?.mode() & 0o004 == 0 {
                found.push(entry.path());
            }
        }
    }
    Ok(found)
}
