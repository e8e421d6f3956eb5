//! One prompt, from the start of `codex exec` to the end of its turn.

use std::fs::File;
use std::io::{self, BufRead, Write};

use hobble_broker::AgentSandbox;
use hobble_journal::Tokens;
use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, poll};
use serde::Deserialize;
use serde_json::Value;

use super::calls::Calls;
use super::{CODEX, Codex, UNCONFINED, failure};
use crate::cli::conversation::{Ending, GRACE, Report};
use crate::cli::read_message;
use crate::cli::silence::Silence;
use crate::{NoReplyCause, Request, Result, WorkResult};

/// The CLI's arguments. The prompt is not among them: any process could read it there.
const ARGUMENTS: [&str; 4] = ["exec", "--json", "--skip-git-repo-check", UNCONFINED];
/// What a transcript holds once the CLI can resume it.
pub(super) const RESUMABLE: &str = r#""role":"user""#;

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "turn.started")]
    Started,
    #[serde(rename = "item.started", alias = "item.completed")]
    Item { item: Item },
    #[serde(rename = "turn.completed")]
    Completed { usage: Usage },
    #[serde(rename = "turn.failed")]
    Failed { error: ReportedError },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    AgentMessage {
        text: String,
    },
    /// A mere warning.
    Error,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
}

#[derive(Deserialize)]
struct ReportedError {
    message: String,
}

pub(super) fn hold(
    calls: &Calls,
    sandbox: &AgentSandbox,
    silence: &Silence,
    request: &Request,
    codex: &Codex,
) -> Result<WorkResult> {
    let transcript =
        || request.conversation.map(|kept| kept.find(RESUMABLE)).transpose().map(Option::flatten);
    // It is kept until Codex has started, which is when it refreshes a login that has lapsed.
    let (turn, earlier) = (codex.take_turn()?, transcript()?);
    let mut args = ARGUMENTS.map(str::to_owned).to_vec();
    args.extend(request.model.map(|model| format!("--model={model}")));
    args.extend(earlier.iter().flat_map(|(id, _)| ["resume".into(), id.clone()]));
    args.push("-".into());
    let before = earlier.and_then(|(_, transcript)| transcript.lines().rev().find_map(usage_in));
    let work = CODEX.hold(calls.session, sandbox, args, request.cwd, |scope, mut input, output| {
        let prompt = request.prompt;
        scope.spawn(move || input.write_all(prompt.as_bytes()));
        let end_of_output = output.try_clone()?;
        let failed = |message| {
            // The transcript is whole once Codex has ended.
            let _ = poll(&mut [PollFd::new(&end_of_output, PollFlags::HUP)], Some(&GRACE));
            let transcript = transcript().ok().flatten().map(|(_, text)| text).unwrap_or_default();
            failure::report(message, &transcript, codex.provider.key_source.as_deref(), Timestamp::now())
        };
        // `codex exec` gives only whole messages.
        let said = |text: &str| {
            if let Some(live) = request.live {
                live.end(calls.session.masker().mask(text).as_bytes());
            }
        };
        follow(silence.watch(output), || calls.is_hooked(), said, failed, turn, &before.unwrap_or_default())
    })?;
    let reply = work.reply.map_err(|error| {
        failure::explain(error, codex, sandbox, calls.session.machine(), calls.session.stop())
    });
    Ok(WorkResult { reply, ..work })
}

/// The tokens that a line of a transcript reports. Codex counts them from a thread's start.
fn usage_in(line: &str) -> Option<Usage> {
    Usage::deserialize(line.parse::<Value>().ok()?.pointer("/payload/info/total_token_usage")?).ok()
}

fn follow(
    mut output: impl BufRead,
    is_hooked: impl Fn() -> bool,
    said: impl Fn(&str),
    failed: impl Fn(String) -> Report,
    mut turn: Option<File>,
    before: &Usage,
) -> io::Result<Option<Ending>> {
    let mut reply: Option<String> = None;
    while let Some(event) = read_message(&mut output)? {
        match event {
            Event::Started => drop(turn.take()),
            Event::Item { item: Item::Error } | Event::Other => {}
            Event::Failed { error } => {
                return Ok(Some(Ending { reply: Err(failed(error.message)), cost_usd: None, tokens: None }));
            }
            // The hook hears of the prompt before the model does.
            _ if !is_hooked() => {
                return Err(io::Error::other("it does not run hobble's hook, so it was stopped"));
            }
            Event::Item { item: Item::AgentMessage { text } } => said(reply.insert(text).as_str()),
            Event::Item { item: Item::Other } => {}
            Event::Completed { usage } => {
                let input = usage.input_tokens.saturating_sub(before.input_tokens);
                let output = usage.output_tokens.saturating_sub(before.output_tokens);
                let silent = Report {
                    text: "it ended its turn with no reply".into(),
                    how_to_log_in: None,
                    cause: Some(NoReplyCause::NoResult),
                };
                let (reply, tokens) = (reply.ok_or(silent), Some(Tokens { input, output }));
                return Ok(Some(Ending { reply, cost_usd: None, tokens }));
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_counts_only_under_the_hook() {
        let output = r#"{"type":"item.completed","item":{"type":"agent_message","text":"done"}}
            {"type":"turn.completed","usage":{"input_tokens":2,"output_tokens":1}}"#;
        let failed = |text| Report { text, how_to_log_in: None, cause: None };
        let hooked = follow(output.as_bytes(), || true, |_| {}, failed, None, &Usage::default());
        assert!(matches!(hooked, Ok(Some(Ending { reply: Ok(reply), .. })) if reply == "done"));
        assert!(follow(output.as_bytes(), || false, |_| {}, failed, None, &Usage::default()).is_err());
    }
}
