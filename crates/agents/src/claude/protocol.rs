//! The CLI's streaming JSON, one message a line.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use hobble_journal::Tokens;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::CLAUDE;
use crate::NoReplyCause;
use crate::cli::conversation::{Ending, Report};
use crate::cli::own::HOOK_TIMEOUT_SECONDS;
use crate::cli::{lists, read_message};

pub(super) const STREAMING: [&str; 6] =
    ["--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"];

/// Kinds of error, from any of the three fields in which the CLI names one.
const OUTAGES: &str = "api_error computer_slept connection_failed no_response overloaded overloaded_error rate_limit \
    request_timeout stream_idle_timeout";
const REFUSED_LOGINS: &str =
    "authentication_failed cloud_credential_error no_credential provider_credentials token_revoked";
/// How the API says that a Console's spending limit is reached. The CLI has no kind for that.
const SPENDING_LIMIT: &str = "API usage limits";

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
    /// Carries the kind of error, if it stands for a request that failed.
    Assistant {
        error: Option<Value>,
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
    /// Of the subtype `api_retry` if a request has failed and will be sent again.
    System {
        #[serde(default)]
        subtype: Value,
        #[serde(default)]
        error_status: Value,
    },
    /// A piece of the model's answer. One with a parent is a subagent's.
    StreamEvent {
        #[serde(default)]
        event: Value,
        #[serde(default)]
        parent_tool_use_id: Value,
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
    pub(super) account: Value,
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
    is_error: bool,
    result: Option<String>,
    errors: Option<Vec<String>>,
    subtype: Option<String>,
    api_error: Option<String>,
    api_error_type: Option<String>,
    api_error_status: Option<u16>,
    /// The cost since the conversation's start.
    total_cost_usd: Option<f64>,
    model_usage_since_last_result: Option<BTreeMap<String, Usage>>,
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

/// What the messages before a result have said about a failure.
#[derive(Default)]
pub(super) struct EarlierMessages {
    /// The kind of the last request's error.
    pub(super) error: Option<Value>,
    /// In seconds since 1970.
    pub(super) limit_resets: Option<i64>,
}

impl Outcome {
    pub(super) fn ending(self, was_resumed: bool, earlier: EarlierMessages) -> Ending {
        let models = self.model_usage_since_last_result.as_ref().map(BTreeMap::values);
        let read = |used: &Usage| {
            used.input_tokens + used.cache_read_input_tokens + used.cache_creation_input_tokens
        };
        let tokens = models.clone().map(|models| Tokens {
            input: models.clone().map(read).sum(),
            output: models.map(|used| used.output_tokens).sum(),
        });
        let own_cost =
            models.and_then(|mut models| models.try_fold(0.0, |sum, used| Some(sum + used.cost_usd?)));
        let cost_usd = if was_resumed { own_cost } else { self.total_cost_usd };
        let reply =
            if self.is_error { Err(self.report(earlier)) } else { Ok(self.result.unwrap_or_default()) };
        Ending { reply, cost_usd, tokens }
    }

    fn report(self, earlier: EarlierMessages) -> Report {
        let errors = self.errors.filter(|errors| !errors.is_empty()).map(|errors| errors.join(" / "));
        let text = errors.or(self.result).unwrap_or_else(|| "it gave no reason".to_owned());
        let resets = earlier.limit_resets.and_then(|at| Timestamp::from_second(at).ok());
        let kinds = [
            earlier.error.as_ref().and_then(Value::as_str),
            self.api_error.as_deref(),
            self.api_error_type.as_deref(),
        ];
        let is = |list: &str| kinds.iter().flatten().any(|kind| lists(list, kind));
        let status = self.api_error_status;
        let cause = match status {
            _ if self.subtype.as_deref() == Some("error_max_budget_usd") => Some(NoReplyCause::OverBudget),
            _ if is("usage_limit_reached") => Some(NoReplyCause::UsageLimit { resets }),
            _ if is("billing_error") => Some(NoReplyCause::UsageLimit { resets: None }),
            Some(400) if text.contains(SPENDING_LIMIT) => Some(NoReplyCause::UsageLimit { resets: None }),
            Some(408 | 429 | 500..) => Some(NoReplyCause::Outage),
            None if is(OUTAGES) => Some(NoReplyCause::Outage),
            _ => None,
        };
        let is_refused = cause.is_none() && (status == Some(401) || is(REFUSED_LOGINS));
        Report { text, how_to_log_in: is_refused.then(|| CLAUDE.how_to_log_in()), cause }
    }
}

/// The CLI tries again for minutes, and says nothing meanwhile.
pub(super) fn about_a_retry(status: Option<u64>) -> String {
    match status {
        Some(401) => format!(
            "{CLAUDE}'s login or key was refused (HTTP 401); it tries again for some minutes, so check it"
        ),
        Some(status) => format!("{CLAUDE}'s request failed (HTTP {status}); it tries again"),
        None => format!("{CLAUDE}'s request got no answer; it tries again"),
    }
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
    fn a_failure_is_known_by_its_kind() {
        let limit = |at: Option<i64>| {
            Some(NoReplyCause::UsageLimit { resets: at.map(|at| Timestamp::from_second(at).unwrap()) })
        };
        let outage = Some(NoReplyCause::Outage);
        for (kind, mut result, cause, is_refused) in [
            (
                "rate_limit",
                json!({"api_error": "usage_limit_reached", "api_error_status": 429}),
                limit(Some(9)),
                false,
            ),
            ("billing_error", json!({"api_error_status": 400}), limit(None), false),
            (
                "unknown",
                json!({"api_error_status": 400, "result": "your specified API usage limits"}),
                limit(None),
                false,
            ),
            ("server_error", json!({"api_error_status": 503}), outage, false),
            ("server_error", json!({"api_error": "stream_idle_timeout"}), outage, false),
            ("unknown", json!({"api_error_type": "overloaded_error"}), outage, false),
            ("server_error", json!({"api_error": "tls_untrusted_ca"}), None, false),
            ("invalid_request", json!({"api_error_status": 400, "api_error_type": "api_error"}), None, false),
            ("authentication_failed", json!({}), None, true),
            ("unknown", json!({"api_error": "provider_credentials", "api_error_status": 403}), None, true),
        ] {
            result["is_error"] = true.into();
            let earlier = EarlierMessages { error: Some(kind.into()), limit_resets: Some(9) };
            let report = Outcome::deserialize(&result).unwrap().report(earlier);
            assert_eq!(
                (report.cause, report.how_to_log_in.is_some()),
                (cause, is_refused),
                "{kind} {result}"
            );
        }
    }

    #[test]
    fn there_is_no_prompt_without_both_confirmations() {
        let prompt = |response: Value| {
            let line = json!({"type": "control_response", "response": response}).to_string();
            handshake(&mut line.as_bytes()).unwrap().unwrap().prompt("go")
        };
        let says = |applied, blocks| json!({"response": {"hooks_applied": applied, "hook_on_failure_supported": blocks}});
        assert!(prompt(says(true, true)).is_some());
        assert!(prompt(says(false, true)).is_none());
        assert!(prompt(json!({"response": {"hooks_applied": true}})).is_none());
        assert!(prompt(json!({"subtype": "error", "error": "no hooks"})).is_none());
    }
}
