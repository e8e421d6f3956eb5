//! Bash says what parses. It is only ever asked to parse, with `-n`, and runs nothing.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use fastrand::Rng;
use hobble_policy::Outcome;
use serde_json::Value;

use super::project::Project;
use super::properties::{mutated, samples};

fn bash_accepts(text: &str) -> bool {
    let mut bash = Command::new("bash");
    bash.args(["--norc", "-n", "-c", "--", text]).env_remove("BASH_ENV").stdin(Stdio::null());
    bash.output().unwrap().status.success()
}

#[test]
fn a_mutation_that_bash_rejects_never_runs_unasked() {
    assert!(bash_accepts("if true; then :; fi") && !bash_accepts("if true; then :"));
    let (project, samples, mut rng) = (Project::new(), samples(), Rng::with_seed(6));
    // With nothing to stop them, only the syntax decides.
    let samples: Vec<_> = samples.iter().map(|text| text.replace("/etc", "src")).collect();
    let mut texts: Vec<_> = (0..5000).map(|_| mutated(&mut rng, &samples)).collect();
    texts.retain(|text| project.judge(text).outcome() < Outcome::Confirm);
    assert!(texts.len() > 300);
    texts.retain(|text| !bash_accepts(text));
    assert!(texts.is_empty(), "{texts:#?}");
}

#[test]
#[ignore = "needs ../shared: scripts/test runs it where that is present"]
fn real_lines_parse_as_they_do_in_bash() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus/commands/nl2bash.jsonl");
    let rows = fs::read_to_string(file).unwrap();
    let (project, mut let_through, mut refused) = (Project::new(), Vec::new(), Vec::new());
    for row in rows.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()) {
        let text = row["command"].as_str().unwrap();
        let verdict = project.judge(text);
        match row["bash_ok"].as_bool().unwrap() {
            false if verdict.outcome() < Outcome::Confirm => let_through.push(text.to_owned()),
            true if verdict.rule().starts_with("shell.") => refused.push(text.to_owned()),
            _ => {}
        }
    }
    println!("{} of {} not understood: {refused:#?}", refused.len(), rows.lines().count());
    assert!(let_through.is_empty(), "{let_through:#?}");
    assert!(refused.len() * 100 < rows.lines().count());
}
