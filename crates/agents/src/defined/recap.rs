//! The recap of a conversation. A defined runtime starts afresh for each prompt, so hobble tells it what was
//! said before.

use std::io;

use hobble_policy::Masker;
use serde::{Deserialize, Serialize};

use crate::Conversation;
use hobble_broker::mask_json;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Said {
    User(String),
    Agent(String),
}

pub(super) fn add(conversation: &Conversation, masker: &Masker, said: &Said) -> io::Result<()> {
    let mut line = serde_json::to_value(said)?;
    mask_json(masker, &mut line);
    conversation.append(&line)
}

pub(super) fn so_far(conversation: &Conversation) -> io::Result<String> {
    let said = conversation.appended()?.into_iter().filter_map(|line| serde_json::from_value(line).ok());
    Ok(String::from_iter(said.map(|said| match said {
        Said::User(text) => format!("\n# Earlier, you were told\n{text}\n"),
        Said::Agent(text) => format!("\n# You replied\n{text}\n"),
    })))
}
