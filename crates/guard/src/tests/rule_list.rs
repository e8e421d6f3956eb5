use std::collections::BTreeSet;
use std::fmt::Write;

use hobble_policy::{Extent, Outcome};

use crate::rules;

#[test]
fn ids_are_distinct() {
    assert_eq!(rules::ALL.iter().map(|rule| rule.id).collect::<BTreeSet<_>>().len(), rules::ALL.len());
}

#[test]
fn the_list_in_the_docs_is_current() {
    let mut page =
        "# The guard's rules\n\nGenerated from `crates/guard/src/rules.rs` by `UPDATE_DOCS=1 cargo test \
                    -p hobble-guard`. Ids are stable.\n"
            .to_owned();
    for outcome in [Outcome::Allow, Outcome::Snapshot, Outcome::Confirm, Outcome::Deny] {
        let last = if outcome == Outcome::Deny { "What the agent is told" } else { "Can it be undone?" };
        write!(page, "\n## {outcome}\n\n| Rule | This will | {last} |\n|---|---|---|\n").unwrap();
        for rule in rules::ALL.iter().filter(|rule| rule.outcome == outcome) {
            let ahead = rule.ahead.map_or(String::new(), |grant| {
                let how = if grant.fits(Extent::Project) { "hobble allow" } else { "--allow" };
                format!(" (ahead: `{how} {grant}`)")
            });
            let last = if outcome == Outcome::Deny { rule.instead.unwrap_or_default() } else { rule.undo };
            writeln!(page, "| `{}` | {}{ahead} | {last} |", rule.id, rule.what).unwrap();
        }
    }
    super::assert_current("guard-rules.md", &page);
}
