//! Showing the user one file or folder of a workspace.

use std::io::{self, Read};
use std::path::{Component, Path};

use hobble_policy::paths::{self, Secrecy};
use hobble_policy::{Explain, Masked, Masker};
use rustix::fs::FileType;

use crate::Workspace;
use crate::folder::{Folder, file_type};

const MAX_FILE_BYTES: u64 = 1 << 20;

pub enum View {
    /// Sorted by name.
    Folder(Vec<(String, EntryKind)>),
    Text(Masked),
}

#[derive(Clone, Copy)]
pub enum EntryKind {
    Folder,
    File,
    Secret,
    /// A link, a socket, a pipe or a device.
    Other,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ViewError {
    #[error("that path does not stay inside the workspace")]
    Outside,
    #[error("that is a link or a special file, and neither is opened")]
    NotPlain,
    #[error("that is a secret file or git's own, and is not shown")]
    Secret,
    #[error("that file is binary or over 1 MiB, and is not shown")]
    NotText,
    #[error("cannot read that: {0}")]
    Unreadable(#[from] io::Error),
}

impl Workspace {
    /// `path` is relative. Nothing in `private` is shown, and `values` are masked with the workspace's own.
    pub fn view(
        &self,
        path: &Path,
        private: &[impl AsRef<Path>],
        values: Vec<String>,
    ) -> Result<View, ViewError> {
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(ViewError::Outside);
        }
        let whole = self.root().join(path);
        // A remote's address in git's settings can hold a token.
        let is_gits = path.iter().any(|name| name.eq_ignore_ascii_case(".git"));
        if is_gits || private.iter().any(|private| whole.starts_with(private)) {
            return Err(ViewError::Secret);
        }
        let (mut folder, mut names) = (Folder::root(self.root())?, path.iter().peekable());
        while let Some(name) = names.next() {
            // Only a listed name is opened, so no other spelling of a secret's name gets past the checks.
            if !folder.list()?.iter().any(|(listed, _)| listed == name) {
                return Err(io::Error::new(io::ErrorKind::NotFound, "there is no such file").into());
            }
            match file_type(&folder.stat(name)?) {
                FileType::Directory => folder = folder.folder(name)?,
                FileType::RegularFile if names.peek().is_none() => {
                    let mut bytes = Vec::new();
                    folder.file(name)?.0.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
                    return self.as_text(&whole, &bytes, values);
                }
                _ => return Err(ViewError::NotPlain),
            }
        }
        let entries = folder.list()?.into_iter().filter(|(name, _)| name != ".git").map(|(name, _)| {
            let kind = match folder.stat(&name).map(|stat| file_type(&stat)) {
                Ok(FileType::Directory) => EntryKind::Folder,
                Ok(FileType::RegularFile) if self.is_secret_file(&whole.join(&name)) => EntryKind::Secret,
                Ok(FileType::RegularFile) => EntryKind::File,
                _ => EntryKind::Other,
            };
            (name.to_string_lossy().into_owned(), kind)
        });
        Ok(View::Folder(entries.collect()))
    }

    fn as_text(&self, path: &Path, bytes: &[u8], values: Vec<String>) -> Result<View, ViewError> {
        // By what was read as well, since the file may have been swapped before the search.
        let is_secret = match paths::secrecy(path.file_name().unwrap_or_default()) {
            Secrecy::Ordinary => false,
            Secrecy::DependsOnContent => paths::holds_secret(bytes),
            Secrecy::Secret => true,
        };
        let secrets = self.secrets().map_err(|error| error.to_io())?;
        if is_secret || secrets.hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return Err(ViewError::Secret);
        }
        if bytes.len() as u64 > MAX_FILE_BYTES || bytes.contains(&0) {
            return Err(ViewError::NotText);
        }
        Ok(View::Text(
            Masker::new(secrets.values.into_values().flatten().chain(values))
                .mask(&String::from_utf8_lossy(bytes)),
        ))
    }
}
