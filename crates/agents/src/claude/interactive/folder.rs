//! The CLI's folder, as the sandboxes see it: a private one at the same path, into which parts of the real
//! one are mounted. Nothing that the CLI could run or obey at its next start is writable there.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use hobble_broker::{Machine, Scope};
use hobble_policy::{Move, create_private_dir};
use hobble_sandbox::{Content, Mount, Use};

use super::front_matter::has_uncontained_hook;
use super::plugins::Plugins;
use crate::Result;
use crate::claude::{CLAUDE, Claude, personal};
use crate::cli::arguments::Arguments;
use crate::cli::visible::{VisibleParts, is_loose};

/// A project's are shown among the user's, since the CLI would load them only along with its settings.
const OF_BOTH: [&str; 4] = ["agents", "commands", "output-styles", "skills"];
const OF_THE_USER: [&str; 5] = ["bin", "hooks", "keybindings.json", "scripts", "themes"];
const LASTING: [&str; 4] = ["file-history", "paste-cache", "plans", "tasks"];
/// The longest name of a project's folder. The CLI adds a hash of its own to a longer one.
const MAX_PROJECT_NAME: usize = 200;

pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// The conversations that were started in this directory.
    pub(super) transcripts: PathBuf,
    pub(super) memory: PathBuf,
    pub(super) shown: VisibleParts,
    pub(super) plugins: Plugins,
    lasting: Vec<PathBuf>,
}

impl Folder {
    pub(super) fn open(
        machine: &Machine,
        workspace: &Path,
        cwd: &Path,
        claude: &Claude,
        arguments: &Arguments,
    ) -> Result<Self> {
        let mut shown = VisibleParts::open(&CLAUDE, machine, &personal::folder(machine), workspace)?;
        let path = shown.path.clone();
        let of_project = |folder: &Path| path.join("projects").join(project_name(folder));
        let (transcripts, memory) = (of_project(cwd), of_project(workspace).join("memory"));
        for old in machine.earlier_places(workspace).into_iter().filter(|old| !old.exists()) {
            let back = Move { from: workspace.to_owned(), to: old };
            for folder in [cwd, workspace] {
                // The CLI knows a folder by its name alone. What it has under the new one is never replaced.
                if let Some(earlier) = back.of(folder).filter(|_| !of_project(folder).exists()) {
                    let _ = fs::rename(of_project(&earlier), of_project(folder));
                }
            }
        }
        let mut lasting = Vec::from(LASTING.map(|name| path.join(name)));
        match project_name(cwd).len() {
            ..=MAX_PROJECT_NAME => lasting.extend([transcripts.clone(), memory.clone()]),
            _ => shown.left_out.push("resuming and memory (this folder's path is too long)".into()),
        }
        lasting.iter().try_for_each(|folder| create_private_dir(folder))?;
        lasting.push(path.join("history.jsonl"));
        File::options().append(true).create(true).mode(0o600).open(path.join("history.jsonl"))?;
        let company = claude.managed.sources().filter_map(personal::object_in).flatten().collect();
        let mut plugins = Plugins::find(machine, &path, workspace, cwd, company, arguments)?;
        shown.left_out.append(&mut plugins.left_out);
        let mut folder = Self { path, transcripts, memory, shown, plugins, lasting };
        folder.find_shown(&workspace.join(".claude"))?;
        Ok(folder)
    }

    fn find_shown(&mut self, project: &Path) -> io::Result<()> {
        // Of two with one name the CLI prefers the user's skill, and the project's subagent.
        for name in OF_BOTH {
            let mut owners = [(self.path.join(name), false), (project.join(name), true)];
            owners.rotate_left(usize::from(name == "skills" || name == "commands"));
            for (folder, is_projects) in owners {
                if self.shown.source(&folder, is_projects).is_some() {
                    self.shown.show_each(&folder, &self.path.join(name), is_projects, 1)?;
                }
            }
        }
        self.shown.leave_out_each(has_uncontained_hook, "a hook in it is not a line of shell")?;
        let rules = self.path.join("rules");
        self.shown.show_each(&rules, &rules, false, 1)?;
        for entry in fs::read_dir(&self.path)? {
            let path = entry?.path();
            if is_loose(&path) || OF_THE_USER.iter().any(|name| path.ends_with(name)) {
                self.shown.show(&path, &path, false, 0)?;
            }
        }
        Ok(())
    }

    /// Whether what the CLI writes to [`Self::transcripts`] outlasts it.
    pub(super) fn keeps_transcripts(&self) -> bool {
        self.lasting.contains(&self.transcripts)
    }

    /// `kept` is the folder of the host that it sees as [`Self::transcripts`].
    pub(super) fn for_the_cli(&self, kept: &Path) -> io::Result<Vec<Mount>> {
        let mut mounts = Vec::from(
            [&self.shown.home, &self.path].map(|at| Mount::new(at, Content::Memory(Use::DataOnly))),
        );
        for at in &self.lasting {
            let source = if *at == self.transcripts { kept } else { at };
            mounts.push(crate::cli::writable(at, source.canonicalize()?));
        }
        let is_a_plugins = |at: &Path| self.plugins.skills.iter().any(|skill| at.starts_with(skill));
        mounts.extend(self.shown.read_only(Use::DataOnly).filter(|mount| !is_a_plugins(&mount.at)));
        mounts.extend(self.plugins.for_the_cli());
        Ok(mounts)
    }

    /// Keeps the logs of `--debug`, which neither commands nor file tools reach.
    pub(super) fn for_logs(&self) -> io::Result<Mount> {
        let logs = self.path.join("debug");
        create_private_dir(&logs)?;
        Ok(crate::cli::writable(&logs, logs.canonicalize()?))
    }

    /// Commands get the scripts of skills and hooks. File tools get those, and the CLI's notes.
    pub(super) fn widen(&self, scope: &mut Scope) {
        self.shown.share(scope, ".claude");
        self.plugins.widen(scope);
        scope.cli_paths.read.push(self.transcripts.clone());
        scope.cli_paths.write.extend([self.memory.clone(), self.path.join("plans")]);
    }
}

/// The name under which the CLI keeps a project's files. It counts characters in UTF-16.
pub(super) fn project_name(folder: &Path) -> String {
    let letter = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).unwrap_or(b'-');
    folder.to_string_lossy().encode_utf16().map(letter).map(char::from).collect()
}
