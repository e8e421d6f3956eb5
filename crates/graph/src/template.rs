//! Text with places for inputs and artifacts.

use crate::NodeId;

/// What a run knows when a node starts.
pub trait Values {
    fn input(&self, name: &str) -> Option<&str>;
    fn artifact_path(&self, node: NodeId) -> Option<String>;
    fn artifact(&self, node: NodeId) -> Option<String>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}\nhint: {hint}")]
pub struct RenderError {
    message: String,
    hint: String,
}

impl RenderError {
    pub(crate) fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Template(pub(crate) Vec<Piece>);

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(String),
    Token(Token),
}

#[derive(Clone, Debug)]
pub(crate) enum Token {
    Input { name: String, raw: bool },
    Artifact { name: String, node: NodeId, inline: bool },
}

impl Template {
    /// One pass: what is put in is not searched for tokens.
    pub fn render(&self, values: &dyn Values) -> Result<String, RenderError> {
        let render = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Token(token) => token.value(values),
        };
        self.0.iter().map(render).collect()
    }

    /// The input whose token the template starts with. Only such a `cwd` may choose a workspace.
    pub fn leading_input(&self) -> Option<&str> {
        self.0.first()?.token()?.input()
    }

    pub(crate) fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.0.iter().filter_map(Piece::token)
    }
}

impl Piece {
    fn token(&self) -> Option<&Token> {
        if let Self::Token(token) = self { Some(token) } else { None }
    }
}

impl Token {
    pub(crate) fn value(&self, values: &dyn Values) -> Result<String, RenderError> {
        match self {
            Self::Input { name, .. } => values.input(name).map(str::to_owned).ok_or_else(|| {
                RenderError::new(format!("input `{name}` has no value"), format!("add `--input {name}=...`"))
            }),
            Self::Artifact { name, node, inline } => {
                let value = if *inline { values.artifact(*node) } else { values.artifact_path(*node) };
                value.ok_or_else(|| {
                    RenderError::new(
                        format!("`{name}` has no artifact yet"),
                        format!("add `{name}` to `depends_on`"),
                    )
                })
            }
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Input { name, .. } => format!("input `{name}`"),
            Self::Artifact { name, .. } => format!("the artifact of `{name}`"),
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
        matches!(self, Self::Artifact { inline: true, .. })
    }

    pub(crate) fn is_raw(&self) -> bool {
        matches!(self, Self::Input { raw: true, .. })
    }
}
