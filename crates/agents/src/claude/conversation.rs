//! One prompt, from the CLI's start to its result.

use std::collections::BTreeSet;
use std::io::{self, BufRead, PipeWriter, Write};
use std::thread::Scope;

use hobble_policy::Explain;
use parking_lot::Mutex;
use serde_json::Value;

use super::hooks::Hooks;
use super::login::Login;
use super::protocol::{self, EarlierMessages, Message};
use crate::LiveReply;
use crate::cli::conversation::{Ending, Report};
use crate::cli::read_message;
use crate::cli::silence::Silence;

pub(super) struct Driver<'a> {
    pub(super) hooks: Hooks<'a>,
    pub(super) login: &'a Login,
    pub(super) silence: Silence,
    pub(super) is_resumed: bool,
    pub(super) input: Mutex<Option<PipeWriter>>,
}

impl Driver<'_> {
    /// Every write has a thread of its own, so that neither a question nor a full pipe stops the reading.
    pub(super) fn follow<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        mut output: impl BufRead,
        prompt: &str,
        live: Option<&LiveReply>,
    ) -> io::Result<Option<Ending>> {
        self.send(&protocol::initialize());
        let Some(handshake) = protocol::handshake(&mut output)? else { return Ok(None) };
        if let Err(text) = self.login.check_billing(&handshake.account) {
            self.input.lock().take();
            let reply = Err(Report { text, how_to_log_in: None, cause: None });
            return Ok(Some(Ending { reply, cost_usd: None, tokens: None }));
        }
        let unconfirmed = || io::Error::other("it did not confirm hobble's hook, so the prompt was not sent");
        let prompt = handshake.prompt(prompt).ok_or_else(unconfirmed)?;
        scope.spawn(move || self.send(&prompt));
        let (mut earlier, mut retried) = (EarlierMessages::default(), BTreeSet::new());
        let mut mask = self.hooks.session.masker().stream();
        while let Some(message) = read_message(&mut output)? {
            match message {
                Message::ControlRequest { request_id, request } => {
                    scope.spawn(move || {
                        let answer = self.silence.excused(|| self.hooks.answer(request));
                        self.send(&protocol::response(&request_id, answer))
                    });
                }
                Message::Assistant { error } => earlier.error = error,
                Message::User { message } => {
                    self.hooks.note_results(&message).map_err(|error| error.to_io())?
                }
                Message::RateLimitEvent { rate_limit_info } => {
                    earlier.limit_resets = rate_limit_info.get("resetsAt").and_then(Value::as_i64)
                }
                Message::System { subtype, error_status } => {
                    let status = error_status.as_u64();
                    if subtype == "api_retry" && retried.insert(status) {
                        let note = protocol::about_a_retry(status);
                        self.hooks.session.notice(&note).map_err(|error| error.to_io())?;
                    }
                }
                Message::StreamEvent { event, parent_tool_use_id } => {
                    let Some(live) = live.filter(|_| parent_tool_use_id.is_null()) else { continue };
                    if let Some(words) = event.pointer("/delta/text").and_then(Value::as_str) {
                        live.add(&mask.push(words.as_bytes()));
                    } else if event.get("type").is_some_and(|kind| kind == "message_stop") {
                        live.end(&mask.flush());
                    } else if event.get("type").is_some_and(|kind| kind == "message_start") {
                        // The one before may have broken off, perhaps within a secret.
                        mask = self.hooks.session.masker().stream();
                        live.end(&[]);
                    }
                }
                Message::Result(outcome) => {
                    self.input.lock().take();
                    return Ok(Some(outcome.ending(self.is_resumed, earlier)));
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
