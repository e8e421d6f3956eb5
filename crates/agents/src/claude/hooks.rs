//! hobble's answers to Claude Code's hooks. The CLI asks before each tool call, and shows each result before
//! the model sees it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hobble_broker::{BrokerError, Session, Ticket, mask_json};
use hobble_policy::{Explain, Masker};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::env_file::EnvFile;
use crate::cli::own::{HOOK_TIMEOUT_SECONDS, approval, denial};
use crate::cli::project_notes::ProjectNotes;
use crate::cli::proof::HookFault;
use crate::cli::{items, overlay, text_at};
use crate::question::{AgentQuestion, PASSED_ON, QuestionSlot};
use crate::tools::{self, Admission, Input};

pub(super) const ASK: &str = "AskUserQuestion";
const NO_SUCH_TOOL: &str = "<tool_use_error>Error: No such tool available: ";
/// The CLI's own limits for a command.
const USUAL_TIMEOUT_MS: u64 = 120_000;
const MAX_TIMEOUT_MS: u64 = 600_000;
pub(super) const NO_TIMEOUT_MS: u32 = HOOK_TIMEOUT_SECONDS * 1000;
const MAX_ERROR_CHARS: usize = 300;

#[derive(Deserialize)]
#[serde(tag = "hook_event_name")]
pub(super) enum Event {
    Setup,
    SessionStart,
    UserPromptSubmit {
        #[serde(default)]
        prompt: String,
        transcript_path: Option<PathBuf>,
    },
    PreToolUse(ToolUse),
    PostToolUse {
        tool_name: Option<String>,
        tool_use_id: Option<String>,
        tool_response: Value,
    },
    PostToolUseFailure {
        tool_use_id: String,
        error: String,
    },
    Stop {
        last_assistant_message: Option<String>,
    },
}

#[derive(Deserialize)]
pub(super) struct ToolUse {
    pub(super) tool_name: String,
    pub(super) tool_input: Input,
    pub(super) tool_use_id: String,
    cwd: PathBuf,
    /// Of a subagent.
    agent_id: Option<String>,
    pub(super) transcript_path: Option<PathBuf>,
    pub(super) permission_mode: Option<String>,
}

pub(super) struct Hooks<'a> {
    pub(super) session: &'a Session<'a>,
    pub(super) env_file: EnvFile,
    /// The permit of each admitted call, by the CLI's id for it, until its result is in.
    admitted: Mutex<HashMap<String, Admission<'a>>>,
    /// The instructions that every conversation begins with, and those that the main one and each subagent has since.
    first_notes: ProjectNotes,
    notes: Mutex<HashMap<Option<String>, ProjectNotes>>,
    question: Option<&'a QuestionSlot>,
}

/// How long a command may take if the model gives no timeout, and at most.
fn timeouts_ms(session: &Session) -> (u64, u64) {
    let setting = |name| session.machine().environment.get(name)?.parse().ok().filter(|ms: &u64| *ms > 0);
    let usual = setting("BASH_DEFAULT_TIMEOUT_MS").unwrap_or(USUAL_TIMEOUT_MS);
    (usual, setting("BASH_MAX_TIMEOUT_MS").unwrap_or(MAX_TIMEOUT_MS).max(usual))
}

/// What the model is told, since the tool's description names the limit that the CLI was given.
pub(super) fn timeout_note(session: &Session) -> String {
    let (_, most) = timeouts_ms(session);
    format!("\nA Bash command is ended after {most} ms at most, whatever maximum that tool names.\n")
}

impl<'a> Hooks<'a> {
    pub(super) fn new(session: &'a Session<'a>, first_notes: ProjectNotes) -> Self {
        Self {
            session,
            env_file: EnvFile::default(),
            admitted: Mutex::default(),
            first_notes,
            notes: Mutex::default(),
            question: None,
        }
    }

    pub(super) fn asking(self, question: Option<&'a QuestionSlot>) -> Self {
        Self { question, ..self }
    }

    /// An error blocks the call, as the CLI confirmed before it was given the prompt.
    pub(super) fn answer(&self, request: Value) -> Result<Value, String> {
        let event = match text_at(&request, "/subtype") {
            "can_use_tool" => return Ok(self.second_thoughts(&request)),
            _ if request.get("input").and_then(|it| HookFault::for_event(self.session, it)).is_some() => {
                return Err("the version proof has the hook fail".into());
            }
            "hook_callback" => request.get("input").map(Event::deserialize),
            _ => None,
        };
        let output = match event.transpose().map_err(|error| error.to_string())? {
            Some(Event::PreToolUse(call))
                if let Some(slot) =
                    self.question.filter(|slot| call.tool_name == ASK || slot.is_filled()) =>
            {
                let told = match &*call.tool_name {
                    ASK => slot.put(AgentQuestion::in_call(call.tool_input.get("questions"))),
                    _ => PASSED_ON,
                };
                return Ok(json!({"continue": !slot.is_filled(), "hookSpecificOutput": denial(told)}));
            }
            Some(Event::PreToolUse(mut call)) => match self.admit(&mut call) {
                Ok(admission) => {
                    let notes = self.new_notes(&call, admission.path()).map_err(|error| error.explain())?;
                    if let Admission::Command(ticket) = &admission {
                        self.take_over_timeout(ticket, &mut call.tool_input);
                    }
                    self.open(call.tool_use_id, admission);
                    let mut output = approval(call.tool_input);
                    overlay(&mut output, notes.into());
                    output
                }
                Err(refusal) => denial(&refusal.explain()),
            },
            Some(Event::PostToolUse { tool_response, .. }) => {
                return Ok(masked_output(self.session.masker(), tool_response));
            }
            _ => return Err("hobble answers only its own hooks".into()),
        };
        Ok(json!({"hookSpecificOutput": output}))
    }

