//! hobble's hook in an interactive CLI: a command that the relay brings here.

use std::collections::HashSet;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use hobble_broker::{AGENT_HOME, AgentSandbox, BrokerError, RelayCall, RelayReply, Session};
use hobble_policy::Explain;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::folder::Folder;
use super::status::StatusFolder;
use super::transcripts::Transcripts;
use super::written::Written;
use crate::claude::hooks::{Event, Hooks, ToolUse, masked_output};
use crate::cli::own::{BLOCK, HOOK, HOOK_TIMEOUT_SECONDS, denial, reply};
use crate::cli::proof::HookFault;
use crate::cli::text_at;
use crate::cli::turns::Turns;
use crate::tools::{self, Input, MONITOR};

const MAX_EVENT_BYTES: u64 = 256 << 20;
const SEND_AGAIN: &str = "hobble: a file that Claude Code watches now holds a secret, which could have gone with this prompt. \
    The file is now kept from it, so send the prompt again.";
const READ_AGAIN: &str =
    "The user may have changed files that you wrote. Read one again before you overwrite it.";
const COVERED: &str =
    "This file holds a secret, so it is empty to file tools. Read and change it with a shell command.";

/// A managed policy, which no settings of the user's or the project's can undo.
pub(super) fn policy() -> Value {
    let mut policy = settings();
    if let Value::Object(fields) = &mut policy {
        fields.insert("allowManagedHooksOnly".into(), true.into());
    }
    policy
}

pub(super) fn settings() -> Value {
    let hook = json!({"type": "command", "command": HOOK, "timeout": HOOK_TIMEOUT_SECONDS});
    let plain = json!([{"hooks": [hook]}]);
    let blocking = json!([{"hooks": [{"type": "command", "command": HOOK, "timeout": HOOK_TIMEOUT_SECONDS, "onFailure": "block"}]}]);
    json!({
        // It would promise conversations that outlast the sandbox.
        "disableAgentView": true,
        "hooks": {
            "Setup": plain, "SessionStart": plain, "UserPromptSubmit": blocking, "PreToolUse": blocking,
            "PostToolUse": plain, "PostToolUseFailure": plain, "Stop": plain,
        },
        // A second lock on the login.
        "permissions": {"deny": [
            "Read(//proc/**)", format!("Read(/{AGENT_HOME}/login-*/**)"), "Read(//run/hobble/*.json)", "Edit(//run/hobble/**)",
        ]},
    })
}

pub(super) struct Hook<'a> {
    pub(super) session: &'a Session<'a>,
    pub(super) sandbox: &'a AgentSandbox,
    pub(super) folder: &'a Folder,
    pub(super) calls: Hooks<'a>,
    pub(super) turns: Turns<'a>,
    pub(super) written: Written<'a>,
    pub(super) status: &'a StatusFolder,
    /// hobble's first words. They are shown inside the CLI, whose screen may cover hobble's own words.
    pub(super) greeting: String,
    pub(super) was_heard: AtomicBool,
    /// The id of each call that the hook has been asked about.
    pub(super) asked: Mutex<HashSet<String>>,
    /// Set once the events come by a callback. The command then has no opinion.
    pub(super) is_called_back: AtomicBool,
}

