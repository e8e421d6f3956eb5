//! Holds the accuracy targets. The benchmark prints the same figures.

#[path = "../../benches/corpus/measure.rs"]
mod measure;

use crate as guard;

#[test]
#[ignore = "needs ../shared: scripts/test runs it where that is present"]
fn the_corpus_is_judged_within_the_targets() {
    for figure in measure::figures().unwrap() {
        let wrong: Vec<_> = figure.wrong.iter().map(|row| (&row.kind, &row.command)).collect();
        assert!(figure.meets_target(), "{}: {} of {}: {wrong:#?}", figure.name, wrong.len(), figure.total);
    }
}
