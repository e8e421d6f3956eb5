//! One prompt, from the CLI's start to its result.

use std::io::{self, BufReader, PipeReader, PipeWriter, Read, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Scope};

use hobble_broker::{AgentSandbox, BrokerError, Session};
use hobble_sandbox::Process;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use super::hooks::Hooks;
use super::protocol::{self, Message, Outcome};
use crate::{AgentError, Work};

/// For the CLI to finish saving a refreshed login after its result.
const GRACE: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };
const MAX_STDERR_BYTES: u64 = 4000;

struct Conversation<'a> {
    hooks: Hooks<'a>,
    input: Mutex<Option<PipeWriter>>,
}

pub(super) fn hold(
    session: &Session,
    sandbox: &AgentSandbox,
    args: Vec<String>,
    prompt: &str,
    cwd: &Path,
) -> Work {
    let (process, input, output, errors) = match sandbox.spawn(args, cwd) {
        Ok(started) => started,
        Err(error) => return Work { reply: Err(error.into()), cost_usd: Some(0.0) },
    };
    let conversation = Conversation { hooks: Hooks::new(session), input: Mutex::new(Some(input)) };
    let (outcome, complaint) = thread::scope(|scope| {
        let complaint = scope.spawn(|| first_words(errors));
        let outcome = conversation.follow(scope, BufReader::new(output), prompt);
        if matches!(outcome, Ok(Some(_))) {
            conversation.input.lock().unwrap_or_else(PoisonError::into_inner).take();
            wait_briefly(&process);
        }
        sandbox.end();
        (outcome, complaint.join().unwrap_or_default())
    });
    let cost_usd = outcome.as_ref().ok().and_then(|outcome| outcome.as_ref()?.total_cost_usd);
    let reply = match (outcome, session.stop().reason()) {
        (Ok(Some(Outcome { is_error: false, result, .. })), _) => Ok(result.unwrap_or_default()),
        (_, Some(reason)) => Err(BrokerError::Stopped(reason).into()),
        (Ok(Some(failure)), None) => Err(AgentError::Failed(describe(failure, &sandbox.refused_hosts()))),
        (Ok(None), None) => Err(AgentError::Failed(format!("it ended with no result. {}", complaint.trim()))),
        (Err(error), None) => Err(AgentError::Failed(error.to_string())),
    };
    Work { reply, cost_usd }
}

impl Conversation<'_> {
    /// Every write has a thread of its own, so that neither a question nor a full pipe stops the reading.
    fn follow<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        mut output: BufReader<PipeReader>,
        prompt: &str,
    ) -> io::Result<Option<Outcome>> {
        self.send(&protocol::initialize());
        let Some(handshake) = protocol::handshake(&mut output)? else { return Ok(None) };
        let unconfirmed = || io::Error::other("it did not confirm hobble's hook, so the prompt was not sent");
        let prompt = handshake.prompt(prompt).ok_or_else(unconfirmed)?;
        scope.spawn(move || self.send(&prompt));
        while let Some(message) = protocol::read(&mut output)? {
            match message {
                Message::ControlRequest { request_id, request } => {
                    scope.spawn(move || {
                        self.send(&protocol::response(&request_id, self.hooks.answer(request)))
                    });
                }
                Message::User { message } => self.hooks.note_results(&message).map_err(io::Error::other)?,
                Message::Result(outcome) => return Ok(Some(outcome)),
                Message::ControlResponse { .. } | Message::Other => {}
            }
        }
        Ok(None)
    }

    /// If this fails the CLI has gone, which the reading side reports.
    fn send(&self, message: &Value) {
        if let Some(input) = &mut *self.input.lock().unwrap_or_else(PoisonError::into_inner) {
            let _ = input.write_all(format!("{message}\n").as_bytes());
        }
    }
}

pub(super) fn first_words(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    let _ = stream.by_ref().take(MAX_STDERR_BYTES).read_to_end(&mut bytes);
    let _ = io::copy(&mut stream, &mut io::sink());
    String::from_utf8_lossy(&bytes).into_owned()
}

fn wait_briefly(process: &Process) {
    let _ = poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&GRACE));
}

fn describe(failure: Outcome, refused_hosts: &[String]) -> String {
    let errors = failure.errors.filter(|errors| !errors.is_empty()).map(|errors| errors.join(" / "));
    let text = errors.or(failure.result).unwrap_or_else(|| "it gave no reason".to_owned());
    match (refused_hosts, failure.api_error_status) {
        ([], Some(401)) => format!("{text}\nhint: run `claude auth login`"),
        ([], _) => text,
        (hosts, _) => format!(
            "{text}\nhint: its sandbox refused {}. If that is your gateway, set `base_url` under [runtimes.claude]",
            hosts.join(", ")
        ),
    }
}
