//! The dashboard's errors: those of starting it, for the terminal, and those of one request, for the page.

use std::io;
use std::path::PathBuf;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use hobble_broker::BrokerError;
use hobble_engine::EngineError;
use hobble_history::HistoryError;
use hobble_journal::JournalError;
use hobble_policy::{Explain, Hinted};
use hobble_workspace::ViewError;
use serde_json::json;

use crate::response::json;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum WebError {
    #[error("the dashboard cannot listen on port {port}: {cause}")]
    #[diagnostic(help("choose another with --port"))]
    Listen { port: u16, cause: io::Error },
    #[error("cannot use the dashboard's files in {}: {cause}", path.display())]
    #[diagnostic(help("check the folder's permissions"))]
    Files { path: PathBuf, cause: io::Error },
    #[error("the dashboard cannot listen on {}: {cause}", path.display())]
    #[diagnostic(help("a socket's path holds about 100 bytes; HOBBLE_HOME chooses another folder"))]
    Socket { path: PathBuf, cause: io::Error },
    #[error("no device `{0}` is signed in")]
    #[diagnostic(help("`hobble serve --devices` lists them"))]
    NoDevice(String),
    #[error("cannot start `{program}` to open a browser: {cause}")]
    #[diagnostic(help("open the link yourself, or pass --no-open"))]
    Browser { program: String, cause: io::Error },
}

/// Why a request was not served: an HTTP status, and words for the user.
pub(crate) struct HttpError(pub(crate) u16, pub(crate) String);

impl HttpError {
    pub(crate) fn new(status: u16, error: impl Into<Hinted>) -> Self {
        Self(status, error.into().explain())
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, json(json!({"error": self.1}))).into_response()
    }
}

impl From<HistoryError> for HttpError {
    fn from(error: HistoryError) -> Self {
        let status = match &error {
            HistoryError::NoMatch { .. } | HistoryError::View(ViewError::Unreadable(_)) => 404,
            HistoryError::View(ViewError::NotText) => 415,
            HistoryError::View(_) => 403,
            HistoryError::Journal(JournalError::Busy(_)) => 409,
            HistoryError::Journal(_) | HistoryError::Store(_) => 500,
            _ => 409,
        };
        Self(status, error.explain())
    }
}

impl From<EngineError> for HttpError {
    fn from(error: EngineError) -> Self {
        let status = match error {
            EngineError::History(error) => return error.into(),
            EngineError::Journal(JournalError::Busy(_)) => 409,
            EngineError::Journal(_) | EngineError::Store(_) | EngineError::Broker(_) => 500,
            _ => 409,
        };
        Self(status, error.explain())
    }
}

macro_rules! own_fault {
    ($($error:ty),*) => {$(
        impl From<$error> for HttpError {
            fn from(error: $error) -> Self {
                Self(500, error.explain())
            }
        }
    )*};
}

own_fault!(WebError, BrokerError, JournalError);

impl From<io::Error> for HttpError {
    fn from(error: io::Error) -> Self {
        Self::new(500, error)
    }
}
