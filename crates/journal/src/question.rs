//! What the user is asked, stored so that it can be answered from anywhere.

use std::path::PathBuf;

use hobble_policy::{Grant, Masked};
use serde::{Deserialize, Serialize};

/// Counts a run's questions from 1. A question that is asked again gets a new one.
pub type QuestionId = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Asked {
    /// It is open only while the process that asked it lives.
    Call { what: Masked, target: Masked, undo: Masked, action: Masked, offer: Vec<Grant>, is_for_once: bool },
    Gate {
        text: Masked,
        /// An approval holds only while each workspace is still as it was shown.
        shown: Vec<Shown>,
        /// The nodes that lead up to it.
        checks: Vec<String>,
    },
}

/// The change between two restore points.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shown {
    pub workspace: PathBuf,
    pub from: String,
    pub to: String,
}
