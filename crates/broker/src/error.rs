//! Why a step could not be taken.

use std::io;

use hobble_journal::JournalError;
use hobble_mounts::FolderError;
use hobble_policy::{Grant, InvalidGrant, Masked, NoHome, SettingsError};
use hobble_sandbox::SandboxError;
use hobble_workspace::{StoreError, WorkspaceError};

use crate::StopReason;

#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    /// By the guard or the user. The text is meant for whoever asked, the model included.
    #[error("{0}")]
    Refused(Masked),
    #[error("{0}")]
    Stopped(StopReason),
    #[error("this ticket is unknown or was used already")]
    Ticket,
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error("`{grant}` cannot be opened: {}", port_trouble(cause))]
    Port { grant: Grant, cause: io::Error },
    #[error("{0}")]
    Machine(&'static str),
    #[error(transparent)]
    Grant(#[from] InvalidGrant),
    #[error(transparent)]
    NoHome(#[from] NoHome),
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn port_trouble(cause: &io::Error) -> String {
    let hint = match cause.kind() {
        io::ErrorKind::AddrInUse => "stop what uses that port, or choose another",
        io::ErrorKind::PermissionDenied => "choose a port from 1024 up",
        io::ErrorKind::Unsupported => {
            return "this sandbox has no network of its own\nhint: `hobble doctor` says how to get one"
                .into();
        }
        _ => "choose another port",
    };
    format!("{cause}\nhint: {hint}")
}
