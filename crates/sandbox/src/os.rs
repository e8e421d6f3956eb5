//! What Linux and macOS do differently, outside the back ends themselves.

use std::io;
use std::path::PathBuf;

/// On Linux, the very file that is running, even once it has been replaced.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
