//! Where a run's worktrees left their work.

use std::path::Path;

use hobble_checkouts::WorkStatuses;
use hobble_history::{FileRole, Run};
use hobble_journal::Worktree;
use hobble_policy::Masked;

use crate::output::{counted, shown};
use crate::report;

pub(crate) fn describe(run: &Run) -> Vec<String> {
    let mut lines = Vec::new();
    let mut with_work = 0;
    for Worktree { name, reference, changed, files, folder, .. } in run.worktrees.values() {
        if let Some(at) = reference {
            with_work += 1;
            let all = report::some_of(files.iter().map(|file| &**file), *changed);
            lines.push(format!("Worktree {name} changed {} on {at}: {all}", counted(*changed, "file")));
        }
        lines.extend(warnings(files).iter().map(|warning| format!("  {warning}")));
        if let Some(folder) = folder {
            lines.push(format!("Worktree {name} is in {}", shown(folder)));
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
    let with_role = |file: &Masked| (file.to_string(), FileRole::of(Path::new(&**file)));
    report::warnings(&Vec::from_iter(files.iter().map(with_role)))
}
