//! The terms that a graph sets for its own runs.

use hobble_policy::{GraphTerms, Level, Requested};

use super::Reader;
use super::fields::Fields;

pub(crate) const TERMS_KEYS: &[&str] = &["level", "offline", "limits", "allow"];

impl Reader<'_> {
    pub(super) fn terms(&mut self, graph: &Fields) -> Option<GraphTerms> {
        let fields = self.strict_fields(graph.get("terms")?, "`terms`", TERMS_KEYS)?;
        let names = Level::ALL.map(|level| level.to_string());
        let levels = Vec::from_iter(names.iter().map(String::as_str).zip(Level::ALL));
        let allow = self.texts(&fields, "allow").into_iter().filter_map(|grant| self.spelled(grant));
        let allow = allow.map(|Requested(grant)| grant).collect();
        Some(GraphTerms {
            level: self.choice(&fields, "level", &levels).unwrap_or_default(),
            offline: self.boolean(&fields, "offline").unwrap_or_default(),
            limits: self.limits(&fields).unwrap_or_default(),
            allow,
        })
    }
}
