//! A program that speaks Grounded Build's bridge protocol. It only reads.

use std::path::Path;
use std::{fs, io};

use hobble_broker::{ARTIFACTS, Writes};
use hobble_policy::Hinted;
use hobble_sandbox::{Content, Mount, Use};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Job;
use super::command::{PROMPT_FILE, REPLY_FILE};
use crate::cli::text_file;
use crate::{NoReplyCause, Request, Result};

pub(super) const VARIABLE: &str = "GROUNDED_BUILD_OTHER_COMMAND";
const PROTOCOL: &str = "grounded-build-other-v1";
const PROMISES: [&str; 3] = ["read_only", "structured_output", "fresh_process"];
const SCHEMA_FILE: &str = "/run/hobble/schema.json";
/// A bridge answers only with an object, and a plan is Markdown.
const SCHEMA: &str = r#"{"type": "object", "properties": {"reply": {"type": "string"}}, "required": ["reply"], "additionalProperties": false}"#;
const WRAP: &str =
    "\n\n# How to deliver it\nAnswer with an object whose one key, `reply`, holds your whole reply as text.";

pub(super) fn hash(program: &Path) -> io::Result<String> {
    Ok(hex::encode(Sha256::digest(fs::read(program)?)))
}

pub(super) fn work(job: &Job) -> Result<String> {
    let &Job { runtime, session, request } = job;
    let pinned = runtime.program.pin.as_ref().filter(|(file, pin)| hash(file).is_ok_and(|now| now == *pin));
    let (_, pin) = pinned.ok_or_else(|| runtime.failed("its program has changed since the run began"))?;
    if request.model.is_some() {
        return Err(runtime.failed(Hinted::new("a bridge chooses its own model", "name none for it")));
    }
    session.notice(&format!("{} can only read, and is pinned as sha256:{pin}", runtime.name))?;
    let mut agent = runtime.agent(session, Writes::Never);
    agent.needs.mounts.extend([
        text_file(SCHEMA_FILE, SCHEMA),
        // The folder is there even for a node that names no artifact.
        Mount::new(ARTIFACTS, Content::Memory(Use::DataOnly)),
    ]);
    let after_own = |args: &[&str]| {
        runtime.settings.args.iter().cloned().chain(args.iter().map(|&arg| arg.to_owned())).collect()
    };
    #[rustfmt::skip]
    let args = after_own(&[
        "run", "--protocol", PROTOCOL, "--workspace", &session.workspace().to_string_lossy(), "--context", ARTIFACTS,
        "--schema", SCHEMA_FILE, "--output", REPLY_FILE, "--prompt", PROMPT_FILE, "--web", "disabled",
    ]);
    let prompt = &format!("{}{WRAP}", request.prompt);
    let written =
        Job { request: Request { prompt, ..request }, ..*job }.invoke(agent, args, true, |sandbox| {
            let said: Value =
                job.run(sandbox, after_own(&["capabilities"]), None)?.parse().unwrap_or_default();
            let promises = PROMISES.map(|promise| (promise, json!(true)));
            let mut required = [("protocol", json!(PROTOCOL))].into_iter().chain(promises);
            match required.find(|(key, value)| said.get(key) != Some(value)) {
                Some((key, value)) => {
                    Err(runtime.failed(format!("its `capabilities` lack `\"{key}\": {value}`")))
                }
                None => Ok(()),
            }
        })?;
    match written.parse::<Value>().unwrap_or_default().get("reply") {
        Some(Value::String(reply)) => Ok(reply.clone()),
        _ => Err(runtime.no_reply(NoReplyCause::NoResult, "its output file does not fit the schema")),
    }
}
