//! The settings that git gets in the work sandbox.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use hobble_sandbox::{Content, Mount};

use super::outside_workspace;
use crate::Machine;

pub(super) const GIT_CONFIG: &str = "/run/hobble/git/config";
const CARRIED: &str = r"^(user\.(name|email)|core\.excludesfile|init\.defaultbranch)$";

/// A config with the user's name and ignored files, under which git neither adds a hidden file nor commits one as emptied.
pub(super) fn generated_files<'a>(
    machine: &Machine,
    workspace: &Path,
    hidden: impl Iterator<Item = &'a Path>,
) -> [Mount; 3] {
    let is_plain = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || "/._-@+".contains(c));
    let listing = users_settings(machine);
    let entries = || listing.lines().filter_map(|line| line.split_once(' '));
    let named = entries().rfind(|(key, _)| *key == "core.excludesfile").map(|(_, file)| file);
    let (mut ignore, mut attributes) = (users_ignores(machine, workspace, named) + "\n", String::new());
    for name in hidden.filter_map(Path::to_str).filter(is_plain) {
        let _ = writeln!(ignore, "/{name}");
        let _ = writeln!(attributes, "/{name} filter=hobble-hidden");
    }
    let config = format!(
        "[core]\nexcludesFile = {GIT_CONFIG}.ignore\nattributesFile = {GIT_CONFIG}.attributes\n\
         [filter \"hobble-hidden\"]\nclean = git cat-file blob :%f\n{}",
        entries().filter(|(key, _)| *key != "core.excludesfile").filter_map(setting).collect::<String>()
    );
    [("", config), (".ignore", ignore), (".attributes", attributes)]
        .map(|(suffix, text)| Mount::new(format!("{GIT_CONFIG}{suffix}"), Content::File(text)))
}

fn setting((key, value): (&str, &str)) -> Option<String> {
    let (section, name) = key.split_once('.')?;
    Some(format!("[{section}]\n{name} = \"{}\"\n", value.replace('\\', r"\\").replace('"', "\\\"")))
}

fn users_ignores(machine: &Machine, workspace: &Path, named: Option<&str>) -> String {
    let Machine { environment, places, .. } = machine;
    let config = environment.absolute_path("XDG_CONFIG_HOME").unwrap_or_else(|| places.home.join(".config"));
    let file = named.map_or_else(|| config.join("git/ignore"), |file| places.with_home(file.as_ref()));
    let file =
        Some(file).filter(|file| file.is_file()).and_then(|file| outside_workspace(&file, Some(workspace)));
    let text = file.and_then(|file| fs::read(file).ok()).unwrap_or_default();
    String::from_utf8_lossy(&text).into_owned()
}

/// Asks the system's git, never one from PATH, and outside any repository.
fn users_settings(machine: &Machine) -> String {
    let Some(git) = ["/usr/bin/git", "/usr/local/bin/git"].into_iter().find(|git| Path::new(git).exists())
    else {
        return String::new();
    };
    let output = Command::new(git)
        .args(["config", "--global", "--includes", "--get-regexp", CARRIED])
        .env_clear()
        .envs(machine.environment.select(&["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"]))
        .current_dir("/")
        .stdin(Stdio::null())
        .output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}
