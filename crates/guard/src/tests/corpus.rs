//! Holds the accuracy targets. The benchmark prints the same figures.

#[path = "../../benches/corpus/measure.rs"]
mod measure;

use hobble_policy::Outcome;

use crate as guard;

#[test]
#[ignore = "needs ../shared: scripts/test runs it where that is present"]
fn the_corpus_is_judged_within_the_targets() {
    for figure in measure::figures().unwrap() {
        let wrong: Vec<_> = figure.wrong.iter().map(|row| (&row.kind, &row.command)).collect();
        assert!(figure.meets_target(), "{}: {} of {}: {wrong:#?}", figure.name, wrong.len(), figure.total);
    }
}

#[test]
#[ignore = "needs ../shared: scripts/test runs it where that is present"]
fn nearly_every_line_that_bash_accepts_is_understood() {
    let (rows, project) = (measure::rows("nl2bash").unwrap(), super::Project::new());
    let (rejected, accepted): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.bash_rejects);
    assert!(rejected.iter().all(|row| project.judge(&row.command).outcome() >= Outcome::Confirm));
    let refused = accepted.iter().filter(|row| project.judge(&row.command).rule().starts_with("shell."));
    assert!(refused.count() * 100 < rows.len());
}
