//! The project's instructions, found as Claude Code finds them. The CLI would read them and their imports beside its
//! login, unjudged, so hobble reads them all through the broker and hands over plain text.

mod markdown;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hobble_broker::{BrokerError, Permit, Session, without_dots};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::instructions::{self, with_file};

const CLAUDE_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", LOCAL_FILE];
const LOCAL_FILE: &str = "CLAUDE.local.md";
const AGENTS_FILES: [&str; 2] = ["AGENTS.md", ".claude/AGENTS.md"];
const RULES: &str = ".claude/rules";
/// The CLI's own limit on imports of imports.
const MAX_DEPTH: usize = 4;
const MAX_FILES: usize = 500;
const MAX_WORDS_OF_A_COMMAND: usize = 50;

/// Which files are read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wanted {
    /// Those that the project shares.
    pub(crate) shared: bool,
    pub(crate) local: bool,
    /// Otherwise `AGENTS.md` counts only where there is no `CLAUDE.md`, in its folder or at the start.
    pub(crate) always_agents: bool,
    /// Imports and links that lead out of the workspace, to what the agent can read.
    pub(crate) outside: bool,
}

impl Wanted {
    pub(crate) const IN_A_NODE: Self =
        Self { shared: true, local: true, always_agents: false, outside: false };
}

/// What one conversation has been given.
#[derive(Clone, Default)]
pub(crate) struct ProjectNotes {
    wanted: Wanted,
    began_with_claude_files: bool,
    entered: BTreeSet<PathBuf>,
    /// With links resolved.
    files: BTreeSet<PathBuf>,
    /// The rules with `paths`, until the agent works on a file that fits.
    waiting: Vec<(Gitignore, Note)>,
    /// The files outside the workspace that were not wanted.
    pub(crate) left_outside: BTreeSet<PathBuf>,
}

#[derive(Clone)]
struct Note {
    path: PathBuf,
    /// Where `path` leads. Imports are relative to that.
    real: PathBuf,
    text: String,
}

impl ProjectNotes {
    /// Also gives all that the model is told at its start in `cwd`.
    pub(crate) fn start(
        session: &Session,
        cwd: &Path,
        wanted: Wanted,
    ) -> Result<(Self, String), BrokerError> {
        let wanted = if session.is_review() { Wanted::default() } else { wanted };
        let folders = super::folders_down(cwd, session.workspace());
        let began_with_claude_files = folders.iter().any(|folder| has_claude_files(session, folder));
        let (mut notes, mut text) =
            (Self { wanted, began_with_claude_files, ..Self::default() }, String::new());
        for folder in folders {
            notes.enter(session, folder, &mut text)?;
        }
        Ok((notes, instructions::sandbox_note(session) + &session.masker().mask(&text)))
    }

    /// The user's own instructions from `project`, which git ignores, and so a private checkout lacks.
    pub(crate) fn local_from(&mut self, project: &Session, cwd: &Path) -> Result<String, BrokerError> {
        let mut text = String::new();
        for folder in super::folders_down(cwd, project.workspace()) {
            if self.wanted.local
                && let Some(note) = self.read(project, &folder.join(LOCAL_FILE))?
            {
                self.give(project, &note, 0, &mut text)?;
            }
        }
        Ok(project.masker().mask(&text).to_string())
    }

    /// What has not been given yet, and applies to work on the file at `path`.
    pub(crate) fn for_file(&mut self, session: &Session, path: &Path) -> Result<String, BrokerError> {
        let (path, mut text) = (without_dots(path), String::new());
        for folder in super::folders_down(path.parent().unwrap_or(&path), session.workspace()) {
            self.enter(session, folder, &mut text)?;
        }
        let fits = |(paths, _): &mut (Gitignore, Note)| {
            let inside = path.strip_prefix(paths.path());
            inside.is_ok_and(|inside| paths.matched_path_or_any_parents(inside, false).is_ignore())
        };
        for (_, rule) in Vec::from_iter(self.waiting.extract_if(.., fits)) {
            self.give(session, &rule, 0, &mut text)?;
        }
        Ok(session.masker().mask(&text).to_string())
    }

    /// The same for each file that a command names, as `cat lib/a.rs` does.
    pub(crate) fn for_command(
        &mut self,
        session: &Session,
        command: &str,
        cwd: &Path,
    ) -> Result<String, BrokerError> {
        let words = shlex::split(command).unwrap_or_default();
        let paths = words.iter().take(MAX_WORDS_OF_A_COMMAND).map(|word| cwd.join(word));
        paths.filter(|path| session.has(path)).map(|path| self.for_file(session, &path)).collect()
    }

