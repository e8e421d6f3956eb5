//! Judges each input as a command and as a file tool's path. Nothing is run, and no file is looked at.

#![no_main]

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use hobble_guard::{Action, Branches, Facts, Policy, decide, resolve};
use hobble_policy::Outcome;

/// Every folder holds the same names: `f` is a file, `d` a folder, and the others are links.
struct Maze;

const LINKS: [(&str, &str); 4] = [("e", "/etc"), ("k", "/home/user/.ssh"), ("o", "o"), ("u", "../d")];

impl Facts for Maze {
    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        LINKS.iter().find(|(name, _)| path.ends_with(name)).map(|(_, target)| target.into())
    }

    fn is_dir(&self, path: &Path) -> bool {
        !path.ends_with("f")
    }

    fn list(&self, _: &Path) -> Vec<OsString> {
        ["d", "e", "f", "k", "o", "u"].map(OsString::from).into()
    }

    fn holds_secret(&self, _: &str) -> bool {
        false
    }

    fn branches(&self, _: &Path) -> Option<Branches> {
        None
    }

    fn hidden_secrets(&self) -> &[PathBuf] {
        &[]
    }

    fn not_held(&self) -> &[PathBuf] {
        &[]
    }
}

fn as_command(policy: &Policy, text: &str) {
    let judge = |text: &str| decide(policy, &Action::Shell { text, cwd: &policy.workspace }, &Maze);
    let verdict = judge(text);
    assert!(verdict.span().is_none_or(|span| text.get(span).is_some()), "the span is not in the text");
    assert!(!verdict.explanation().to_string().contains(char::is_control));
    // Bash runs a first line before it reads the second.
    assert!(judge(&format!("touch /etc/x\n{text}")).outcome() >= Outcome::Confirm, "a command was lost");
}

fn as_path(policy: &Policy, text: &str) {
    let path = policy.workspace.join(text);
    let verdict = decide(policy, &Action::Write { tool: "Write", path: &path, content: "" }, &Maze);
    let real = resolve(&path, &Maze);
    if let Some(real) = real.as_deref().filter(|real| !real.starts_with("/proc")) {
        assert!(real.components().all(|part| matches!(part, Component::RootDir | Component::Normal(_))));
        assert!(real.ancestors().all(|above| Maze.read_link(above).is_none()), "a link is left");
    }
    let is_inside = real.is_some_and(|real| real.starts_with(&policy.workspace) || real.starts_with("/tmp"));
    assert!(is_inside || verdict.outcome() == Outcome::Deny, "a write got out");
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let policy = Policy::new("/project".into(), "/home/user".into());
    as_command(&policy, text);
    as_path(&policy, text);
});
