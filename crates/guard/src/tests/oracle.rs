//! Bash says what parses. It is only ever asked to parse, with `-n`, and runs nothing.

use std::process::{Command, Stdio};

use fastrand::Rng;
use hobble_policy::Outcome;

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