    /// The CLI's clock would run on while the command waits for the user, so the broker keeps the time.
    fn take_over_timeout(&self, ticket: &Ticket, input: &mut Input) {
        let (usual, most) = timeouts_ms(self.session);
        let asked = input.insert("timeout".into(), NO_TIMEOUT_MS.into());
        let asked =
            asked.and_then(|ms| ms.as_u64().or_else(|| ms.as_str()?.parse().ok())).filter(|ms| *ms > 0);
        self.session.limit_time(ticket, Duration::from_millis(asked.unwrap_or(usual).min(most)));
    }

    /// Puts a call to the broker, and rewrites its input to be exactly what was admitted.
    pub(super) fn admit(&self, call: &mut ToolUse) -> Result<Admission<'a>, BrokerError> {
        let before = self.env_file.before("");
        tools::admit_after(&before, self.session, &call.tool_name, &mut call.tool_input, &call.cwd)
    }

    /// What the hook's answer gains if an admitted call, on `path` if it has one, comes to more of the project's instructions.
    pub(super) fn new_notes(&self, call: &ToolUse, path: Option<&Path>) -> Result<Input, BrokerError> {
        let mut all = self.notes.lock();
        let notes = all.entry(call.agent_id.clone()).or_insert_with(|| self.first_notes.clone());
        let text = match path {
            Some(path) => notes.for_file(self.session, path)?,
            None => notes.for_command(self.session, tools::text(&call.tool_input, "command"), &call.cwd)?,
        };
        Ok(Input::from_iter((!text.is_empty()).then(|| ("additionalContext".to_owned(), text.into()))))
    }

    /// The CLI has doubts of its own about some calls that were admitted. The guard and the sandbox stand in
    /// for those. A company's rule that asks is for a person, so it gets a no.
    fn second_thoughts(&self, request: &Value) -> Value {
        if text_at(request, "/decision_reason_type") == "safetyCheck"
            && request.get("matched_ask_rule").is_none()
            && self.admitted.lock().contains_key(text_at(request, "/tool_use_id"))
        {
            json!({"behavior": "allow", "updatedInput": request.get("input")})
        } else {
            json!({"behavior": "deny", "message": "A managed policy wants a person to approve this, and nobody is here."})
        }
    }

    /// Closes the record of each call whose result is in `message`. The CLI may have refused an admitted
    /// call itself, as it does under a company's rules.
    pub(super) fn note_results(&self, message: &Value) -> Result<(), BrokerError> {
        for result in items(message.get("content")) {
            let content = text_at(result, "/content");
            let failed = result.get("is_error").is_some_and(|is_error| *is_error == true);
            // The CLI asks no hook about a tool that it was not given.
            if let Some(tool) = content.strip_prefix(NO_SUCH_TOOL).filter(|_| failed) {
                let tool: String =
                    tool.chars().take_while(|c| c.is_alphanumeric() || *c == '_').take(64).collect();
                self.session
                    .note_refusal(&format!("the agent tried to use {tool}, which this node does not have"))?;
            }
            self.close(text_at(result, "/tool_use_id"), if failed { Err(content) } else { Ok(()) })?;
        }
        Ok(())
    }

    pub(super) fn open(&self, id: String, admission: Admission<'a>) {
        self.admitted.lock().insert(id, admission);
    }

    pub(super) fn path_of(&self, id: &str) -> Option<PathBuf> {
        self.admitted.lock().get(id)?.path().map(Path::to_owned)
    }

    /// The CLI tells no hook of a call that it refuses itself, such as an Edit whose text is not in the file. Left
    /// open, that call would seem to have made whatever changes there later.
    pub(super) fn close_unreported(&self) {
        let is_tool = |_: &String, admission: &mut Admission| matches!(admission, Admission::Tool(_));
        let unreported = Vec::from_iter(self.admitted.lock().extract_if(is_tool));
        for (_, admission) in unreported {
            if let Admission::Tool(permit) = admission {
                // A record that cannot be written stops the next call.
                let _ = permit.finish(Err("claude reported no result, as when it refuses a call itself"));
            }
        }
    }

    pub(super) fn close(&self, id: &str, result: Result<(), &str>) -> Result<(), BrokerError> {
        let words: String = result.err().unwrap_or_default().chars().take(MAX_ERROR_CHARS).collect();
        let admission = self.admitted.lock().remove(id);
        match admission {
            Some(Admission::Tool(permit)) => permit.finish(result.map_err(|_| &*words))?,
            Some(Admission::Command(ticket)) => {
                let words = words.replace(&format!("# {ticket}\n"), "");
                self.session.withdraw(&ticket, &format!("claude did not run this: {words}"));
            }
            None => {}
        }
        Ok(())
    }
}

/// The whole reply to a `PostToolUse` hook.
pub(super) fn masked_output(masker: &Masker, mut response: Value) -> Value {
    match mask_json(masker, &mut response) {
        true => {
            json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": response}})
        }
        false => json!({}),
    }
}
