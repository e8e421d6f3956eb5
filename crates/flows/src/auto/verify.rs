//! The user's verify command: the one piece of evidence that no agent writes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path};
use std::time::Duration;

use hobble_broker::Machine;
use hobble_history::Status;
use serde_json::{Value, json};

use super::definitions::{self, PREFIX};
use super::{FlowError, Goal, with};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
const BUILTINS: [&str; 9] = [".", ":", "cd", "command", "eval", "exec", "exit", "source", "time"];
const INTERPRETERS: [&str; 11] =
    [".", "bash", "dash", "node", "perl", "php", "python", "python3", "ruby", "sh", "source"];
/// The system's own `sha256sum`, whatever an agent has put on the PATH.
const SHA256SUM: &str = "command -p sha256sum";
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
pub(super) fn build_evidence(directory: &Path) -> Option<(String, &'static str)> {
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

    /// The relative paths that it starts as programs, or hands to an interpreter.
    fn scripts(&self) -> BTreeSet<String> {
        let script = |part: &str| {
            let mut words = shlex::split(part)?.into_iter().skip_while(|word| word.contains('='));
            match words.next()? {
                program if INTERPRETERS.contains(&program.as_str()) => {
                    words.find(|word| !word.starts_with('-'))
                }
                program => program.contains('/').then_some(program),
            }
        };
        let stays_inside = |path: &String| {
            Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        self.command.split(['&', '|', ';', '\n', '(', ')']).filter_map(script).filter(stays_inside).collect()
    }
}

impl Goal<'_> {
    /// Pins the verify command's scripts and definitions and, for a `baseline`, runs it on the untouched tree.
    pub fn check_the_start(&mut self, baseline: bool) -> Result<(), FlowError> {
        let Some(verify) = &self.brief.verify else { return Ok(()) };
        let scripts = verify.scripts().into_iter().filter(|script| self.directory.join(script).is_file());
        let hashing = scripts.map(|script| format!("{SHA256SUM} -- {}", quoted(&script)));
        let pinning = Vec::from_iter(hashing.chain(definitions::printer(&verify.command, self.directory)));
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
        let title = command.split(['\n', '{']).next().unwrap_or_default();
        let (mut lines, hashes): (Vec<_>, Vec<_>) =
            self.pins.lines().partition(|line| line.starts_with(PREFIX));
        // The record has masked these, so they would never be found again.
        lines.retain(|line| !line.contains("[masked]"));
        let mut pinned = String::new();
        if !hashes.is_empty() {
            pinned += &format!(
                "{SHA256SUM} --check --quiet <<< {} ||\n  \
                 {{ echo 'A script of the verify command was edited. Put it back as it was.'; exit 1; }}\n",
                quoted(&hashes.join("\n"))
            );
        }
        if let Some(printer) = definitions::printer(command, self.directory).filter(|_| !lines.is_empty()) {
            pinned += &format!(
                "command -p grep -vxF -e \"$( {printer})\" <<< {}\n[ $? = 1 ] ||\n  \
                 {{ echo 'The verify command was redefined. Put these lines back as they were.'; exit 1; }}\n",
                quoted(&lines.join("\n"))
            );
        }
        // The comment is for the views, which show a command's start.
        let command =
            if pinned.is_empty() { command.clone() } else { format!("# {title}\n{pinned}{command}") };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_are_what_the_command_starts() {
        let command =
            "CI=1 ./a.sh x.py && sh -e 'b c.sh' | pytest t/d.py; /bin/e; ../f; (python3 g.py)".into();
        let scripts = VerifyCommand { command, timeout: DEFAULT_TIMEOUT }.scripts();
        assert_eq!(Vec::from_iter(scripts), ["./a.sh", "b c.sh", "g.py"]);
    }
}
