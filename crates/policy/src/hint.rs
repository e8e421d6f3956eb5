//! An error's next step. It is typed, as `miette`'s `help`, and is no part of what the error displays. So an error that
//! becomes text for a person or a model goes through [`Explain::explain`].

use std::io;

use miette::Diagnostic;

/// A cause and its next step, for an error that no code needs to tell from others.
#[derive(Clone, Debug, thiserror::Error, Diagnostic)]
#[error("{message}")]
pub struct Hinted {
    pub message: String,
    #[help]
    pub hint: Option<String>,
}

impl Hinted {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: Some(hint.into()) }
    }

    /// With `context` and a colon before its message.
    pub fn within(self, context: impl std::fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

impl From<String> for Hinted {
    fn from(message: String) -> Self {
        Self { message, hint: None }
    }
}

impl From<&str> for Hinted {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl From<io::Error> for Hinted {
    fn from(error: io::Error) -> Self {
        error.to_string().into()
    }
}

pub trait Explain: Diagnostic {
    fn hinted(&self) -> Hinted {
        Hinted { message: self.to_string(), hint: self.help().map(|hint| hint.to_string()) }
    }

    /// The cause, and the hint on a line of its own.
    fn explain(&self) -> String {
        self.help().map_or_else(|| self.to_string(), |hint| format!("{self}\nhint: {hint}"))
    }

    /// For an interface that takes no other error. The hint becomes part of its text.
    fn to_io(&self) -> io::Error {
        io::Error::other(self.explain())
    }
}

impl<E: Diagnostic + ?Sized> Explain for E {}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, thiserror::Error, Diagnostic)]
    #[error(transparent)]
    #[diagnostic(transparent)]
    struct Outer(Hinted);

    #[test]
    fn a_hint_stays_apart_through_other_errors_whatever_the_message_holds() {
        let error = Outer(Hinted::new("a\nhint: b", "mend it").within("file"));
        assert_eq!(error.hinted().hint.as_deref(), Some("mend it"));
        assert_eq!(error.explain(), "file: a\nhint: b\nhint: mend it");
        assert_eq!(Hinted::from("plain").explain(), "plain");
    }
}
