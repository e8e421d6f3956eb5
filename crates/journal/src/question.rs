//! What the user is asked, stored so that it can be answered from anywhere.

use std::path::PathBuf;

use hobble_policy::{Extent, Grant, Masked};
use serde::{Deserialize, Serialize};

use crate::Answer;

/// Counts a run's questions from 1. A question that is asked again gets a new one.
pub type QuestionId = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Asked {
    /// It is open only while the process that asked it lives.
    Call(Question),
    Gate {
        text: Masked,
        /// An approval holds only while each workspace is still as it was shown.
        shown: Vec<Shown>,
        /// The nodes that lead up to it.
        checks: Vec<String>,
    },
    /// An agent's own question. Its answer is the comment.
    Agent { text: Masked, options: Vec<Masked> },
}

/// A question that takes a yes or a no.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub what: Masked,
    pub target: Masked,
    pub undo: Masked,
    pub action: Masked,
    /// What [`Answer::Always`] would remember for this project.
    pub offer: Vec<Grant>,
    /// Otherwise a plain yes is remembered too.
    pub is_for_once: bool,
}

impl Question {
    /// The offer, as in "allow … from now on".
    pub fn offered(&self) -> String {
        Vec::from_iter(self.offer.iter().map(|grant| format!("`{grant}`"))).join(" and ")
    }

    /// What a plain yes allows, as in "allow …".
    pub fn extent(&self) -> String {
        match (self.is_for_once, self.offer.is_empty()) {
            (true, _) => "it, this once".to_owned(),
            (false, true) => "it from now on".to_owned(),
            (false, false) => format!("{} in this project from now on", self.offered()),
        }
    }

    pub fn takes(&self, answer: Answer) -> bool {
        match answer {
            Answer::Yes | Answer::No => true,
            Answer::Always => !self.offer.is_empty(),
            Answer::Everywhere => {
                self.is_for_once
                    && !self.offer.is_empty()
                    && self.offer.iter().all(|grant| grant.fits(Extent::Everywhere))
            }
            Answer::Ahead | Answer::NobodyToAsk => false,
        }
    }
}

/// The change between two restore points.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shown {
    pub workspace: PathBuf,
    pub from: String,
    pub to: String,
}
