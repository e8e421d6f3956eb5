//! The OpenAI Responses protocol.

use serde_json::{Value, json};

use crate::{Events, next_id};

pub(crate) fn text(text: &str) -> Events {
    let content = json!([{"type": "output_text", "text": text}]);
    events([
        json!({"type": "message", "id": format!("msg_{}", next_id()), "role": "assistant", "content": content}),
    ])
}

pub(crate) fn tools(calls: Vec<(&str, Value)>) -> Events {
    events(calls.into_iter().map(|(name, input)| {
        let (namespace, name) = name.split_once('.').map_or((None, name), |(space, name)| (Some(space), name));
        let (kind, field, input) = match input {
            Value::String(text) => ("custom_tool_call", "input", text),
            fields => ("function_call", "arguments", fields.to_string()),
        };
        json!({"type": kind, "call_id": format!("call_{}", next_id()), "namespace": namespace, "name": name, field: input})
    }))
}

fn events(items: impl IntoIterator<Item = Value>) -> Events {
    let id = format!("resp_{}", next_id());
    let usage = json!({"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100});
    let mut events = vec![("response.created", json!({"response": {"id": id}}))];
    events.extend(items.into_iter().map(|item| ("response.output_item.done", json!({"item": item}))));
    events.push(("response.completed", json!({"response": {"id": id, "usage": usage}})));
    events
}