    fn enter(&mut self, session: &Session, folder: &Path, text: &mut String) -> Result<(), BrokerError> {
        if !self.entered.insert(folder.to_owned()) {
            return Ok(());
        }
        let Wanted { shared, local, always_agents, .. } = self.wanted;
        let wants_agents =
            always_agents || !self.began_with_claude_files && !has_claude_files(session, folder);
        for name in AGENTS_FILES.into_iter().filter(|_| wants_agents).chain(CLAUDE_FILES) {
            let is_wanted = if name == LOCAL_FILE { local } else { shared };
            if is_wanted && let Some(note) = self.read(session, &folder.join(name))? {
                self.give(session, &note, 0, text)?;
            }
        }
        if shared && session.has(&folder.join(RULES)) {
            for path in rules_in(session, &folder.join(RULES), true)? {
                let Some(rule) = self.read(session, &path)? else { continue };
                match matcher(folder, &markdown::paths(&rule.text)) {
                    Some(paths) => self.waiting.push((paths, rule)),
                    None => self.give(session, &rule, 0, text)?,
                }
            }
        }
        Ok(())
    }

    /// Adds a file to `text`, and then what it imports.
    fn give(
        &mut self,
        session: &Session,
        note: &Note,
        depth: usize,
        text: &mut String,
    ) -> Result<(), BrokerError> {
        let body = markdown::body(&note.text);
        text.push_str(&instructions::section(&note.path, &body));
        for name in markdown::imports(&body).iter().filter(|_| depth < MAX_DEPTH) {
            let as_path = |name: &str| {
                without_dots(
                    &note.real.with_file_name("").join(session.machine().places.with_home(name.as_ref())),
                )
            };
            let paths =
                [name, name.trim_end_matches([',', '.', ';', ':', '!', '?', ')', '*', '_'])].map(as_path);
            if let Some(path) = paths.iter().find(|path| session.has(path))
                && let Some(import) = self.read(session, path)?
            {
                self.give(session, &import, depth + 1, text)?;
            }
        }
        Ok(())
    }

    /// `None` for a file that is not wanted, that the agent could not read, that is not text, or that has been read before.
    fn read(&mut self, session: &Session, path: &Path) -> Result<Option<Note>, BrokerError> {
        if !session.has(path) || self.files.contains(path) || self.files.len() >= MAX_FILES {
            return Ok(None);
        }
        if !self.may_follow(session, path) {
            return Ok(None);
        }
        let read = |permit: &Permit| Ok((permit.path().unwrap_or(path).to_owned(), permit.read_file()?));
        let Some((real, bytes)) = with_file(session, path, session.workspace(), read)? else {
            return Ok(None);
        };
        if !self.may_follow(session, &real) {
            return Ok(None);
        }
        if bytes.contains(&0) || !self.files.insert(real.clone()) {
            return Ok(None);
        }
        if self.files.len() == MAX_FILES {
            session.notice(&format!(
                "the agent gets only the first {MAX_FILES} of the project's instruction files"
            ))?;
        }
        let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Ok(Some(Note { path: path.to_owned(), real, text }))
    }

    fn may_follow(&mut self, session: &Session, path: &Path) -> bool {
        let is_wanted = self.wanted.outside || path.starts_with(session.workspace());
        if !is_wanted {
            self.left_outside.insert(path.to_owned());
        }
        is_wanted
    }
}

fn has_claude_files(session: &Session, folder: &Path) -> bool {
    CLAUDE_FILES.iter().any(|name| session.has(&folder.join(name)))
}

/// The Markdown files in and below `folder`, sorted. A name with no ending may be a link to a folder.
fn rules_in(session: &Session, folder: &Path, follows_links: bool) -> Result<Vec<PathBuf>, BrokerError> {
    let listed = with_file(session, folder, session.workspace(), |permit| permit.list_files())?;
    let mut rules = Vec::new();
    for name in listed.into_iter().flat_map(|found| BTreeSet::from_iter(found.items)).take(MAX_FILES) {
        let path = folder.join(name);
        if path.extension().is_some_and(|ending| ending == "md") {
            rules.push(path);
        } else if follows_links && path.extension().is_none() {
            rules.extend(rules_in(session, &path, false)?);
        }
    }
    Ok(rules)
}

/// `None` if the rule always applies. The CLI reads `paths` as lines of a `.gitignore` in `folder`.
fn matcher(folder: &Path, paths: &[String]) -> Option<Gitignore> {
    let patterns = Vec::from_iter(paths.iter().map(|pattern| pattern.strip_suffix("/**").unwrap_or(pattern)));
    if patterns.iter().all(|pattern| *pattern == "**") {
        return None;
    }
    let mut builder = GitignoreBuilder::new(folder);
    for pattern in patterns {
        // One that is malformed fits nothing.
        let _ = builder.add_line(None, pattern);
    }
    builder.build().ok()
}
