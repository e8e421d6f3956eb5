//! What the model is told of each tool, and what its calls must look like.

use genai::chat::Tool;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::builtin::helpers::Role;

#[derive(Deserialize)]
pub(super) enum Order {
    Read { file_path: String, offset: Option<usize>, limit: Option<usize> },
    Glob { pattern: String, path: Option<String> },
    Grep { pattern: String, path: Option<String>, glob: Option<String> },
    Write { file_path: String, content: String },
    Edit { file_path: String, old_string: String, new_string: String, replace_all: Option<bool> },
    Bash { command: String, timeout_seconds: Option<u32> },
    WebFetch { url: String },
    Server(ServerOrder),
    Agent { role: Role, prompt: String },
    TodoWrite { todos: Vec<Task> },
    AskUserQuestion { question: String },
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(super) enum ServerOrder {
    Start { command: String, port: Option<u16> },
    Read { id: usize },
    Stop { id: usize },
}

#[derive(Deserialize)]
pub(super) struct Task {
    content: String,
    status: Status,
}

#[derive(Deserialize)]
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

pub(super) fn tools() -> impl Iterator<Item = (String, Tool)> {
    let [text, number, switch] = ["string", "integer", "boolean"].map(|kind| json!({"type": kind}));
    let one_of = |words: &[&str]| json!({"type": "string", "enum": words});
    let task = json!({"content": text, "status": one_of(&["pending", "in_progress", "completed"])});
    let tools = [
        (
            "Read",
            "Read a text file, with line numbers. `offset` is the first line, and `limit` how many.",
            object(json!({"file_path": text, "offset": number, "limit": number}), 1),
        ),
        (
            "Glob",
            "List the files below the folder `path` that fit `pattern`, such as `*`, or `src/**/*.rs`.",
            object(json!({"pattern": text, "path": text}), 1),
        ),
        (
            "Grep",
            "Find lines that fit a POSIX extended regular expression, in files named like `glob`, such as `*.rs`.",
            object(json!({"pattern": text, "path": text, "glob": text}), 1),
        ),
        (
            "Write",
            "Create a file, or replace one that you have read.",
            object(json!({"file_path": text, "content": text}), 2),
        ),
        (
            "Edit",
            "Replace `old_string`, which must be there exactly once, in a file that you have read.",
            object(
                json!({"file_path": text, "old_string": text, "new_string": text, "replace_all": switch}),
                3,
            ),
        ),
        (
            "Bash",
            "Run a bash command to its end, by default for at most ten minutes. Only the folder carries over.",
            object(json!({"command": text, "timeout_seconds": number}), 1),
        ),
        ("WebFetch", "Read a web page as text.", object(json!({"url": text}), 1)),
        (
            "Server",
            "`start` a `command` that keeps running, such as a dev server on `port`. `read` its new output or \
             `stop` it by its `id`.",
            object(
                json!({"action": one_of(&["start", "read", "stop"]), "command": text, "port": number, "id": number}),
                1,
            ),
        ),
        (
            "Agent",
            "Hand a task to a helper that knows only your `prompt`. A researcher reads files and the web. A reviewer \
             reads, and runs commands that change nothing. A builder changes a private copy of the last commit.",
            object(json!({"role": one_of(&["researcher", "reviewer", "builder"]), "prompt": text}), 2),
        ),
        (
            "TodoWrite",
            "Replace your task list, which the user sees. For work of several steps.",
            object(json!({"todos": {"type": "array", "items": object(task, 2)}}), 1),
        ),
        (
            "AskUserQuestion",
            "Ask the user something that you cannot find out, and wait for the answer.",
            object(json!({"question": text}), 1),
        ),
    ];
    tools.into_iter().map(|(name, purpose, schema)| described(name, purpose, schema))
}

pub(super) fn described(name: &str, purpose: &str, schema: Value) -> (String, Tool) {
    (name.to_owned(), Tool::new(name).with_description(purpose).with_schema(schema))
}

/// The first `required` of its fields are.
fn object(fields: Value, required: usize) -> Value {
    let required = Vec::from_iter(fields.as_object().into_iter().flat_map(|all| all.keys()).take(required));
    json!({"type": "object", "properties": fields, "required": required})
}
