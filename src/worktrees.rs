//! Where a run's worktrees left their work.

use std::io;
use std::path::Path;

use hobble_checkouts::{Standing, Standings};
use hobble_history::{FileRole, Run};
use hobble_journal::Worktree;
use hobble_policy::printable_line;

use crate::output::{Colour, counted};

const MAX_NAMED_FILES: usize = 12;

pub(crate) fn describe(run: &Run) -> Vec<String> {
    let mut lines: Vec<String> = run.worktrees.values().flat_map(one).collect();
    let with_work = Vec::from_iter(run.worktrees.values().filter(|worktree| worktree.reference.is_some()));
    if with_work.is_empty() {
        return lines;
    }
    lines.push(format!("To read the work: hobble diff {}", run.id));
    let standings = Standings::of(run);
    let names = with_work.iter().map(|worktree| worktree.name.as_str());
    let passed = Vec::from_iter(names.filter(|name| standings.get(name) == Standing::Passed));
    if !passed.is_empty() {
        let what = match passed.len() == with_work.len() {
            true => "it".to_owned(),
            false => format!("what has passed ({})", passed.join(", ")),
        };
        lines.push(format!("To bring {what} onto your branch: hobble integrate {}", run.id));
    }
    lines
}

fn one(Worktree { name, reference, changed, files, folder, .. }: &Worktree) -> Vec<String> {
    let with_role = |roles: &[FileRole], words: &str| {
        let has_role = |file: &&str| FileRole::of(Path::new(file)).is_some_and(|role| roles.contains(&role));
        let files: Vec<&str> = files.iter().map(|file| &**file).filter(has_role).collect();
        let text = format!("  {words}: {}", some(&files, files.len()));
        (!files.is_empty()).then(|| Colour::Yellow.on(&io::stdout(), &text))
    };
    let all = some(&Vec::from_iter(files.iter().map(|file| &**file)), *changed);
    let lines = [
        reference
            .as_ref()
            .map(|at| format!("Worktree {name} changed {} on {at}: {all}", counted(*changed, "file"))),
        with_role(&[FileRole::Test, FileRole::Build], "Test or build files changed"),
        with_role(&[FileRole::ActedOnByOtherTools], "Other tools act on these unasked, so read them first"),
        folder
            .as_ref()
            .map(|folder| format!("Worktree {name} is in {}", printable_line(&folder.to_string_lossy()))),
    ];
    lines.into_iter().flatten().collect()
}

fn some(files: &[&str], of: usize) -> String {
    let more = (of > MAX_NAMED_FILES).then(|| format!("and {} more", of - MAX_NAMED_FILES));
    Vec::from_iter(files.iter().take(MAX_NAMED_FILES).map(|file| printable_line(file)).chain(more)).join(", ")
}
