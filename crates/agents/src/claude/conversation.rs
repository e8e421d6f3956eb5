//! One prompt, from the CLI's start to its result.

use std::io::{self, BufRead, PipeWriter, Write};
use std::thread::{self, Scope};

use hobble_broker::{AgentSandbox, BrokerError, Session};
use hobble_policy::Explain;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::CLAUDE;
use super::hooks::Hooks;
use super::protocol::{self, Message, Outcome};
use crate::cli::silence::Silence;
use crate::cli::{Report, first_words, read_message, wait_briefly};
use crate::{AgentError, NoReplyCause, Request, WorkResult};

struct Driver<'a, 's> {
    hooks: &'a Hooks<'s>,
    silence: &'a Silence,
    input: Mutex<Option<PipeWriter>>,
}

pub(super) fn hold<'a, 's>(
    session: &Session,
    hooks: &'a Hooks<'s>,
    sandbox: &AgentSandbox,
    silence: &'a Silence,
    mut args: Vec<String>,
    resumed: Option<String>,
    &Request { prompt, cwd, .. }: &Request,
) -> WorkResult {
    args.extend(resumed.iter().map(|id| format!("--resume={id}")));
    let (process, input, output, errors) = match sandbox.spawn(args, cwd) {
        Ok(started) => started,
        Err(error) => return WorkResult::free(Err(error.into())),
    };
    let driver = Driver { hooks, silence, input: Mutex::new(Some(input)) };
    let (outcome, complaint) = thread::scope(|scope| {
        let complaint = scope.spawn(|| first_words(errors));
        let outcome = driver.follow(scope, silence.watch(output), prompt);
        if matches!(outcome, Ok(Some(_))) {
            driver.input.lock().take();
            wait_briefly(&process);
        }
        sandbox.end();
        (outcome, complaint.join().unwrap_or_default())
    });
    let cost_usd = outcome.as_ref().ok().and_then(|outcome| outcome.as_ref()?.cost_usd(resumed.is_some()));
    let tokens = outcome.as_ref().ok().and_then(|outcome| outcome.as_ref()?.tokens());
    let reply =
        match (outcome, session.stop().reason()) {
            (Ok(Some(Outcome { is_error: false, result, .. })), _) => Ok(result.unwrap_or_default()),
            (_, Some(reason)) => Err(BrokerError::Stopped(reason).into()),
            (Ok(Some(failure)), None) => Err(describe(session, failure, &sandbox.refused_hosts())),
            (Ok(None), None) => Err(CLAUDE
                .no_reply(NoReplyCause::NoResult, format!("it ended with no result. {}", complaint.trim()))),
            (Err(error), None) => Err(CLAUDE.broke_off(&error)),
        };
    WorkResult { reply, cost_usd, tokens }
}

impl Driver<'_, '_> {
    /// Every write has a thread of its own, so that neither a question nor a full pipe stops the reading.
    fn follow<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        mut output: impl BufRead,
        prompt: &str,
    ) -> io::Result<Option<Outcome>> {
        self.send(&protocol::initialize());
        let Some(handshake) = protocol::handshake(&mut output)? else { return Ok(None) };
        let unconfirmed = || io::Error::other("it did not confirm hobble's hook, so the prompt was not sent");
        let prompt = handshake.prompt(prompt).ok_or_else(unconfirmed)?;
        scope.spawn(move || self.send(&prompt));
        let mut limit_resets = None;
        while let Some(message) = read_message(&mut output)? {
            match message {
                Message::ControlRequest { request_id, request } => {
                    scope.spawn(move || {
                        let answer = self.silence.excused(|| self.hooks.answer(request));
                        self.send(&protocol::response(&request_id, answer))
                    });
                }
                Message::User { message } => {
                    self.hooks.note_results(&message).map_err(|error| error.to_io())?
                }
                Message::RateLimitEvent { rate_limit_info } => {
                    limit_resets = rate_limit_info.get("resetsAt").and_then(Value::as_i64)
                }
                Message::Result(mut outcome) => {
                    outcome.limit_resets = limit_resets;
                    return Ok(Some(outcome));
                }
                Message::ControlResponse { .. } | Message::Other => {}
            }
        }
        Ok(None)
    }

    /// Writes a message to the CLI. If this fails the CLI has gone, which the reading side reports.
    fn send(&self, message: &Value) {
        if let Some(input) = &mut *self.input.lock() {
            let _ = input.write_all(format!("{message}\n").as_bytes());
        }
    }
}

fn describe(session: &Session, failure: Outcome, refused_hosts: &[String]) -> AgentError {
    let errors = failure.errors.filter(|errors| !errors.is_empty()).map(|errors| errors.join(" / "));
    let text = errors.or(failure.result).unwrap_or_else(|| "it gave no reason".to_owned());
    let cause = match (failure.subtype.as_deref(), failure.api_error.as_deref(), failure.api_error_status) {
        (Some("error_max_budget_usd"), ..) => Some(NoReplyCause::OverBudget),
        (_, Some("usage_limit_reached"), _) => Some(NoReplyCause::UsageLimit {
            resets: failure.limit_resets.and_then(|at| Timestamp::from_second(at).ok()),
        }),
        (_, Some("connection_failed"), _) | (.., Some(408 | 429 | 500..)) => Some(NoReplyCause::Outage),
        _ => None,
    };
    let report = Report { text: &text, is_unauthorized: failure.api_error_status == Some(401), cause };
    CLAUDE.explain(session, report, refused_hosts)
}