impl Hook<'_> {
    /// Answers one run of the hook. Any error blocks the tool call.
    pub(super) fn answer(&self, call: &RelayCall, caller: BorrowedFd) -> RelayReply {
        reply(call, self.serve(call, caller).map_err(|error| error.hinted().within("hobble")), BLOCK)
    }

    /// The same for a callback.
    pub(super) fn call_back(&self, event: &Value) -> Result<Value, String> {
        let event = Event::deserialize(event).map_err(|error| error.to_string())?;
        self.on(event).map_err(|error| error.explain())
    }

    /// Says so if the CLI has run a tool without asking.
    pub(super) fn missed_call(&self, transcripts: &mut Transcripts) -> Option<String> {
        let calls = transcripts.new_calls(&self.status.conversation()?);
        let (_, tool) = calls.into_iter().find(|(id, _)| !self.asked.lock().contains(id))?;
        Some(format!("it ran {tool} without hobble's hook"))
    }

    fn serve(&self, call: &RelayCall, caller: BorrowedFd) -> Result<u8, BrokerError> {
        let [stdin, stdout, _] = &call.stdio;
        let mut input = serde_json::Deserializer::from_reader(BufReader::new(stdin.take(MAX_EVENT_BYTES)));
        let event = Value::deserialize(&mut input).map_err(io::Error::from)?;
        if let Some(fault) = HookFault::for_event(self.session, &event) {
            return Ok(fault.commit(caller)?);
        }
        if text_at(&event, "/hook_event_name") == "SessionStart" {
            self.written.add_from(text_at(&event, "/transcript_path").as_ref());
            self.written.cover_secrets();
        }
        if self.is_called_back.load(Ordering::SeqCst) {
            return Ok(0);
        }
        let answer = self.on(Event::deserialize(event).map_err(io::Error::from)?)?;
        (&*stdout).write_all(answer.to_string().as_bytes())?;
        Ok(0)
    }

    fn on(&self, event: Event) -> Result<Value, BrokerError> {
        self.was_heard.store(true, Ordering::SeqCst);
        match event {
            Event::Setup => {}
            Event::SessionStart => return Ok(json!({"systemMessage": self.greeting})),
            Event::UserPromptSubmit { prompt, transcript_path } => {
                self.written.add_from(transcript_path.as_deref().unwrap_or("".as_ref()));
                if self.written.may_be_in_prompt() {
                    return Ok(json!({"decision": "block", "reason": SEND_AGAIN}));
                }
                self.calls.close_unreported();
                let answer =
                    self.turns.begin(&prompt, transcript_path.as_deref(), self.status.end_of_turn())?;
                if !self.written.take_dropped_notes() {
                    return Ok(answer);
                }
                let news =
                    format!("{READ_AGAIN} {}", text_at(&answer, "/hookSpecificOutput/additionalContext"));
                return Ok(
                    json!({"hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": news}}),
                );
            }
            Event::PreToolUse(call) => return Ok(json!({"hookSpecificOutput": self.before(call)?})),
            Event::PostToolUse { tool_name, tool_use_id, tool_response } => {
                if tool_name.as_deref().is_some_and(tools::is_write)
                    && let Some(file) = tool_use_id.as_ref().and_then(|id| self.calls.path_of(id))
                {
                    self.written.add(file);
                }
                self.written.cover_secrets();
                // A command in the background may not have redeemed its ticket yet.
                if tool_response.get("backgroundTaskId").is_none()
                    && tool_name.as_deref() != Some(MONITOR)
                    && let Some(id) = tool_use_id
                {
                    self.calls.close(&id, Ok(()))?;
                }
                return Ok(masked_output(self.session.masker(), tool_response));
            }
            Event::PostToolUseFailure { tool_use_id, error } => {
                self.written.cover_secrets();
                self.calls.close(&tool_use_id, Err(&error))?
            }
            // The hook's failure would only make the model go on.
            Event::Stop { last_assistant_message } => {
                self.calls.close_unreported();
                if let Err(error) = self.turns.end(last_assistant_message.as_deref()) {
                    let words = format!("hobble saved no restore point: {}", error.explain());
                    return Ok(json!({"systemMessage": words}));
                }
            }
        }
        Ok(json!({}))
    }

    fn before(&self, mut call: ToolUse) -> Result<Value, BrokerError> {
        self.asked.lock().insert(call.tool_use_id.clone());
        let in_background = call.tool_input.get("run_in_background").cloned();
        // Or the CLI would name a command by its ticket.
        if let Some(command) = call.tool_input.get("command").filter(|_| call.tool_name == "Bash").cloned() {
            call.tool_input.entry("description").or_insert(command);
        }
        let admission = match self.calls.admit(&mut call) {
            Ok(admission) => admission,
            Err(refusal) => return Ok(denial(&refusal.explain())),
        };
        let notes = self.calls.new_notes(&call, admission.path())?;
        let ToolUse { tool_name: tool, tool_input: mut input, tool_use_id: id, .. } = call;
        if let tools::Admission::Command(ticket) = &admission
            && (tool == MONITOR || in_background == Some(true.into()))
        {
            self.session.expect_no_wait(ticket);
        }
        let path = admission.path().map(Path::to_owned);
        let obstacle = match (&admission, &path) {
            (tools::Admission::Tool(permit), _) if tool == "WebFetch" => {
                permit.let_fetch(self.sandbox, tools::text(&input, "url"))?
            }
            (_, Some(path)) if self.is_another_conversations(path, call.transcript_path.as_deref()) => {
                Some("Transcripts are closed to file tools, since they can hold secrets.".to_owned())
            }
            (_, Some(path)) if self.written.is_covered(path) => Some(COVERED.to_owned()),
            _ => None,
        };
        self.calls.open(id.clone(), admission);
        if let Some(reason) = obstacle {
            self.calls.close(&id, Err(&reason))?;
            return Ok(denial(&reason));
        }

        input.extend(in_background.map(|value| ("run_in_background".to_owned(), value)));
        let mut output = Input::from_iter([("hookEventName".to_owned(), json!("PreToolUse"))]);
        // These are the CLI's own questions to the user, and so is a command while it should only plan.
        let is_a_dialog = ["AskUserQuestion", "ExitPlanMode"].contains(&tool.as_str());
        if is_a_dialog || tools::is_shell(&tool) && call.permission_mode.as_deref() == Some("plan") {
            self.session.announce_dialog()?;
        } else {
            output.insert("permissionDecision".into(), "allow".into());
        }
        if !is_a_dialog {
            output.insert("updatedInput".into(), input.into());
        }
        output.extend(notes);
        Ok(output.into())
    }

    /// This one's long results lie in a folder named after its transcript.
    fn is_another_conversations(&self, path: &Path, transcript: Option<&Path>) -> bool {
        path.starts_with(&self.folder.transcripts)
            && !path.starts_with(&self.folder.memory)
            && !transcript.is_some_and(|transcript| path.starts_with(transcript.with_extension("")))
    }
}
