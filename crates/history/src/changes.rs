//! What a run changed.

use std::path::{Path, PathBuf};

use hobble_journal::Origin;
use hobble_policy::{Places, paths};
use hobble_workspace::{Changes, Store, Workspace};
use serde::Serialize;

use crate::steps::{Actor, Author, Step, trace, unless_pruned};
use crate::{HistoryError, Run};

pub struct RunChange {
    pub workspace: PathBuf,
    pub changes: Changes,
    /// Its restore points are gone, so `changes` says nothing.
    pub is_pruned: bool,
}

/// For each workspace in which the run changed something, or may have. What others changed between its
/// calls is not among it.
pub fn changes_of(places: &Places, run: &Run) -> Result<Vec<RunChange>, HistoryError> {
    let mut all = Vec::new();
    for root in run.workspaces.iter().filter(|root| root.is_dir()) {
        let store = Store::open(places, &Workspace::recorded(root))?;
        let steps = trace(std::slice::from_ref(run), root, &store, None)?.steps;
        let own: Vec<_> =
            steps.iter().filter(|step| step.author != Author::Others).map(Step::reversal).collect();
        let Some(end) = own.last().map(|last| last.after) else { continue };
        let changes = unless_pruned(store.without(&own, end).and_then(|start| store.changes(start, end)))?;
        if !changes.as_ref().is_some_and(Changes::is_empty) {
            let is_pruned = changes.is_none();
            all.push(RunChange { workspace: root.clone(), changes: changes.unwrap_or_default(), is_pruned });
        }
    }
    Ok(all)
}

/// In a worktree, in a workspace, or on a remote. What only its checks wrote does not count.
pub fn has_changed_something(places: &Places, run: &Run) -> Result<bool, HistoryError> {
    if run.worktrees.values().any(|worktree| worktree.changed > 0) || run.remote_changes().next().is_some() {
        return Ok(true);
    }
    let is_check =
        |actor: &Actor| run.calls.get(&actor.call).is_some_and(|call| call.origin == Origin::Check);
    for root in run.workspaces.iter().filter(|root| root.is_dir()) {
        let (store, mut steps) = run.own_steps(places, root)?;
        steps.retain(|step| !step.actors.iter().all(is_check));
        let Some(end) = steps.last().map(|last| last.to) else { continue };
        let start = store.without(&Vec::from_iter(steps.iter().map(Step::reversal)), end);
        // With its points pruned, "nothing changed" cannot be said.
        if unless_pruned(start.and_then(|start| store.changes(start, end)))?.is_none_or(|net| !net.is_empty())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A kind of file whose change the user should hear of, since it can change what a passing check means,
/// or act outside the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileRole {
    Test,
    Build,
    ActedOnByOtherTools,
}

const TEST_WORDS: &[&str] =
    &["conftest", "e2e", "fixtures", "snap", "snapshots", "spec", "specs", "test", "testdata", "tests"];
const BUILD_NAMES: &[&str] = &[
    ".cargo",
    ".ci",
    ".github",
    ".gitlab-ci.yml",
    "build.gradle",
    "build.gradle.kts",
    "build.rs",
    "cargo.lock",
    "cargo.toml",
    "cmakelists.txt",
    "dockerfile",
    "gemfile",
    "go.mod",
    "go.sum",
    "gradlew",
    "justfile",
    "makefile",
    "meson.build",
    "noxfile.py",
    "package-lock.json",
    "package.json",
    "pnpm-lock.yaml",
    "pom.xml",
    "pyproject.toml",
    "pytest.ini",
    "rakefile",
    "requirements.txt",
    "setup.cfg",
    "setup.py",
    "tox.ini",
    "tsconfig.json",
    "uv.lock",
    "yarn.lock",
];

impl FileRole {
    /// Goes by the name alone. `path` is relative to the workspace.
    pub fn of(path: &Path) -> Option<Self> {
        let text = path.to_string_lossy();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let lower = text.to_lowercase();
        if paths::is_trigger(path) {
            Some(Self::ActedOnByOtherTools)
        } else if lower.split(['/', '.', '_', '-']).any(|word| TEST_WORDS.contains(&word))
            || stem.ends_with("Test")
            || stem.ends_with("Tests")
        {
            Some(Self::Test)
        } else if lower.split('/').any(|name| BUILD_NAMES.contains(&name))
            || stem.ends_with(".config")
            || lower.ends_with(".csproj")
        {
            Some(Self::Build)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_bear_on_a_check_are_known_by_name() {
        let role = |path: &str| FileRole::of(path.as_ref());
        for path in [
            "test.sh",
            "tests/a.rs",
            "a/test_b.py",
            "a_test.go",
            "a.spec.ts",
            "src/__tests__/a.js",
            "ATest.java",
        ] {
            assert_eq!(role(path), Some(FileRole::Test), "{path}");
        }
        for path in ["Makefile", "web/package.json", "jest.config.js", ".github/workflows/a.yml"] {
            assert_eq!(role(path), Some(FileRole::Build), "{path}");
        }
        assert_eq!(role(".envrc"), Some(FileRole::ActedOnByOtherTools));
        assert_eq!(["src/latest.rs", "contest/a.py", "README.md"].map(role), [None; 3]);
    }
}
