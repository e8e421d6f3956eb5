//! The OpenAI Chat Completions protocol.

use serde_json::{Value, json};

use crate::next_id;

pub(crate) fn text(text: &str) -> String {
    stream(&json!({"role": "assistant", "content": text}), "stop")
}

pub(crate) fn tools(calls: Vec<(&str, Value)>) -> String {
    let calls = calls.into_iter().enumerate().map(|(index, (name, input))| {
        let function = json!({"name": name, "arguments": input.to_string()});
        json!({"index": index, "id": format!("call_{}", next_id()), "type": "function", "function": function})
    });
    stream(&json!({"role": "assistant", "tool_calls": Value::from_iter(calls)}), "tool_calls")
}

fn stream(delta: &Value, finish_reason: &str) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
    let chunk = json!({"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}});
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}
