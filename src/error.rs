//! The error that ends a command. Every crate's errors turn into it, and keep their hints.

use std::error::Error;
use std::io;
use std::str::FromStr;

use hobble_agents::AgentError;
use hobble_broker::{BrokerError, FolderError};
use hobble_checkouts::{CheckoutError, IntegrateError, TaskError};
use hobble_engine::EngineError;
use hobble_flows::{FlowError, PullRequestError};
use hobble_history::HistoryError;
use hobble_journal::JournalError;
use hobble_policy::{Explain, Hinted, InvalidGrant, InvalidHost, InvalidRuntime, SettingsError};
use hobble_web::WebError;
use hobble_workspace::{StoreError, WorkspaceError};

pub(crate) type Result<T, E = CommandError> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct CommandError {
    pub(crate) hinted: Hinted,
    cause: Box<dyn Error + Send + Sync>,
}

impl CommandError {
    pub(crate) fn explain(&self) -> String {
        self.hinted.explain()
    }

    pub(crate) fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        self.cause.downcast_ref()
    }
}

macro_rules! from {
    ($hinted:expr; $($error:ty),*) => {$(
        impl From<$error> for CommandError {
            fn from(error: $error) -> Self {
                Self { hinted: $hinted(&error), cause: error.into() }
            }
        }
    )*};
}

from!(Explain::hinted; Hinted, AgentError, BrokerError, CheckoutError, EngineError, FlowError, FolderError,
    HistoryError, IntegrateError, InvalidGrant, InvalidHost, InvalidRuntime, JournalError, SettingsError, StoreError, TaskError,
    PullRequestError, WebError, WorkspaceError);
from!(|error: &dyn ToString| Hinted::from(error.to_string()); &str, String, io::Error, serde_json::Error,
    rustyline::error::ReadlineError, shlex::QuoteError, std::sync::mpsc::RecvError);

/// For `clap`, which shows only what an error displays.
pub(crate) fn parse<T: FromStr<Err: Explain>>(text: &str) -> Result<T, String> {
    T::from_str(text).map_err(|error| error.explain())
}

/// Ends the command with a message in the manner of `format!`, or with an error.
macro_rules! bail {
    ($message:literal $($argument:tt)*) => { return Err(format!($message $($argument)*).into()) };
    ($error:expr $(,)?) => { return Err($error.into()) };
}

macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            $crate::error::bail!($($error)+);
        }
    };
}

pub(crate) use {bail, ensure};
