//! Finds Claude Code's native executable, by starting the user's `claude` and asking for its process id.

use std::path::PathBuf;

use hobble_broker::Machine;
use hobble_workspace::Workspace;

use super::{CLAUDE, SWITCHES, protocol};
use crate::AgentError;
use crate::cli::locate::{self, Greeting};

pub(super) fn native_program(machine: &Machine, workspaces: &[Workspace]) -> Result<PathBuf, AgentError> {
    let greeting = Greeting {
        args: &[&protocol::STREAMING[..], &["--setting-sources", "", "--strict-mcp-config"]].concat(),
        switches: &SWITCHES,
        folders: &["CLAUDE_CONFIG_DIR", "CLAUDE_SECURESTORAGE_CONFIG_DIR"],
        line: protocol::initialize().to_string(),
        who_answers: |output, _| protocol::handshake(output).ok()??.pid,
    };
    locate::native_program(&CLAUDE, &greeting, machine, workspaces)
}
