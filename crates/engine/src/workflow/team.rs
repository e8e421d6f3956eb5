//! Which two agents do a workflow.

use std::path::Path;

use hobble_agents::{AgentError, Claude, Codex};
use hobble_broker::{Machine, Stop, User};

use crate::EngineError;
use crate::prepare::find_workspace;

pub struct Member {
    pub runtime: &'static str,
    pub model: Option<String>,
}

pub struct Team {
    /// Writes the plan, or the code.
    pub first: Member,
    /// Plans beside it, and reviews.
    pub second: Member,
    /// Why a runtime was passed over.
    pub notes: Vec<String>,
}

impl Team {
    /// Two vendors where both can be used. A runtime that the user named is never replaced.
    pub fn choose(
        machine: &Machine,
        user: &dyn User,
        directory: &Path,
        runtimes: [Option<&str>; 2],
        [first_model, second_model]: [Option<String>; 2],
        stop: &Stop,
    ) -> Result<Self, EngineError> {
        let (workspaces, mut notes) = ([find_workspace(machine, directory)?], Vec::new());
        let mut unless_unfit = |wanted: &'static str| -> Result<&'static str, EngineError> {
            machine.settle_backend(Some(user), stop)?;
            let found = match wanted {
                "codex" => Codex::find(machine, &workspaces, stop).map(drop),
                _ => Claude::find(machine, &workspaces, stop).map(drop),
            };
            match found {
                Ok(()) => Ok(wanted),
                Err(error @ AgentError::Broker(_)) => Err(error.into()),
                Err(error) => {
                    let why = error.to_string();
                    let why = why.lines().next().unwrap_or_default();
                    notes.push(format!("{} takes both parts, since {why}", other(wanted)));
                    Ok(other(wanted))
                }
            }
        };
        let (first, second) = match runtimes.map(|name| name.map(known)) {
            [Some(first), Some(second)] => (first, second),
            [Some(first), None] => (first, unless_unfit(other(first))?),
            [None, Some(second)] => (unless_unfit(other(second))?, second),
            [None, None] => match unless_unfit("claude")? {
                "claude" => ("claude", unless_unfit("codex")?),
                only => (only, only),
            },
        };
        let first = Member { runtime: first, model: first_model };
        Ok(Self { first, second: Member { runtime: second, model: second_model }, notes })
    }
}

fn known(name: &str) -> &'static str {
    if name == "codex" { "codex" } else { "claude" }
}

fn other(runtime: &str) -> &'static str {
    if runtime == "codex" { "claude" } else { "codex" }
}
