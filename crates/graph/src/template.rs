//! Text with places for what is known only in a run.

use std::collections::BTreeMap;

use hobble_policy::Hinted;
use serde_json::Value;

use crate::NodeId;

/// What a run knows when a node starts.
pub trait Values {
    fn input(&self, name: &str) -> Option<&str>;

    /// Where a node's reply is shown as a file.
    fn artifact_path(&self, _node: NodeId) -> Option<String> {
        None
    }

    /// A node's reply, which is empty for one that was skipped.
    fn artifact(&self, _node: NodeId) -> Option<String> {
        None
    }

    /// The latest payload of the loop that `node` declares. There is none on the first pass.
    fn feedback(&self, _node: NodeId) -> Option<String> {
        None
    }

    /// The comment with which `gate` was approved.
    fn answer(&self, _gate: NodeId) -> Option<String> {
        None
    }

    /// This node's own reply in the round before.
    fn previous(&self) -> Option<String> {
        None
    }

    /// The index and item of an instance of `for_each`.
    fn item(&self) -> Option<(usize, &Value)> {
        None
    }
}

/// Before a run, only the inputs are known.
impl Values for BTreeMap<String, String> {
    fn input(&self, name: &str) -> Option<&str> {
        self.get(name).map(String::as_str)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Template(pub(crate) Vec<Piece>);

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(String),
    Token(Token),
}

/// A `path` is field names and array indexes with dots between, and may be empty.
#[derive(Clone, Debug)]
pub(crate) enum Token {
    Input { name: String, raw: bool },
    Artifact { name: String, node: NodeId, inline: bool },
    Output { name: String, node: NodeId, path: String },
    Feedback { name: String, node: NodeId },
    Answer { name: String, node: NodeId },
    Previous,
    Item { path: String, from_agent: bool },
    Index,
}

impl Template {
    /// One pass: what is put in is not searched for tokens.
    pub fn render(&self, values: &dyn Values) -> Result<String, Hinted> {
        let render = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Token(token) => token.value(values),
        };
        self.0.iter().map(render).collect()
    }

    /// The text as far as it is known before a run, with `unknown` for every other value.
    pub fn preview(&self, inputs: &BTreeMap<String, String>, unknown: &str) -> String {
        let preview = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Token(token) => token.preview(inputs, unknown),
        };
        self.0.iter().map(preview).collect()
    }

    /// The input whose token the template starts with. Only such a `cwd` may choose a workspace.
    pub fn leading_input(&self) -> Option<&str> {
        self.0.first()?.token()?.input()
    }

    /// The text, if it has no token.
    pub(crate) fn literal(&self) -> Option<String> {
        if self.tokens().next().is_some() { None } else { self.render(&BTreeMap::new()).ok() }
    }

    pub(crate) fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.0.iter().filter_map(Piece::token)
    }
}

/// A string without its quotes, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Piece {
    fn token(&self) -> Option<&Token> {
        if let Self::Token(token) = self { Some(token) } else { None }
    }
}

impl Token {
    pub(crate) fn value(&self, values: &dyn Values) -> Result<String, Hinted> {
        let not_yet = |name| {
            Hinted::new(format!("`{name}` has no artifact yet"), format!("add `{name}` to `depends_on`"))
        };
        let item = || values.item().ok_or_else(|| Hinted::new("there is no item here", "add `for_each`"));
        match self {
            Self::Input { name, .. } => values.input(name).map(str::to_owned).ok_or_else(|| {
                Hinted::new(format!("input `{name}` has no value"), format!("add `--input {name}=...`"))
            }),
            Self::Artifact { name, node, inline } => {
                let value = if *inline { values.artifact(*node) } else { values.artifact_path(*node) };
                value.ok_or_else(|| not_yet(name))
            }
            Self::Output { name, node, path } => match values.artifact(*node).ok_or_else(|| not_yet(name))? {
                skipped if skipped.is_empty() => Ok(skipped),
                artifact => {
                    let json = serde_json::from_str(&artifact).map_err(|error| {
                        let message = format!("the artifact of `{name}` is not JSON: {error}");
                        Hinted::new(message, format!("give `{name}` an `output` schema"))
                    })?;
                    self.field(&json, path)
                }
            },
            Self::Feedback { node, .. } => Ok(values.feedback(*node).unwrap_or_default()),
            Self::Answer { node, .. } => Ok(values.answer(*node).unwrap_or_default()),
            Self::Previous => Ok(values.previous().unwrap_or_default()),
            Self::Item { path, .. } => self.field(item()?.1, path),
            Self::Index => Ok(item()?.0.to_string()),
        }
    }

    pub(crate) fn preview(&self, inputs: &BTreeMap<String, String>, unknown: &str) -> String {
        self.input().and_then(|name| inputs.input(name)).unwrap_or(unknown).to_owned()
    }

    fn field(&self, whole: &Value, path: &str) -> Result<String, Hinted> {
        let found = path.split_terminator('.').try_fold(whole, |value, step| match value {
            Value::Array(items) => items.get(step.parse::<usize>().ok()?),
            _ => value.get(step),
        });
        found.map(as_text).ok_or_else(|| {
            let message = format!("{} has no field `{path}`", self.describe());
            Hinted::new(message, "check the spelling, or list it under `required` in an `output` schema")
        })
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Input { name, .. } => format!("input `{name}`"),
            Self::Artifact { name, .. } => format!("the artifact of `{name}`"),
            Self::Output { name, .. } => format!("the output of `{name}`"),
            Self::Feedback { name, .. } => format!("the feedback of `{name}`"),
            Self::Answer { name, .. } => format!("the answer at `{name}`"),
            Self::Previous => "the previous reply".into(),
            Self::Item { .. } => "the item".into(),
            Self::Index => "the index".into(),
        }
    }

    pub(crate) fn input(&self) -> Option<&str> {
        if let Self::Input { name, .. } = self { Some(name) } else { None }
    }

    pub(crate) fn artifact_path(&self) -> Option<NodeId> {
        if let Self::Artifact { node, inline: false, .. } = self { Some(*node) } else { None }
    }

    /// A `run` node's output counts too: it may print what an agent wrote.
    pub(crate) fn is_agent_text(&self) -> bool {
        match self {
            Self::Input { .. } | Self::Index => false,
            Self::Artifact { inline, .. } => *inline,
            Self::Item { from_agent, .. } => *from_agent,
            Self::Output { .. } | Self::Feedback { .. } | Self::Answer { .. } | Self::Previous => true,
        }
    }

    pub(crate) fn is_of_item(&self) -> bool {
        matches!(self, Self::Item { .. } | Self::Index)
    }

    pub(crate) fn is_raw(&self) -> bool {
        matches!(self, Self::Input { raw: true, .. })
    }
}
