//! hobble's answers to Codex's hook, which asks before each tool call. To allow is to say nothing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use hobble_broker::{BrokerError, Permit, Session, ShellCall, Ticket, ToolCall};
use hobble_guard::Action;
use hobble_journal::Origin;
use hobble_policy::Explain;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::config::overlay;
use crate::cli::own::{approval, denial};
use crate::cli::turns::{HasEnded, Turns};
use crate::question::{AgentQuestion, PASSED_ON, QuestionSlot};
use crate::tools::{self, Admission, Input, text};

const PATCH: &str = "apply_patch";
const ASK: &str = "request_user_input";
/// Tools that touch nothing, by how their names start.
const INERT: [&str; 9] = [
    "clock",
    "collaboration",
    "goals",
    "list_agent_models",
    "list_mcp_resource",
    "message_user",
    ASK,
    "send_message_to_user",
    "update_plan",
];

#[derive(Deserialize)]
#[serde(tag = "hook_event_name")]
pub(super) enum Hook {
    UserPromptSubmit(Turn),
    PreToolUse {
        tool_name: String,
        tool_input: Value,
        tool_use_id: String,
        cwd: PathBuf,
        session_id: String,
        agent_id: Option<String>,
    },
    PostToolUse {
        tool_use_id: String,
    },
    Stop(Turn),
}

#[derive(Deserialize)]
pub(super) struct Turn {
    session_id: String,
    agent_id: Option<String>,
    transcript_path: Option<PathBuf>,
    #[serde(default)]
    prompt: String,
    last_assistant_message: Option<String>,
}

/// A conversation that the user has opened.
pub(super) struct InteractiveState<'a> {
    /// hobble's first words, to be shown with the first turn.
    pub(super) greeting: Mutex<Option<String>>,
    pub(super) is_ephemeral: bool,
    pub(super) turns: &'a Turns<'a>,
    /// Watches the transcript at that path for the end of a turn that begins now.
    pub(super) end_of_turn: &'a (dyn Fn(Option<&Path>) -> HasEnded + Sync),
}

impl InteractiveState<'_> {
    /// Other turns go on in the middle of the user's: a subagent's, and those of threads that Codex does not
    /// keep, such as the one that finds a title.
    fn is_the_users(&self, turn: &Turn) -> bool {
        turn.agent_id.is_none() && (turn.transcript_path.is_some() || self.is_ephemeral)
    }
}

/// The command is not rewritten, so that the user and a company's rules see it as it is. The relay finds its
/// ticket by its text.
struct Command {
    text: String,
    cwd: PathBuf,
    ticket: Ticket,
    thread: String,
}

pub(super) struct Calls<'a> {
    pub(super) session: &'a Session<'a>,
    commands: Mutex<Vec<Command>>,
    /// By the CLI's id for the call, until its result is in. Each with the thread that made it.
    files: Mutex<HashMap<String, (Permit<'a>, String)>>,
    heard: AtomicBool,
    interactive: Option<InteractiveState<'a>>,
    question: Option<&'a QuestionSlot>,
}

impl<'a> Calls<'a> {
    /// An interactive CLI also gets a restore point around each turn.
    pub(super) fn new(session: &'a Session<'a>, interactive: Option<InteractiveState<'a>>) -> Self {
        Self {
            session,
            commands: Mutex::default(),
            files: Mutex::default(),
            heard: false.into(),
            interactive,
            question: None,
        }
    }

    pub(super) fn asking(self, question: Option<&'a QuestionSlot>) -> Self {
        Self { question, ..self }
    }

    /// Whether the CLI has shown that it runs hobble's hook.
    pub(super) fn is_hooked(&self) -> bool {
        self.heard.load(Ordering::Relaxed)
    }

    /// Answers one run of the hook. An error blocks the call.
    pub(super) fn answer(&self, hook: Hook) -> Result<Option<Value>, BrokerError> {
        self.heard.store(true, Ordering::Relaxed);
        let interactive_in =
            |turn: &Turn| self.interactive.as_ref().filter(|interactive| interactive.is_the_users(turn));
        match hook {
            Hook::UserPromptSubmit(turn) => {
                let Some(interactive) = interactive_in(&turn) else { return Ok(None) };
                let has_ended = (interactive.end_of_turn)(turn.transcript_path.as_deref());
                let mut answer =
                    interactive.turns.begin(&turn.prompt, turn.transcript_path.as_deref(), has_ended)?;
                if let Some(greeting) = interactive.greeting.lock().take() {
                    overlay(&mut answer, json!({"systemMessage": greeting}));
                }
                Ok(Some(answer))
            }
            Hook::Stop(_) if self.interactive.is_none() => Ok(None),
            // An error here would make the model go on.
            Hook::Stop(turn) => {
                let own = turn.agent_id.as_ref().unwrap_or(&turn.session_id);
                self.close_those(|thread| thread == own);
                let reply = turn.last_assistant_message.as_deref();
                let ended = interactive_in(&turn).map_or(Ok(()), |interactive| interactive.turns.end(reply));
                Ok(ended.err().map(|error| json!({"systemMessage": error.explain()})))
            }
            // `codex exec` cannot take an answer, and its hook cannot end a turn. So the model is asked to end it.
            Hook::PreToolUse { tool_name, tool_input, .. }
                if let Some(slot) =
                    self.question.filter(|slot| tool_name.starts_with(ASK) || slot.is_filled()) =>
            {
                let asked =
                    tool_name.starts_with(ASK).then(|| AgentQuestion::in_call(tool_input.get("questions")));
                let told = asked.map_or(PASSED_ON, |asked| slot.put(asked));
                Ok(Some(json!({"hookSpecificOutput": denial(told)})))
            }
            Hook::PreToolUse { tool_name, tool_input, tool_use_id, cwd, session_id, agent_id } => {
                // A subagent's calls can outlast the turn that started it.
                let thread = agent_id.unwrap_or(session_id);
                let input = match tool_input {
                    Value::Object(fields) => fields,
                    other => Input::from_iter([("input".to_owned(), other)]),
                };
                if self.interactive.is_some() && tool_name.starts_with("request_user_input") {
                    self.session.announce_dialog()?;
                }
                let output = match self.admit(&tool_name, input, tool_use_id, &cwd, thread) {
                    Ok(None) => return Ok(None),
                    Ok(Some(input)) => approval(input),
                    Err(why) => denial(&why.explain()),
                };
                Ok(Some(json!({"hookSpecificOutput": output})))
            }
            Hook::PostToolUse { tool_use_id } => {
                let permit = self.files.lock().remove(&tool_use_id);
                permit.map_or(Ok(()), |(permit, _)| permit.finish(Ok(()))).map(|()| None)
            }
        }
    }

