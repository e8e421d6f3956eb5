//! One prompt, from the start of `codex exec` to the end of its turn.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::thread;

use hobble_broker::{AgentSandbox, BrokerError};
use hobble_journal::Tokens;
use serde::Deserialize;
use serde_json::Value;

use super::calls::Calls;
use super::{CODEX, UNCONFINED};
use crate::cli::silence::Silence;
use crate::cli::{Report, first_words, read_message, wait_briefly};
use crate::{Conversation, NoReplyCause, Request, WorkResult};

/// The CLI's arguments. The prompt is not among them: any process could read it there.
const ARGUMENTS: [&str; 4] = ["exec", "--json", "--skip-git-repo-check", UNCONFINED];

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

enum Outcome {
    Completed(Option<String>, Usage),
    Failed(String),
}

/// A thread to go on with. Codex counts its tokens from its start.
pub(super) struct Earlier {
    id: String,
    used: Usage,
}

pub(super) fn earlier(conversation: &Conversation) -> io::Result<Option<Earlier>> {
    Ok(conversation.find(r#""role":"user""#)?.map(|(id, transcript)| {
        let used = transcript.lines().rev().find_map(|line| {
            Usage::deserialize(line.parse::<Value>().ok()?.pointer("/payload/info/total_token_usage")?).ok()
        });
        Earlier { id, used: used.unwrap_or_default() }
    }))
}

/// `turn` is kept until Codex has started, which is when it refreshes a login that has lapsed.
pub(super) fn hold(
    calls: &Calls,
    sandbox: &AgentSandbox,
    silence: &Silence,
    earlier: Option<Earlier>,
    &Request { prompt, cwd, model, .. }: &Request,
    turn: Option<File>,
) -> WorkResult {
    let mut args = ARGUMENTS.map(str::to_owned).to_vec();
    args.extend(model.map(|model| format!("--model={model}")));
    args.extend(earlier.iter().flat_map(|earlier| ["resume".into(), earlier.id.clone()]));
    args.push("-".into());
    let before = earlier.map(|earlier| earlier.used).unwrap_or_default();
    let (process, mut input, output, errors) = match sandbox.spawn(args, cwd) {
        Ok(started) => started,
        Err(error) => return WorkResult::free(Err(error.into())),
    };
    let (outcome, complaint) = thread::scope(|scope| {
        scope.spawn(move || input.write_all(prompt.as_bytes()));
        let complaint = scope.spawn(|| first_words(errors));
        let outcome = follow(silence.watch(output), || calls.is_hooked(), turn);
        if matches!(outcome, Ok(Some(_))) {
            wait_briefly(&process);
        }
        sandbox.end();
        (outcome, complaint.join().unwrap_or_default())
    });
    let mut tokens = None;
    let reply =
        match (outcome, calls.session.stop().reason()) {
            (Ok(Some(Outcome::Completed(reply, usage))), _) => {
                tokens = Some(Tokens {
                    input: usage.input_tokens.saturating_sub(before.input_tokens),
                    output: usage.output_tokens.saturating_sub(before.output_tokens),
                });
                reply.ok_or_else(|| CODEX.no_reply(NoReplyCause::NoResult, "it ended its turn with no reply"))
            }
            (_, Some(reason)) => Err(BrokerError::Stopped(reason).into()),
            (Ok(Some(Outcome::Failed(why))), None) => {
                let report =
                    Report { text: &why, is_unauthorized: why.contains("401 Unauthorized"), cause: None };
                Err(CODEX.explain(calls.session, report, &sandbox.refused_hosts()))
            }
            (Ok(None), None) => Err(CODEX
                .no_reply(NoReplyCause::NoResult, format!("it ended with no result. {}", complaint.trim()))),
            (Err(error), None) => Err(CODEX.broke_off(&error)),
        };
    WorkResult { reply, cost_usd: None, tokens }
}

fn follow(
    mut output: impl BufRead,
    is_hooked: impl Fn() -> bool,
    mut turn: Option<File>,
) -> io::Result<Option<Outcome>> {
    let mut reply = None;
    while let Some(event) = read_message(&mut output)? {
        match event {
            Event::Started => drop(turn.take()),
            Event::Item { item: Item::Error } | Event::Other => {}
            Event::Failed { error } => return Ok(Some(Outcome::Failed(error.message))),
            // The hook hears of the prompt before the model does.
            _ if !is_hooked() => {
                return Err(io::Error::other("it does not run hobble's hook, so it was stopped"));
            }
            Event::Item { item: Item::AgentMessage { text } } => reply = Some(text),
            Event::Item { item: Item::Other } => {}
            Event::Completed { usage } => return Ok(Some(Outcome::Completed(reply, usage))),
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
        let hooked = follow(output.as_bytes(), || true, None);
        assert!(matches!(hooked, Ok(Some(Outcome::Completed(Some(reply), _))) if reply == "done"));
        assert!(follow(output.as_bytes(), || false, None).is_err());
    }
}
