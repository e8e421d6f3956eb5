//! A verify command that fails before any work is done, and the likely cause.

use std::collections::BTreeSet;

use hobble_history::{Call, CallState, Run, Status};
use hobble_journal::Origin;
use hobble_policy::outer_lines;

use super::FlowError;

const LINES_SHOWN: usize = 40;
/// What shells, Python, Node, Ruby, Cargo and Go say of a program or a package that is not there, in lower case.
const NOT_INSTALLED: [&str; 9] = [
    "command not found",
    ": not found",
    "no module named",
    "cannot find module",
    "cannot find package",
    "cannot load such file",
    "could not find gem",
    "no matching package named",
    "no required module provides",
];

/// Fails unless `run`, whose only checks are the user's verify commands, has passed.
pub fn require_baseline(run: &Run) -> Result<(), FlowError> {
    match failure(run) {
        Some(failure) => Err(failure),
        None if run.status == Status::Passed => Ok(()),
        None => Err(FlowError::unfinished(run)),
    }
}

/// The failure of a baseline run. `None` unless it failed once it had got to a check.
pub(super) fn failure(run: &Run) -> Option<FlowError> {
    let call = run.calls.values().rfind(|call| call.origin == Origin::Check)?;
    let node = run.nodes.named(call.node.as_ref()?)?;
    if run.status != Status::Failed || node.status != Status::Failed {
        return None;
    }
    let checked = node.attempts.last().and_then(|last| last.check.as_ref());
    let (output, detail) = (checked.map_or(&call.output, |checked| &checked.output), &node.detail);
    // Build's graph runs several commands, and its failure does not say which.
    let command = node.item.as_ref().map(|command| format!(" `{command}`")).unwrap_or_default();
    let mut text =
        format!("the verify command{command} fails before any work is done (run {}): {detail}", run.id);
    text.extend(outer_lines(output, LINES_SHOWN).iter().map(|line| format!("\n    | {line}")));
    text.extend(causes(run, call, detail, output).iter().map(|cause| format!("\nlikely cause: {cause}")));
    Some(FlowError::Baseline(text))
}

/// The likely causes. There is at least one, with the likeliest first.
fn causes(run: &Run, call: &Call, detail: &str, output: &str) -> Vec<String> {
    if call.state == CallState::Refused {
        return vec![
            "hobble refused the command. `hobble allow --help` shows how to say yes ahead".to_owned(),
        ];
    }
    if detail.contains("timed out after") {
        return vec!["it needs more time, which --verify-timeout gives".to_owned()];
    }
    // The broker has named what the sandbox kept from this command.
    let about_it = run.notices.iter().filter(|notice| notice.node == call.node);
    let mut causes = Vec::from_iter(about_it.map(|notice| notice.text.to_string()));
    if !call.refused_hosts.is_empty() {
        let hosts = Vec::from_iter(call.refused_hosts.iter().map(|host| &**host)).join(", ");
        causes.push(format!("it needs the network, and was kept from {hosts}"));
    }
    if lacks_a_dependency(call.exit, output) {
        let way = if run.worktrees.is_empty() {
            "Install it first"
        } else {
            "Install it first, or set `setup` or `copy` under [worktree] in hobble.toml"
        };
        causes.push(format!("a program or a dependency is missing. {way}"));
    }
    if let Some(files) = run.notices.iter().find_map(|notice| notice.text.split_once("uncommitted changes: "))
    {
        causes.push(format!("it ran on what is committed, without your changes to {}", files.1));
    }
    let way = "name it in `copy` under [worktree] in hobble.toml";
    if let Some(project) = run.worktrees.values().next().map(|worktree| &worktree.repository) {
        let mut lacking = Vec::from_iter(said_to_be_missing(output));
        lacking.retain(|file| [project, &run.directory].iter().any(|folder| folder.join(file).exists()));
        // A shell names its script, which it has, before the file that it lacks.
        lacking.retain(|file| !call.action.contains(file) || !output.contains(&format!("{file}: line ")));
        for file in lacking {
            causes.push(format!("it lacks {file}, which your checkout has. If git ignores it, {way}"));
        }
    }
    if causes.is_empty() {
        let mut text = "the project does not pass it as it stands. If it passes in your shell, it needs \
                        something that the check lacks:\n  your shell's variables: add --allow 'variable NAME'"
            .to_owned();
        if !run.worktrees.is_empty() {
            text += &format!("\n  a file that git ignores: {way}");
        }
        causes.push(text);
    }
    causes
}

/// The words that may be relative paths, in the lines that say that a file is missing.
fn said_to_be_missing(output: &str) -> BTreeSet<&str> {
    let lines = output.lines().filter(|line| line.to_lowercase().contains("no such file"));
    // The first word is the program that complains.
    let words =
        lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || "'\"`:,()".contains(c)).skip(1));
    words.filter(|word| word.contains(['.', '/']) && !word.starts_with('/') && !word.ends_with('.')).collect()
}

fn lacks_a_dependency(exit: Option<i32>, output: &str) -> bool {
    let output = output.to_lowercase();
    exit == Some(127) || NOT_INSTALLED.iter().any(|words| output.contains(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_dependency_is_told_from_a_failing_test() {
        for (exit, output, is_missing) in [
            (127, "", true),
            (1, "ModuleNotFoundError: No module named 'click'", true),
            (1, "Error: Cannot find module 'mocha'", true),
            (1, "AssertionError: expected 404 Not Found", false),
        ] {
            assert_eq!(lacks_a_dependency(Some(exit), output), is_missing, "{output}");
        }
    }
}
