//! What went through the proxy, or tried to.

use std::collections::BTreeSet;

const MAX_HOSTS_NOTED: usize = 100;

/// What was asked for, as `host:port`.
#[derive(Default)]
pub struct Traffic {
    pub reached: BTreeSet<String>,
    pub refused: BTreeSet<String>,
    /// The rules that would have allowed what was refused.
    pub missing_rules: BTreeSet<String>,
    /// What was allowed and did not answer, each with the cause.
    pub failures: BTreeSet<String>,
}

impl Traffic {
    pub fn add(&mut self, Self { reached, refused, missing_rules, failures }: Self) {
        self.reached.extend(reached);
        self.refused.extend(refused);
        self.missing_rules.extend(missing_rules);
        self.failures.extend(failures);
    }
}

pub(super) fn note(list: &mut BTreeSet<String>, entry: String) {
    if list.len() < MAX_HOSTS_NOTED {
        list.insert(entry);
    }
}
