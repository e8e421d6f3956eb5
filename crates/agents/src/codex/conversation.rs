//! One prompt, from the start of `codex exec` to the end of its turn.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::thread;

use hobble_broker::{AgentSandbox, BrokerError};
use hobble_journal::Tokens;
use serde::Deserialize;

use super::calls::Calls;
use super::{CODEX, UNCONFINED};
use crate::Work;
use crate::cli::{first_words, read_message, wait_briefly};

/// The prompt is not among them: any process could read it there.
const ARGUMENTS: [&str; 5] = ["exec", "--json", "--skip-git-repo-check", UNCONFINED, "-"];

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
    Failed { error: Failure },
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

#[derive(Deserialize)]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
}

enum Outcome {
    Completed(Option<String>, Usage),
    Failed(String),
}

/// `turn` is kept until Codex has started, which is when it refreshes a login that has lapsed.
pub(super) fn hold(
    calls: &Calls,
    sandbox: &AgentSandbox,
    prompt: &str,
    cwd: &Path,
    turn: Option<File>,
) -> Work {
    let (process, mut input, output, errors) = match sandbox.spawn(ARGUMENTS.map(str::to_owned).to_vec(), cwd)
    {
        Ok(started) => started,
        Err(error) => return Work::free(Err(error.into())),
    };
    let (outcome, complaint) = thread::scope(|scope| {
        scope.spawn(move || input.write_all(prompt.as_bytes()));
        let complaint = scope.spawn(|| first_words(errors));
        let outcome = follow(BufReader::new(output), || calls.is_hooked(), turn);
        if matches!(outcome, Ok(Some(_))) {
            wait_briefly(&process);
        }
        sandbox.end();
        (outcome, complaint.join().unwrap_or_default())
    });
    let mut tokens = None;
    let reply = match (outcome, calls.session.stop().reason()) {
        (Ok(Some(Outcome::Completed(reply, usage))), _) => {
            tokens = Some(Tokens { input: usage.input_tokens, output: usage.output_tokens });
            reply.ok_or_else(|| CODEX.failed("it ended its turn with no reply"))
        }
        (_, Some(reason)) => Err(BrokerError::Stopped(reason).into()),
        (Ok(Some(Outcome::Failed(why))), None) => {
            Err(CODEX.explain(&why, why.contains("401 Unauthorized"), &sandbox.refused_hosts()))
        }
        (Ok(None), None) => Err(CODEX.failed(format!("it ended with no result. {}", complaint.trim()))),
        (Err(error), None) => Err(CODEX.failed(error)),
    };
    Work { reply, cost_usd: None, tokens }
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
