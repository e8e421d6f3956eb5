//! The one path that every action takes: judge, ask, save, run, mask, record. If a step fails, the action
//! does not run. Nothing here knows which agent is calling.
//!
//! `call` has the six steps, `run` the one way to begin and end a run, `ask` every question, and `sandboxes` the
//! one place where a sandbox starts. A [`Broker`] serves one run, and a [`Session`] one node of it.

#![forbid(unsafe_code)]

mod activity;
mod agent_sandbox;
mod ask;
mod call;
mod check;
mod checkouts;
mod cli_programs;
mod command_sandbox;
mod error;
mod expected;
mod external_agent;
mod facts;
mod failure;
mod fetch;
mod first_save;
mod fixtures;
mod folders;
mod git_logins;
mod hard_links;
mod hints;
mod hook_files;
mod images;
mod interactive;
mod listening;
mod logins;
mod machine;
mod mcp;
mod mcp_download;
mod mcp_start;
mod moves;
mod network;
mod notify;
mod open_workspace;
mod output;
mod own_git;
mod package_hosts;
mod page;
mod points;
mod quarantine;
mod queue;
mod relay;
mod run;
mod sandboxes;
mod scratch;
mod secrets;
mod session;
mod shell;
mod slots;
mod stop;
mod stopwatch;
mod tools;
mod turns;
mod upkeep;
mod users_git;

pub use agent_sandbox::{AgentNeeds, AgentSandbox};
pub use ask::{Need, NotTaken, User};
pub use check::{Checker, Conditions};
pub use error::BrokerError;
pub use external_agent::{Commands, ExternalAgent, Writes};
pub use hobble_history::Undos;
pub use hobble_logins::{ADDED_REMOTE, Destination, ForgeRepository, HostPrograms};
pub use hobble_mounts::{
    AGENT_HOME, ARTIFACTS, ChangedCaches, FolderError, GitSettings, RELAY_NAMES, Reach, git_setting_text,
    openable_folder, without_dots,
};
pub use images::{Paste, PasteRequest};
pub use machine::Machine;
pub use mcp::{McpServer, ServerData};
pub use notify::{Subject, TaskNews, await_notifications, notify_of_failure};
pub use output::{Capture, MAX_REPLY_BYTES, SandboxTerminal, Streams, mask_json, name_some};
pub use own_git::{GitCall, GitOutput, OwnGit};
pub use package_hosts::Foreseen;
pub use page::{DEFAULT_PORT, Served, note_own_port, page_link, served};
pub use quarantine::{put_back, set_aside_at};
pub use queue::{Place, Queue};
pub use relay::{OwnVariables, RelayCall, RelayReply, run_relay};
pub use run::{Broker, Earlier, End, Start, Survey, save_point, untrusted_notice, with_queued_run, with_run};
pub use scratch::Scratch;
pub use session::{Scope, Session};
pub use shell::{Finished, ShellCall, Ticket};
pub use slots::SlotHolder;
pub use stop::{Stop, StopReason};
pub use tools::{Found, Permit, ToolCall};
