//! The one path that every action takes: judge, ask, save, run, mask, record. If a step fails, the action
//! does not run. Nothing here knows which agent is calling.
//!
//! A [`Broker`] serves one run, and a [`Session`] one node of it. The first three steps are in `steps`.

#![forbid(unsafe_code)]

mod agent_sandbox;
mod attended;
mod backend;
mod broker;
mod check;
mod error;
mod facts;
mod failure;
mod fetch;
mod files;
mod grants;
mod guest;
mod hints;
mod lanes;
mod machine;
mod mcp;
mod network;
mod notify;
mod output;
mod own_git;
mod placement;
mod plans;
mod points;
mod questions;
mod relay;
mod renewal;
mod scratch;
mod session;
mod shell;
mod site;
mod steps;
mod stop;
mod triggers;

pub use agent_sandbox::{AGENT_HOME, AgentNeeds, AgentSandbox};
pub use broker::{Broker, Earlier, Question, User, name_some, untrusted_notice};
pub use check::Checker;
pub use error::BrokerError;
pub use files::{FileCall, FilePermit, Found};
pub use grants::{is_stand_in, run_stand_in};
pub use guest::{Commands, Guest, Writes};
pub use machine::Machine;
pub use mcp::McpServer;
pub use output::{Capture, LentTerminal, MAX_REPLY_BYTES, Streams};
pub use own_git::{GitCall, GitOutput, OwnGit};
pub use plans::{ARTIFACTS, Reach, openable_folder};
pub use questions::NotTaken;
pub use relay::{OwnVariables, RELAY_NAMES, RelayCall, RelayReply, run_relay};
pub use scratch::{Scratch, random_name};
pub use session::{Scope, Session};
pub use shell::{Finished, ShellCall, Ticket};
pub use stop::{Stop, StopReason};
