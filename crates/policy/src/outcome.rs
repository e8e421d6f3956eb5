//! The guard's four outcomes. They are ordered, so the stricter of two is their maximum.

use serde::{Deserialize, Serialize};

/// What the guard can decide, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Allow,
    /// Runs once a restore point is saved.
    Snapshot,
    /// Runs only on the user's yes.
    Confirm,
    Deny,
}
