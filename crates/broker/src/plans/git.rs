//! The settings that git gets in the work sandbox.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use hobble_sandbox::{Content, Mount};

use crate::Machine;

pub(super) const GIT_CONFIG: &str = "/run/hobble/git/config";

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
