//! The `config.toml` that Codex gets. What must hold whatever it says is in `requirements`.

use std::path::Path;
use std::{fs, io};

use hobble_broker::Session;
use serde_json::{Value, json};

use super::Codex;
use super::choice::merge;
use crate::cli::folders_up;
pub(super) use crate::cli::overlay;
use crate::{AgentError, Result};

pub(super) const FILE: &str = "config.toml";
pub(super) const PROFILE_ENDING: &str = ".config.toml";

pub(super) fn for_a_node(session: &Session, may_ask: bool) -> Value {
    let mut config = json!({
        "agents": {"enabled": session.tools().offers("Agent")},
        "skills": {"include_instructions": false, "bundled": {"enabled": false}},
        "features": {"goals": false, "image_generation": false, "unbounded_connection_retries": false},
    });
    if may_ask {
        overlay(&mut config, json!({"features": {"default_mode_request_user_input": true}}));
    }
    config
}

/// `config`, changed for the agent sandbox.
pub(super) fn contained(
    mut config: Value,
    codex: &Codex,
    session: &Session,
    cwd: &Path,
) -> io::Result<String> {
    // Codex loads no settings, hooks or MCP servers of an untrusted project. hobble passes its AGENTS.md on.
    let folders = folders_up(cwd, session.workspace());
    let untrusted = folders.map(|folder| (folder.to_string_lossy(), json!({"trust_level": "untrusted"})));
    overlay(&mut config, json!({"projects": Value::from_iter(untrusted)}));
    overlay(&mut config, fixed(codex));
    to_toml(&config)
}

pub(super) fn fixed(codex: &Codex) -> Value {
    let mut config = json!({
        "analytics": {"enabled": false},
        "check_for_update_on_startup": false,
        "cli_auth_credentials_store": "file",
        "project_doc_max_bytes": 0,
        "sandbox_mode": "danger-full-access",
        "web_search": "disabled",
    });
    merge(&mut config, codex.provider.settings.clone());
    if codex.provider.is_hobbles_gateway {
        overlay(&mut config, json!({"features": {"enable_request_compression": false}}));
    }
    config
}

pub(super) fn to_toml(table: &Value) -> io::Result<String> {
    toml::to_string(table).map_err(io::Error::other)
}

/// Reads a TOML file. A missing one is an empty table.
pub(super) fn read(file: &Path) -> Result<Value> {
    let unreadable = |cause| AgentError::Unreadable { file: file.to_owned(), cause };
    let text = match fs::read_to_string(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.map_err(unreadable)?,
    };
    // The parser's own report would show the line, which can hold a token.
    toml::from_str(&text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|&byte| byte == b'\n').count() + 1;
        unreadable(io::Error::other(format!("line {line}: {}", error.message())))
    })
}
