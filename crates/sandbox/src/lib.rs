//! Kernel sandboxes, their proxy and their proof. Nothing here knows about agents.
//!
//! A [`Sandbox`] is hobble's own binary, started again as a single-threaded helper that carries out a
//! [`Plan`] on one [`Backend`], starts every command, and exits when its socket to hobble closes.

#![cfg_attr(target_os = "macos", expect(dead_code, reason = "the shared code serves Linux's back ends too"))]

mod backend;
mod cache;
mod choice;
mod helper;
mod helper_process;
mod live;
pub mod open_files;
mod plan;
mod process;
mod proof;
mod protocol;
mod proxy;
mod refusal;
mod sandbox;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod stage;
pub mod wire;
mod written;

pub use backend::{Backend, Gap};
pub use cache::{Cache, CacheKind, Folder, LAST_UNDO};
pub use choice::{Choice, Consent};
pub use helper::sys::{detach, take_inherited_fds};
pub use helper::{HELPER_NAME, run_helper};
pub use live::{LiveSandbox, bound_sockets};
pub use plan::{Content, Mount, Plan, QUARANTINED, Use};
pub use process::Process;
pub use protocol::{Amendment, Command, Ended};
pub use proxy::{
    HostQuestions, Proxy, Published, RESOLV_CONF, Revoker, Traffic, Upstream, Wanted, is_private,
};
pub use refusal::{APPARMOR_PROFILE, Refusal};
pub use sandbox::{InnerNetwork, KillSwitch, Sandbox, SandboxError};
pub use written::Written;
