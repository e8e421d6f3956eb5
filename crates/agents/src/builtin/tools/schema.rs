//! The built-in agent's tools, as types. The schemas that the model is sent are derived from the types that read
//! its calls, so the two cannot differ. Every doc comment on these types is sent to the model.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::Value;

use crate::builtin::helpers::Role;
use crate::builtin::message::Tool;
use crate::cli::items;

#[derive(Deserialize, JsonSchema)]
pub(super) enum ToolInput {
    /// Read an image, or a text file with line numbers. `offset` is the first line, and `limit` how many.
    Read { file_path: String, offset: Option<usize>, limit: Option<usize> },
    /// List the files below the folder `path` that fit `pattern`, such as `*`, or `src/**/*.rs`.
    Glob { pattern: String, path: Option<String> },
    /// Find lines that fit a POSIX extended regular expression, in files named like `glob`, such as `*.rs`.
    Grep { pattern: String, path: Option<String>, glob: Option<String> },
    /// Create a file, or replace one that you have read.
    Write { file_path: String, content: String },
    /// Replace `old_string`, which must be there exactly once, in a file that you have read.
    Edit { file_path: String, old_string: String, new_string: String, replace_all: Option<bool> },
    /// Run a bash command to its end, by default for at most ten minutes. Only the folder carries over.
    Bash { command: String, timeout_seconds: Option<u32> },
    /// Read a web page as text.
    WebFetch { url: String },
    /// `start` a `command` that keeps running, such as a dev server on `port`. `read` its new output or
    /// `stop` it by its `id`.
    Server { action: ServerAction, command: Option<String>, port: Option<u16>, id: Option<usize> },
    /// Hand a task to a helper that knows only your `prompt`. A researcher reads files and the web. A reviewer
    /// reads, and runs commands that change nothing. A builder changes a private copy of the last commit.
    Agent { role: Role, prompt: String },
    /// Replace your task list, which the user sees. For work of several steps.
    TodoWrite { todos: Vec<Task> },
    /// Ask the user something that you cannot find out, and wait for the answer.
    AskUserQuestion { question: String, options: Option<Vec<String>> },
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum ServerAction {
    Start,
    Read,
    Stop,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Task {
    content: String,
    status: Status,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

impl Task {
    pub(super) fn line(&self) -> String {
        let mark = match self.status {
            Status::Pending => ' ',
            Status::InProgress => '>',
            Status::Completed => 'x',
        };
        format!("[{mark}] {}\n", self.content)
    }
}

/// Each variant of [`ToolInput`] as a tool.
pub(super) fn tools() -> Vec<Tool> {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings
        .with_transform(RecursiveTransform(simplify))
        .into_generator()
        .into_root_schema_for::<ToolInput>();
    let tool = |variant: &Value| {
        let (name, input) = variant.get("properties")?.as_object()?.iter().next()?;
        let description = variant.get("description")?.as_str()?.replace('\n', " ");
        Some(Tool { name: name.clone(), description, schema: input.clone() })
    };
    items(schema.get("oneOf")).filter_map(tool).collect()
}

/// Leaves out what some providers refuse: Rust's number formats, and `null` as a second type.
fn simplify(schema: &mut Schema) {
    for keyword in ["format", "minimum", "maximum"] {
        schema.remove(keyword);
    }
    if let Some(first) = schema.pointer("/type/0").cloned() {
        schema.insert("type".into(), first);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_is_one_object_of_plain_types() {
        let server = tools().into_iter().find(|tool| tool.name == "Server").unwrap();
        let fields = json!({
            "action": {"type": "string", "enum": ["start", "read", "stop"]},
            "command": {"type": "string"}, "port": {"type": "integer"}, "id": {"type": "integer"},
        });
        assert_eq!(server.schema, json!({"type": "object", "properties": fields, "required": ["action"]}));
    }
}
