//! What a run changed.

use std::path::{Path, PathBuf};

use hobble_journal::Moment;
use hobble_policy::{Places, paths};
use hobble_workspace::{Changes, PointId, Store, Workspace};
use serde::Serialize;

use crate::{Catalog, EngineError, Run};

/// A change between two restore points.
pub struct Span {
    pub from: PointId,
    pub to: PointId,
    /// The run that made it, unless it is simply all that happened since a point.
    pub run: Option<Run>,
}

/// What `diff` shows and `undo` takes back: by default the last run that changed something, or else the
/// run that `name` means, or all that happened between the point that it means and `now`.
pub fn span(
    catalog: &Catalog,
    store: &Store,
    workspace: &Workspace,
    name: Option<&str>,
    now: PointId,
) -> Result<Span, EngineError> {
    let of_run = |run: Run| {
        let (from, to) = bounds(&run, workspace.root())?;
        // What a killed run did after its last point is known only from how things stand.
        Some(Span { from, to: to.unwrap_or(now), run: Some(run) })
    };
    let Some(name) = name else {
        for span in catalog.of(workspace.root()).filter_map(of_run) {
            if !store.changes(span.from, span.to)?.is_empty() {
                return Ok(span);
            }
        }
        return Err(EngineError::NothingChanged(workspace.root().to_owned()));
    };
    let no_match =
        || EngineError::NoMatch { what: "restore point or run of this project", name: name.to_owned() };
    match catalog.find_point(name, workspace) {
        Err(EngineError::NoMatch { .. }) => match catalog.find(name, workspace.root()) {
            Err(EngineError::NoMatch { .. }) => Err(no_match()),
            run => of_run(run?).ok_or_else(no_match),
        },
        from => Ok(Span { from: from?, to: now, run: None }),
    }
}

fn bounds(run: &Run, workspace: &Path) -> Option<(PointId, Option<PointId>)> {
    let at = |moment: Moment| {
        run.points.iter().find(|point| point.workspace == workspace && point.moment == moment)
    };
    Some((at(Moment::RunStart)?.id, at(Moment::RunEnd).map(|point| point.id)))
}

pub struct RunChange {
    pub workspace: PathBuf,
    pub changes: Changes,
}

/// For each workspace of a finished run in which something changed.
pub fn changes_of(places: &Places, run: &Run) -> Result<Vec<RunChange>, EngineError> {
    let mut all = Vec::new();
    for root in run.workspaces.iter().filter(|root| root.is_dir()) {
        if let Some((from, Some(to))) = bounds(run, root)
            && from != to
        {
            let changes = Store::open(places, &Workspace::recorded(root))?.changes(from, to)?;
            all.extend((!changes.is_empty()).then(|| RunChange { workspace: root.clone(), changes }));
        }
    }
    Ok(all)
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
