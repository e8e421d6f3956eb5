//! What a graph run stores, so that it can be resumed from its journal alone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use hobble_policy::{Masked, RunOptions};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Revised;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GraphSource {
    pub name: Masked,
    /// The graph's `goal`, with its inputs filled in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<Masked>,
    /// With `is_on_disk` false, only a name for it.
    pub file: PathBuf,
    pub is_on_disk: bool,
    pub text: Masked,
    pub fragments: BTreeMap<String, Masked>,
    /// The hash of each replay node's script, by the node's id. Older records have none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scripts: BTreeMap<String, String>,
    /// A secret was masked in `text` or `fragments`, so they cannot be run from here.
    pub is_masked: bool,
    /// As given, so without the defaults.
    pub inputs: BTreeMap<String, Masked>,
    /// These must be given again.
    pub masked_inputs: BTreeSet<String>,
    pub nodes: Vec<Outline>,
    pub choices: Choices,
    pub terms: RunOptions,
    /// The same for all the runs that one command began, such as a baseline and the tasks of a list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<String>,
    /// It only prepares or judges the work of its batch, as a baseline or a planner does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_step: bool,
    /// All its nodes work in private checkouts, so it leaves the user's own alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_worktrees: bool,
}

/// Enough of a node to draw the graph.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    pub id: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gate: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_review: bool,
}

/// What the user chose for a run. What is not set is left to the graph and the settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Choices {
    pub runtime: Option<String>,
    /// The runtime that takes over at a usage limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
    pub concurrency: Option<usize>,
    pub continue_on_fail: bool,
    pub budget_usd: Option<f64>,
    pub max_wait: Option<Duration>,
    pub auto_approve: BTreeSet<String>,
    pub forbid_remote_changes: bool,
}

/// What a resumed run does again. Names are of nodes, or of instances such as `id[3]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Redo {
    /// From nothing, with all their instances.
    pub afresh: Vec<String>,
    /// They failed. Their instances that passed are kept.
    pub retried: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Box<Revised>>,
}

/// What follows from the end of an attempt. It is in the same record, so no crash can come between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum Next {
    Passed,
    Skipped,
    Failed,
    /// A gate's final no.
    Rejected,
    /// Its agent has asked the user a question, and goes on with the answer.
    Asked,
    /// It was cut short through no fault of its own, and goes on when the run is resumed.
    Stopped,
    Retry {
        at: Timestamp,
    },
    /// For a usage limit or an outage. With no time, until the run is resumed.
    Wait {
        until: Option<Timestamp>,
    },
    /// The work is sent back: `again` run once more, and `told` get the payload added to their prompts.
    Round {
        again: Vec<String>,
        told: Vec<String>,
        payload: Masked,
    },
}

/// Why an attempt did not pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    NonzeroExit,
    ResultMismatch,
    VerifyFailed,
    VerifyError,
    Timeout,
    OutputError,
    RunError,
    BudgetExceeded,
    Cancelled,
    UsageLimit,
    Outage,
    /// Its agent needs an answer first.
    Asked,
}

impl Fault {
    /// Whether the work itself was found wanting.
    pub fn is_judgement(self) -> bool {
        matches!(self, Self::NonzeroExit | Self::ResultMismatch | Self::VerifyFailed)
    }
}

/// A verify command, and both ends of what it printed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checked {
    pub command: Masked,
    pub output: Masked,
}
