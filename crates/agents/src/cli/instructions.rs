//! What the model is told beyond its prompt. None of it is a protection.

use std::fmt::Write;
use std::io;
use std::path::Path;

use hobble_broker::{BrokerError, Permit, Session, ToolCall};
use hobble_guard::Action;
use hobble_journal::Origin;

use crate::question::{HOW_TO_ASK, QuestionSlot};

const UNATTENDED: &str = "\n# Nobody is watching\nYou are working unattended, so ask no questions.\n";
const SANDBOX_NOTE: &str = "# Where you are\n\
    You are working in a sandbox run by hobble. You can change only the workspace and /tmp, and \
    reach only the hosts that the user has allowed. When a call is refused, the refusal says why: do not \
    look for a way around it, and say in your reply what you could not do.\n";

/// What a node's agent is told of questions.
pub(crate) fn unattended(question: Option<&QuestionSlot>) -> &'static str {
    if question.is_some() { HOW_TO_ASK } else { UNATTENDED }
}

pub(crate) fn sandbox_note(session: &Session) -> String {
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
    session.masker().mask(&text).to_string()
}

/// That note, and the project's instructions as Codex finds them: from the workspace down to `cwd`, the first of `names`
/// that each folder has.
pub(crate) fn gather(session: &Session, names: &[&str], cwd: &Path) -> Result<String, BrokerError> {
    let names = if session.is_review() { &[] } else { names };
    let mut text = String::new();
    for folder in super::folders_down(cwd, session.workspace()) {
        if let Some(path) = names.iter().map(|name| folder.join(name)).find(|path| session.has(path)) {
            text.extend(read(session, &path, cwd)?.map(|content| section(&path, &content)));
        }
    }
    Ok(sandbox_note(session) + &session.masker().mask(&text))
}

pub(super) fn section(file: &Path, content: &str) -> String {
    format!("\n# The project's instructions, from {}\n{content}\n", file.display())
}

pub(crate) fn read(session: &Session, path: &Path, cwd: &Path) -> Result<Option<String>, BrokerError> {
    let bytes = with_file(session, path, cwd, |permit| permit.read_file())?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// A project's file is read through the broker, since it can be a link to anywhere. `None` if that is refused or fails.
pub(super) fn with_file<T>(
    session: &Session,
    path: &Path,
    cwd: &Path,
    read: impl FnOnce(&Permit) -> io::Result<T>,
) -> Result<Option<T>, BrokerError> {
    let call = ToolCall { origin: Origin::Runtime, action: Action::Read { tool: "Read", path }, cwd };
    let permit = match session.admit_tool(call) {
        Err(BrokerError::Refused(_)) => return Ok(None),
        permit => permit?,
    };
    let content = read(&permit).map_err(|error| error.to_string());
    permit.finish(content.as_ref().map(drop).map_err(String::as_str))?;
    Ok(content.ok())
}
