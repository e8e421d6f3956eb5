//! The user's arguments for the CLI. It has more options than its help shows, so only known ones pass.

use super::lists;
use crate::AgentError;

/// With no value, or with one that cannot start with a dash.
const PASSED: &str = "-c --continue -p --print -r --resume -d --debug -h --help -v --version --verbose \
    --allow-account-switch --ax-screen-reader --disable-slash-commands --exclude-dynamic-system-prompt-sections \
    --fork-session --forward-subagent-text --include-partial-messages --no-chrome --no-session-persistence \
    --prompt-suggestions --replay-user-messages";
const PASSED_WITH_VALUE: &str = "-n --name --agent --agents --append-system-prompt --autocompact --betas \
    --disallowed-tools --disallowedTools --effort --fallback-model --input-format --json-schema --max-budget-usd \
    --max-turns --model --output-format --permission-mode --permission-prompts --session-id --system-prompt \
    --system-prompt-snapshot";
const DROPPED: &str = "--allow-dangerously-skip-permissions --dangerously-skip-permissions";
const REFUSED: [(&str, &str); 6] = [
    (
        "--bare --safe-mode --restricted --settings --setting-sources --managed-settings --plugin-dir --plugin-url",
        "it changes which settings and hooks apply, and hobble's must",
    ),
    ("--tools --allowed-tools --allowedTools", "the guard decides what may run; see `hobble allow --help`"),
    ("--add-dir", "hobble opens folders; use `hobble claude --allow 'read DIR'`"),
    ("--mcp-config --strict-mcp-config", "hobble starts the servers that `claude mcp add` has saved"),
    (
        "--bg --background --chrome --cloud --desktop --environment --ide --remote-control --teleport --tmux",
        "the work would happen outside the sandbox",
    ),
    ("-w --worktree", "make the worktree with git, and start hobble in it"),
];
const SUBCOMMANDS: &str = "accept-program agents attach auth auto-mode doctor gateway import install kill logs mcp \
    plugin plugins purge remote-control respawn rm setup-token stop ultrareview update upgrade";

pub(super) struct Arguments {
    pub(super) passed: Vec<String>,
    pub(super) dropped: Vec<String>,
}

impl Arguments {
    pub(super) fn check(args: &[String]) -> Result<Self, AgentError> {
        let refuse = |name: &str, why: &str| {
            Err(AgentError::Failed(format!("`{name}` cannot be given to claude under hobble: {why}")))
        };
        let (mut passed, mut dropped, mut args) = (Vec::new(), Vec::new(), args.iter().cloned());
        while let Some(arg) = args.next() {
            let name = arg.split('=').next().unwrap_or_default();
            if let Some((_, why)) = REFUSED.iter().find(|(names, _)| lists(names, name)) {
                return refuse(name, why);
            } else if lists(DROPPED, name) {
                dropped.push(arg);
            } else if lists(SUBCOMMANDS, &arg) && passed.is_empty() {
                return refuse(
                    name,
                    &format!("nothing that it changed would last\nhint: run `claude {name}`"),
                );
            } else if arg == "--" {
                passed.extend([arg].into_iter().chain(args.by_ref()));
            } else if lists(PASSED_WITH_VALUE, &arg) {
                passed.extend([arg].into_iter().chain(args.next()));
            } else if !arg.starts_with('-') || lists(PASSED, name) || lists(PASSED_WITH_VALUE, name) {
                passed.push(arg);
            } else {
                return refuse(name, "hobble does not know it\nhint: hobble's own options come first");
            }
        }
        Ok(Self { passed, dropped })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(line: &str) -> Result<String, String> {
        let checked = Arguments::check(&shlex::split(line).unwrap());
        checked.map(|arguments| arguments.passed.join(" ")).map_err(|error| error.to_string())
    }

    #[test]
    fn only_known_options_pass() {
        for line in ["-c --model=opus go", "--name --bare", "-p -- --bare", "-p update", "--resume"] {
            assert_eq!(check(line).as_deref(), Ok(line));
        }
        assert_eq!(check("--dangerously-skip-permissions go").as_deref(), Ok("go"));
        for (line, named) in [
            ("--resume --bare", "--bare"),
            ("go --settings={}", "--settings"),
            ("--model=x --safe-mode", "--safe-mode"),
            ("-pw", "-pw"),
            ("--sdk-url x", "--sdk-url"),
            ("mcp add x", "mcp"),
        ] {
            assert!(check(line).unwrap_err().starts_with(&format!("`{named}` cannot")), "{line}");
        }
    }
}
