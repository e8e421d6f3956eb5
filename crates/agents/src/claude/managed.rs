//! A company's managed policy, which the CLI reads from a fixed place and hobble keeps there.

use std::path::{Path, PathBuf};
use std::{fs, io};

use hobble_sandbox::{Content, Mount, Use};

use crate::AgentError;

const FOLDER: &str = "/etc/claude-code";

/// Each file by its name and its real path, so that one which is a link to elsewhere is not lost.
#[derive(Default)]
pub(super) struct ManagedPolicy(Vec<(PathBuf, PathBuf)>);

impl ManagedPolicy {
    /// A policy that cannot be read stops the run, rather than not applying.
    pub(super) fn find() -> Result<Self, AgentError> {
        let (mut files, mut pending) = (Vec::new(), vec![PathBuf::from(FOLDER)]);
        while let Some(path) = pending.pop() {
            let found = path.canonicalize().and_then(|real| {
                if real.is_dir() {
                    fs::read_dir(&path)?.try_for_each(|entry| entry.map(|entry| pending.push(entry.path())))
                } else {
                    files.push((path.clone(), real));
                    Ok(())
                }
            });
            match found {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    return Err(AgentError::Unreadable { file: path, cause });
                }
                _ => {}
            }
        }
        Ok(Self(files))
    }

    pub(super) fn for_the_cli(&self) -> Vec<Mount> {
        self.0.iter().map(|(at, source)| mount(at, source, Use::DataOnly)).collect()
    }

    /// Its hooks run in the work sandbox, so their scripts must be there. Its settings can hold tokens.
    pub(super) fn for_its_hooks(&self) -> Vec<Mount> {
        let is_settings = |at: &Path| {
            at.strip_prefix(FOLDER).is_ok_and(|name| name.to_string_lossy().starts_with("managed-"))
        };
        self.0
            .iter()
            .filter(|(at, _)| !is_settings(at))
            .map(|(at, source)| mount(at, source, Use::Anything))
            .collect()
    }
}

fn mount(at: &Path, source: &Path, usage: Use) -> Mount {
    Mount::new(at, Content::Host { source: source.to_owned(), writable: false, usage })
}
