//! Why a step could not be taken.

use std::io;

use hobble_journal::JournalError;
use hobble_mounts::FolderError;
use hobble_policy::{Grant, Hinted, InvalidGrant, Masked, NoHome, SettingsError};
use hobble_sandbox::SandboxError;
use hobble_workspace::{StoreError, WorkspaceError};

use crate::StopReason;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum BrokerError {
    /// By the guard or the user. The text is meant for whoever asked, the model included.
    #[error("{0}")]
    Refused(Masked),
    #[error("{0}")]
    Stopped(StopReason),
    #[error("this ticket is unknown or was used already")]
    Ticket,
    #[error(transparent)]
    #[diagnostic(transparent)]
    Folder(#[from] FolderError),
    #[error("`{grant}` cannot be opened: {}", port_trouble(cause))]
    #[diagnostic(help("{}", port_trouble(cause).hint.unwrap_or_default()))]
    Port { grant: Grant, cause: io::Error },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Other(#[from] Hinted),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Grant(#[from] InvalidGrant),
    #[error(transparent)]
    #[diagnostic(transparent)]
    NoHome(#[from] NoHome),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    #[diagnostic(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn port_trouble(cause: &io::Error) -> Hinted {
    let failed = |hint: &str| Hinted::new(cause.to_string(), hint);
    match cause.kind() {
        io::ErrorKind::AddrInUse => failed("stop what uses that port, or choose another"),
        io::ErrorKind::PermissionDenied => failed("choose a port from 1024 up"),
        io::ErrorKind::Unsupported => {
            Hinted::new("this sandbox has no network of its own", "`hobble doctor` says how to get one")
        }
        _ => failed("choose another port"),
    }
}
