//! The user's verify command: the one piece of evidence that no agent writes.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use hobble_broker::Machine;
use hobble_history::Status;
use serde_json::{Value, json};

use super::{FlowError, Goal, pins, with};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
const BUILTINS: [&str; 9] = [".", ":", "cd", "command", "eval", "exec", "exit", "source", "time"];
const MARKERS: [(&str, &str); 14] = [
    ("gradlew", "./gradlew build"),
    ("build.gradle.kts", "gradle build"),
    ("build.gradle", "gradle build"),
    ("pom.xml", "mvn verify"),
    ("Cargo.toml", "cargo test"),
    ("package.json", "npm test"),
    ("pyproject.toml", "pytest"),
    ("Gemfile", "bundle exec rake"),
    ("mix.exs", "mix test"),
    ("go.mod", "go test ./..."),
    ("Makefile", "make test"),
    ("WORKSPACE", "bazel test //..."),
    ("flake.nix", "nix flake check"),
    (".csproj", "dotnet test"),
];

/// A file which shows that the folder can be built, and a command to suggest. It is never run unasked.
pub(crate) fn build_evidence(directory: &Path) -> Option<(String, &'static str)> {
    let names = fs::read_dir(directory).ok()?.flatten().map(|entry| entry.file_name().display().to_string());
    let names = BTreeSet::from_iter(names);
    MARKERS.into_iter().find_map(|(marker, command)| {
        let is_it = |name: &&String| *name == marker || marker.starts_with('.') && name.ends_with(marker);
        Some((names.iter().find(is_it)?.clone(), command))
    })
}

pub struct VerifyCommand {
    pub(crate) command: String,
    timeout: Duration,
}

impl VerifyCommand {
    pub fn new(
        machine: &Machine,
        directory: &Path,
        command: String,
        timeout: Option<Duration>,
    ) -> Result<Self, FlowError> {
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
        let program = command.split_whitespace().next().ok_or(FlowError::BlankCommand)?;
        let is_plain = !command.contains(|c| "|&;<>()$`\\\"'*?[#~={!\n".contains(c));
        let path =
            if program.contains('/') { "" } else { machine.environment.get("PATH").unwrap_or_default() };
        let is_there = path.split(':').any(|folder| directory.join(folder).join(program).is_file());
        if is_plain && !is_there && !BUILTINS.contains(&program) {
            return Err(FlowError::NoProgram(program.to_owned()));
        }
        Ok(Self { command, timeout })
    }
}

impl Goal<'_> {
    /// Pins the verify command's scripts and definitions and, for a `baseline`, runs it on the untouched tree.
    pub fn check_the_start(&mut self, baseline: bool) -> Result<(), FlowError> {
        let Some(verify) = &self.brief.verify else { return Ok(()) };
        let pinning = pins::printers(&verify.command, self.directory);
        if pinning.is_empty() && !baseline {
            return Ok(());
        }
        let enter =
            self.subfolder().map(|folder| format!("cd {}", quoted(&format!("./{}", folder.display()))));
        let script = if pinning.is_empty() {
            "true".to_owned()
        } else {
            Vec::from_iter(enter.into_iter().chain(pinning)).join(" && ")
        };
        let check = self.verify_keys().filter(|_| baseline).map(|verify| json!({"verify": verify}));
        // Where the check does not run, no line may say that a baseline has passed.
        let id = if baseline { "baseline" } else { "pins" };
        let node = json!({"id": id, "run": script, "success_check": check});
        let run = self.step("baseline", vec![node], "throwaway", self.brief.inputs.clone())?;
        if let Some(failure) = super::baseline::failure(&run) {
            return Err(failure);
        }
        let last =
            run.nodes.first().and_then(|node| node.attempts.last()).filter(|_| run.status == Status::Failed);
        if let Some(check) = last.and_then(|last| last.check.as_ref()) {
            return Err(FlowError::NoScript(check.output.to_string()));
        }
        self.pins = self.reply(&run, id)?;
        Ok(())
    }

    /// The value of a node's `success_check.verify`.
    pub(crate) fn verify_keys(&self) -> Option<Value> {
        let VerifyCommand { command, timeout } = self.brief.verify.as_ref()?;
        let command = pins::pinned(command, self.directory, &self.pins);
        let keys = json!({"command": command, "timeout": format!("{timeout:?}")});
        Some(with(keys, json!({"cwd": self.subfolder().map(|_| ".")})))
    }

    /// Where hobble was started, if that is not where a node in a worktree starts.
    pub(crate) fn subfolder(&self) -> Option<&Path> {
        let inside = self.directory.strip_prefix(self.repositories.project.root()).ok();
        inside.filter(|inside| !self.brief.in_place && *inside != Path::new(""))
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
