//! The settings that git gets in the work sandbox.

use std::fmt::Write;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hobble_sandbox::{Content, Mount};

use super::caches::write_private;
use super::outside_workspace;
use crate::Machine;

pub(crate) const GIT_CONFIG: &str = "/run/hobble/git/config";
const CARRIED: &str = r"^(user\.(name|email)|core\.excludesfile|init\.defaultbranch)$";

/// A config with the user's name and ignored files, under which git neither adds a hidden file nor commits one as emptied.
pub(super) fn generated_files<'a>(
    machine: &Machine,
    workspace: &Path,
    on_host: &Path,
    hidden: impl Iterator<Item = &'a Path>,
) -> [Mount; 3] {
    let listing = users_settings(machine, workspace);
    let entries = || listing.lines().filter_map(|line| line.split_once(' '));
    let named = entries().rfind(|(key, _)| *key == "core.excludesfile").map(|(_, file)| file);
    let (mut ignore, mut attributes) = (users_ignores(machine, workspace, named) + "\n", String::new());
    // A pattern starts at the top of whichever repository git is in.
    let from_its_top = |path: &'a Path| {
        let is_top = |folder: &&Path| *folder != "" && on_host.join(folder).join(".git").exists();
        path.ancestors().skip(1).find(is_top).and_then(|top| path.strip_prefix(top).ok()).unwrap_or(path)
    };
    for name in hidden.map(from_its_top).map(pattern) {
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

/// Matches that one path, in a list of ignored files and in one of attributes.
fn pattern(path: &Path) -> String {
    let mut pattern = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                ' ' => pattern.push_str("[[:space:]]"),
                '*' | '?' | '[' | '\\' => pattern.extend(['\\', c]),
                c if c.is_ascii_control() => pattern.push_str("[[:cntrl:]]"),
                c => pattern.push(c),
            }
        }
        pattern.extend(chunk.invalid().iter().map(|_| '?'));
    }
    pattern
}

fn setting((key, value): (&str, &str)) -> Option<String> {
    let (section, name) = key.split_once('.')?;
    Some(format!("[{section}]\n{name} = \"{}\"\n", value.replace('\\', r"\\").replace('"', "\\\"")))
}

fn users_ignores(machine: &Machine, workspace: &Path, named: Option<&str>) -> String {
    let (config, places) = (machine.config_home(), &machine.places);
    let file = named.map_or_else(|| config.join("git/ignore"), |file| places.with_home(file.as_ref()));
    let file =
        Some(file).filter(|file| file.is_file()).and_then(|file| outside_workspace(&file, Some(workspace)));
    let text = file.and_then(|file| fs::read(file).ok()).unwrap_or_default();
    String::from_utf8_lossy(&text).into_owned()
}

/// Git's answer is kept while its files stay as they are, since asking is a large part of a sandbox's start.
fn users_settings(machine: &Machine, workspace: &Path) -> String {
    let usual = || vec![machine.config_home().join("git/config"), machine.places.home.join(".gitconfig")];
    let files = machine.environment.get("GIT_CONFIG_GLOBAL").map_or_else(usual, |file| vec![file.into()]);
    let text: Vec<u8> = files.iter().filter(|file| file.is_file()).flat_map(fs::read).flatten().collect();
    let mut digest = DefaultHasher::new();
    (CARRIED, &text).hash(&mut digest);
    let (stamp, kept) =
        (format!("{:x}\n", digest.finish()), machine.places.project_cache(workspace).join("git"));
    if let Some(listing) = fs::read_to_string(&kept).unwrap_or_default().strip_prefix(&stamp) {
        return listing.to_owned();
    }
    let listing = ask_git(machine, workspace);
    if memchr::memmem::find(&text.to_ascii_lowercase(), b"[include").is_none() {
        let _ = write_private(&kept, &format!("{stamp}{listing}"));
    }
    listing
}

/// Asks the system's git, never one from PATH. It lists only the user's own files, and is told of the repository
/// so that an `includeIf` for its folder applies.
fn ask_git(machine: &Machine, workspace: &Path) -> String {
    let Some(git) = ["/usr/bin/git", "/usr/local/bin/git"].into_iter().find(|git| Path::new(git).exists())
    else {
        return String::new();
    };
    // Git would wait for ever on a pipe.
    let has_plain_files = |git: &PathBuf| git.is_file() || git.join("HEAD").is_file();
    let output = Command::new(git)
        .args(["config", "--global", "--includes", "--get-regexp", CARRIED])
        .env_clear()
        .envs(machine.environment.select(&["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"]))
        .envs(Some(workspace.join(".git")).filter(has_plain_files).map(|git| ("GIT_DIR", git)))
        .current_dir("/")
        .stdin(Stdio::null())
        .output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}
