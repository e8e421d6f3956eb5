//! The managed requirements, which no setting, flag or project overrides: a company's, with hobble's added.

use std::io::{self, BufReader, Write};
use std::path::Path;
use std::time::Duration;

use hobble_broker::{AGENT_HOME, AgentSandbox, Machine, Scratch, Stop};
use hobble_policy::Hinted;
use hobble_sandbox::Mount;
use serde_json::{Value, json};

use super::{CODEX, Codex, config, initialize};
use crate::Result;
use crate::cli::conversation::{talk, wait_briefly};
use crate::cli::managed::ManagedPolicy;
use crate::cli::own::{HOOK, HOOK_TIMEOUT_SECONDS};
use crate::cli::{entries, items, read_message, text_file};

const FOLDER: &str = "/etc/codex";
const FILE: &str = "/etc/codex/requirements.toml";
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// Each acts where no hook sees it, or needs a program that the agent sandbox lacks.
const FEATURES_OFF: [&str; 9] = [
    "apps",
    "browser_use",
    "computer_use",
    "daemon_auto_start",
    "plugins",
    "remote_plugin",
    "shell_snapshot",
    "skill_mcp_dependency_install",
    "unified_exec_tty",
];

pub(super) struct Requirements {
    company: ManagedPolicy,
    text: String,
}

impl Requirements {
    pub(super) fn find() -> Result<Self> {
        let theirs = config::read(FILE.as_ref())?;
        if let Some(obstacle) = obstacle(&theirs) {
            return Err(CODEX.failed(Hinted::new(
                format!("{FILE} {obstacle}, and hobble does not override a company's policy"),
                "ask whoever manages that file, or use `claude`",
            )));
        }
        Ok(Self { company: ManagedPolicy::find(FOLDER)?, text: with_hobbles(theirs)? })
    }

    pub(super) fn of_hobble_alone() -> io::Result<Self> {
        Ok(Self { company: ManagedPolicy::default(), text: with_hobbles(json!({}))? })
    }

    pub(super) fn for_the_cli(&self) -> Vec<Mount> {
        [self.company.for_the_cli(), vec![text_file(FILE, &self.text)]].concat()
    }

    pub(super) fn for_its_hooks(&self) -> Vec<Mount> {
        self.company.for_its_hooks(|at| {
            at.parent() == Some(Path::new(FOLDER)) && at.extension() == Some("toml".as_ref())
        })
    }
}

/// A policy that hobble cannot see, such as one from the vendor's servers, could displace the hook. So Codex
/// is asked, on the user's login and before it gets any prompt.
pub(super) fn confirm_hook(machine: &Machine, codex: &Codex, stop: &Stop) -> Result<()> {
    let (scratch, _turn) = (Scratch::new(&machine.places)?, codex.take_turn()?);
    let sandbox = AgentSandbox::alone(machine, codex.bare_needs()?, &scratch, stop)?;
    let args = vec!["app-server".into()];
    let (listing, complaint) = talk(&sandbox, args, AGENT_HOME.as_ref(), |_, process, mut input, output| {
        // If this fails the CLI has gone, which the reading side reports.
        let _ =
            writeln!(input, "{}\n{}", initialize(), json!({"id": 1, "method": "hooks/list", "params": {}}));
        let mut output = BufReader::new(output);
        let mut messages = std::iter::from_fn(|| read_message::<Value>(&mut output).ok().flatten());
        let listing = stop.within(START_TIMEOUT, || messages.find(|said| said.get("id") == Some(&1.into())));
        drop(input);
        wait_briefly(&process);
        sandbox.end();
        listing.unwrap_or_default()
    })?;
    let ours = json!({"command": HOOK, "eventName": "preToolUse", "enabled": true, "isManaged": true});
    let is_ours = |hook: &Value| entries(Some(&ours)).all(|(key, value)| hook.get(key) == Some(value));
    match items(listing.pointer("/result/data/0/hooks")).any(is_ours) {
        true => Ok(()),
        false => Err(CODEX.failed(Hinted::new(
            format!("it did not confirm hobble's hook, so it was not started. {complaint}"),
            "a managed policy may forbid hooks",
        ))),
    }
}

fn obstacle(theirs: &Value) -> Option<&'static str> {
    let modes = theirs.get("allowed_sandbox_modes").and_then(Value::as_array);
    if modes.is_some_and(|modes| !modes.contains(&"danger-full-access".into())) {
        return Some("requires Codex's own sandbox, which cannot start inside hobble's");
    }
    (theirs.pointer("/features/hooks") == Some(&false.into()))
        .then_some("turns hooks off, which hobble needs")
}

/// Adds hobble's requirements, all of which only tighten.
fn with_hobbles(mut requirements: Value) -> io::Result<String> {
    let handler =
        json!({"type": "command", "command": HOOK, "timeout": HOOK_TIMEOUT_SECONDS, "onFailure": "block"});
    let events = ["UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];
    let features = FEATURES_OFF.iter().map(|name| (*name, false)).chain([("hooks", true)]);
    requirements.as_object_mut().map(|theirs| theirs.remove("allowed_web_search_modes"));
    let ours = json!({
        "allowed_web_search_modes": ["disabled"],
        "features": Value::from_iter(features),
        "hooks": Value::from_iter(events.map(|event| (event, json!([{"hooks": [handler]}])))),
    });
    config::overlay(&mut requirements, ours);
    config::to_toml(&requirements)
}
