//! The CLI's streaming JSON, one message a line.

use std::collections::BTreeMap;
use std::io::{self, BufRead};
use std::path::PathBuf;

use hobble_journal::Tokens;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::read_message;
use crate::tools::Input;

pub(super) const STREAMING: [&str; 6] =
    ["--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"];
/// A question may wait this long for the user.
const HOOK_TIMEOUT_SECONDS: u32 = 86_400;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Message {
    ControlResponse {
        response: Acknowledgement,
    },
    ControlRequest {
        request_id: String,
        request: Value,
    },
    /// Carries the results of tool calls.
    User {
        #[serde(default)]
        message: Value,
    },
    RateLimitEvent {
        #[serde(default)]
        rate_limit_info: Value,
    },
    Result(Outcome),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(super) struct Acknowledgement {
    #[serde(default)]
    response: Handshake,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Handshake {
    hooks_applied: bool,
    hook_on_failure_supported: bool,
    pub(super) pid: Option<u32>,
}

impl Handshake {
    /// The only way to make a prompt. There is none unless the hook is in place and blocks when it fails.
    /// `client_composed` keeps the CLI from acting on `@path` and `/word`.
    pub(super) fn prompt(&self, text: &str) -> Option<Value> {
        let message = json!({"role": "user", "content": text});
        (self.hooks_applied && self.hook_on_failure_supported)
            .then(|| json!({"type": "user", "client_composed": true, "message": message}))
    }
}

#[derive(Deserialize)]
pub(super) struct Outcome {
    pub(super) is_error: bool,
    pub(super) result: Option<String>,
    pub(super) errors: Option<Vec<String>>,
    pub(super) subtype: Option<String>,
    pub(super) api_error: Option<String>,
    pub(super) api_error_status: Option<u16>,
    /// The cost since the conversation's start.
    total_cost_usd: Option<f64>,
    model_usage_since_last_result: Option<BTreeMap<String, Usage>>,
    /// When the usage limit resets, from an earlier message, in seconds since 1970.
    #[serde(skip)]
    pub(super) limit_resets: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    input_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
    output_tokens: u64,
    #[serde(rename = "costUSD")]
    cost_usd: Option<f64>,
}

impl Outcome {
    pub(super) fn tokens(&self) -> Option<Tokens> {
        let models = self.model_usage_since_last_result.as_ref()?;
        let read = |used: &Usage| {
            used.input_tokens + used.cache_read_input_tokens + used.cache_creation_input_tokens
        };
        Some(Tokens {
            input: models.values().map(read).sum(),
            output: models.values().map(|used| used.output_tokens).sum(),
        })
    }

    pub(super) fn cost_usd(&self, was_resumed: bool) -> Option<f64> {
        if !was_resumed {
            return self.total_cost_usd;
        }
        self.model_usage_since_last_result
            .as_ref()?
            .values()
            .try_fold(0.0, |sum, model| Some(sum + model.cost_usd?))
    }
}

#[derive(Deserialize)]
#[serde(tag = "hook_event_name")]
pub(super) enum Hook {
    PreToolUse { tool_name: String, tool_input: Input, tool_use_id: String, cwd: PathBuf },
    PostToolUse { tool_response: Value },
}

pub(super) fn initialize() -> Value {
    let hook = json!([{"matcher": "*", "hookCallbackIds": ["hobble"], "timeout": HOOK_TIMEOUT_SECONDS, "onFailure": "block"}]);
    let request = json!({"subtype": "initialize", "hooks": {"PreToolUse": hook, "PostToolUse": hook}});
    json!({"type": "control_request", "request_id": "hobble", "request": request})
}

/// The answer to [`initialize`], unless the CLI ends first.
pub(super) fn handshake(output: &mut impl BufRead) -> io::Result<Option<Handshake>> {
    while let Some(message) = read_message(output)? {
        if let Message::ControlResponse { response } = message {
            return Ok(Some(response.response));
        }
    }
    Ok(None)
}

pub(super) fn response(request_id: &str, answer: Result<Value, String>) -> Value {
    let response = match answer {
        Ok(answer) => json!({"subtype": "success", "request_id": request_id, "response": answer}),
        Err(error) => json!({"subtype": "error", "request_id": request_id, "error": error}),
    };
    json!({"type": "control_response", "response": response})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_no_prompt_without_both_confirmations() {
        let prompt = |response: Value| {
            let line = json!({"type": "control_response", "response": response}).to_string();
            handshake(&mut line.as_bytes()).unwrap().unwrap().prompt("go")
        };
        assert!(
            prompt(json!({"response": {"hooks_applied": true, "hook_on_failure_supported": true}})).is_some()
        );
        assert!(prompt(json!({"response": {"hooks_applied": true}})).is_none());
        assert!(
            prompt(json!({"response": {"hooks_applied": false, "hook_on_failure_supported": true}}))
                .is_none()
        );
        assert!(prompt(json!({"subtype": "error", "error": "no hooks"})).is_none());
    }
}
