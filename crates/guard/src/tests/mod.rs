//! Each line of a file in `cases/` is a test: `OUTCOME RULE | COMMAND`, where `⏎` is a line end.

mod corpus;
mod limits;
mod oracle;
mod project;
mod properties;
mod rule_list;
mod terms;
mod tools;

use std::fs;
use std::path::Path;

use project::Project;

/// What is wrong, if the verdict on `text` is not `expected`.
fn mismatch(project: &Project, text: &str, expected: &str) -> Option<String> {
    let verdict = project.judge(text);
    let found = format!("{} {}", verdict.outcome(), verdict.rule());
    (found != expected)
        .then(|| format!("{text:?}: expected {expected}, found {found}: {}", verdict.explanation()))
}

#[test]
fn every_case_gets_its_verdict() {
    let (project, mut wrong, mut count) = (Project::new(), Vec::new(), 0);
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/cases")).unwrap() {
        let cases = fs::read_to_string(file.unwrap().path()).unwrap();
        for line in cases.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (expected, text) = line.split_once(" | ").unwrap_or_else(|| panic!("no ` | ` in {line}"));
            wrong.extend(mismatch(&project, &text.replace('⏎', "\n"), expected.trim()));
            count += 1;
        }
    }
    assert!(count > 0 && wrong.is_empty(), "{} of {count}:\n{}", wrong.len(), wrong.join("\n"));
}
