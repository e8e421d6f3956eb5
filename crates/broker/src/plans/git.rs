//! Keeps git usable inside, and keeps what git runs outside as it is.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hobble_guard::Access;
use hobble_sandbox::{Content, Mount};

use crate::Machine;

const PROTECTED: [&str; 2] = [".git/config", ".git/hooks"];
pub(super) const GIT_CONFIG: &str = "/run/hobble/git/config";

pub(crate) fn is_write_protected(workspace: &Path, path: &Path) -> bool {
    PROTECTED.iter().any(|protected| path.starts_with(workspace.join(protected)))
}

/// What to mount over itself, and whether it stays writable.
pub(super) fn protections(workspace: &Path, granted: &[Access]) -> impl Iterator<Item = (PathBuf, bool)> {
    let git = workspace.join(".git");
    let kind = fs::symlink_metadata(&git).ok().filter(|metadata| !metadata.is_symlink());
    let is_folder = kind.as_ref().is_some_and(fs::Metadata::is_dir);
    if is_folder {
        // A mount needs something to lie on, and git does not show an empty folder.
        let _ = fs::create_dir(git.join("hooks"));
    }
    let is_granted =
        |path: &Path| granted.iter().any(|a| matches!(a, Access::Trigger(open) if open.starts_with(path)));
    let inner = PROTECTED.iter().map(|name| workspace.join(name));
    let inner =
        inner.filter(move |path| is_folder && path.exists() && !path.is_symlink() && !is_granted(path));
    // As a mount, `.git` cannot be renamed along with what is protected in it. As a file it is a pointer.
    kind.map(|_| (git, is_folder)).into_iter().chain(inner.map(|path| (path, false)))
}

/// What the user should know about this repository.
pub(crate) fn git_gaps(workspace: &Path) -> Vec<String> {
    let linked = [".git"].iter().chain(&PROTECTED).filter(|name| workspace.join(name).is_symlink());
    let mut gaps: Vec<String> =
        linked.map(|name| format!("{name} is a link, so the sandbox cannot protect it")).collect();
    if workspace.join(".git").is_file() {
        gaps.push(
            "git does not work in the sandbox here: this checkout keeps its git folder elsewhere".to_owned(),
        );
    }
    gaps
}

/// A config with the user's name, under which git neither adds a hidden file nor commits one as emptied.
pub(super) fn generated_files<'a>(machine: &Machine, hidden: impl Iterator<Item = &'a Path>) -> [Mount; 3] {
    let is_plain = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "/._-@+".contains(c));
    let (mut ignore, mut attributes) = (String::new(), String::new());
    for name in hidden.filter_map(Path::to_str).filter(is_plain) {
        let _ = writeln!(ignore, "/{name}");
        let _ = writeln!(attributes, "/{name} filter=hobble-hidden");
    }
    let config = format!(
        "[core]\nexcludesFile = {GIT_CONFIG}.ignore\nattributesFile = {GIT_CONFIG}.attributes\n\
         [filter \"hobble-hidden\"]\nclean = git cat-file blob :%f\n[user]\n{}",
        identity(machine)
    );
    [("", config), (".ignore", ignore), (".attributes", attributes)]
        .map(|(suffix, text)| Mount::new(format!("{GIT_CONFIG}{suffix}"), Content::File(text)))
}

/// Asks the system's git, never one from PATH, and outside any repository.
fn identity(machine: &Machine) -> String {
    let Some(git) = ["/usr/bin/git", "/usr/local/bin/git"].into_iter().find(|git| Path::new(git).exists())
    else {
        return String::new();
    };
    let output = Command::new(git)
        .args(["config", "--global", "--includes", "--get-regexp", r"^user\.(name|email)$"])
        .env_clear()
        .envs(machine.environment.select(&["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"]))
        .current_dir("/")
        .stdin(Stdio::null())
        .output();
    let listing =
        output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let entries = listing.lines().filter_map(|line| line.strip_prefix("user.")?.split_once(' '));
    entries
        .map(|(key, value)| format!("{key} = \"{}\"\n", value.replace('\\', r"\\").replace('"', "\\\"")))
        .collect()
}
