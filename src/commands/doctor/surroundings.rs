//! What the user has installed, as hobble finds it.

use std::path::{Path, PathBuf};

use crate::error::Result;
use hobble_agents::{AgentError, Claude, Codex};
use hobble_broker::{BrokerError, Machine, Reach, Stop};
use hobble_policy::{Environment, Explain, Grant, Hinted, RuntimeSettings};
use hobble_sandbox::SandboxError;

use super::{Check, Context, Status, Trial};

/// Prints the place of each entry that shows nothing.
const LIST_EMPTY: &str = r#"IFS=: read -ra folders <<< "$PATH"; shopt -s nullglob
for place in "${!folders[@]}"; do set -- "${folders[place]}"/*; (($#)) || echo $place; done"#;

/// Spends nothing: no real model is asked.
pub(super) fn clis(context: &Context, stop: &Stop) -> Vec<Check> {
    let (machine, workspaces) = (&context.machine, Vec::from_iter(context.workspace()));
    vec![
        cli("claude", machine.settings.claude(), Claude::find(machine, &workspaces, stop).map(drop)),
        cli("codex", machine.settings.codex(), Codex::find(machine, &workspaces, stop).map(drop)),
    ]
}

fn cli(name: &'static str, settings: &RuntimeSettings, found: Result<(), AgentError>) -> Check {
    let Err(error) = found else {
        return Check::new(name, Status::Ok, "is installed, has passed its version proof and is logged in");
    };
    let status = match &error {
        AgentError::Missing { .. } if settings.command.is_none() => Status::Skipped,
        AgentError::LoggedOut { .. }
        | AgentError::Metered { .. }
        | AgentError::Broker(BrokerError::Sandbox(SandboxError::NoOwnRoot(_))) => Status::Warning,
        _ => Status::Failed,
    };
    Check::new(name, status, error.hinted())
}

pub(super) fn search_path(context: &Context, trial: &Trial, stop: &Stop) -> Check {
    match unseen_folders(context, trial, stop) {
        Ok(unseen) if unseen.is_empty() => {
            Check::new("path", Status::Ok, "commands see every folder on PATH")
        }
        Ok(unseen) => {
            let names = Vec::from_iter(unseen.iter().map(|folder| folder.to_string_lossy())).join(", ");
            let hint = "for each that they need, run `hobble allow read FOLDER`";
            let text = format!("commands do not see these folders on PATH: {names}");
            Check::new("path", Status::Warning, Hinted::new(text, hint))
        }
        Err(error) => Check::new("path", Status::Failed, error.hinted),
    }
}

/// Looks from a sandbox with the user's toolchains and grants, whose run is recorded in the scratch folder.
fn unseen_folders(context: &Context, trial: &Trial, stop: &Stop) -> Result<Vec<PathBuf>> {
    let (real, workspace) = (&context.machine, context.workspace().ok());
    let root = workspace.as_ref().map(|workspace| workspace.root());
    let apart = [("HOBBLE_HOME".into(), trial.home.join("hobble").into())];
    let mut machine = Machine::load(Environment::new(std::env::vars_os().chain(apart)))?;
    machine.backend = real.backend.clone();
    machine.options.allow =
        real.terms(root)?.grants().filter(|grant| matches!(grant, Grant::Read(_))).cloned().collect();
    let empty_inside = trial.inside(&machine, LIST_EMPTY, Reach::default(), stop)?;

    let is_empty_inside = |place: &usize| empty_inside.lines().any(|line| line == place.to_string());
    let is_missed = |folder: &Path| {
        let has_entries = folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        folder.is_absolute() && has_entries && !root.is_some_and(|root| folder.starts_with(root))
    };
    let folders = std::env::split_paths(real.environment.get("PATH").unwrap_or_default()).enumerate();
    let unseen = folders.filter(|(place, folder)| is_empty_inside(place) && is_missed(folder));
    Ok(unseen.map(|(_, folder)| folder).collect())
}
