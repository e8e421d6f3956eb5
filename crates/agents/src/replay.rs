//! A scripted agent: a file of tool calls, fed through the real broker. It uses no model.

use std::path::{Path, PathBuf};
use std::{fs, io, mem};

use hobble_broker::{BrokerError, Permit, Session, Streams};
use serde::Deserialize;

use crate::tools::{self, Admission, Input, text};
use crate::{AgentError, AgentQuestion, Request, Result, Runtime, WorkResult};

/// A conversation's file, with a line for each turn that has been played in it.
const PLAYED: &str = "replay.jsonl";

pub struct Replay {
    /// All but the last end with a question. The last is played again for any further turn.
    turns: Vec<Turn>,
    script: String,
}

struct Turn {
    calls: Vec<(Tool, Input)>,
    reply: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Tool {
    Bash,
    Read,
    Write,
    Edit,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    tool: Option<Tool>,
    #[serde(default)]
    input: Input,
    reply: Option<String>,
}

impl Tool {
    fn required_fields(self) -> &'static [&'static str] {
        match self {
            Self::Bash => &["command"],
            Self::Read => &["file_path"],
            Self::Write => &["file_path", "content"],
            Self::Edit => &["file_path", "old_string", "new_string"],
        }
    }
}

impl Replay {
    pub fn load(file: &Path) -> Result<Self> {
        let script =
            fs::read_to_string(file).map_err(|cause| AgentError::Unreadable { file: file.into(), cause })?;
        let mistake =
            |(line, why): (_, String)| AgentError::Script { file: file.into(), line, problem: why.into() };
        Self::parse(&script).map_err(mistake)
    }

    fn parse(script: &str) -> Result<Self, (usize, String)> {
        let (mut calls, mut turns) = (Vec::new(), Vec::<Turn>::new());
        let lines = (1..).zip(script.trim_start_matches('\u{feff}').lines());
        for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
            match serde_json::from_str(line).map_err(|error| (number, error.to_string()))? {
                _ if turns.last().is_some_and(|last| AgentQuestion::in_reply(&last.reply).is_none()) => {
                    return Err((number, "nothing may follow the reply, unless that asks a question".into()));
                }
                Line { tool: Some(tool), input, reply: None } => {
                    let is_text = |field: &str| input.get(field).is_some_and(|value| value.is_string());
                    if let Some(field) = tool.required_fields().iter().find(|field| !is_text(field)) {
                        return Err((number, format!("{tool:?} needs the text `{field}` in its `input`")));
                    }
                    calls.push((tool, input));
                }
                Line { tool: None, reply: Some(reply), .. } => {
                    turns.push(Turn { calls: mem::take(&mut calls), reply })
                }
                _ => return Err((number, "a line needs either `tool` and `input`, or `reply`".into())),
            }
        }
        if turns.is_empty() || !calls.is_empty() {
            return Err((
                script.lines().count().max(1),
                r#"the script must end with {"reply": "..."}"#.into(),
            ));
        }
        Ok(Self { turns, script: script.to_owned() })
    }

    /// The text that it was read from.
    pub fn script(&self) -> &str {
        &self.script
    }
}

impl Turn {
    /// As with a model, a call that is refused or fails does not end the work.
    fn play(&self, session: &Session, mut cwd: PathBuf) -> Result<(), BrokerError> {
        for (tool, input) in &self.calls {
            let mut input = input.clone();
            match tools::admit(session, &format!("{tool:?}"), &mut input, &cwd) {
                Ok(Admission::Command(ticket)) => {
                    cwd = session.redeem(&ticket, Streams::merged(&mut io::sink()))?.directory.unwrap_or(cwd);
                }
                Ok(Admission::Tool(permit)) => {
                    let result = use_file(*tool, &input, &permit).map_err(|error| error.to_string());
                    permit.finish(result.as_ref().map(drop).map_err(String::as_str))?;
                }
                Err(BrokerError::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn use_file(tool: Tool, input: &Input, permit: &Permit) -> io::Result<()> {
    match tool {
        Tool::Bash | Tool::Read => permit.read_file().map(drop),
        Tool::Write => permit.write_file(text(input, "content").as_bytes()),
        Tool::Edit => {
            let content = String::from_utf8(permit.read_file()?).map_err(io::Error::other)?;
            let (old, new) = (text(input, "old_string"), text(input, "new_string"));
            match content.matches(old).count() {
                1 => permit.write_file(content.replace(old, new).as_bytes()),
                count => {
                    Err(io::Error::other(format!("`old_string` is in the file {count} times, not once")))
                }
            }
        }
    }
}

impl Runtime for Replay {
    fn name(&self) -> &str {
        "replay"
    }

    fn converse(&self, session: &mut Session, request: &Request) -> Result<WorkResult> {
        session.notice("the agent is scripted: it replays a file of tool calls, and uses no model")?;
        let file = request.conversation.filter(|_| self.turns.len() > 1).map(|kept| kept.folder.join(PLAYED));
        let played = file.as_ref().and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        let turn = self.turns.get(played.lines().count()).or(self.turns.last());
        let turn = turn.ok_or_else(|| crate::failed("the script is empty"))?;
        turn.play(session, request.cwd.to_owned())?;
        if let Some(file) = file {
            fs::write(file, played + "{}\n")?;
        }
        Ok(WorkResult::free(Ok(turn.reply.clone())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &str = r#"{"tool": "Bash", "input": {"command": "ls"}}"#;

    #[test]
    fn a_script_saved_on_windows_reads_the_same() {
        let replay = Replay::parse(&format!("\u{feff}{CALL}\r\n\r\n {{\"reply\": \"é\"}} \r\n")).unwrap();
        assert_eq!((replay.turns[0].calls.len(), replay.turns[0].reply.as_str()), (1, "é"));
    }

    #[test]
    fn mistakes_name_their_line() {
        for (script, line, expected) in [
            (format!("{CALL}\n{CALL}"), 2, "must end with"),
            (format!("{{\"reply\": \"\"}}\n{CALL}"), 2, "nothing may follow"),
            (CALL.replace("Bash", "Fetch"), 1, "expected one of `Bash`"),
            (CALL.replace("command", "cmd"), 1, "needs the text `command`"),
        ] {
            let error = Replay::parse(&script).err().unwrap();
            assert!(error.0 == line && error.1.contains(expected), "{error:?}");
        }
    }
}