    /// Gives the input that was admitted, if that is not the one that was asked for.
    fn admit(
        &self,
        tool: &str,
        asked: Input,
        id: String,
        cwd: &Path,
        thread: String,
    ) -> Result<Option<Input>, BrokerError> {
        let (session, mut input) = (self.session, asked.clone());
        let file = |origin, action| session.admit_tool(ToolCall { origin, action, cwd });
        let permit = match tool {
            "Bash" => return self.admit_command(text(&asked, "command"), cwd, thread).map(|()| None),
            PATCH => {
                let patch = with_plain_paths(text(&asked, "command"), &session.machine().places.home, cwd);
                input.insert("command".into(), patch.into());
                file(Origin::Agent, Action::Patch { tool, text: text(&input, "command"), cwd })?
            }
            "view_image" => {
                let mut read = Input::from_iter([("file_path".to_owned(), text(&asked, "path").into())]);
                let permit = self.admit_as("Read", &mut read, cwd)?;
                input.insert("path".into(), text(&read, "file_path").into());
                permit
            }
            "read_mcp_resource" => {
                self.admit_as(&format!("mcp__{}__{tool}", text(&asked, "server")), &mut asked.clone(), cwd)?
            }
            _ if tool.starts_with("mcp__") => self.admit_as(tool, &mut asked.clone(), cwd)?,
            _ if tool.ends_with("spawn_agent") => file(Origin::Agent, Action::Subagent { tool: "Agent" })?,
            // No list of tools names these.
            _ if INERT.iter().any(|start| tool.starts_with(start)) => {
                file(Origin::Runtime, Action::Inert { tool })?
            }
            _ => self.admit_as(tool, &mut asked.clone(), cwd)?,
        };
        self.files.lock().insert(id, (permit, thread));
        Ok((input != asked).then_some(input))
    }

    fn admit_as(&self, tool: &str, input: &mut Input, cwd: &Path) -> Result<Permit<'a>, BrokerError> {
        match tools::admit(self.session, tool, input, cwd)? {
            Admission::Tool(permit) => Ok(permit),
            Admission::Command(_) => Err(BrokerError::Ticket),
        }
    }

    fn admit_command(&self, text: &str, cwd: &Path, thread: String) -> Result<(), BrokerError> {
        // Codex turns this into a patch and asks again. If it does not, the relay judges it.
        if !text.starts_with(PATCH) {
            let ticket = self.session.issue_ticket(ShellCall::new(Origin::Agent, text, cwd))?;
            self.commands.lock().push(Command { text: text.to_owned(), cwd: cwd.to_owned(), ticket, thread });
        }
        Ok(())
    }

    pub(super) fn take_ticket(&self, text: &str, cwd: &Path) -> Option<Ticket> {
        let mut commands = self.commands.lock();
        let found = commands.iter().rposition(|command| command.text == text && command.cwd == cwd)?;
        Some(commands.remove(found).ticket)
    }

    /// Ends the record of each call that Codex dropped or that failed, which its hook does not report.
    pub(super) fn close(&self) {
        self.close_those(|_| true)
    }

    fn close_those(&self, is_over: impl Fn(&str) -> bool) {
        for command in self.commands.lock().extract_if(.., |command| is_over(&command.thread)) {
            self.session.withdraw(&command.ticket, "codex did not run this");
        }
        self.files.lock().retain(|_, (_, thread)| !is_over(thread));
    }
}

/// Codex may take `~` for its own HOME, or a name for an address. An absolute path has one meaning.
fn with_plain_paths(patch: &str, home: &Path, cwd: &Path) -> String {
    let plain = |line: &str| {
        let (head, name) = line.split_once(':').filter(|(head, _)| head.trim_start().starts_with("*** "))?;
        let path = match name.trim().strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None if name.trim().starts_with('~') || name.contains(':') => cwd.join(name.trim()),
            None => return None,
        };
        Some(format!("{head}: {}", path.display()))
    };
    Vec::from_iter(patch.split('\n').map(|line| plain(line).unwrap_or_else(|| line.to_owned()))).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_no_path_that_could_be_read_two_ways() {
        for (line, expected) in [
            ("*** Update File: ~/a", "*** Update File: /home/u/a"),
            ("  *** Move to:  ~ ", "  *** Move to: /p/~"),
            ("*** Add File: file:///etc/a", "*** Add File: /p/file:///etc/a"),
            ("*** Add File: src/a\r\n+*** Add File: ~/b\n", "*** Add File: src/a\r\n+*** Add File: ~/b\n"),
        ] {
            assert_eq!(with_plain_paths(line, "/home/u".as_ref(), "/p".as_ref()), expected);
        }
    }
}
