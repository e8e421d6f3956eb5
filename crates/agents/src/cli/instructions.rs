//! What the model is told beyond its prompt. None of it is a protection.

use std::fmt::Write;
use std::path::Path;

use hobble_broker::{BrokerError, Session, ToolCall};
use hobble_guard::Action;
use hobble_journal::Origin;

pub(crate) const UNATTENDED: &str =
    "\n# Nobody is watching\nYou are working unattended, so ask no questions.\n";
const SANDBOX_NOTE: &str = "# Where you are\n\
    You are working in a sandbox run by hobble. You can change only the workspace and /tmp, and \
    reach only the hosts that the user has allowed. When a call is refused, the refusal says why: do not \
    look for a way around it, and say in your reply what you could not do.\n";

/// The project's own instructions are read through the broker, since they can be links to anywhere, and
/// the CLI can follow no link in the workspace.
pub(crate) fn gather(session: &Session, files: &[&str], cwd: &Path) -> Result<String, BrokerError> {
    let mut text = SANDBOX_NOTE.to_owned();
    for added in session.added_workspaces() {
        let _ = writeln!(text, "{} is part of the workspace too.", added.display());
    }
    if session.is_read_only() {
        text.push_str("For this task the workspace is read-only.\n");
    }
    if let Some(hidden) = session.hidden_files() {
        let _ = writeln!(text, "These files hold secrets, and appear empty to you: {hidden}");
    }
    let files = if session.is_review() { &[] } else { files };
    let mut folders: Vec<&Path> = super::folders_up(cwd, session.workspace()).collect();
    folders.reverse();
    let mut seen = Vec::new();
    for path in folders.iter().flat_map(|folder| files.iter().map(|name| folder.join(name))) {
        if session.has(&path)
            && let Some(content) = read(session, &path, cwd)?
            && !seen.contains(&content)
        {
            let _ = write!(text, "\n# The project's instructions, from {}\n{content}\n", path.display());
            seen.push(content);
        }
    }
    Ok(session.masker().mask(&text).to_string())
}

pub(crate) fn read(session: &Session, path: &Path, cwd: &Path) -> Result<Option<String>, BrokerError> {
    let call = ToolCall { origin: Origin::Runtime, action: Action::Read { tool: "Read", path }, cwd };
    let permit = match session.admit_tool(call) {
        Err(BrokerError::Refused(_)) => return Ok(None),
        permit => permit?,
    };
    let content = permit.read_file().map_err(|error| error.to_string());
    permit.finish(content.as_ref().map(drop).map_err(String::as_str))?;
    Ok(content.ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}
