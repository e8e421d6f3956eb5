//! Why a journal could not be written, or is not believed.

use std::io;
use std::path::{Path, PathBuf};

use crate::RunId;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum JournalError {
    #[error("{}: {cause}", path.display())]
    #[diagnostic(help("hobble keeps its record there; HOBBLE_HOME chooses another folder"))]
    Io { path: PathBuf, cause: io::Error },
    #[error("the record of run {run} cannot be trusted: {problem}")]
    Tampered { run: RunId, problem: String },
    #[error("run {0} belongs to a hobble that is still running")]
    #[diagnostic(help("wait for it to end, or stop it"))]
    Busy(RunId),
    #[error("run {run} was written by a newer hobble (format {version})")]
    #[diagnostic(help("upgrade hobble to read it"))]
    TooNew { run: RunId, version: u32 },
}

pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, JournalError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, JournalError> {
        self.map_err(|cause| JournalError::Io { path: path.to_owned(), cause })
    }
}
