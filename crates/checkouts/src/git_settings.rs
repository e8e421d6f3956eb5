//! A private checkout's git settings: those of the user's checkout, less its logins.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use hobble_broker::{ADDED_REMOTE, GitSettings, OwnGit, git_setting_text};

use crate::Result;

/// The settings that say how the user's own git folder is laid out.
const LAYOUT: [&str; 4] = ["core.bare", "core.repositoryformatversion", "core.worktree", "extensions."];
const FILES: [&str; 3] = ["info/attributes", "info/exclude", "info/sparse-checkout"];

/// Copies the settings of the user's repository `at` that path to `git_folder`, which no agent has seen yet.
pub(crate) fn carry(users: &OwnGit, at: &Path, git_folder: &Path) -> Result<()> {
    let mut config = File::options().append(true).open(git_folder.join("config"))?;
    config.write_all(carried(&users.settings(at)?).as_bytes())?;
    for line in users.read_within(at, "config")?.split_inclusive(|byte| *byte == b'\n') {
        if line.starts_with(ADDED_REMOTE.as_bytes()) {
            config.write_all(line)?;
        }
    }
    for name in FILES {
        let content = users.read_within(at, name)?;
        if !content.is_empty() {
            fs::write(git_folder.join(name), content)?;
        }
    }
    Ok(())
}

fn carried(settings: &GitSettings) -> String {
    let mut text = String::new();
    for setting in settings.iter().filter(|setting| setting.is_local && setting.is_carried()) {
        if setting.key == "extensions.partialclone" {
            text += &git_setting_text(&format!("remote.{}.promisor", setting.value), "true");
        } else if !LAYOUT.iter().any(|start| setting.key.starts_with(start)) {
            text += &git_setting_text(&setting.key, &setting.value);
        }
    }
    // Its content must stay where hobble collects it.
    text.extend(settings.get("lfs.storage").map(|_| git_setting_text("lfs.storage", "lfs")));
    text
}

/// Gives the checkout copies of the user's branches and tags, so that `git diff main` works. It gets no stash.
pub(crate) fn carry_refs(users: &OwnGit, git: &OwnGit) -> Result<()> {
    let format = "--format=%(refname) %(objectname) %(symref)";
    let refs = users.call(&["for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes"]).line()?;
    let mut creations = String::new();
    for line in refs.lines() {
        match *line.split_whitespace().collect::<Vec<_>>() {
            [name, ..] if Path::new(name).starts_with("refs/heads/hobble") => {}
            [name, id] => creations.push_str(&format!("create {name} {id}\n")),
            [name, _, target] => git.call(&["symbolic-ref", name, target]).run()?,
            _ => {}
        }
    }
    git.call(&["-c", "core.logAllRefUpdates=false", "update-ref", "--stdin"]).input(creations).run()?;
    Ok(git.call(&["pack-refs", "--all"]).run()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_and_the_layout_stay_behind() {
        let entries = [
            "credential.helper\nstore",
            "core.worktree\n../..",
            "extensions.refstorage\nreftable",
            "core.sparsecheckout",
        ];
        let listing = entries.map(|entry| format!("local\0file:.git/config\0{entry}\0")).concat();
        assert_eq!(carried(&GitSettings::parse(&listing, |_| false)), "[core]\nsparsecheckout = \"true\"\n");
    }
}
