//! Where a run's worktrees left their work.

use std::io;
use std::path::Path;

use hobble_checkouts::WorkStatuses;
use hobble_history::{FileRole, Run};
use hobble_journal::Worktree;
use hobble_policy::{Masked, printable_line};

use crate::output::{Colour, counted};

const MAX_NAMED_FILES: usize = 12;

pub(crate) fn describe(run: &Run) -> Vec<String> {
    let mut lines = Vec::new();
    let mut with_work = 0;
    for Worktree { name, reference, changed, files, folder, .. } in run.worktrees.values() {
        if let Some(at) = reference {
            with_work += 1;
            let all = some(&Vec::from_iter(files.iter().map(|file| &**file)), *changed);
            lines.push(format!("Worktree {name} changed {} on {at}: {all}", counted(*changed, "file")));
        }
        lines.extend(warnings(files).iter().map(|warning| format!("  {warning}")));
        if let Some(folder) = folder {
            lines.push(format!("Worktree {name} is in {}", printable_line(&folder.to_string_lossy())));
        }
    }
    if with_work > 0 {
        lines.push(format!("To read the work: hobble diff {}", run.id));
    }
    let passed = WorkStatuses::of(run).passed();
    if !passed.is_empty() {
        let what = if passed.len() == with_work {
            "it".to_owned()
        } else {
            format!("what has passed ({})", passed.join(", "))
        };
        lines.push(format!("To bring {what} onto your branch: hobble integrate {}", run.id));
    }
    lines
}

/// A line for each kind of file among these that the user should hear of.
pub(crate) fn warnings(files: &[Masked]) -> Vec<String> {
    let mut lines = Vec::new();
    for (roles, words) in [
        (&[FileRole::Test, FileRole::Build][..], "Test or build files changed"),
        (&[FileRole::ActedOnByOtherTools], "Other tools act on these unasked, so read them first"),
    ] {
        let mut files = Vec::from_iter(files.iter().map(|file| &**file));
        files.retain(|file| FileRole::of(Path::new(file)).is_some_and(|role| roles.contains(&role)));
        if !files.is_empty() {
            lines.push(Colour::Yellow.on(&io::stdout(), &format!("{words}: {}", some(&files, files.len()))));
        }
    }
    lines
}

fn some(files: &[&str], of: usize) -> String {
    let more = (of > MAX_NAMED_FILES).then(|| format!("and {} more", of - MAX_NAMED_FILES));
    Vec::from_iter(files.iter().take(MAX_NAMED_FILES).map(|file| printable_line(file)).chain(more)).join(", ")
}
