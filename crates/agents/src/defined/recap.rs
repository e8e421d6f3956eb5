//! The recap of a conversation. A defined runtime starts afresh for each prompt, so hobble tells it what was
//! said before.

use std::fs::File;
use std::io::{self, Write};

use hobble_broker::mask_json;
use hobble_policy::Masker;
use serde::{Deserialize, Serialize};

use crate::conversation::{Conversation, read};

const TRANSCRIPT: &str = "said.jsonl";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Said {
    User(String),
    Agent(String),
}

/// Each entry begins a line, in case a kill cut the last one short.
pub(super) fn add(conversation: &Conversation, masker: &Masker, said: &Said) -> io::Result<()> {
    let mut line = serde_json::to_value(said)?;
    mask_json(masker, &mut line);
    let mut file = File::options().create(true).append(true).open(conversation.folder.join(TRANSCRIPT))?;
    file.write_all(format!("\n{line}").as_bytes())
}

pub(super) fn so_far(conversation: &Conversation) -> io::Result<String> {
    let file = conversation.folder.join(TRANSCRIPT);
    let lines = if file.try_exists()? { read(&file)? } else { String::new() };
    let said = lines.lines().filter_map(|line| serde_json::from_str(line).ok());
    Ok(String::from_iter(said.map(|said| match said {
        Said::User(text) => format!("\n# Earlier, you were told\n{text}\n"),
        Said::Agent(text) => format!("\n# You replied\n{text}\n"),
    })))
}
