//! The CLI's folder, as the sandboxes see it: a private one at the same path, into which parts of the real
//! one are mounted. Nothing that the CLI could run or obey at its next start is writable there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use hobble_broker::{Machine, Scope};
use hobble_policy::create_private_dir;
use hobble_policy::paths::{Secrecy, is_credential, secrecy};
use hobble_sandbox::{Content, Mount, Use};
use hobble_workspace::SecretWatch;

/// A project's are shown among the user's, since the CLI would load them only along with its settings.
const OF_BOTH: [&str; 4] = ["agents", "commands", "output-styles", "skills"];
const OF_THE_USER: [&str; 5] = ["bin", "hooks", "keybindings.json", "scripts", "themes"];
/// Instructions and what they import, and the scripts of hooks and status lines.
const LOOSE_FILES: [&str; 8] = ["bash", "cjs", "js", "md", "mjs", "py", "sh", "ts"];
const LASTING: [&str; 4] = ["file-history", "paste-cache", "plans", "tasks"];
const MAX_LINK_DEPTH: usize = 4;
/// The CLI adds a hash of its own to a longer name.
const MAX_PROJECT_NAME: usize = 200;

pub(super) struct Folder {
    pub(super) path: PathBuf,
    pub(super) state_file: PathBuf,
    /// The conversations that were started in this directory.
    pub(super) transcripts: PathBuf,
    pub(super) memory: PathBuf,
    pub(super) left_out: Vec<String>,
    home: PathBuf,
    workspace: PathBuf,
    /// Where each read-only part is shown, and where it really is.
    shown: BTreeMap<PathBuf, PathBuf>,
    hidden: Vec<PathBuf>,
    lasting: Vec<PathBuf>,
}

impl Folder {
    pub(super) fn open(machine: &Machine, workspace: &Path, cwd: &Path) -> io::Result<Self> {
        let (home, named) =
            (machine.places.home.clone(), machine.environment.absolute_path("CLAUDE_CONFIG_DIR"));
        let state_file = named.as_ref().unwrap_or(&home).join(".claude.json");
        let path = named.unwrap_or_else(|| home.join(".claude"));
        create_private_dir(&path)?;
        let path = path.canonicalize()?;
        if path.starts_with(workspace) || workspace.starts_with(&path) {
            return Err(io::Error::other(format!(
                "claude's own folder {} overlaps the workspace, where an agent could change what claude runs\n\
                 hint: start hobble in a project apart from it",
                path.display()
            )));
        }
        let of_project = |folder: &Path| path.join("projects").join(project_name(folder));
        let mut folder = Self {
            transcripts: of_project(cwd),
            memory: of_project(workspace).join("memory"),
            left_out: Vec::new(),
            workspace: workspace.to_owned(),
            shown: BTreeMap::new(),
            hidden: Vec::new(),
            lasting: Vec::new(),
            path,
            state_file,
            home,
        };
        folder.find_lasting(cwd)?;
        folder.find_shown()?;
        Ok(folder)
    }

    fn find_lasting(&mut self, cwd: &Path) -> io::Result<()> {
        self.lasting.extend(LASTING.map(|name| self.path.join(name)));
        match project_name(cwd).len() {
            ..=MAX_PROJECT_NAME => self.lasting.extend([self.transcripts.clone(), self.memory.clone()]),
            _ => self.left_out.push("resuming and memory (this folder's path is too long)".into()),
        }
        self.lasting.iter().try_for_each(|folder| create_private_dir(folder))?;
        self.lasting.push(self.path.join("history.jsonl"));
        File::options().append(true).create(true).mode(0o600).open(self.path.join("history.jsonl")).map(drop)
    }

    fn find_shown(&mut self) -> io::Result<()> {
        let project = self.workspace.join(".claude");
        // Of two with one name the CLI prefers the user's skill, and the project's subagent.
        for name in OF_BOTH {
            let mut owners = [(self.path.join(name), false), (project.join(name), true)];
            owners.rotate_left(usize::from(name == "skills" || name == "commands"));
            for (folder, is_projects) in owners {
                if self.source(&folder, is_projects).is_some() {
                    self.show_each(&folder, &self.path.join(name), is_projects, 1)?;
                }
            }
        }
        let rules = self.path.join("rules");
        self.show_each(&rules, &rules, false, 1)?;
        for entry in fs::read_dir(&self.path)? {
            let path = entry?.path();
            let is_loose =
                path.extension().is_some_and(|kind| LOOSE_FILES.iter().any(|loose| kind == *loose));
            if is_loose || OF_THE_USER.iter().any(|name| path.ends_with(name)) {
                self.show(&path, &path, false, 0)?;
            }
        }
        Ok(())
    }

