//! One prompt, from the handshake to the end of the agent's turn.

use std::io;
use std::path::Path;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use hobble_broker::{BrokerError, MAX_REPLY_BYTES, Session};
use serde_json::{Value, json};

use super::calls::Calls;
use super::link::{Link, Message};
use crate::Request;
use crate::cli::silence::Silence;
use crate::cli::{items, text_at};

const VERSION: u64 = 1;
const GREET: &str = "initialize";
/// A program that was started in another mode may wait for ever.
const WAIT_FOR_GREETING: Duration = Duration::from_secs(60);
const MAX_OPEN_CALLS: usize = 1000;
/// An agent may ask about a call a moment before it says which file that is for.
const WAIT_FOR_PATH: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(super) enum TurnError {
    /// The agent's own error.
    #[error("{0}")]
    Reported(String),
    #[error("it ended")]
    Ended,
    #[error("{0}")]
    NoReply(String),
    #[error(transparent)]
    Link(#[from] io::Error),
    #[error(transparent)]
    Broker(#[from] BrokerError),
}

pub(super) struct Turn<'a> {
    link: Link,
    silence: &'a Silence,
    calls: Calls<'a>,
    /// Requests for permission, each with its id.
    unanswered: Vec<(Value, Value)>,
    /// What it has said since its last call.
    reply: String,
    /// The cost, by the agent's own word.
    pub(super) cost_usd: Option<f64>,
}

impl<'a> Turn<'a> {
    pub(super) fn new(session: &'a Session<'a>, silence: &'a Silence, link: Link, cwd: &'a Path) -> Self {
        let calls = Calls::new(session, cwd);
        Self { link, silence, calls, unanswered: Vec::new(), reply: String::new(), cost_usd: Some(0.0) }
    }

    pub(super) fn take(&mut self, request: &Request) -> Result<String, TurnError> {
        let &Request { prompt, cwd, model, .. } = request;
        let client = json!({"name": "hobble", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client});
        if self.call(GREET, hello)?.get("protocolVersion") != Some(&json!(VERSION)) {
            return Err(TurnError::Reported(format!("it does not speak version {VERSION} of the protocol")));
        }
        let opened = self.call("session/new", json!({"cwd": cwd.to_string_lossy(), "mcpServers": []}))?;
        let id = opened.get("sessionId");
        if let Some(model) = model {
            let mut options = items(opened.get("configOptions"));
            match options.find(|option| text_at(option, "/category") == "model") {
                Some(option) => self.call(
                    "session/set_config_option",
                    json!({"sessionId": id, "configId": option.get("id"), "value": model}),
                ),
                None => self.call("session/set_model", json!({"sessionId": id, "modelId": model})),
            }?;
        }
        (self.reply, self.cost_usd) = (String::new(), None);
        let prompt = json!({"sessionId": id, "prompt": [{"type": "text", "text": prompt}]});
        match text_at(&self.call("session/prompt", prompt)?, "/stopReason") {
            "end_turn" if self.reply.trim().is_empty() => {
                Err(TurnError::NoReply("it ended its turn with no reply".to_owned()))
            }
            "end_turn" => Ok(std::mem::take(&mut self.reply)),
            other => Err(TurnError::NoReply(format!("it stopped before its reply, for `{other}`"))),
        }
    }

    /// Sends a request, and serves the agent until it responds.
    fn call(&mut self, method: &str, params: Value) -> Result<Value, TurnError> {
        let awaited = self.link.request(method, params)?;
        loop {
            let timeout = (!self.unanswered.is_empty()).then_some(WAIT_FOR_PATH);
            let patience = timeout.or((method == GREET).then_some(WAIT_FOR_GREETING));
            let heard = self.link.incoming.recv_timeout(patience.unwrap_or(Duration::MAX));
            let has_waited = heard.is_err();
            match heard {
                Err(RecvTimeoutError::Disconnected) => return Err(TurnError::Ended),
                Err(RecvTimeoutError::Timeout) if timeout.is_none() => {
                    Err(io::Error::other(format!("it did not answer within {WAIT_FOR_GREETING:?}")))?
                }
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Ok(Message { method: None, id: Some(id), result, error, .. })) if id == awaited => {
                    return error.map_or(Ok(result), |error| Err(reported(&error)));
                }
                Ok(message) => self.take_in(message?)?,
            }
            self.answer(has_waited)?;
        }
    }

    fn take_in(&mut self, Message { id, method, params, .. }: Message) -> Result<(), TurnError> {
        match (method.as_deref(), id) {
            (Some("session/update"), None) => self.update(params.get("update").unwrap_or_default())?,
            (Some("session/request_permission"), Some(id)) => {
                self.calls.describe(params.get("toolCall").unwrap_or_default())?;
                self.unanswered.push((id, params));
            }
            (Some(_), Some(id)) => self.link.decline(&id)?,
            (Some(_), None) | (None, _) => {}
        }
        match self.calls.count().max(self.unanswered.len()) {
            ..=MAX_OPEN_CALLS => Ok(()),
            _ => Err(TurnError::NoReply(format!("it has over {MAX_OPEN_CALLS} calls open at once"))),
        }
    }

    fn update(&mut self, update: &Value) -> Result<(), TurnError> {
        match text_at(update, "/sessionUpdate") {
            "agent_message_chunk" => self.reply += text_at(update, "/content/text"),
            "tool_call" => {
                self.reply.clear();
                self.calls.describe(update)?;
            }
            "tool_call_update" => self.calls.describe(update)?,
            "usage_update" if text_at(update, "/cost/currency") == "USD" => {
                self.cost_usd =
                    update.pointer("/cost/amount").and_then(Value::as_f64).filter(|usd| *usd >= 0.0);
            }
            _ => {}
        }
        match self.reply.len() {
            ..=MAX_REPLY_BYTES => Ok(()),
            _ => Err(TurnError::NoReply("its reply is over the limit of 16 MiB".to_owned())),
        }
    }

    fn answer(&mut self, has_waited: bool) -> Result<(), TurnError> {
        for (id, request) in std::mem::take(&mut self.unanswered) {
            let call = text_at(&request, "/toolCall/toolCallId");
            if self.calls.lacks_a_path(call) && !has_waited {
                self.unanswered.push((id, request));
                continue;
            }
            // Never a yes for always, which would take later calls out of sight.
            let is_allowed = self.silence.excused(|| self.calls.admit(call))?;
            let kind = if is_allowed { "allow_once" } else { "reject_once" };
            let outcome = match items(request.get("options")).find(|option| text_at(option, "/kind") == kind)
            {
                Some(option) => json!({"outcome": "selected", "optionId": option.get("optionId")}),
                None => json!({"outcome": "cancelled"}),
            };
            self.link.respond(&id, json!({"outcome": outcome}))?;
        }
        Ok(())
    }
}

fn reported(error: &Value) -> TurnError {
    let more = error.get("data").filter(|data| data.as_object().is_none_or(|fields| !fields.is_empty()));
    let more = more.map(|data| format!(" {data}")).unwrap_or_default();
    TurnError::Reported(format!("{}{more}", text_at(error, "/message")))
}
