//! The project's instructions. The CLI would read their imports beside its login, unjudged, so hobble reads
//! them all through the broker and hands over plain text.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use hobble_broker::{BrokerError, Session};

use crate::cli::instructions;

const FILES: [&str; 4] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"];
const MAX_FILES: usize = 200;

/// Remembers what the model has been given.
#[derive(Default)]
pub(super) struct ProjectNotes(BTreeSet<PathBuf>);

impl ProjectNotes {
    /// The instructions for the start of a session. They are in a fence, where the CLI looks for no import.
    pub(super) fn at_start(&mut self, session: &Session, cwd: &Path) -> Result<String, BrokerError> {
        let text = instructions::gather(session, &[], cwd)? + &self.on_the_way_to(session, cwd)?;
        let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
        let fence = "`".repeat(longest + 3);
        Ok(format!("Follow these instructions.\n\n{fence}\n{text}\n{fence}\n"))
    }

    /// Those of each folder from the workspace down to `path` that have not been given yet.
    pub(super) fn on_the_way_to(&mut self, session: &Session, path: &Path) -> Result<String, BrokerError> {
        let root = session.workspace();
        let folders = path.ancestors().take_while(|folder| folder.starts_with(root));
        let mut pending: Vec<PathBuf> =
            folders.flat_map(|folder| FILES.iter().rev().map(|name| folder.join(name))).collect();
        if self.0.is_empty() {
            pending.insert(0, root.join(".claude/rules"));
        }
        let mut text = String::new();
        while let Some(file) = pending.pop() {
            let Some(real) = file.canonicalize().ok().filter(|_| self.0.len() < MAX_FILES) else { continue };
            if !self.0.insert(real.clone()) {
                continue;
            }
            if real.is_dir() && real.starts_with(root) && file.starts_with(root.join(".claude/rules")) {
                let inside = fs::read_dir(&file).into_iter().flatten().flatten().map(|entry| entry.path());
                pending.extend(
                    inside.filter(|path| path.is_dir() || path.extension().is_some_and(|e| e == "md")),
                );
            } else if real.is_file()
                && let Some(content) = instructions::read(session, &file, root)?
            {
                let _ = write!(text, "\n# The project's instructions, from {}\n{content}\n", file.display());
                let imports = content.split_whitespace().filter_map(|word| word.strip_prefix('@'));
                let imports = imports.map(|name| Path::new(name.trim_end_matches([',', '.', ';', ':', ')'])));
                let imports = imports.map(|name| session.machine().places.with_home(name));
                pending.extend(imports.map(|name| real.with_file_name("").join(name)));
            }
        }
        Ok(session.masker().mask(&text).to_string())
    }
}
