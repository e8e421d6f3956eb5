//! The guard's four outcomes. They are ordered, so the stricter of two is their maximum.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the guard can decide, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Allow,
    /// Runs once a restore point is saved.
    Snapshot,
    /// Runs only on the user's yes.
    Confirm,
    Deny,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Allow => "allow",
            Self::Snapshot => "snapshot",
            Self::Confirm => "confirm",
            Self::Deny => "deny",
        })
    }
}
