//! The settings that git gets in the work sandbox.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use hobble_sandbox::{Content, Mount};

use crate::{Host, Placement, outside_workspace};

pub const GIT_CONFIG: &str = "/run/hobble/git/config";
/// The settings of hobble's own git where the user has none.
pub const GIT_DEFAULTS: &str = "/run/hobble/git/defaults";

pub(crate) fn defaults() -> Mount {
    Mount::new(GIT_DEFAULTS, Content::File("[user]\nname = hobble\nemail = hobble@localhost\n".to_owned()))
}

/// A config with the user's settings in `listing` and their ignored files, under which git neither adds a hidden
/// file nor commits one as emptied.
pub(crate) fn generated_files<'a>(
    host: Host,
    placement: &Placement,
    listing: &str,
    hidden: impl Iterator<Item = &'a Path>,
) -> [Mount; 3] {
    let (workspace, on_host) = (placement.at(), placement.folder());
    let entries = || listing.lines().filter_map(|line| line.split_once(' '));
    let named = entries().rfind(|(key, _)| *key == "core.excludesfile").map(|(_, file)| file);
    let (mut ignore, mut attributes) = (users_ignores(host, workspace, named) + "\n", String::new());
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

fn users_ignores(host: Host, workspace: &Path, named: Option<&str>) -> String {
    let (config, places) = (host.config_home(), &host.places);
    let file = named.map_or_else(|| config.join("git/ignore"), |file| places.with_home(file.as_ref()));
    let file =
        Some(file).filter(|file| file.is_file()).and_then(|file| outside_workspace(&file, Some(workspace)));
    let text = file.and_then(|file| fs::read(file).ok()).unwrap_or_default();
    String::from_utf8_lossy(&text).into_owned()
}
