//! A private checkout's git settings: those of the user's checkout, less its logins.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use hobble_broker::OwnGit;

use super::CheckoutError;

/// These say how the user's own git folder is laid out. What they include is carried in their place.
const LAYOUT: [&str; 6] =
    ["core.bare", "core.repositoryformatversion", "core.worktree", "extensions.", "include.", "includeif."];
const FILES: [&str; 3] = ["info/attributes", "info/exclude", "info/sparse-checkout"];

/// From the user's repository `at` that path to `git_folder`, which no agent has seen yet.
pub(super) fn carry(users: &OwnGit, at: &Path, git_folder: &Path) -> Result<(), CheckoutError> {
    let listing = users.call(&["config", "--list", "-z", "--show-scope"]).within(at).line()?;
    let mut config = File::options().append(true).open(git_folder.join("config"))?;
    config.write_all(carried(&listing).as_bytes())?;
    for name in FILES {
        let content = users.read_within(at, name)?;
        if !content.is_empty() {
            fs::write(git_folder.join(name), content)?;
        }
    }
    Ok(())
}

/// A config file, from what `git config --list -z --show-scope` prints.
fn carried(listing: &str) -> String {
    let (fields, mut text) = (Vec::from_iter(listing.split('\0')), String::new());
    for [scope, entry] in fields.as_chunks().0 {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        if !["local", "worktree"].contains(scope) || is_login(key) {
            continue;
        }
        if key == "extensions.partialclone" {
            text += &setting(&format!("remote.{value}.promisor"), "true");
        } else if !LAYOUT.iter().chain(&["filter."]).any(|start| key.starts_with(start)) {
            text += &setting(key, value);
        }
    }
    text
}

fn is_login(key: &str) -> bool {
    let holds_one = key.starts_with("url.http") && key.contains('@');
    holds_one
        || key.starts_with("credential.")
        || [".extraheader", "pass", "password", "token"].iter().any(|end| key.ends_with(end))
}

fn setting(key: &str, value: &str) -> String {
    let quoted =
        |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    match section.split_once('.') {
        Some((section, subsection)) => {
            format!("[{section} {}]\n{name} = {}\n", quoted(subsection), quoted(value))
        }
        None => format!("[{section}]\n{name} = {}\n", quoted(value)),
    }
}

/// The checkout gets copies of the user's branches and tags, so that `git diff main` works. It gets no stash.
pub(super) fn carry_refs(users: &OwnGit, git: &OwnGit) -> Result<(), CheckoutError> {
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
    fn a_setting_stays_text_whatever_it_holds() {
        let listing = "local\0alias.a.b\"c.x\n!a \\ \"b\"\n[core]\0worktree\0core.sparsecheckout\0";
        let expected =
            "[alias \"a.b\\\"c\"]\nx = \"!a \\\\ \\\"b\\\"\\n[core]\"\n[core]\nsparsecheckout = \"true\"\n";
        assert_eq!(carried(listing), expected);
    }

    #[test]
    fn logins_and_the_layout_stay_behind() {
        for entry in [
            "local\0http.https://example.com/.extraheader\nAuthorization: basic abc",
            "local\0credential.helper\nstore",
            "local\0url.https://token@example.com/.insteadof\nhttps://example.com/",
            "local\0core.worktree\n../..",
            "local\0extensions.refstorage\nreftable",
            "command\0core.hookspath\n/dev/null",
        ] {
            assert_eq!(carried(&format!("{entry}\0")), "", "{entry}");
        }
    }
}
