//! Kernel sandboxes, their proxy and their proof. Nothing here knows about agents.
//!
//! A [`Sandbox`] is hobble's own binary, started again as a single-threaded helper that carries out a
//! [`Plan`], becomes PID 1, starts every command, and exits when its socket to hobble closes.

mod helper;
mod plan;
mod process;
mod proof;
mod protocol;
mod proxy;
mod supervisor;
pub mod wire;

pub use helper::{HELPER_NAME, run_helper};
pub use plan::{Content, Mount, Plan, QUARANTINED, Use};
pub use process::Process;
pub use protocol::{Command, Ended};
pub use proxy::{HostQuestions, Proxy, Published, RESOLV_CONF, Traffic, Upstream, Wanted};
pub use supervisor::{InnerNetwork, KillSwitch, Sandbox, SandboxError};