    fn show_each(&mut self, folder: &Path, at: &Path, is_projects: bool, depth: usize) -> io::Result<()> {
        for entry in fs::read_dir(folder).into_iter().flatten() {
            let entry = entry?;
            self.show(&entry.path(), &at.join(entry.file_name()), is_projects, depth)?;
        }
        Ok(())
    }

    /// The CLI can follow no link, so a folder that holds one is shown piece by piece.
    fn show(&mut self, path: &Path, at: &Path, is_projects: bool, depth: usize) -> io::Result<()> {
        let Some(real) = self.source(path, is_projects) else { return Ok(()) };
        self.shown.retain(|inside, _| !inside.starts_with(at));
        self.hidden.retain(|inside| !inside.starts_with(at));
        if real.is_dir() {
            if depth < MAX_LINK_DEPTH && fs::read_dir(&real)?.flatten().any(|entry| entry.path().is_symlink())
            {
                return self.show_each(&real, at, is_projects, depth + 1);
            }
            let secrets = SecretWatch::begin(&real).map_err(io::Error::other)?.1;
            let covered = secrets.hidden.iter().chain(&secrets.sockets);
            self.hidden.extend(covered.filter_map(|file| Some(at.join(file.strip_prefix(&real).ok()?))));
        }
        self.shown.insert(at.to_owned(), real);
        Ok(())
    }

    /// Where `path` leads. A project's must stay in the project, and the user's out of the agent's reach.
    fn source(&mut self, path: &Path, is_projects: bool) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|real| real.is_dir() || real.is_file())?;
        let is_fit = match is_projects {
            true => real.starts_with(&self.workspace) && real != self.workspace,
            false => {
                let is_own = real.starts_with(&self.path) && real != self.path;
                let is_private = self.home.starts_with(&real) || is_credential(&real, &self.home);
                !passes_through(path, &self.workspace) && (is_own || !is_private)
            }
        };
        if !is_fit {
            self.left_out.push(format!("{} (a link that hobble will not follow)", path.display()));
        }
        (is_fit && secrecy(real.file_name()?) == Secrecy::Ordinary).then_some(real)
    }

    pub(super) fn project_notes(&self) -> PathBuf {
        self.path.join("rules/hobble-project.md")
    }

    fn read_only(&self, usage: Use) -> impl Iterator<Item = Mount> {
        let bind = move |source: &PathBuf| Content::Host { source: source.clone(), writable: false, usage };
        let shown = self.shown.iter().map(move |(at, source)| Mount::new(at, bind(source)));
        shown.chain(self.hidden.iter().map(|at| Mount::new(at, Content::HiddenIfPresent)))
    }

    pub(super) fn for_the_cli(&self) -> io::Result<Vec<Mount>> {
        let mut mounts =
            Vec::from([&self.home, &self.path].map(|at| Mount::new(at, Content::Memory(Use::DataOnly))));
        for at in &self.lasting {
            let source = at.canonicalize()?;
            mounts.push(Mount::new(at, Content::Host { source, writable: true, usage: Use::DataOnly }));
        }
        Ok(mounts.into_iter().chain(self.read_only(Use::DataOnly)).collect())
    }

    /// Commands get the scripts of skills and hooks. File tools get those, and the CLI's notes.
    pub(super) fn widen(&self, scope: &mut Scope) {
        scope.for_commands.extend(self.read_only(Use::Anything));
        let usual = self.home.join(".claude");
        if usual.is_symlink() && usual.canonicalize().is_ok_and(|real| real == self.path) {
            scope.for_commands.push(Mount::new(usual, Content::Link(self.path.clone())));
        }
        scope.lent.read.extend(self.shown.keys().cloned().chain([self.transcripts.clone()]));
        scope.lent.write.extend([self.memory.clone(), self.path.join("plans")]);
    }
}

/// The CLI counts in UTF-16.
fn project_name(folder: &Path) -> String {
    let letter = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).unwrap_or(b'-');
    folder.to_string_lossy().encode_utf16().map(letter).map(char::from).collect()
}

/// Whether any step on the way to `path` lies in `folder`, where an agent could have turned it aside.
fn passes_through(path: &Path, folder: &Path) -> bool {
    path.ancestors().any(|step| {
        let target = fs::read_link(step).ok().zip(step.parent()).map(|(target, parent)| parent.join(target));
        step.canonicalize().is_ok_and(|real| real.starts_with(folder))
            || target.is_some_and(|target| passes_through(&target, folder))
    })
}
