//! The two agents of `plan` and `build`. A runtime that the user named is never replaced, and any other
//! replacement is noted.

use std::path::Path;

use hobble_agents::AgentError;
use hobble_broker::{Machine, Stop, User};
use hobble_policy::RuntimeKind;
use hobble_policy::RuntimeName::{self, Claude, Codex, Defined};
use hobble_workspace::Workspace;
use serde_json::{Value, json};

use crate::FlowError;
use hobble_engine::{EngineError, find_one, require_known};

const BOTH: &str = "both parts";

pub struct Member {
    pub runtime: RuntimeName,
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

impl Member {
    pub(super) fn as_json(&self) -> Value {
        json!({"runtime": self.runtime.as_str(), "model": self.model})
    }
}

impl Team {
    /// Two vendors where both can be used. A runtime that the user named is never replaced.
    pub fn choose(
        machine: &Machine,
        user: &dyn User,
        directory: &Path,
        [first, second]: [Option<&str>; 2],
        [first_model, second_model]: [Option<String>; 2],
        stop: &Stop,
    ) -> Result<Self, FlowError> {
        let (workspaces, mut notes) = ([Workspace::find_for_run(directory, &machine.places)?], Vec::new());
        let mut or_else = |wanted: RuntimeName, stand_in: &RuntimeName, part: &str| {
            machine.settle_backend(Some(user), stop)?;
            match find_one(machine, &wanted, &workspaces, stop) {
                Ok(_) => Ok(wanted),
                Err(EngineError::Agent(error)) if !matches!(error, AgentError::Broker(_)) => {
                    let why = error.to_string();
                    let why = why.lines().next().unwrap_or_default();
                    notes.push(format!("{stand_in} takes {part}, since {why}"));
                    Ok(stand_in.clone())
                }
                Err(error) => Err(error),
            }
        };
        let named = |name: Option<&str>| -> Result<Option<RuntimeName>, EngineError> {
            let name = name.map(str::parse).transpose()?;
            name.iter().try_for_each(|name| require_known(machine, name)).map(|()| name)
        };
        let (first, second) = match (named(first)?, named(second)?) {
            (Some(first), Some(second)) => (first, second),
            (Some(first), None) => (first.clone(), or_else(other(&first), &first, BOTH)?),
            // The user has chosen it to review, and not to write.
            (None, Some(second @ Defined(_))) => (or_else(Claude, &Codex, "the first part")?, second),
            (None, Some(second)) => (or_else(other(&second), &second, BOTH)?, second),
            (None, None) => match or_else(Claude, &Codex, BOTH)? {
                Claude => (Claude, or_else(Codex, &Claude, BOTH)?),
                only => (only.clone(), only),
            },
        };
        let first = Member { runtime: first, model: first_model };
        Ok(Self { first, second: Member { runtime: second, model: second_model }, notes })
    }
}

/// Fails for a runtime that can only read, and so cannot be the first agent of a build.
pub fn require_writer(machine: &Machine, runtime: &RuntimeName) -> Result<(), FlowError> {
    match machine.settings.defined_runtimes().get(runtime) {
        Some(defined) if defined.kind == RuntimeKind::Bridge => Err(FlowError::CannotWrite(runtime.clone())),
        _ => Ok(()),
    }
}

/// The other vendor's CLI. Only the user chooses a runtime that hobble cannot contain as well as these.
fn other(runtime: &RuntimeName) -> RuntimeName {
    if *runtime == Claude { Codex } else { Claude }
}
